"""Calling Python from compiled code: for ``Print``, and for Ops that have no JAX form."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import toposort
from pytensor.printing import Print
from pytensor.tensor.exceptions import ShapeError

from brickutils.engine._backends.jax.residence import as_generator, as_key
from brickutils.engine._backends.jax.tracing import (
    Trace,
    Untraceable,
    Value,
    is_traced,
    lower,
    with_numpy,
)
from brickutils.engine._dtypes import dtype_of
from brickutils.engine._variables import is_generator
from brickutils.engine._versions import inferred_shapes


@lower.register(Print)
def _print(op: Print, node: Apply, trace: Trace, value: Value) -> Value:
    def show(array: Value) -> list[Any]:
        op.global_fn(op, array)
        return []

    _call(trace, show, [value], [])
    return value


def by_callback(node: Apply, trace: Trace, inputs: Sequence[Any]) -> list[Any]:
    """Return the outputs of ``node``, which its ``perform`` computes on the host at each call."""

    def perform(*arrays: Value) -> list[Any]:
        given = zip(node.inputs, arrays, strict=True)
        values = [as_generator(as_key(value)) if is_generator(x) else value for x, value in given]
        return [as_key(result) for result in with_numpy(node, values)]

    if not all(is_generator(x) or dtype_of(x) for x in node.outputs):
        raise Untraceable(f"{node.op} has no JAX form, and its result is no array")
    results = [
        ((2,), np.dtype("uint32")) if is_generator(x) else (shape, np.dtype(x.type.dtype))
        for x, shape in zip(node.outputs, _output_shapes(node, trace, inputs), strict=True)
    ]
    return _call(trace, perform, inputs, results)


def _output_shapes(node: Apply, trace: Trace, inputs: Sequence[Any]) -> list[Any]:
    declared = [getattr(x.type, "shape", ()) for x in node.outputs]
    if not any(None in shape for shape in declared):
        return declared
    shapes = [
        tuple(pt.constant(n, dtype="int64") for n in np.shape(value))
        if isinstance(x.type, pt.TensorType)
        else None
        for x, value in zip(node.inputs, inputs, strict=True)
    ]
    try:
        inferred = inferred_shapes(node, shapes)
    except (AttributeError, NotImplementedError, ShapeError):
        raise Untraceable(f"{node.op} has neither a JAX form nor an infer_shape") from None
    sizes = [[] if shape is None else list(map(pt.as_tensor_variable, shape)) for shape in inferred]
    if node in toposort([n for shape in sizes for n in shape], node.inputs):
        raise Untraceable(f"{node.op} has no JAX form, and only running it tells its shape")
    values = dict(zip(node.inputs, inputs, strict=True))
    return [tuple(int(trace.known(n)) for n in trace.evaluate(shape, values)) for shape in sizes]


def _call(
    trace: Trace, function: Callable[..., list[Any]], inputs: Sequence[Any], results: Sequence[Any]
) -> list[Any]:
    """Call ``function`` on the host, unless a check has failed; ``results`` are (shape, dtype)."""
    # The callback must not hold on to tracers.
    concrete = [None if is_traced(x) else x for x in inputs]
    traced = {i: (x.shape, x.dtype) for i, x in enumerate(inputs) if is_traced(x)}
    raised: list[BaseException] = []

    def host(status: Value, *buffers: Value) -> tuple[Any, ...]:
        arguments, arrays = list(concrete), [np.zeros(*result) for result in results]
        for (i, (shape, dtype)), buffer in zip(traced.items(), buffers, strict=True):
            arguments[i] = np.array(buffer).view(dtype).reshape(shape)
        if np.asarray(status) == 0:
            try:
                raised.clear()
                for array, value in zip(arrays, function(*arguments), strict=True):
                    array[...] = np.reshape(value, array.shape)
            except BaseException as error:
                raised.append(error)
        return np.bool_(not raised), *(array.reshape(-1).view(np.uint8) for array in arrays)

    # Arrays travel as bytes, as the callback's thread would narrow 64-bit numbers.
    sizes = [int(np.prod(shape)) * dtype.itemsize for shape, dtype in results]
    types = (jax.ShapeDtypeStruct((), bool), *(jax.ShapeDtypeStruct((n,), "uint8") for n in sizes))
    sent = [jnp.ravel(inputs[i]).view(np.uint8) for i in traced]
    # Passing the status in and out keeps the calls in order, and XLA from dropping them.
    succeeded, *received = jax.pure_callback(host, types, trace.status, *sent)
    trace.check(succeeded, raised.pop)
    pairs = zip(received, results, strict=True)
    return [x.view(dtype).reshape(shape) for x, (shape, dtype) in pairs]
