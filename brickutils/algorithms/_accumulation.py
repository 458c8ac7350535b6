"""The gradient of a large batch, from those of its parts."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Variable

from brickutils.algorithms._buffers import MAY_BE_NONFINITE, buffer
from brickutils.algorithms._rules import Steps
from brickutils.algorithms._totals import Totals
from brickutils.engine import grad
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._traversal import clone_with
from brickutils.engine._types import UpdatePairs
from brickutils.engine._variables import shared_floatx
from brickutils.graph._means import with_moments


class Accumulation:
    """Adds up groups of ``size`` batches, and takes the step of each in a function of its own.

    All that it knows is in shared variables, so a checkpoint can fall within a group. The batches'
    function and the step's update different ones, and a guard on the first keeps a batch out.

    Args:
        is_mended: Whether the step rule removes a gradient that is not finite.

    Attributes:
        stepped: The variables that the step updates.
    """

    def __init__(self, size: int, is_mended: bool) -> None:
        self.size, self._is_mended = size, is_mended
        self._added, self._applied, self._steps = (
            shared_floatx(0, name, dtype="int64")
            for name in ("batches_accumulated", "batches_applied", "steps_done")
        )
        self._sums: UpdatePairs = []
        self.stepped: set[Variable] = set()
        self._function: BatchFunction | None = None

    @property
    def pending(self) -> int:
        """How many batches wait for their step."""
        return int(self._added.get_value()) - int(self._applied.get_value())

    @property
    def is_full(self) -> bool:
        return self.pending >= self.size

    @property
    def steps_done(self) -> int:
        return int(self._steps.get_value())

    def gradients(
        self,
        cost: Variable,
        parameters: list[Variable],
        constants: list[Variable],
        of_batch: Callable[[Variable], Steps],
    ) -> OrderedDict[Variable, Variable]:
        """Return the gradients that ``cost`` has on the group so far, the present batch included.

        The cost is a formula of totals. Each of those keeps the sum of its gradients, which
        ``of_batch`` gives, and the chain rule is applied to the sums.
        """
        cost = with_moments(cost)
        found = Totals(cost, lambda x: _is_real(x) and bool(of_batch(x)))
        images = dict(found.images)
        (formula,) = clone_with([cost], images)
        held = [images.get(x, x) for x in constants]
        slopes = connected_gradients(formula, [*parameters, *found.totals], held)
        terms = {p: [slopes[p]] if p in slopes else [] for p in parameters}
        sums = {}
        for total, (value, weight) in found.totals.items():
            kept = shared_floatx(0, "accumulated_total", dtype="float64")
            sums[total] = self._adding(kept, value, weight)
            for p, g in of_batch(value).items() if total in slopes and _is_real(value) else ():
                MAY_BE_NONFINITE.set(kept := buffer(p, "accumulated_gradient"), self._is_mended)
                terms[p].append(as_dtype(slopes[total], p.dtype) * self._adding(kept, g, weight))
        added = {p: sum(own[1:], own[0]) for p, own in terms.items() if own}
        return OrderedDict(zip(added, clone_with(added.values(), sums), strict=True))

    def updates_with(self, step: UpdatePairs) -> UpdatePairs:
        """Return the updates of both functions, given those that `gradients` lead to."""
        step = [*step, (self._applied, self._added.copy()), (self._steps, self._steps + 1)]
        values = [x.type.filter_variable(new) for x, new in step]
        values = clone_with(values, {new: kept for kept, new in self._sums})
        self.stepped = {x for x, _ in step}
        late = [(x, new) for (x, _), new in zip(step, values, strict=True)]
        if names := BatchFunction([], late).feeder.names:
            raise ValueError(
                f"The step rule reads {names} from the batch, but with accumulate= a step has "
                "several batches. Compute it from the gradients and from shared variables."
            )
        return [*late, *self._sums, (self._added, self._added + 1)]

    def step(self, updates: UpdatePairs, options: Mapping[str, Any]) -> None:
        """Apply those of ``updates`` that belong to the step."""
        own = [(x, new) for x, new in updates if x in self.stepped]
        if self._function is None or self._function.updates != own:
            self._function = BatchFunction([], own, **options)
        self._function({})

    def _adding(self, kept: Variable, value: Variable, weight: Variable | None) -> Variable:
        zero, value = as_dtype(0, kept.dtype), as_dtype(value, kept.dtype)
        if weight is not None:
            # The mean of a batch with nothing in it may be a NaN.
            value = pt.switch(pt.eq(weight, 0), zero, as_dtype(weight, kept.dtype) * value)
        new = pt.switch(pt.eq(self._added, self._applied), zero, kept) + value
        self._sums.append((kept, new := kept.type.filter_variable(new)))
        return new


def connected_gradients(
    cost: Variable | None,
    wrt: Sequence[Variable],
    constants: list[Variable],
    known_grads: Mapping[Variable, Variable] | None = None,
) -> OrderedDict[Variable, Variable]:
    """Return the gradients of ``cost``, by those of ``wrt`` that it depends on."""
    found = grad(
        cost,
        wrt,
        constants,
        disconnected_inputs="ignore",
        known_grads=known_grads,
        return_disconnected="disconnected",
    )
    paired = zip(wrt, found, strict=True)
    return OrderedDict((x, g) for x, g in paired if not isinstance(g.type, DisconnectedType))


def _is_real(x: Variable) -> bool:
    return x.dtype.startswith("float")
