"""How each Op is computed: by a NumPy expression, by a kernel, or else by its own ``perform``."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pytensor.compile.ops import DeepCopyOp
from pytensor.graph.basic import Apply
from pytensor.raise_op import Assert, CheckAndRaise
from pytensor.tensor import subtensor
from pytensor.tensor.basic import Alloc, ARange, MakeVector, ScalarFromTensor
from pytensor.tensor.blas import BatchedDot
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, Dot, Max, Min, Sum
from pytensor.tensor.shape import Reshape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.engine._backends.commits import Call
from brickutils.engine._backends.numba.kernels import (
    attention,
    classes,
    convolution,
    pooling,
    products,
    recurrence,
    reductions,
    rows,
    standardizing,
)
from brickutils.engine._backends.numba.kernels.elementwise import elementwise, postponed_elementwise
from brickutils.engine._backends.numba.kernels.scalars import Fused, formula_of
from brickutils.engine._backends.numba.overwriting import adds_rows, is_by_rows
from brickutils.engine._backends.numba.program import Form, is_single
from brickutils.engine._backends.numpy import fitted_to_numpy
from brickutils.engine._ops.layers.affine import Affine, WeightGradient
from brickutils.engine._ops.layers.attention import Attention, AttentionGradient
from brickutils.engine._ops.layers.classes import PickedLogSoftmax, PickedLogSoftmaxGradient
from brickutils.engine._ops.layers.standardizing import Standardize, StandardizeGradient
from brickutils.engine._ops.recurrence.ops import Recurrence, RecurrenceGradient
from brickutils.engine._passes.matching import is_plain_addition
from brickutils.engine._passes.rewriting import Retype, is_tensor
from brickutils.engine._types import Array
from brickutils.engine._versions import READS, WRITES, index_pattern
from brickutils.engine.convolution import (
    Convolution,
    ConvolutionFilterGradient,
    ConvolutionInputGradient,
)
from brickutils.engine.pooling import Pool, Unpool

_REALS = ("float32", "float64")


def call(node: Apply, function: Callable[..., Any]) -> Form:
    """Return the form that passes the inputs of ``node`` to ``function``."""
    return Form(f"{{f}}({_fields('a', node)})", function)


def _fields(kind: str, node: Apply, start: int = 0) -> str:
    return "".join(f"{{{kind}[{i}]}}, " for i in range(start, len(node.inputs)))


def _operands(node: Apply) -> str:
    return ", ".join(f"{{{'s' if is_single(x) else 'a'}[{i}]}}" for i, x in enumerate(node.inputs))


def elemwise(node: Apply, pairs: Mapping[int, int] | None = None) -> Form | None:
    """Return the form of an elementwise node that writes some outputs over inputs."""
    is_array = not all(map(is_single, node.inputs))
    function = elementwise(node, pairs or {}) if is_array else None
    return function and Form(f"{{f}}({_operands(node)})", function)


def postponed(node: Apply, pairs: Mapping[int, int]) -> Form:
    """Return the form of a kernel whose results are filled in when the step is applied."""
    if (formula := formula_of(node)) is None:
        return Form(f"{{f}}({_fields('a', node)} postponed)", rows.add_rows_later)
    return Form(f"{{f}}({_operands(node)}, postponed)", postponed_elementwise(node, formula, pairs))


def note_for_undo(node: Apply) -> Form:
    """Return the form that notes what a draw, or a write to some entries, is about to change."""
    if is_tensor(node.inputs[0]):
        return Form(f"{{f}}(undo, {{a[0]}}, {_index(node, 2)})", _note_entries)
    return Form("{f}(undo, {a[0]}.bit_generator)", _note_state)


def _note_entries(undo: list[Call], array: Array, index: tuple[Array | slice, ...]) -> None:
    if array.flags.writeable:
        undo.append((operator.setitem, array, index, array[index].copy()))


def _note_state(undo: list[Call], bits: np.random.BitGenerator) -> None:
    undo.append((setattr, bits, "state", bits.state))


def _dimshuffle(node: Apply) -> Form:
    if is_single(node.inputs[0]):
        return Form("{s[0]}", gives_scalar=True)
    op, order = node.op, [*node.op.shuffle, *node.op.drop]
    view = "{a[0]}" if order == sorted(order) else f"{{a[0]}}.transpose{tuple(order)}"
    if op.drop:
        view += f".squeeze({tuple(range(len(op.shuffle), len(order)))})"
    index = ", ".join("None" if axis == "x" else ":" for axis in op.new_order)
    return Form(f"{view}[{index}]" if op.augment else view)


def _index(node: Apply, first: int) -> str:
    """Return the index that the inputs from ``first`` on make, as a tuple."""
    fields = [
        f"{{{'a' if is_tensor(x) and x.ndim else 's'}[{i}]}}"
        for i, x in enumerate(node.inputs[first:], first)
    ]
    entries = subtensor.unflatten_index_variables(fields, node.op.idx_list)
    written = (f"slice({x.start}, {x.stop}, {x.step})" if type(x) is slice else x for x in entries)
    return f"({''.join(f'{entry}, ' for entry in written)})"


def _subtensor(node: Apply) -> Form:
    # The ellipsis keeps a single entry an array.
    return Form(f"{{a[0]}}[{_index(node, 1)[:-1]} ...)]")


def _pick(node: Apply) -> Form | None:
    """Index the first axes by arrays of integers."""
    indices = node.inputs[1:]
    plain = index_pattern(node.op) == tuple(range(len(indices)))
    if not plain or not all(x.ndim == indices[0].ndim > 0 and "int" in x.dtype for x in indices):
        return None
    if is_by_rows(node, indices):
        return call(node, rows.take_rows)
    return Form(f"{{a[0]}}[{_fields('a', node, 1)}]")


def _increment(node: Apply) -> Form | None:
    op, indices = node.op, node.inputs[2:]
    if not is_plain_addition(op):
        return None
    add: Callable[..., None]
    if adds_rows(node):
        add, index = rows.add_rows, "{a[2]}"
    elif type(op) is subtensor.AdvancedIncSubtensor and all(x.ndim for x in indices):
        add, index = np.add.at, _index(node, 2)
    else:
        return None

    def increment(total: Array, index: Any, values: Array) -> Array:
        total = total if op.inplace and total.flags.carray else total.copy()
        add(total, index, values)
        return total

    return Form(f"{{f}}({{a[0]}}, {index}, {{a[1]}})", increment)


def _alloc(node: Apply) -> Form | None:
    if not is_single(node.inputs[0]):
        return None

    def filled(value: np.generic, *shape: int) -> Array:
        array = np.empty(shape, value.dtype)
        array.fill(value)
        return array

    return Form(f"{{f}}({_fields('s', node)})", filled)


def _specify_shape(node: Apply) -> Form:
    axes = [axis for axis, size in enumerate(node.inputs[1:]) if is_tensor(size)]
    tests = [f"{{a[0]}}.shape[{axis}] == {{s[{axis + 1}]}}" for axis in axes]
    sizes = ", ".join(
        f"{{s[{i}]}}" if i - 1 in axes else "None" for i in range(1, len(node.inputs))
    )
    # Where the shape is wrong, PyTensor's code says how.
    refusal = f"{{f}}({{a[0]}}, {sizes})"
    return Form(
        f"{{a[0]}} if {' and '.join(tests) or True} else {refusal}", performed(node).function
    )


def _check(node: Apply) -> Form:
    def refuse() -> None:
        raise node.op.exc_type(node.op.msg)

    single = is_single(node.inputs[0])
    tests = " and ".join(f"{{s[{i}]}}" for i in range(1, len(node.inputs))) or True
    return Form(f"{'{s[0]}' if single else '{a[0]}'} if {tests} else {{f}}()", refuse, single)


def _reduction(node: Apply) -> Form:
    op, (x,), (result,) = node.op, node.inputs, node.outputs
    axes = tuple(range(x.ndim) if op.axis is None else op.axis)
    if isinstance(op, Sum) and x.dtype == result.dtype in _REALS:
        if not result.ndim:
            in_float32 = (op.acc_dtype or x.dtype) == "float32"
            total = reductions.rough_total if in_float32 else reductions.total
            return Form(f"np.{x.dtype}({{f}}({{a[0]}}.ravel()))", total, gives_scalar=True)
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        first = min(kept)
        if kept == list(range(first, first + len(kept))):
            return Form(f"{{f}}({{a[0]}}, {first}, {first + len(kept)})", reductions.sum_keeping)
        if max(axes) - min(axes) < len(axes):
            return Form(f"{{f}}({{a[0]}}, {min(axes)}, {max(axes) + 1})", reductions.sum_over)
    if isinstance(op, All) and not result.ndim:
        return Form("bool(np.count_nonzero({a[0]}) == {a[0]}.size)", gives_scalar=True)
    reduced = f"{{f}}({{a[0]}}, {axes}, {op.acc_dtype or result.dtype!r})"
    if result.ndim:
        return Form(f"{reduced}.astype({result.dtype!r}, copy=False)", op.ufunc.reduce)
    return Form(f"np.{result.dtype}({reduced})", op.ufunc.reduce, gives_scalar=True)


def _softmax(node: Apply) -> Form | None:
    (x,) = node.inputs
    if node.op.axis != (x.ndim - 1,) or x.dtype not in _REALS:
        return None
    return Form(f"{{f}}({{a[0]}}, {isinstance(node.op, LogSoftmax)})", reductions.softmax)


def _product(node: Apply) -> Form | None:
    dtypes = {x.dtype for x in (*node.inputs, *node.outputs)}
    if len(dtypes) > 1 or (isinstance(node.op, Blockwise) and type(node.op.core_op) is not Dot):
        return None
    if node.outputs[0].ndim == 2:
        return call(node, products.dot)
    pairs = enumerate(zip(*(x.broadcastable[:-2] for x in node.inputs), strict=True))
    paired = [axis for axis, pair in pairs if not any(pair)]
    return call(node, functools.partial(products.matmul, paired))


def _method(kernel: Callable[..., Any]) -> Callable[[Apply], Form]:
    """Return the form that calls ``kernel(op, *inputs)``, which returns the output or a list."""
    return lambda node: call(node, functools.partial(kernel, node.op))


# By exact type, since a subclass may compute something else. ``None`` declines a node.
_FORMS: dict[Any, Callable[[Apply], Form | None]] = {
    **dict.fromkeys([Elemwise, Fused], elemwise),
    Retype: lambda node: Form("{a[0]}"),
    DimShuffle: _dimshuffle,
    subtensor.Subtensor: _subtensor,
    **dict.fromkeys(READS[1:], _pick),
    **dict.fromkeys(WRITES[1:], _increment),
    Alloc: _alloc,
    SpecifyShape: _specify_shape,
    Shape_i: lambda node: Form(f"int64({{a[0]}}.shape[{node.op.i}])", gives_scalar=True),
    ScalarFromTensor: lambda node: Form("{s[0]}", gives_scalar=True),
    MakeVector: lambda node: Form(f"np.array([{_fields('s', node)}], {node.op.dtype!r})"),
    ARange: lambda node: Form(
        f"np.arange({{s[0]}}.item(), {{s[1]}}.item(), {{s[2]}}.item(), {node.op.dtype!r})"
    ),
    Reshape: lambda node: Form("{a[0]}.reshape({a[1]})"),
    DeepCopyOp: lambda node: Form("{a[0]}.copy()") if is_tensor(node.inputs[0]) else None,
    **dict.fromkeys([Assert, CheckAndRaise], _check),
    **dict.fromkeys([Sum, Max, Min, All], _reduction),
    **dict.fromkeys([Softmax, LogSoftmax], _softmax),
    **dict.fromkeys([Dot, BatchedDot, Blockwise], _product),
    Convolution: _method(convolution.convolve),
    ConvolutionInputGradient: _method(convolution.input_gradient),
    ConvolutionFilterGradient: _method(convolution.filter_gradient),
    Affine: lambda node: call(node, products.affine),
    WeightGradient: lambda node: call(node, products.weight_gradient),
    Standardize: _method(standardizing.standardize),
    StandardizeGradient: _method(standardizing.gradient),
    Attention: _method(attention.attend),
    AttentionGradient: _method(attention.gradients),
    PickedLogSoftmax: lambda node: call(node, classes.picked),
    PickedLogSoftmaxGradient: lambda node: call(node, classes.gradient),
    Pool: _method(pooling.pool),
    Unpool: _method(pooling.unpool),
    Recurrence: _method(recurrence.forward),
    RecurrenceGradient: _method(recurrence.backward),
}


def fast_form(node: Apply) -> Form | None:
    """Return this back end's own way to compute ``node``, if it has one."""
    return make(node) if (make := _FORMS.get(type(node.op))) else None


def performed(node: Apply) -> Form:
    """Return the form that computes ``node`` by the Op's own Python code."""
    node = Apply(fitted_to_numpy(node), node.inputs, [x.type() for x in node.outputs])
    storage: dict[Any, list[Any]] = {x: [None] for x in (*node.inputs, *node.outputs)}
    thunk = node.op.make_thunk(node, storage, {x: [True] for x in storage}, [], impl="py")
    inputs = [storage[x] for x in node.inputs]
    # Kernels take arrays of the declared dtype, which a user's Op may not hold to.
    outputs = [(storage[x], x.type.numpy_dtype if is_tensor(x) else None) for x in node.outputs]

    def perform(*values: Any) -> Any:
        try:
            for cell, value in zip(inputs, values, strict=True):
                cell[0] = value
            thunk()
            results = [x[0] if dtype is None else np.asarray(x[0], dtype) for x, dtype in outputs]
        finally:
            for cell in storage.values():
                cell[0] = None
        return results if len(results) > 1 else results[0]

    return call(node, perform)
