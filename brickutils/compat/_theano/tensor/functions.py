"""The functions of ``theano.tensor`` that PyTensor dropped, or whose arguments it changed."""

from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import get_underlying_scalar_constant_value
from pytensor.tensor.exceptions import NotScalarConstantError

from brickutils.compat._patching import either
from brickutils.engine._ops.expressions import batched_tensordot
from brickutils.engine._types import ShapeLike, Size, TensorLike


def batched_dot(a: TensorLike, b: TensorLike) -> Variable:
    """Compute ``dot`` for each index of axis 0."""
    a, b = pt.as_tensor_variable(a), pt.as_tensor_variable(b)
    if not (a.ndim and b.ndim):
        raise TypeError(f"batched_dot needs a batch axis in both; got ranks {a.ndim} and {b.ndim}.")
    if 1 in (a.ndim, b.ndim):
        rank = max(a.ndim, b.ndim)
        return pt.shape_padright(a, rank - a.ndim) * pt.shape_padright(b, rank - b.ndim)
    if max(a.ndim, b.ndim) <= 3:
        added = [axis for axis, x in ((1, a), (2, b)) if x.ndim == 2]
        rows, columns = a[:, None] if a.ndim == 2 else a, b[..., None] if b.ndim == 2 else b
        return pt.matmul(rows, columns).squeeze(added)
    return batched_tensordot(a, b, [a.ndim - 1, max(1, b.ndim - 2)])


def tensordot_as_dot(
    a: TensorLike,
    b: TensorLike,
    axes: int | Sequence[int | Sequence[int]],
    dot: Callable[[Variable, Variable], Variable],
    batched: bool,
) -> Variable:
    """Contract ``axes`` by one call of ``dot``, on matrices or on batches of them."""
    a, b = pt.as_tensor_variable(a), pt.as_tensor_variable(b)
    plain = (batched_tensordot if batched else pt.tensordot)(a, b, axes)
    if dot is (batched_dot if batched else pt.dot):
        return plain
    batch = [[0]] if batched else []
    if isinstance(axes, int | np.integer):
        axes = [range(a.ndim - axes, a.ndim), range(len(batch), len(batch) + axes)]
    of_a, of_b = ([int(i) % x.ndim for i in np.ravel(y)] for x, y in ((a, axes[0]), (b, axes[1])))
    rows = [i for i in range(len(batch), a.ndim) if i not in of_a]
    columns = [i for i in range(len(batch), b.ndim) if i not in of_b]
    product = dot(_grouped(a, [*batch, rows, of_a]), _grouped(b, [*batch, of_b, columns]))
    kept = [(a, [0] * batched + rows), (b, columns)]
    return product.reshape([x.type.shape[i] or x.shape[i] for x, left in kept for i in left])


def _grouped(x: Variable, groups: Sequence[Sequence[int]]) -> Variable:
    """Join each group of axes into one."""
    sizes = [
        pt.prod([x.shape[i] for i in group], dtype="int64") if group else 1 for group in groups
    ]
    return x.dimshuffle([i for group in groups for i in group]).reshape(sizes)


def flatten(x: TensorLike, ndim: int | None = None, outdim: int | None = None) -> Variable:
    """Keep the first ``ndim - 1`` axes, and join the others. ``outdim`` is the older name."""
    return pt.flatten(x, either(ndim=ndim, outdim=outdim))


def stack(*tensors: TensorLike, **kwargs: object) -> Variable:
    """Join along a new axis, as ``stack(a, b)`` or as ``stack([a, b], axis)``."""
    if not tensors or isinstance(tensors[0], list | tuple):
        return pt.stack(*tensors, **kwargs)
    return pt.stack(tensors, **kwargs)


def reshape(
    x: TensorLike, newshape: ShapeLike, ndim: int | None = None, name: str | None = None
) -> Variable:
    """Reshape. ``ndim`` is needed where the length of ``newshape`` is not known."""
    return pt.reshape(x, newshape, ndim=ndim)


def split(
    x: TensorLike, splits_size: TensorLike, n_splits: int, axis: Size = 0
) -> Variable | list[Variable]:
    return pt.split(x, splits_size, n_splits=n_splits, axis=axis)


def tile(x: TensorLike, reps: TensorLike, ndim: int | None = None) -> Variable:
    """Repeat ``x`` as ``numpy.tile`` does, into a result of at least ``ndim`` axes."""
    x = pt.as_tensor_variable(x)
    if ndim is not None and ndim < x.ndim:
        raise ValueError(f"ndim is {ndim}, and must be at least the {x.ndim} axes of {x}.")
    if ndim is not None and getattr(reps, "ndim", None) == 1:
        reps = pt.concatenate([pt.ones((ndim,), "int64"), reps])
        reps = [reps[i] for i in range(-ndim, 0)]
    return pt.tile(pt.shape_padleft(x, (ndim or x.ndim) - x.ndim), reps)


def mean(
    input: TensorLike,
    axis: int | Sequence[int] | None = None,
    dtype: str | None = None,
    op: bool = False,
    keepdims: bool = False,
    acc_dtype: str | None = None,
) -> Variable:
    """Average over ``axis``. ``op`` chose between two ways to the same result."""
    return pt.mean(input, axis, dtype, keepdims, acc_dtype)


def extract_constant(x: TensorLike) -> TensorLike:
    """Return the number that ``x`` is known to be, or else ``x``."""
    try:
        return get_underlying_scalar_constant_value(x)
    except NotScalarConstantError:
        return x


def solve_lower_triangular(a: TensorLike, b: TensorLike) -> Variable:
    """Solve ``a x = b``, reading only the lower triangle of ``a``."""
    return pt.linalg.solve_triangular(a, b, lower=True)


def solve_upper_triangular(a: TensorLike, b: TensorLike) -> Variable:
    """Solve ``a x = b``, reading only the upper triangle of ``a``."""
    return pt.linalg.solve_triangular(a, b, lower=False)


def qr(a: TensorLike, mode: str = "reduced") -> Variable | list[Variable]:
    """Decompose as ``numpy.linalg.qr`` does, whose modes are not SciPy's."""
    if mode == "r":
        return pt.linalg.qr(a, "economic")[1]
    return pt.linalg.qr(a, {"reduced": "economic", "complete": "full"}.get(mode, mode))
