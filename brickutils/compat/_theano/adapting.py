"""What changes in this process when the program first imports ``theano``."""

from brickutils.compat._theano.graph import operations
from brickutils.compat._theano.tensor import methods, streams


def adapt() -> None:
    """Give PyTensor's variables and Ops the rules that they had in Theano."""
    methods.restore_methods()
    operations.honour_grad_in_subclasses()
    streams.adapt()
