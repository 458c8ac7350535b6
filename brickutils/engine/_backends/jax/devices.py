"""The device to compute on, and the settings that make a GPU compute what a CPU does."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax

from brickutils.engine._backends.base import LOCAL_RANK

# Without it, a GPU adds in whatever order its threads arrive, and picks kernels by timing them.
_DETERMINISM = "xla_gpu_deterministic_ops"
_config: Any = jax.config


def own_device() -> Callable[[], AbstractContextManager[Any]]:
    """Return what makes a context in which a rank has its own device, unless one is chosen."""
    if LOCAL_RANK not in os.environ or _config.jax_default_device is not None:
        return nullcontext
    devices = jax.local_devices()
    return functools.partial(
        jax.default_device, devices[int(os.environ[LOCAL_RANK]) % len(devices)]
    )


@contextmanager
def full_precision() -> Iterator[None]:
    """The context to trace in. A GPU would round the factors of float32 products to 10 bits."""
    with jax.default_matmul_precision(_config.jax_default_matmul_precision or "highest"):
        yield


def compiler_options() -> dict[str, Any]:
    """Return the options for XLA that the user's own flags leave open."""
    return {} if _DETERMINISM in os.environ.get("XLA_FLAGS", "") else {_DETERMINISM: True}
