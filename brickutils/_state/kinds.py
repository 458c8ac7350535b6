"""What kind of thing an object is, as far as resuming goes."""

import datetime
import dis
import enum
import io
import mmap
import re
import sys
import sysconfig
import threading
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path, PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType

import numpy as np
from pytensor.compile.executor import Function
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._util.state import GENERATORS, Learner, PartlyWatched, Stateful, marks_of

SCALARS = (type(None), int, float, complex, str, bytes, np.generic)
# What never changes in place, and so is compared by its value.
VALUES = (
    *SCALARS,
    *(range, slice, np.dtype, PurePath, Decimal, Fraction, enum.Enum, re.Pattern),
    *(datetime.date, datetime.time, datetime.timedelta),
)
# What holds a function or its variables for good.
WRAPPERS = (MethodType, BuiltinMethodType, partial, staticmethod, classmethod, property, Function)

# Their objects are ways out of the process, or parts of a graph.
_OF_THE_SCRIPT = {
    *("_thread", "asyncio", "concurrent", "multiprocessing", "mpi4py", "queue", "threading"),
    *("_csv", "csv", "h5py", "logging", "matplotlib", "mlflow", "tensorboardX", "wandb"),
    *("numba", "progressbar", "pytensor", "rich", "tqdm", "typing", "weakref"),
}
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))


def package_of(definition: object) -> str:
    """Return the top package that defines a class or a function."""
    return str(getattr(definition, "__module__", None) or "").partition(".")[0]


def is_users(definition: object) -> bool:
    """Whether a class or a function is defined outside brickutils."""
    return package_of(definition) != "brickutils"


def is_library(module_name: str | None) -> bool:
    """Whether a module came with Python or was installed, as opposed to being the script's."""
    name = str(module_name or "")
    if name.partition(".")[0] in ("brickutils", "builtins", *sys.builtin_module_names):
        return True
    path = str(vars(sys.modules.get(name, sys)).get("__file__") or "") * (name != "__main__")
    return is_installed(path)


def is_installed(path: str) -> bool:
    """Whether a module's file lies among Python's own or the installed ones."""
    return "-packages" in path or path.startswith(_LIBRARY_FOLDERS) or _has_record(path)


@lru_cache(maxsize=4096)
def _has_record(path: str) -> bool:
    """Whether pip has put the module's package somewhere else, as with ``--target``."""
    packages = [x for x in Path(path).parents if (x / "__init__.py").is_file()] if path else []
    return bool(packages) and any(packages[-1].parent.glob(f"{packages[-1].name}-*.dist-info"))


def is_fixed_data(array: np.ndarray) -> bool:
    """Whether an array is read-only or a memory map, and so is never read to find changes."""
    return not array.flags.writeable or is_mapped(array)


def is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def is_reader(value: object) -> bool:
    """Whether ``value`` is a file that is open for reading alone."""
    if not isinstance(value, io.IOBase) or value.closed or value is sys.stdin:
        return False
    return value.readable() and not value.writable()


def belongs_to_script(value: object) -> bool:
    """Whether ``value`` is a file, a logger, a lock, a bar or the like, which a script makes anew.

    So are the objects of brickutils that have no state, or whose state a main loop saves.
    """
    kind = type(value)
    if isinstance(value, np.ndarray):
        return is_fixed_data(value)
    if isinstance(value, threading.local):
        return False
    if isinstance(value, (SharedVariable, Function, FunctionType, *GENERATORS)):
        return kind.__name__ == "SystemRandom"
    if isinstance(value, type | ModuleType):
        return is_library(value.__name__ if isinstance(value, ModuleType) else value.__module__)
    if isinstance(value, io.IOBase) or marks_of(kind).is_saved_by_the_loop:
        return True
    if not is_users(kind):
        return not issubclass(kind, (PartlyWatched, Stateful))
    # A script may derive its own handler, thread or Op.
    bases = [base for base in kind.__mro__ if package_of(base) != "typing" or base is kind]
    if any(package_of(base) in _OF_THE_SCRIPT for base in bases):
        return package_of(kind) != "_csv" or not isinstance(value, Iterator)
    is_resource = any(hasattr(kind, name) for name in ("close", "flush", "acquire", "stop"))
    return is_resource and is_library(kind.__module__) and not isinstance(value, Iterator)


def is_stream_part(value: object) -> bool:
    """Whether ``value`` is a dataset, a scheme or a stream, of our classes or derived from them."""
    return marks_of(type(value)).is_watched_at_rest is not None


def is_algorithm(value: object) -> bool:
    return issubclass(type(value), Learner)


def updated_by(function: Function) -> list[SharedVariable]:
    return [x.variable for x in function.maker.inputs if x.implicit and x.update is not None]


def draws_unseen(value: object) -> bool:
    """Whether ``value`` is a cached or jitted function that seems to draw random numbers."""
    if not (hasattr(type(value), "cache_info") or package_of(type(value)) == "numba"):
        return False
    inner = getattr(value, "__wrapped__", None)
    if not isinstance(inner, FunctionType):
        return False
    names = names_in(inner.__code__, "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
    uses_generator = any(isinstance(inner.__globals__.get(x), GENERATORS) for x in names)
    return uses_generator or any(re.search("[Rr]andom|rng", x) for x in names)


def declares_state(value: object) -> bool:
    """Whether the class of ``value`` has a ``state_dict`` that is not of brickutils."""
    # Asked of the class, as a dictionary that offers its keys as attributes raises KeyError.
    kind = type(value)
    return issubclass(kind, Stateful) and is_users(kind.state_dict) and not misleads(kind)


def misleads(kind: type[Stateful]) -> bool:
    """Whether its ``state_dict`` is Hugging Face's, after which the next epoch would be empty."""
    return package_of(kind.state_dict) == "datasets" and is_library(kind.state_dict.__module__)


@lru_cache(maxsize=4096)
def names_in(code: CodeType, *operations: str) -> tuple[str, ...]:
    """Return the names that these operations of ``code`` take, in nested functions too."""
    own = [x.argval for x in dis.get_instructions(code) if x.opname in operations]
    nested = [names_in(x, *operations) for x in code.co_consts if isinstance(x, CodeType)]
    return tuple(dict.fromkeys([*own, *(name for names in nested for name in names)]))


@lru_cache(maxsize=1024)
def attributes_of_ours(kind: type) -> frozenset[str]:
    """Return the attributes that the bases of ``kind`` in brickutils set."""
    members = [x for base in kind.__mro__ if not is_users(base) for x in vars(base).values()]
    members += [x.fset for x in members if isinstance(x, property)]
    functions = [x for x in members if isinstance(x, FunctionType)]
    members += [vars(x).get("__wrapped__") for x in functions]
    codes = [x.__code__ for x in members if isinstance(x, FunctionType)]
    return frozenset(x for code in codes for x in names_in(code, "STORE_ATTR"))
