"""Refusing a column of shape (n, 1) against a vector of shape (n,), which makes n² terms."""

import functools
import itertools
import operator

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils.engine._types import Size
from brickutils.prob.distributions import Distribution
from brickutils.prob.distributions._base import without_events
from brickutils.prob.distributions.shapes import Shape, is_one, shape_of, shown

COLUMN_ADVICE = "Give both the same shape; of a column, take [:, 0]"


def refuse_stretching(own: Shape, other: Shape, subjects: tuple[str, str]) -> None:
    """Raise if each shape is known to be repeated along an axis of the other."""
    if any(is_one(a) and is_one(b) for a, b, _ in _crossings(own, other)):
        raise ValueError(
            f"{subjects[0]} has the shape {shown(own)} and {subjects[1]} {shown(other)}, so each "
            f"entry of one would meet every entry of the other. {COLUMN_ADVICE}."
        )


def unstretched(value: Variable, own: Shape, other: Shape, subjects: tuple[str, str]) -> Variable:
    """Return ``value`` with that check, for the sizes that only the data will tell too."""
    refuse_stretching(own, other, subjects)
    faults = [
        functools.reduce(operator.and_, [pt.eq(a, 1), pt.eq(b, 1), *(pt.gt(n, 1) for n in sizes)])
        for a, b, sizes in _crossings(own, other)
        # Where neither is known to be 1, nothing broadcasts.
        if is_one(a) or is_one(b)
    ]
    if not faults:
        return value
    message = (
        f"{subjects[0]} and {subjects[1]} have their entries along different axes, as (n, 1) and "
        f"(n,) do. {COLUMN_ADVICE}"
    )
    return CheckAndRaise(ValueError, message)(value, *(~fault for fault in faults))


def shapes_of(fn: Distribution) -> list[Shape]:
    """Return the shapes that a value of ``fn`` meets: as it was made, and of each parameter."""
    base = without_events(fn)
    base = base._unexpanded or base
    shapes = [base._extended_shape()]
    parameters = [vars(base).get(name) for name in base.arg_constraints]
    ranks = [x.ndim for x in parameters if isinstance(x, Variable)]
    if not base.event_shape and max(ranks, default=0) <= len(base.batch_shape):
        shapes += [shape_of(x) for x in parameters if isinstance(x, Variable)]
    return list(dict.fromkeys(shapes))


def _crossings(own: Shape, other: Shape) -> list[tuple[Size, Size, Shape]]:
    """Find two axes where each shape may be 1 and the other not: those sizes, and the two long."""
    axes = list(itertools.zip_longest(own[::-1], other[::-1], fillvalue=1))

    def may_stretch(short: Size, long: Size) -> bool:
        return (
            short is not long and not is_one(long) and (isinstance(short, Variable) or short == 1)
        )

    return [
        (first[0], second[1], (first[1], second[0]))
        for first, second in itertools.permutations(axes, 2)
        if may_stretch(*first) and may_stretch(*second[::-1])
    ]
