"""What changes in this process when ``theano`` is first imported."""

from brickutils.compat.theano import methods, modes
from brickutils.compat.theano.looping import OrderedUpdates
from brickutils.engine import compiling, loops


def adapt() -> None:
    """Make the objects of brickutils and PyTensor take the old spellings too."""
    methods.restore_methods()
    compiling.mode_translators.append(modes.translated)
    loops.updates_class = OrderedUpdates
