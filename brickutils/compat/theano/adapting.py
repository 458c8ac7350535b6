"""What changes in this process when ``theano`` is first imported."""

import copyreg
import importlib
from types import ModuleType
from typing import Any

from brickutils.compat.importing import _Facade
from brickutils.compat.theano import methods, modes
from brickutils.compat.theano.looping import OrderedUpdates
from brickutils.engine import compiling, loops


def _by_name(module: ModuleType) -> Any:
    return importlib.import_module, (module.__name__,)


def adapt() -> None:
    """Make the objects of brickutils and PyTensor take the old spellings too."""
    methods.restore_methods()
    compiling.mode_translators.append(modes.translated)
    loops.updates_class = OrderedUpdates
    # cloudpickle saves a script's Op with the modules that it names, and knows plain ones only.
    copyreg.pickle(_Facade, _by_name)
