"""What changes in this process when ``theano`` is first imported."""

import copyreg
import importlib
from types import ModuleType
from typing import Any

from brickutils.compat.importing import _Facade
from brickutils.compat.theano import methods, modes, operations
from brickutils.compat.theano.looping import OrderedUpdates
from brickutils.compat.theano.streams import MRG_RandomStreams
from brickutils.engine import RandomStream, compiling, loops


def _by_name(module: ModuleType) -> Any:
    return importlib.import_module, (module.__name__,)


def adapt() -> None:
    """Make the objects of brickutils and PyTensor take the old spellings too."""
    methods.restore_methods()
    operations.honour_grad_in_subclasses()
    # A brick's `theano_rng` is the engine's stream, and was an `MRG_RandomStreams`.
    for name in ("multinomial_wo_replacement", "truncated_normal"):
        setattr(RandomStream, name, getattr(MRG_RandomStreams, name))
    compiling.mode_translators.append(modes.translated)
    loops.updates_class = OrderedUpdates
    # cloudpickle saves a script's Op with the modules that it names, and knows plain ones only.
    copyreg.pickle(_Facade, _by_name)
