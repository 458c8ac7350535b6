"""What changes in this process when ``theano`` is first imported."""

from brickutils.compat.theano import methods, modes, operations
from brickutils.compat.theano.looping import OrderedUpdates
from brickutils.compat.theano.streams import MRG_RandomStreams
from brickutils.engine import RandomStream, compiling, loops


def adapt() -> None:
    """Make the objects of brickutils and PyTensor take the old spellings too."""
    methods.restore_methods()
    operations.honour_grad_in_subclasses()
    # A brick's `theano_rng` is the engine's stream, and was an `MRG_RandomStreams`.
    for name in ("multinomial_wo_replacement", "truncated_normal"):
        setattr(RandomStream, name, getattr(MRG_RandomStreams, name))
    compiling.mode_translators.append(modes.translated)
    loops.updates_class = OrderedUpdates
