"""How each variable of a graph depends on the examples.

The graph is run on two small shares and on their union. The shapes show the axis of the examples,
through any Op. The values have to confirm what the structure suggests: whatever is in doubt is
`Kind.WHOLE`, which is always right, and only slower.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.basic import AllocEmpty, MakeVector, Nonzero
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Prod
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor, IncSubtensor, Subtensor

from brickutils.engine._interpreter import Interpreter, OperationError
from brickutils.engine._loops.loop import COMPUTES
from brickutils.engine._ops.recurrence.ops import Recurrence
from brickutils.engine._record import KEPT, Field
from brickutils.engine._traversal import nodes_of, variables_of
from brickutils.engine._variables import is_generator, is_shared_variable
from brickutils.graph._bn import batch_estimates
from brickutils.graph.roles import BATCH_NORM_MINIBATCH_ESTIMATE, has_roles

# On a gradient: the objective, if that is known, and the parameter.
GRADIENT_OF: Field[tuple[Any, Variable]] = Field(
    "gradient_of", (None, None), surgery=KEPT, cloning=KEPT
)

# For each input a few examples, and the axis that they lie along.
Sample = Mapping[Variable, tuple[Any, int | None]]

_SHARES = ([0, 1], [2, 3, 4], [0, 1, 2, 3, 4])
_FOLDS: dict[str, np.ufunc] = {"Add": np.add, "Mul": np.multiply}
_FOLDS |= {"Maximum": np.maximum, "OR": np.bitwise_or, "Minimum": np.minimum, "AND": np.bitwise_and}


class Kind(Enum):
    """What a variable that one rank computes says of the whole batch."""

    FIXED = auto()  # It does not depend on the examples.
    EACH = auto()  # It has a part for each example.
    COUNT = auto()  # It depends on their number alone.
    STATISTIC = auto()  # Batch normalization's, which a rank takes from its own share.
    WHOLE = auto()  # Nothing, unless it has a fold: it needs the other ranks' values.


class Trace:
    """The kinds of the variables below ``results``, but for ``late`` and what follows from it.

    Attributes:
        axes: The axis of the examples, where there is one.
        joinable: What is the concatenation of the ranks' values.
        folds: What is a ufunc of the ranks' values, such as their sum.
        uneven: What has a size that the data decides, as after ``nonzero``.
        loops_over_examples: Whether a loop takes one example in each step.
    """

    def __init__(self, results: Sequence[Variable], late: set[Variable], sample: Sample) -> None:
        self.axes = {x: axis for x, (_, axis) in sample.items() if axis is not None}
        self.kinds = dict.fromkeys(self.axes, Kind.EACH) | dict.fromkeys(late, Kind.WHOLE)
        self.joinable = set(self.axes)
        self.folds: dict[Variable, np.ufunc] = {}
        self.uneven: set[Variable] = set()
        self.loops_over_examples = False
        self._monomials: set[Variable] = set()
        given = _stirred(variables_of(results, late))
        self._runs = [Interpreter(given | _taken(sample, share)) for share in _SHARES]
        late, fed, needed = set(late), set(self.axes), list(results)
        for node in nodes_of(results, set(late)):
            if not late.isdisjoint(node.inputs):
                late.update(node.outputs)
                self.kinds.update(dict.fromkeys(node.outputs, Kind.WHOLE))
                needed += node.inputs
            elif not fed.isdisjoint(node.inputs):
                fed.update(node.outputs)
                self._look_at(node)
        # Only now, as a failure is harmless in a branch that is not taken.
        for x in fed.intersection(needed):
            self._values(x)
        del self._runs

    def kind(self, x: Variable) -> Kind:
        return self.kinds.get(x, Kind.FIXED)

    def _values(self, x: Variable) -> list[np.ndarray]:
        return [np.asarray(run[x]) for run in self._runs]

    def _look_at(self, node: Apply) -> None:
        picks = isinstance(node.op, AdvancedSubtensor) and "bool" in map(_dtype, node.inputs[1:])
        if picks or isinstance(node.op, Nonzero) or not self.uneven.isdisjoint(node.inputs):
            self.uneven.update(node.outputs)
        for x in node.outputs:
            if not is_generator(x):
                self.kinds[x] = Kind.WHOLE
                with suppress(OperationError):
                    self.kinds[x] = self._kind_of(x) if _dtype(x) else Kind.WHOLE

    def _kind_of(self, x: Variable) -> Kind:
        node, values = x.owner, self._values(x)
        if isinstance(node.op, AllocEmpty):
            self._set(x, values := list(map(np.zeros_like, values)))
        if isinstance(node.op, Scan | Recurrence):
            self.loops_over_examples |= len({value.shape[:1] for value in values}) > 1
        # The conditions of a check hold on all shares, or fail on one.
        inputs = node.inputs[:1] if isinstance(node.op, CheckAndRaise) else node.inputs
        kinds = set(map(self.kind, inputs)) - {Kind.FIXED}
        if (axis := _growing_axis(values)) is not None:
            self.axes[x] = axis
            return self._kind_with_axis(x, kinds)
        if len({value.shape for value in values}) > 1:
            return Kind.WHOLE
        if not kinds:
            return Kind.FIXED
        if isinstance(node.op, Shape | Shape_i) or kinds == {Kind.COUNT}:
            return self._kind_of_size(x, kinds)
        fold = _fold_of(node) if kinds == {Kind.EACH} else None
        if fold and _close(fold(*values[:2]), values[2]):
            self.folds[x] = fold
        elif has_roles(x, [BATCH_NORM_MINIBATCH_ESTIMATE]):
            self._set(x, [values[0]] * 3)
            return Kind.STATISTIC
        return Kind.STATISTIC if kinds == {Kind.STATISTIC} else Kind.WHOLE

    def _kind_with_axis(self, x: Variable, kinds: set[Kind]) -> Kind:
        node, axis, values = x.owner, self.axes[x], self._values(x)
        lengths = [value.shape[axis] for value in values]
        is_plain = lengths == list(map(len, _SHARES))
        if lengths[0] * len(_SHARES[1]) != lengths[1] * len(_SHARES[0]):
            self.uneven.add(x)
        if Kind.WHOLE in kinds or self._goes_by_position(x, kinds):
            return Kind.WHOLE
        draws = any(map(is_generator, node.inputs))
        if draws or normalizes(node) or (_draws_in_steps(node) and self._keeps_apart(x)):
            # These differ from run to run by right, and must not discredit what follows.
            joined = np.concatenate(values[:2], axis)
            filled = [np.full_like(value, joined.max()) for value in values if joined.size]
            self._set(x, [*values[:2], joined] if is_plain else filled or values)
            self.joinable.add(x)
        elif is_plain and _close(np.concatenate(values[:2], axis), values[2]):
            self.joinable.add(x)
        elif is_plain and "int" not in _dtype(x):
            # Integers may be the indices of the examples.
            return Kind.WHOLE
        return Kind.EACH

    def _keeps_apart(self, x: Variable) -> bool:
        """Whether the first example's ``x`` stays when the others change, and the draws do not."""
        whole = self._runs[2]
        given = {y: whole[y] for y in x.owner.inputs}
        for y in self.joinable.intersection(given):
            given[y] = given[y].take([0] * given[y].shape[self.axes[y]], self.axes[y])
        return _close(*(run[x].take(0, self.axes[x]) for run in (Interpreter(given), whole)))

    def _goes_by_position(self, x: Variable, kinds: set[Kind]) -> bool:
        """Whether ``x`` is such as ``y[:100]``, which a few examples would not show."""
        op, inputs = x.owner.op, x.owner.inputs
        if isinstance(op, Subtensor | IncSubtensor) and inputs[0] in self.axes:
            indices = op.idx_list[self.axes[inputs[0]] :]
            return bool(indices) and indices[0] != slice(None)
        if not isinstance(op, Elemwise) or "int" in _dtype(x):
            return False
        ints = [y for y in inputs if "int" in _dtype(y) and y in self.axes]
        lengths = (self._values(y)[0].shape[self.axes[y]] for y in ints if y not in self.joinable)
        return Kind.COUNT in kinds or len(_SHARES[0]) in lengths

    def _kind_of_size(self, x: Variable, kinds: set[Kind]) -> Kind:
        op, inputs, values = x.owner.op, x.owner.inputs, self._values(x)
        is_shape = isinstance(op, Shape | Shape_i)
        is_same = all(np.array_equal(values[0], value) for value in values)
        if is_shape and not is_same and kinds != {Kind.EACH}:
            return Kind.WHOLE
        multiplies = isinstance(getattr(op, "scalar_op", None), ps.Mul | ps.Cast | ps.Identity)
        keeps_powers = multiplies or isinstance(op, Subtensor | Prod | MakeVector | DimShuffle)
        of_powers = all(y in self._monomials or self.kind(y) is Kind.FIXED for y in inputs)
        if is_shape or (keeps_powers and of_powers):
            # Each entry is a power of the count, and three runs tell which.
            self._monomials.add(x)
            if is_same:
                return Kind.FIXED
            if _close(values[0] + values[1], values[2]):
                self.folds[x] = np.add
        return Kind.COUNT

    def _set(self, x: Variable, values: Sequence[np.ndarray]) -> None:
        for run, value in zip(self._runs, values, strict=True):
            run.values[x] = value


def normalizes(node: Apply) -> bool:
    """Whether ``node`` is a loop that applies batch normalization in training mode."""
    loop = COMPUTES.of(node.outputs[0])
    return loop is not None and bool(batch_estimates(loop.step, set(variables_of(node.inputs))))


def _draws_in_steps(node: Apply) -> bool:
    return bool(getattr(COMPUTES.of(node.outputs[0]), "generators", ()))


def _fold_of(node: Apply) -> np.ufunc | None:
    op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
    if isinstance(op, CAReduce):
        return _FOLDS.get(type(op.scalar_op).__name__.removeprefix("Scalar"))
    return np.add if isinstance(op, Dot) else None


def _growing_axis(values: Sequence[np.ndarray]) -> int | None:
    sizes = list(zip(*(value.shape for value in values), strict=True))
    axes = [axis for axis, lengths in enumerate(sizes) if len(set(lengths)) > 1]
    return axes[0] if len(axes) == 1 and sum(sizes[axes[0]][:2]) == sizes[axes[0]][2] else None


def _close(found: np.ndarray, expected: np.ndarray) -> bool:
    if expected.dtype.kind not in "fc":
        return np.array_equal(found, expected)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    tolerance = np.finfo(expected.dtype).eps ** 0.5
    return np.allclose(found, expected, tolerance, tolerance * scale, equal_nan=True)


def _taken(sample: Sample, share: list[int]) -> dict[Any, Any]:
    # A NaN would agree with anything.
    return {
        x: value if axis is None else np.nan_to_num(value.take(share, axis, mode="wrap"), nan=1)
        for x, (value, axis) in sample.items()
    }


def _stirred(variables: Sequence[Variable]) -> dict[Variable, Any]:
    """Return values for the weights that are all zero, and would make all examples alike."""
    rng = np.random.default_rng(0)
    floats = [x for x in variables if is_shared_variable(x) and "float" in _dtype(x)]
    values = {x: np.asarray(x.get_value(borrow=True)) for x in floats}
    return {
        x: rng.uniform(0, 0.1, value.shape).astype(value.dtype)
        for x, value in values.items()
        if value.ndim and not value.any()
    }


def _dtype(x: Variable) -> str:
    return getattr(x.type, "dtype", "")
