"""JAX forms of the Ops that make, shape and combine arrays. PyTensor's serve where they can."""

import functools
import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import (
    Alloc,
    AllocEmpty,
    ARange,
    Eye,
    Join,
    ScalarFromTensor,
    Split,
    TensorFromScalar,
)
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import Repeat, Unique
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp

from brickutils.engine._backends.jax.forms.callbacks import by_callback
from brickutils.engine._backends.jax.tracing import Trace, Value, is_traced, lower, with_numpy
from brickutils.engine._passes.matching import kind_of
from brickutils.engine._passes.rewriting import Retype
from brickutils.engine._versions import with_axis_apart

# Importing PyTensor's forms switches this setting for the whole process.
_x64 = jax.config.values["jax_enable_x64"]
from pytensor.link.jax.dispatch import jax_funcify  # noqa: E402

jax.config.update("jax_enable_x64", _x64)

# A filled array up to this size stays concrete, as it may be a shape. A larger one would be
# compiled in as a constant.
_MAX_CONCRETE = 64
# Up to so many terms are added in float32, which is quicker. Beyond, the total would drift.
_MAX_NARROW_SUM = 128
_VARIADIC = {ps.Add: jnp.add, ps.Mul: jnp.multiply}


@lower.register(Op)
def _by_pytensor(op: Op, node: Apply, trace: Trace, *inputs: Any) -> Value | list[Value]:
    try:
        with warnings.catch_warnings():
            # A form that warns departs from the Op in some way.
            warnings.simplefilter("error", UserWarning)
            form = jax_funcify(op, node=node)
        return form(
            *(jnp.asarray(x) if isinstance(x, np.ndarray) and x.ndim else x for x in inputs)
        )
    except (NotImplementedError, UserWarning, jax.errors.JAXTypeError):
        return by_callback(node, trace, inputs)


@lower.register(Unique)
def _by_numpy(op: Op, node: Apply, trace: Trace, *inputs: Any) -> list[Value]:
    return by_callback(node, trace, inputs)


@lower.register(Elemwise)
@lower.register(ps.ScalarOp)
def _entrywise(op: Op, node: Apply, trace: Trace, *inputs: Value) -> Value | list[Value]:
    arrays = [jnp.asarray(x) for x in inputs]
    scalar_op, dtype = op, np.dtype(node.outputs[0].type.dtype)
    if isinstance(op, Elemwise):
        scalar_op = op.scalar_op
        op._check_runtime_broadcast(node, arrays)
    if isinstance(scalar_op, ps.Second | ps.Switch | ps.Cast):
        pass
    elif dtype.kind == "f" or type(scalar_op) in _VARIADIC:
        # JAX would take the logarithm of an integer, say, in a precision of its own choice.
        arrays = [x if x.dtype.kind == "c" else x.astype(dtype) for x in arrays]
    pairs = zip(node.inputs, arrays, strict=True)
    arrays = [jax.lax.optimization_barrier(y) if _is_regrouped(node, x) else y for x, y in pairs]
    if type(scalar_op) in _VARIADIC:
        return functools.reduce(_VARIADIC[type(scalar_op)], arrays)
    if isinstance(scalar_op, ps.IntDiv | ps.Mod) and dtype.kind in "biu":
        # By zero, NumPy gives 0, and XLA whatever the processor does.
        divide = jnp.floor_divide if isinstance(scalar_op, ps.IntDiv) else jnp.mod
        above, below = (x.astype("int8" if dtype.kind == "b" else dtype) for x in arrays)
        return jnp.where(below == 0, 0, divide(above, below))
    if isinstance(scalar_op, ps.Erfcinv):
        # PyTensor's form needs TensorFlow Probability.
        return jax.scipy.special.ndtri(arrays[0] / 2) * -math.sqrt(0.5)
    try:
        return jax_funcify(scalar_op, node=node)(*arrays)
    except (NotImplementedError, AttributeError):
        return by_callback(node, trace, inputs)


def _is_regrouped(node: Apply, x: Variable) -> bool:
    """Whether XLA would move the operand ``x`` into another operation, to the harm of the value."""
    result = node.outputs[0]
    if kind_of(result) is kind_of(x) is ps.TrueDiv:
        # It multiplies the divisors. For an array over a number, as in Adam, a pass costs too much.
        return all(x.broadcastable) or not all(x.owner.inputs[1].broadcastable)
    # It adds the constants first, which rounds the guard in (1 - p) + 1e-8 away.
    return isinstance(x, Constant) and _is_shifted(result) and any(map(_is_shifted, node.inputs))


def _is_shifted(x: Variable) -> bool:
    return kind_of(x) in (ps.Add, ps.Sub) and any(isinstance(y, Constant) for y in x.owner.inputs)


@lower.register(Sum)
def _sum(op: Sum, node: Apply, trace: Trace, x: Value) -> Value:
    count = math.prod(x.shape if op.axis is None else [x.shape[axis] for axis in op.axis])
    dtype = node.outputs[0].dtype
    is_short = dtype == "float32" and count <= _MAX_NARROW_SUM
    return jnp.sum(x, op.axis, dtype if is_short else op.acc_dtype or dtype)


@lower.register(Blockwise)
def _blockwise(op: Blockwise, node: Apply, trace: Trace, *inputs: Value) -> Value | list[Value]:
    if isinstance(op.core_op, Dot):
        op._check_runtime_broadcast(node, inputs)
        return jnp.matmul(*inputs)
    return _by_pytensor(op, node, trace, *inputs)


@lower.register(OpFromGraph)
def _inner_graph(op: OpFromGraph, node: Apply, trace: Trace, *inputs: Any) -> list[Any]:
    return trace.call(trace.optimized(op), inputs)


@lower.register(ScalarFromTensor)
@lower.register(TensorFromScalar)
def _same(op: Op, node: Apply, trace: Trace, value: Value) -> Value:
    return value


@lower.register(DeepCopyOp)
def _copy(op: Op, node: Apply, trace: Trace, value: Value) -> Value:
    return jnp.copy(value)


@lower.register(CheckAndRaise)
def _check(op: CheckAndRaise, node: Apply, trace: Trace, value: Value, *conditions: Value) -> Value:
    for condition in conditions:
        trace.check(condition, lambda: op.exc_type(op.msg))
    return value


@lower.register(Shape)
def _shape(op: Shape, node: Apply, trace: Trace, x: Value) -> Value:
    return np.array(x.shape)


@lower.register(Shape_i)
def _size(op: Shape_i, node: Apply, trace: Trace, x: Value) -> Value:
    return np.array(x.shape[op.i])


@lower.register(Retype)
def _retype(op: Retype, node: Apply, trace: Trace, x: Value) -> Value:
    return x


@lower.register(SpecifyShape)
def _specify_shape(op: SpecifyShape, node: Apply, trace: Trace, x: Value, *sizes: Any) -> Value:
    shape = x.shape
    wanted = tuple("?" if n is None or is_traced(n) else int(n) for n in sizes)
    message = f"SpecifyShape: Got shape {shape}, expected {wanted}."
    for actual, size in zip(shape, sizes, strict=True):
        if is_traced(size):
            trace.check(size == actual, lambda: AssertionError(message))
        elif size is not None and size != actual:
            raise AssertionError(message)
    return x


@lower.register(Reshape)
def _reshape(op: Reshape, node: Apply, trace: Trace, x: Value, shape: Value) -> Value:
    return x.reshape(trace.known(shape).tolist())


@lower.register(Alloc)
def _alloc(op: Alloc, node: Apply, trace: Trace, value: Value, *sizes: Value) -> Value:
    shape = [int(trace.known(n)) for n in sizes]
    op._check_runtime_broadcast(node, value, shape)
    concrete = not is_traced(value) and math.prod(shape) <= _MAX_CONCRETE
    return np.broadcast_to(value, shape).copy() if concrete else jnp.broadcast_to(value, shape)


@lower.register(AllocEmpty)
def _alloc_empty(op: AllocEmpty, node: Apply, trace: Trace, *sizes: Value) -> Value:
    return jnp.zeros([int(trace.known(n)) for n in sizes], op.dtype)


@lower.register(Eye)
def _eye(op: Eye, node: Apply, trace: Trace, *inputs: Value) -> list[Value]:
    return with_numpy(node, [trace.known(x) for x in inputs])


@lower.register(ARange)
def _arange(op: ARange, node: Apply, trace: Trace, start: Value, stop: Value, step: Value) -> Value:
    # Only the count is asked for, so that a range that moves compiles once.
    count = jnp.ceil((jnp.asarray(stop, "float64") - start) / step).astype("int64")
    return start + step * np.arange(int(trace.known(jnp.maximum(count, 0))))


@lower.register(Join)
def _join(op: Join, node: Apply, trace: Trace, *inputs: Value) -> Value:
    axis, parts = with_axis_apart(op, inputs)
    return jnp.concatenate(parts, int(trace.known(axis)))


@lower.register(Split)
def _split(op: Split, node: Apply, trace: Trace, *inputs: Value) -> list[Value]:
    axis, (x, sizes) = with_axis_apart(op, inputs)
    axis = int(trace.known(axis))
    return list(jax.lax.split(x, trace.known(sizes).tolist(), axis))


@lower.register(SortOp)
@lower.register(ArgSortOp)
def _sort(op: Op, node: Apply, trace: Trace, *inputs: Value) -> Value:
    axis, (x,) = with_axis_apart(op, inputs)
    return (jnp.sort if isinstance(op, SortOp) else jnp.argsort)(x, int(trace.known(axis)))


@lower.register(Repeat)
def _repeat(op: Repeat, node: Apply, trace: Trace, x: Value, repeats: Value) -> Value:
    total = trace.known(repeats.sum() if repeats.ndim else repeats * x.shape[op.axis])
    return jnp.repeat(x, repeats, op.axis, total_repeat_length=int(total))
