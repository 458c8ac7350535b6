"""The Numba forms of the engine's Ops. Importing this module registers them."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from pytensor.graph.basic import Apply
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from brickutils.engine.random import StepGenerator


@register_funcify_default_op_cache_key(StepGenerator)
def _step_generator(op: StepGenerator, node: Apply, **kwargs: Any) -> Callable[..., Any]:
    @numba_njit
    def step_generator(key: Any, step: Any) -> Any:
        first, second = key.item(), step.item()
        with numba.objmode(generator=numba.types.npy_rng):
            generator = np.random.default_rng([first, second])
        return generator

    return step_generator
