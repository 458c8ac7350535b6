"""What translated code calls. It finds this package among the built-ins, as ``__old__``."""

import builtins
import sys
from builtins import StopIteration
from operator import (
    add,
    and_,
    eq,
    floordiv,
    ge,
    gt,
    iadd,
    iand,
    ifloordiv,
    ilshift,
    imod,
    imul,
    ior,
    ipow,
    isub,
    itruediv,
    le,
    lshift,
    lt,
    mod,
    mul,
    ne,
    or_,
    pow,
    sub,
    truediv,
)
from types import ModuleType

from . import running
from .arrays import indexed, key, method, promoted, unless_empty
from .attributes import attribute
from .calls import after_numpy_star, called, unless_added
from .classes import by_own_metaclass, metaclass_of_module, still_hashable, with_new_hooks
from .division import divide, divide_or_ask, idivide, idivide_or_ask
from .files import Printer, lines
from .functions import builtin
from .keys import alike, is_in, keyed
from .library import of_module, start_python_2
from .ordering import Ordered, ordered
from .running import arguments_of, exception, execute, execute_command, sibling, start_script
from .text import printable


class _Pickled(ModuleType):
    """cloudpickle saves a function with its globals, perhaps for a plain Python to load."""

    def __reduce__(self) -> tuple[object, ...]:
        import pkgutil

        return pkgutil.resolve_name, ("brickutils.compat._startup.sitecustomize.runtime:in_use",)


sys.modules[__name__].__class__ = _Pickled
in_use = vars(builtins).get("__old__", sys.modules[__name__])
