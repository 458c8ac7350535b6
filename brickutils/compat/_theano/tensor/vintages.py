"""Comparisons and rounding, which meant something else before Theano 0.9."""

import functools
from collections.abc import Callable
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import Elemwise

from brickutils.compat._vintages import changes
from brickutils.engine._types import TensorLike

Builder = Callable[..., Any]
_COMPARISONS = ps.LogicalComparison, ps.FixedLogicalComparison
_SMALL = "bool", "int8"


def _of_its_day(truth: Variable) -> Variable:
    """Return a script's comparison, in the dtype that it had."""
    verdict = changes.INT8_COMPARISONS.verdict()
    if verdict.is_settled_as_new or not isinstance(truth, Variable):
        return truth
    result = truth.astype("int8") if verdict.is_old else truth
    result._verdict_on_dtype = verdict
    return result


def _verdict_on(x: object) -> changes.Verdict | None:
    """Return the verdict on the comparisons that ``x`` is made of, if today it is of bool."""
    if not isinstance(x, pt.TensorVariable) or x.dtype not in _SMALL or not x.owner:
        return None
    if verdict := vars(x).get("_verdict_on_dtype"):
        return verdict
    kind = getattr(x.owner.op, "scalar_op", None)
    sources = x.owner.inputs[:1] if kind is None or kind == ps.second else x.owner.inputs
    is_kept = all(getattr(source, "dtype", None) == x.dtype for source in sources)
    return _verdict_on_all(*sources) if is_kept else None


def _verdict_on_all(*operands: object) -> changes.Verdict | None:
    if not all(isinstance(x, pt.TensorVariable) and x.dtype in _SMALL for x in operands):
        return None
    verdicts = [_verdict_on(x) for x in dict.fromkeys(operands)]
    # Before there was bool, a loop's state of it can only have begun as a comparison.
    is_bool = all(getattr(x, "dtype", None) == "bool" for x in operands)
    return next(filter(None, verdicts), None) if is_bool or all(verdicts) else None


def _meet(*operands: object) -> None:
    if verdict := _verdict_on_all(*operands):
        verdict.meet()


def comparing(compare: Builder) -> Builder:
    """Return ``compare``, with a result in the dtype of the day."""

    @functools.wraps(compare)
    def dated(*operands: TensorLike) -> Variable:
        return _of_its_day(compare(*operands))

    return dated


def counting(operate: Builder, which: slice = slice(2)) -> Builder:
    """Return ``operate``, which gives other numbers if the operands ``which`` are all of bool."""

    @functools.wraps(operate)
    def dated(*operands: object, **options: object) -> Variable:
        _meet(*operands[which])
        return operate(*operands, **options)

    return dated


def indexing(get_item: Builder) -> Builder:
    """Return ``get_item``, for which bool is a mask, and int8 is indices."""

    def dated(self: Variable, index: object) -> Variable:
        for part in index if isinstance(index, tuple) else [index]:
            _meet(part)
        return get_item(self, index)

    return dated


def elementwise(call: Builder) -> Builder:
    """Return ``Elemwise.__call__``, which is how a script calls ``eq``, ``add`` and their kin."""

    def dated(op: Elemwise, *operands: object, **options: object) -> Variable | list[Variable]:
        if isinstance(op.scalar_op, ps.Add | ps.Invert):
            _meet(*operands)
        result = call(op, *operands, **options)
        return _of_its_day(result) if isinstance(op.scalar_op, _COMPARISONS) else result

    return dated


def round(a: TensorLike, mode: str | None = None) -> Variable:
    """Round to whole numbers. By default, halves go where they went on the project's day."""
    a = pt.as_tensor_variable(a)
    if mode is None and a.dtype.startswith("float"):
        (verdict := changes.ROUNDING.verdict()).meet()
        mode = "half_away_from_zero" if verdict.is_old else None
    return pt.round(a, mode)


def iround(a: TensorLike, mode: str | None = None) -> Variable:
    """As `round`, in int64."""
    return pt.cast(round(a, mode), "int64")


isnan, isinf = comparing(pt.isnan), comparing(pt.isinf)
dot, tensordot = counting(pt.dot), counting(pt.tensordot)
cumsum, take = counting(pt.cumsum, slice(1)), counting(pt.take, slice(1, 2))
inc_subtensor = counting(pt.inc_subtensor, slice(1))
set_subtensor = counting(pt.set_subtensor, slice(1))
