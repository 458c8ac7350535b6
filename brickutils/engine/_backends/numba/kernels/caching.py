"""Compiling kernels, with a cache on disk that any number of jobs may share.

Numba's own cache numbers a function's files in an index, so two jobs can file different code under
one number, and it loads whatever it finds there. Here a file is named after all that its code
depends on, appears whole or not at all, and is checked before it is believed.
"""

import functools
import hashlib
import importlib.resources
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib.resources.abc import Traversable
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

# Numba names symbols by a counter, so kernels from two jobs could be linked as one. PyTensor's own
# Numba mode makes the same change.
FunctionIdentity._unique_ids = iter(lambda: uuid.uuid4().int, None)

_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_DIGEST_BYTES = hashlib.sha256().digest_size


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
    """The files of one function. One that is missing, damaged or unwritable costs a compilation."""

    def __init__(self, function: Callable[..., Any], description: str) -> None:
        self.function, self.description = function, description

    def load_overload(
        self, signature: Signature | tuple, context: BaseContext
    ) -> CompileResult | None:
        context.refresh()
        if not pytensor.config.numba__cache:
            return None
        path = self._path(signature, context.codegen())
        try:
            content = path.read_bytes()
        except OSError:
            return None
        digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if digest != _digest(path, code):
            return None
        return CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Signature | tuple, compiled: CompileResult) -> None:
        if not pytensor.config.numba__cache or compiled.library.has_dynamic_globals:
            return
        path, code = self._path(signature, compiled.codegen), dumps(compiled._reduce())
        # Jobs on several machines may share the folder, and a process number too.
        staging = path.with_suffix(f".{uuid.uuid4().hex}.partial")
        with suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                staging.write_bytes(_digest(path, code) + code)
                os.replace(staging, path)
            finally:
                staging.unlink(missing_ok=True)

    def _path(self, signature: Signature | tuple, codegen: Codegen) -> Path:
        function, types = self.function, normalize_signature(signature)
        name = f"{function.__module__}.{function.__qualname__}"
        code = self.description, _module_digest(function.__module__), _KERNELS
        key = name, code, types, codegen.magic_tuple(), _VERSIONS
        folder = numba.config.CACHE_DIR or Path(pytensor.config.base_compiledir, "numba")
        return Path(
            folder, "brickutils", f"{hashlib.sha256(repr(key).encode()).hexdigest()}.kernel"
        )


def _digest(path: Path, code: bytes) -> bytes:
    """The name is part of it, so code for another signature does not pass."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _digest_of(item: Traversable) -> bytes:
    """Return a digest of a file, or of all in a folder."""
    if item.is_file():
        return hashlib.sha256(item.read_bytes()).digest()
    inside = sorted((x.name, _digest_of(x)) for x in item.iterdir() if x.name != "__pycache__")
    return hashlib.sha256(repr(inside).encode()).digest()


# A kernel has the code of all that it calls compiled in, however indirectly.
_KERNELS = _digest_of(importlib.resources.files(__package__))


@functools.cache
def _module_digest(name: str) -> bytes:
    module: Any = sys.modules[name]
    return hashlib.sha256(module.__loader__.get_data(module.__file__)).digest()
