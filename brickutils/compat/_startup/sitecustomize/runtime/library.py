"""The functions of Python 2's library that have changed their results."""

import atexit
import builtins
import functools
import importlib
import io
import math
import numbers
import sys
from collections.abc import Callable, Collection
from typing import Any

from . import files
from .arrays import promoted
from .division import divide, idivide
from .text import as_text


def _as_float(rounding: Callable[[float], int], x: float) -> float:
    return math.copysign(rounding(x), x) if math.isfinite(x) else float(x)


def _numpy_divide(a: object, b: object, *args: object, **kwargs: object) -> object:
    np = sys.modules["numpy"]
    are_integers = all(np.asarray(x).dtype.kind in "iub" for x in (a, b))
    return (np.floor_divide if are_integers else np.divide)(*promoted(a, b), *args, **kwargs)


def _check_output(*args: Any, **kwargs: Any) -> object:
    return files.with_text(sys.modules["subprocess"].check_output, *args, **kwargs)


def _writer_for(encoding: str) -> Callable[..., object]:
    plain = sys.modules["codecs"].getwriter(encoding)
    return lambda stream, *args: plain(getattr(stream, "buffer", stream), *args)


def _sample(population: Collection[object], k: int) -> list[object]:
    is_listed = isinstance(population, list | tuple | range | str)
    return sys.modules["random"].sample(population if is_listed else list(population), k)


OF_MODULES: dict[tuple[str, str], Callable[..., Any]] = {
    ("codecs", "getwriter"): _writer_for,
    ("math", "ceil"): functools.partial(_as_float, math.ceil),
    ("math", "floor"): functools.partial(_as_float, math.floor),
    ("numpy", "divide"): _numpy_divide,
    ("operator", "div"): divide,
    ("operator", "idiv"): idivide,
    ("os", "fdopen"): files.old_open,
    ("random", "sample"): _sample,
    ("subprocess", "check_output"): _check_output,
}


def of_module(module: str, name: str) -> object:
    return OF_MODULES[module, name]


@functools.cache
def start_python_2() -> None:
    """Make the few changes that have to hold for the whole process."""
    vars(builtins)["file"] = files.File
    atexit.register(files.end_open_line)
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    encoder = importlib.import_module("json").JSONEncoder
    refuse = encoder.default
    encoder.default = lambda self, x: (
        int(x)
        if isinstance(x, numbers.Integral)
        else as_text(x)
        if isinstance(x, bytes)
        else refuse(self, x)
    )
    # So a seed gives the old shuffles, choices and integers.
    generator = importlib.import_module("random").Random
    unbiased = generator._randbelow
    generator._randbelow = lambda self, n: (
        int(self.random() * n) if n < 2**53 else unbiased(self, n)
    )
