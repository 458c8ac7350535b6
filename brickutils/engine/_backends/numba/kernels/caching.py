"""Compiling kernels, with a cache on disk that any number of jobs may share.

Numba's own cache numbers a function's files in an index, so two jobs can file different code under
one number, and it loads whatever it finds there.
"""

import functools
import hashlib
import importlib.resources
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import pytensor
from numba.core.base import BaseContext
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import NullCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature
from numba.core.typing import Signature

from brickutils._util.disk_cache import DiskCache, digest_of
from brickutils.engine._progress import progress

# Numba names symbols by a counter, so kernels from two jobs could be linked as one. PyTensor's own
# Numba mode makes the same change.
FunctionIdentity._unique_ids = iter(lambda: uuid.uuid4().int, None)

_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__


def cached_kernel(
    signature: str | Signature | None = None, source: str = "", **options: object
) -> Callable[[Callable[..., Any]], Dispatcher]:
    """Return a decorator like ``numba.njit``, for code that is cached and runs without the GIL.

    Args:
        signature: The only one to take. It is compiled at once.
        source: The text of a function that has no file.
    """

    def decorate(function: Callable[..., Any]) -> Dispatcher:
        kernel = numba.njit(nogil=True, **options)(function)
        if numba.config.DISABLE_JIT:
            return kernel
        kernel._cache = _Cache(function, f"{source}{options}")
        if signature is not None:
            kernel.compile(signature)
            kernel.disable_compile()
        return kernel

    return decorate


class _Cache(NullCache):
    """The entries of one function, each under all that its code depends on."""

    def __init__(self, function: Callable[..., Any], description: str) -> None:
        self.function, self.description = function, description

    def load_overload(
        self, signature: Signature | tuple, context: BaseContext
    ) -> CompileResult | None:
        context.refresh()
        key = self._key(signature, context.codegen())
        if pytensor.config.numba__cache and (code := kernel_cache().get(key)):
            return CompileResult._rebuild(context, *pickle.loads(code))
        progress(kernels=1)
        return None

    def save_overload(self, signature: Signature | tuple, compiled: CompileResult) -> None:
        if pytensor.config.numba__cache and not compiled.library.has_dynamic_globals:
            kernel_cache().put(self._key(signature, compiled.codegen), dumps(compiled._reduce()))

    def _key(self, signature: Signature | tuple, codegen: Codegen) -> str:
        function, types = self.function, normalize_signature(signature)
        name = f"{function.__module__}.{function.__qualname__}"
        code = self.description, _module_digest(function.__module__), _KERNELS
        return repr((name, code, types, codegen.magic_tuple(), _VERSIONS))


def kernel_cache() -> DiskCache:
    """Return the cache, which lies where Numba's or else PyTensor's would."""
    folder = numba.config.CACHE_DIR or Path(pytensor.config.base_compiledir, "numba")
    return DiskCache(Path(folder, "brickutils"))


# A kernel has the code of all that it calls compiled in, however indirectly.
_KERNELS = digest_of(importlib.resources.files(__package__))


@functools.cache
def _module_digest(name: str) -> bytes:
    module: Any = sys.modules[name]
    return hashlib.sha256(module.__loader__.get_data(module.__file__)).digest()
