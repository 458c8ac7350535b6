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
    if not isinstance(x, pt.TensorVariable) or x.dtype not in ("bool", "int8") or not x.owner:
        return None
    if verdict := vars(x).get("_verdict_on_dtype"):
        return verdict
    sources = x.owner.inputs if isinstance(x.owner.op, Elemwise) else x.owner.inputs[:1]
    is_kept = all(getattr(source, "dtype", None) == x.dtype for source in sources)
    return _verdict_on_all(*sources) if is_kept else None


def _verdict_on_all(*operands: object) -> changes.Verdict | None:
    verdicts = list(map(_verdict_on, dict.fromkeys(operands))) if _are_variables(operands) else []
    return verdicts[0] if verdicts and all(verdicts) else None


def _are_variables(operands: tuple[object, ...]) -> bool:
    return all(isinstance(x, Variable) for x in operands)


def comparing(compare: Builder) -> Builder:
    """Return ``compare``, with a result in the dtype of the day."""

    @functools.wraps(compare)
    def dated(*operands: TensorLike) -> Variable:
        return _of_its_day(compare(*operands))

    return dated


def counting(operate: Builder) -> Builder:
    """Return ``operate``, which gives other numbers if all of its operands are of bool."""

    @functools.wraps(operate)
    def dated(*operands: object, **options: object) -> Variable:
        if verdict := _verdict_on_all(*operands):
            verdict.meet()
        return operate(*operands, **options)

    return dated


def indexing(get_item: Builder) -> Builder:
    """Return ``get_item``, for which bool is a mask, and int8 is indices."""

    def dated(self: Variable, index: object) -> Variable:
        for verdict in filter(None, map(_verdict_on, index if type(index) is tuple else [index])):
            verdict.meet()
        return get_item(self, index)

    return dated


def elementwise(call: Builder) -> Builder:
    """Return ``Elemwise.__call__``, which is how a script calls ``eq``, ``add`` and their kin."""

    def dated(op: Elemwise, *operands: object, **options: object) -> Variable | list[Variable]:
        if isinstance(op.scalar_op, ps.Add | ps.Invert) and (verdict := _verdict_on_all(*operands)):
            verdict.meet()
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
