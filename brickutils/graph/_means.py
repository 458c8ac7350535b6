"""Finding the means in a channel or a cost, whose value is not to depend on how batches divide."""

import functools
import operator
from typing import NamedTuple

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Argmax, Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import Subtensor

from brickutils.engine._ops.recurrence.ops import Recurrence
from brickutils.engine._record import KEPT, Field
from brickutils.engine._traversal import clone_with, nodes_of, variables_of
from brickutils.engine._variables import is_graph_input

# Users set this on an input whose examples lie along an unusual axis.
BATCH_AXIS: Field[int | None] = Field("batch_axis", None, surgery=KEPT, cloning=KEPT)

_LINEAR = ps.Add | ps.Sub | ps.Neg | ps.Mul | ps.TrueDiv | ps.Cast | ps.Identity
_REARRANGING = DimShuffle | Subtensor | Reshape | SpecifyShape


class Means:
    """Which variables below ``variable`` are means over the batch, and of how much."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable
        # What depends on the batch, and what does so by more than its shape.
        self.fed = {x for x in variables_of([variable]) if is_graph_input(x)}
        self.valued = set(self.fed)
        # For each mean, the factors of how much it has averaged. Below a sum, a function of one
        # inherits them, which ``exact`` excludes.
        self.counts: dict[Variable, list[Variable]] = {}
        self.exact: set[Variable] = set()
        self.from_means: set[Variable] = set()
        # What has no axis of examples, as it is computed from means alone, or from such sums.
        self.closed: set[Variable] = set()
        self.pooled = sums_over_examples(variable)
        for node in nodes_of([variable]):
            if not self.fed.isdisjoint(node.inputs):
                self.fed.update(node.outputs)
            if (fed := [x for x in node.inputs if x in self.fed]) and self.closed.issuperset(fed):
                self.closed.update(node.outputs)
            if not self.valued.isdisjoint(node.inputs) and not isinstance(node.op, Shape | Shape_i):
                self.valued.update(node.outputs)
                if self.pooled.issuperset(self.valued.intersection(node.inputs)):
                    self.pooled.update(node.outputs)
                for output in node.outputs:
                    self._look_at(output)
                    if self._is_closed(output):
                        self.closed.add(output)

    def terms(self) -> dict[Variable, Variable | None]:
        """Return what to average, each with its weight if it has one."""
        found: dict[Variable, Variable | None] = {}
        todo, seen = [self.variable], set()
        while todo:
            if (x := todo.pop()) in seen or isinstance(x, Constant):
                continue
            seen.add(x)
            if x in self.exact:
                found[x] = self.count_of(x)
            elif x in self.from_means or x in self.closed:
                todo += x.owner.inputs
            else:
                found[x] = None
        return found

    def count_of(self, mean: Variable) -> Variable:
        """Return how much one of ``exact`` has averaged."""
        return functools.reduce(operator.mul, self.counts[mean])

    def _is_closed(self, x: Variable) -> bool:
        if x in self.exact:
            return not x.ndim or any(count.ndim for count in self.counts[x])
        return x in self.pooled and x in self.from_means

    def _look_at(self, x: Variable) -> None:
        op, inputs = x.owner.op, x.owner.inputs
        valued = [y for y in inputs if y in self.valued]
        counts = self.counts.get(valued[0], []) if self.counts.keys() >= set(valued) else []
        if isinstance(op, Scan):
            self._look_into_loop(x)
        elif x in self.closed and (x.ndim != valued[0].ndim or self._quotient(x)):
            self.from_means.add(x)
        elif len(valued) == 2 and (_is(x, ps.Mul) or isinstance(op, Dot)) and not counts:
            # Weights that were divided by their sum first.
            shares = [y for y in valued if y.ndim and self._quotient(_bare(y))]
            if len(shares) == 1:
                self.counts[x] = self.counts[_bare(shares[0])]
                self.exact.update([x] if isinstance(op, Dot) and not x.ndim else [])
        elif quotient := self._quotient(x):
            numerator, count = quotient
            self.counts[x] = [*self.counts.get(numerator, ()), count]
            self.exact.add(x)
        elif isinstance(op, Sum | _REARRANGING):
            if counts and valued == inputs[:1]:
                self.counts[x] = counts
                if isinstance(op, Sum) or inputs[0] in self.exact:
                    self.exact.add(x)
        elif isinstance(op, Elemwise) and counts:
            self.counts[x] = counts
            is_linear = isinstance(op.scalar_op, _LINEAR) and len(valued) == 1
            divides = isinstance(op.scalar_op, ps.TrueDiv) and inputs[1] in self.valued
            others_fed = any(y in self.fed and y not in valued for y in inputs)
            if is_linear and not divides and not others_fed and valued[0] in self.exact:
                self.exact.add(x)
        is_formula = isinstance(op, Elemwise | DimShuffle | MakeVector) or x in self.pooled
        if is_formula and any(y in self.exact or y in self.from_means for y in valued):
            self.from_means.add(x)

    def _quotient(self, x: Variable) -> tuple[Variable, Variable] | None:
        """Return the numerator and the count, if ``x`` is the one divided by the other."""
        if _is(x, ps.Mul) and len(x.owner.inputs) == 2:
            for numerator, factor in x.owner.inputs, x.owner.inputs[::-1]:
                factor = _bare(factor)
                is_inverse = (
                    _is(factor, ps.TrueDiv | ps.Reciprocal)
                    and factor not in self.valued
                    and self.fed.isdisjoint(factor.owner.inputs[:-1])
                )
                if is_inverse and (count := self._count(factor.owner.inputs[-1])) is not None:
                    return numerator, count
        if not _is(x, ps.TrueDiv) or x.owner.inputs[0] not in self.valued:
            return None
        numerator, count = x.owner.inputs[0], self._count(x.owner.inputs[1])
        if count is None or (count.ndim and (x not in self.pooled or count.ndim != x.ndim)):
            return None
        return numerator, count

    def _count(self, x: Variable) -> Variable | None:
        """Return ``x`` as one size or one sum over the batch, if it is that."""
        x = _bare(x)
        if x not in self.fed or (x.ndim and x not in self.pooled):
            return None
        if x not in self.valued or (x.owner and isinstance(x.owner.op, Sum)):
            return None if x in self.counts else x
        # Guards against an empty mask, and factors such as the number of features.
        guards = ps.Add | ps.Mul | ps.Clip
        is_guard = _is(x, guards) or (x.owner and x.owner.op == pt.maximum)
        valued = [y for y in x.owner.inputs if y in self.valued] if is_guard else []
        if len(valued) == 2 and _is(x, ps.Add):
            # As in true positives over true and false ones.
            return x if all(self._count(y) is not None for y in valued) else None
        return self._count(valued[0]) if len(valued) == 1 else None

    def _look_into_loop(self, x: Variable) -> None:
        """A loop whose step gives a scalar mean has averaged over its sequences' second axis."""
        op = x.owner.op
        sequences = [y for y in op.outer_seqs(x.owner.inputs) if y in self.fed and y.ndim > 1]
        if x.ndim == 1 and sequences:
            scalars = [y for y in op.inner_outputs if getattr(y, "ndim", None) == 0]
            if any(y in (inside := Means(y)).exact or y in inside.from_means for y in scalars):
                self.counts[x] = [sequences[0].shape[1]]
                self.exact.add(x)


def with_moments(variable: Variable) -> Variable:
    """Write each variance over the examples as means, which add up over batches."""
    images, pooled = {}, sums_over_examples(variable)
    for x in variables_of([variable]):
        if not _is(x, ps.TrueDiv):
            continue
        above, below = x.owner.inputs
        if (found := _centred(above, pooled)) and _is_a_count(below):
            image = found.variance * (found.count / below)
        elif found := _centred(below, pooled):
            image = above / found.count / found.variance
        else:
            continue
        if found.variance.ndim == x.ndim:
            images[x] = pt.specify_shape(pt.cast(image, x.dtype), x.type.shape)
    return clone_with([variable], images)[0]


def _is_a_count(x: Variable) -> bool:
    """Whether ``x`` is a size. One less than that is another number for each batch."""
    means = Means(x)
    return x in means.fed and x not in means.valued and not _is(_bare(x), ps.Sub)


class _Moments(NamedTuple):
    variance: Variable
    count: Variable


def _centred(total: Variable, pooled: set[Variable]) -> _Moments | None:
    """Return the moments of ``a``, if ``total`` is ``((a - a.mean(axes)) ** 2).sum(axes)``."""
    total = _bare(total)
    is_sum = total.owner and isinstance(total.owner.op, Sum)
    if not is_sum or (total.ndim and total not in pooled):
        return None
    square = _bare(total.owner.inputs[0])
    if not _is(square, ps.Sqr | ps.Pow):
        return None
    difference, *power = map(_bare, square.owner.inputs)
    if not _is(difference, ps.Sub) or any(getattr(x, "data", None) != 2 for x in power):
        return None
    a, mean = map(_bare, difference.owner.inputs)
    if not _is(mean, ps.TrueDiv):
        return None
    summed, axes = _bare(mean.owner.inputs[0]), total.owner.op.axis
    if not (summed.owner and isinstance(summed.owner.op, Sum)) or summed.ndim != total.ndim:
        return None
    if _bare(summed.owner.inputs[0]) is not a or (total.ndim and summed.owner.op.axis != axes):
        return None
    a = a.astype("float64")
    variance = pt.maximum(pt.sqr(a).mean(axes) - pt.sqr(a.mean(axes)), 0)
    return _Moments(variance, pt.prod([a.shape[i] for i in axes or range(a.ndim)]))


def _is(x: Variable, kind: type) -> bool:
    return bool(x.owner) and isinstance(getattr(x.owner.op, "scalar_op", None), kind)


def _bare(x: Variable) -> Variable:
    """Return ``x`` without the casts, copies and unit axes that arithmetic has given it."""
    while _is(x, ps.Cast | ps.Identity) or (x.owner and isinstance(x.owner.op, DimShuffle)):
        x = x.owner.inputs[0]
    return x


def sums_over_examples(variable: Variable) -> set[Variable]:
    """Return the sums below ``variable`` that surely run over the examples, such as by class."""
    in_rows = with_a_row_each(variable)
    sums = [node for node in nodes_of([variable]) if isinstance(node.op, Sum)]
    return {node.out for node in sums if node.inputs[0] in in_rows and node.out not in in_rows}


def with_a_row_each(variable: Variable) -> set[Variable]:
    """Return the variables below ``variable`` whose first axis is surely that of the examples."""
    nodes = nodes_of([variable])
    inputs = [x for x in variables_of([variable]) if is_graph_input(x)]
    has_loops = any(isinstance(node.op, Scan | Recurrence) for node in nodes)
    has_sequences = has_loops or any("mask" in (x.name or "") or x.ndim == 3 for x in inputs)
    in_rows = {x for x in inputs if _has_a_row_each(x, has_sequences)}
    for node in nodes:
        if not in_rows.isdisjoint(node.inputs):
            in_rows.update([x for x in node.outputs if _keeps_rows(x, in_rows)])
    return in_rows


def _has_a_row_each(x: Variable, has_sequences: bool) -> bool:
    if BATCH_AXIS.is_on(x):
        return BATCH_AXIS.of(x) == 0
    return x.ndim in (1, 4, 5) or (x.ndim == 2 and not has_sequences and "float" in x.dtype)


def _keeps_rows(x: Variable, in_rows: set[Variable]) -> bool:
    op, first = x.owner.op, x.owner.inputs[0]
    if not getattr(x, "ndim", 0) or isinstance(op, Scan | Recurrence | Shape | Shape_i):
        return False
    if isinstance(op, DimShuffle):
        return op.new_order[0] == 0
    if isinstance(op, CAReduce | Argmax):
        return op.axis is not None and 0 not in op.axis
    if isinstance(op, Subtensor):
        return op.idx_list[0] == slice(None)
    if isinstance(getattr(op, "core_op", op), Dot):
        return first in in_rows and first.ndim > 1
    return True
