"""JAX forms of random draws."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.random import basic
from pytensor.tensor.random.op import RandomVariable

from brickutils._util.types import Shape
from brickutils.engine._backends.jax.forms.callbacks import by_callback
from brickutils.engine._backends.jax.residence import as_key
from brickutils.engine._backends.jax.tracing import Trace, Value, lower
from brickutils.engine._random import StepGenerator


def _uniform(key: Value, shape: Shape, dtype: str, low: Value, high: Value) -> Value:
    # A draw of 0 would let an event of probability 0 happen.
    least = jnp.finfo(dtype).eps / 4
    return low + (high - low) * jnp.maximum(jax.random.uniform(key, shape, dtype), least)


def _normal(key: Value, shape: Shape, dtype: str, mean: Value, deviation: Value) -> Value:
    return mean + deviation * jax.random.normal(key, shape, dtype)


def _integers(key: Value, shape: Shape, dtype: str, low: Value, high: Value) -> Value:
    return jax.random.randint(key, shape, low, high, "int64")


# NumPy draws from the other distributions, on the host.
_SAMPLERS: dict[type, Callable[..., Any]] = {
    basic.UniformRV: _uniform,
    basic.NormalRV: _normal,
    basic.IntegersRV: _integers,
}


def _wrapped(words: Value) -> jax.Array:
    return jax.random.wrap_key_data(jnp.asarray(words), impl="threefry2x32")


@lower.register(RandomVariable)
def _draw(
    op: RandomVariable,
    node: Apply,
    trace: Trace,
    generator: Value | np.random.Generator,
    size: Value | None,
    *parameters: Value,
) -> tuple[Value, Value]:
    size = trace.known(size)
    following, key = jax.random.split(_wrapped(as_key(generator)))
    if type(op) in _SAMPLERS:
        shape = np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size.tolist()
        parameters = tuple(jnp.broadcast_to(parameter, shape) for parameter in parameters)
        draw = _SAMPLERS[type(op)](key, shape, node.outputs[1].dtype, *parameters)
    else:
        _, draw = by_callback(node, trace, [jax.random.key_data(key), size, *parameters])
    return jax.random.key_data(following), draw


@lower.register(StepGenerator)
def _step_generator(op: StepGenerator, node: Apply, trace: Trace, key: Value, step: Value) -> Value:
    words = jnp.stack([key >> 32, key]).astype("uint32")
    return jax.random.key_data(jax.random.fold_in(_wrapped(words), step.astype("uint32")))
