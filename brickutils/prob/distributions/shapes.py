"""Shapes as tuples of Python ints where those are known, and else of symbolic scalars."""

import operator

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.exceptions import NotScalarConstantError

from brickutils.engine._ops.windows import shape_of
from brickutils.engine._random import size_tuple
from brickutils.engine._types import ShapeLike, Size

__all__ = ["shape_of"]

Shape = tuple[Size, ...]


def as_shape(shape: ShapeLike, name: str = "shape") -> Shape:
    """Return a size, a sequence of sizes or a symbolic shape as a shape."""
    try:
        sizes = tuple(map(_as_size, size_tuple(shape)))
    except TypeError:
        raise TypeError(f"{name} must be a tuple of whole numbers; got {shape!r:.80}.") from None
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise ValueError(f"{name} must have no negative size; got {shown(sizes)}.")
    return sizes


def _as_size(size: Size) -> Size:
    if not isinstance(size, Variable):
        return operator.index(size)
    if size.ndim or "int" not in size.dtype:
        raise TypeError
    try:
        return int(pt.get_scalar_constant_value(size))
    except NotScalarConstantError:
        return pt.cast(size, "int64")


def shown(shape: Shape) -> str:
    """Return ``shape`` as text, with ``?`` for a symbolic size."""
    return str(tuple("?" if isinstance(n, Variable) else n for n in shape)).replace("'", "")


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape that ``shapes`` broadcast to. As in PyTensor, only a known 1 stretches.

    >>> broadcast_shapes((2, 1), (3,), ())
    (2, 3)
    """
    result = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = [shape[axis] for shape in shapes if len(shape) >= -axis]
        symbolic = [size for size in sizes if isinstance(size, Variable)]
        known = {int(size) for size in sizes if not isinstance(size, Variable)} - {1}
        if len(known) > 1:
            raise ValueError(
                f"The shapes {' and '.join(map(shown, shapes))} do not broadcast: "
                f"on the axis {axis}, their sizes must be equal or 1."
            )
        result.append(next(iter((*known, *symbolic, 1))))
    return tuple(result)


def is_one(size: Size) -> bool:
    """Whether ``size`` is known to be 1."""
    return not isinstance(size, Variable) and size == 1


def covers(variable: Variable, shape: Shape) -> bool:
    """Whether broadcasting ``variable`` against ``shape`` would add nothing."""
    pairs = zip(reversed(variable.type.shape), reversed(shape), strict=False)
    return variable.ndim >= len(shape) and all(own != 1 or is_one(size) for own, size in pairs)


def broadcast(variable: Variable, shape: Shape) -> Variable:
    """Broadcast ``variable`` against ``shape``, with no operation where none is needed."""
    full = broadcast_shapes(shape_of(variable), shape)
    if not covers(variable, shape):
        padded = pt.atleast_Nd(variable, n=len(full)) if variable.ndim < len(full) else variable
        variable = padded if covers(padded, shape) else pt.broadcast_to(variable, full)
    return with_known_sizes(variable, full)


def with_known_sizes(variable: Variable, shape: Shape) -> Variable:
    """Put into the type of ``variable`` the sizes that its ``shape`` knows."""
    pairs = zip(variable.type.shape, shape, strict=True)
    news = [size if own is None and isinstance(size, int) else None for own, size in pairs]
    return variable if all(size is None for size in news) else pt.specify_shape(variable, news)


def sum_last(variable: Variable, count: int) -> Variable:
    return variable.sum(axis=tuple(range(-count, 0))) if count else variable
