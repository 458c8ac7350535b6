"""``theano.config``: a few settings are PyTensor's, and the others only remember their value."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import pytensor

from brickutils.compat._settings import KEPT_BY_PYTENSOR

version = "1.0.5"
# Scripts test this before they draw a picture, which takes Graphviz too.
pydot_imported = find_spec("pydot") is not None and shutil.which("dot") is not None

_TEST_VALUE_CHOICES = ("off", "ignore", "warn", "raise", "pdb")
_CHOICES = {
    "compute_test_value": _TEST_VALUE_CHOICES,
    "compute_test_value_opt": _TEST_VALUE_CHOICES,
    "exception_verbosity": ("low", "high"),
}
_SECTIONS = re.compile(
    r"DebugMode|NanGuardMode|blas|cmodule|compile|cuda|dnn|dnn\.conv|experimental|gcc|gpu|gpuarray|"
    r"lib|magma|numpy|nvcc|optdb|profiling|scan|tensor|traceback|unittests|vm|warn"
)
# Any other setting starts with the value of PyTensor's.
_values: dict[str, Any] = {
    "device": "cpu",
    "init_gpu_device": "",
    "force_device": False,
    "contexts": "",
    "mode": "Mode",
    "linker": "cvm",
    "optimizer": "fast_run",
    "compute_test_value": "off",
    "compute_test_value_opt": "off",
    "print_test_value": False,
    "print_active_device": True,
    "assert_no_cpu_op": "ignore",
    "deterministic": "default",
    "int_division": "int",
    "reoptimize_unpickled_function": False,
    "blas.ldflags": "",
    "cuda.root": "",
    "dnn.enabled": "False",
    "dnn.conv.algo_fwd": "small",
    "dnn.conv.algo_bwd_data": "none",
    "dnn.conv.algo_bwd_filter": "none",
    "dnn.conv.precision": "as_input_f32",
    "gpuarray.preallocate": 0.0,
    "lib.cnmem": 0.0,
    "nvcc.fastmath": False,
    "nvcc.flags": "",
    "unittests.rseed": "666",
    "warn.ignore_bug_before": "0.9",
    "warn.round": True,
}


def _read(name: str) -> Any:
    if _SECTIONS.fullmatch(name):
        return Section(f"{name}.")
    if name in _values:
        return _values[name]
    try:
        return getattr(pytensor.config, name.replace(".", "__"))
    except AttributeError:
        raise AttributeError(f"theano.config has no setting {name!r}.") from None


def _write(name: str, value: object) -> None:
    if name in KEPT_BY_PYTENSOR:
        setattr(pytensor.config, name, value)
    elif name in _CHOICES and value not in _CHOICES[name]:
        raise ValueError(f"{name} cannot be {value!r}. Choose from {', '.join(_CHOICES[name])}.")
    else:
        _values[name] = value


@contextmanager
def change_flags(args: Mapping[str, Any] | tuple[()] = (), **flags: object) -> Iterator[None]:
    """Change settings for a block, or for each call of a decorated function."""
    flags = {**dict(args), **flags}
    before = {name: _read(name) for name in flags}
    try:
        for name, value in flags.items():
            _write(name, value)
        yield
    finally:
        for name, value in before.items():
            _write(name, value)


class Section:
    """The settings whose names start with ``prefix``, as attributes."""

    change_flags = staticmethod(change_flags)

    def __init__(self, prefix: str = "") -> None:
        vars(self)["_prefix"] = prefix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _read(self._prefix + name)

    def __setattr__(self, name: str, value: object) -> None:
        _write(self._prefix + name, value)

    def __str__(self) -> str:
        names = [x for x in sorted({*_values, *KEPT_BY_PYTENSOR}) if x.startswith(self._prefix)]
        return "\n".join(f"{name} = {_read(name)}" for name in names)


config = Section()
