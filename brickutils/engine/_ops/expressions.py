"""Expressions that models share and PyTensor lacks."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.engine._types import Array, Size, TensorLike


def rectify(x: TensorLike) -> Variable | Array:
    """Return ``max(x, 0)`` in the dtype of ``x``. A NaN stays a NaN, and the slope at 0 is 0.

    Args:
        x: A variable of any shape, which gives a variable; or an array or a number, which gives an
            array.

    >>> from brickutils import function
    >>> x = pt.fvector("x")
    >>> function([x], rectify(x))([-1, 2])
    array([0., 2.], dtype=float32)
    """
    if not isinstance(x, Variable) and (array := np.asarray(x)).dtype != object:
        return np.maximum(array, np.zeros((), array.dtype))
    x = pt.as_tensor_variable(x)
    return pt.switch(x <= 0, as_dtype(0, x.dtype), x)


def in_range(indices: Variable, size: Size, kind: str) -> Variable:
    """Return ``indices``, checked as they are computed: JAX would take the nearest entry."""
    fit = ((indices < size) & (indices >= -size)).all()
    return CheckAndRaise(IndexError, f"a {kind} index is out of range; they count from 0")(
        indices, fit
    )


def l2_norm(tensors: Iterable[Any], squared: bool = False) -> Variable:
    """Return the L2 norm of all entries of all ``tensors`` together.

    It is right wherever its dtype can hold it, even if the squares overflow or underflow.
    """
    variables = [_real(tensor) for tensor in tensors]

    def sum_of_squares(xs: list[Variable]) -> Variable:
        return pt.add(*(pt.sqr(x).sum() for x in xs))

    return sum_of_squares(variables) if squared else _root(sum_of_squares, variables)


def l2_norm_over(
    x: TensorLike, axis: int | Sequence[int] | None, keepdims: bool = False
) -> Variable:
    """Return the L2 norms over one axis, several, or all. They are as safe as `l2_norm`'s.

    >>> from brickutils import function
    >>> function([], l2_norm_over(np.float32([[3e30, 4e30], [0, 1e-30]]), axis=1))()
    array([5.e+30, 1.e-30], dtype=float32)
    """
    norms = _root(lambda xs: pt.sqr(xs[0]).sum(axis=axis, keepdims=True), [_real(x)])
    return norms if keepdims else norms.squeeze(range(norms.ndim) if axis is None else axis)


def _real(tensor: TensorLike) -> Variable:
    x = pt.as_tensor_variable(tensor)
    return as_dtype(x, float_dtype(x))


def _root(sum_of_squares: Callable[[list[Variable]], Variable], xs: list[Variable]) -> Variable:
    """Take the root of a sum of squares. If that is out of range, sum again at another scale."""
    dtype = ps.upcast(*(x.dtype for x in xs))
    info = np.finfo(np.promote_types(dtype, "float32"))
    xs = [as_dtype(x, info.dtype.name) for x in xs]
    # A power of two, so exact, that brings the squares at either end well into range.
    factor = 2.0 ** (info.maxexp * 5 // 8)
    up, down, one = (as_dtype(value, info.dtype.name) for value in (factor, 1 / factor, 1))
    root = pt.sqrt(sum_of_squares(xs))
    seen = disconnected_grad(root)
    is_small, is_large = seen < pt.sqrt(down), pt.isinf(seen)
    scale = pt.switch(is_small, up, pt.switch(is_large, down, one))
    rescaled = pt.sqrt(sum_of_squares([x * scale for x in xs])) / scale
    return as_dtype(pytensor.ifelse((is_small | is_large).any(), rescaled, root), dtype)


def batched_tensordot(a: TensorLike, b: TensorLike, axes: Any = 2) -> Variable:
    """Compute ``numpy.tensordot`` for each index of axis 0, as one batched matrix product.

    The result has the batch axis, then the axes that are left of ``a``, then those of ``b``.

    Args:
        a: A tensor of the shape (batch, ...).
        b: Another, with the same batch size.
        axes: What to sum over. A count means so many of the last axes of ``a``, with the first of
            ``b`` after its batch axis. A pair has an axis or a list of axes for each; the batch
            axis has the number 0.

    >>> images, rows = pt.tensor(shape=(8, 3, 28, 28)), pt.tensor(shape=(8, 5, 28))
    >>> batched_tensordot(images, rows, axes=[2, -1]).type.shape
    (8, 3, 28, 5)
    """
    a, b = pt.as_tensor_variable(a), pt.as_tensor_variable(b)
    summed_a, summed_b = _contracted_axes(a, b, axes)
    kept_a = [axis for axis in range(1, a.ndim) if axis not in summed_a]
    kept_b = [axis for axis in range(1, b.ndim) if axis not in summed_b]
    # Once flattened, (2, 3) would contract with (3, 2); so check each axis when it runs.
    partner = dict(zip([0, *summed_b], _sizes(a, [0, *summed_a]), strict=True))
    b = pt.specify_shape(b, [partner.get(axis) for axis in range(b.ndim)])
    product = pt.matmul(_matrices(a, kept_a, summed_a), _matrices(b, summed_b, kept_b))
    return product.reshape([*_sizes(a, [0, *kept_a]), *_sizes(b, kept_b)])


def _sizes(x: Variable, axes: Iterable[int]) -> list[Size]:
    return [x.shape[axis] if x.type.shape[axis] is None else x.type.shape[axis] for axis in axes]


def _matrices(x: Variable, rows: Sequence[int], columns: Sequence[int]) -> Variable:
    shape = [pt.mul(as_dtype(1, "int64"), 1, *_sizes(x, axes)) for axes in ([0], rows, columns)]
    transposed = x.transpose(0, *rows, *columns)
    return transposed if len(rows) == len(columns) == 1 else transposed.reshape(shape)


def _contracted_axes(a: Variable, b: Variable, axes: Any) -> tuple[list[int], list[int]]:
    def refusal(reason: str) -> ValueError:
        shapes = f"{a.type.shape} and {b.type.shape}".replace("None", "?")
        return ValueError(f"batched_tensordot of shapes {shapes} with axes={axes}: {reason}.")

    def normalized(group: int | Iterable[int], x: Variable) -> list[int]:
        listed = list(group) if isinstance(group, Iterable) else [group]
        if not all(isinstance(axis, Integral) and -x.ndim <= int(axis) < x.ndim for axis in listed):
            raise refusal("an axis is out of range")
        found = [int(axis) % x.ndim for axis in listed]
        if 0 in found:
            raise refusal("axis 0 is the batch axis, and cannot be contracted")
        if len(set(found)) < len(found):
            raise refusal("an axis is given twice")
        return found

    if not (a.ndim and b.ndim):
        raise refusal("both need a batch axis")
    if isinstance(axes, Integral):
        count = int(axes)
        if not 0 <= count < min(a.ndim, b.ndim):
            limit = min(a.ndim, b.ndim) - 1
            raise refusal(f"the count must be from 0 to {limit}, as axis 0 is the batch axis")
        of_a, of_b = list(range(a.ndim - count, a.ndim)), list(range(1, count + 1))
    elif isinstance(axes, Sequence | np.ndarray) and len(axes) == 2:
        of_a, of_b = normalized(axes[0], a), normalized(axes[1], b)
    else:
        raise refusal("axes must be a count or a pair")
    if len(of_a) != len(of_b):
        raise refusal("both need equally many axes")
    for i, j in zip([0, *of_a], [0, *of_b], strict=True):
        if len({a.type.shape[i], b.type.shape[j]} - {None}) > 1:
            raise refusal(f"axis {i} of the first and axis {j} of the second differ in size")
    return of_a, of_b
