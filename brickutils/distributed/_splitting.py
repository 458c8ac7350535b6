"""A function of a whole batch, computed by ranks that each hold a share of it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor.type import TensorType

from brickutils._util.collections import pairs
from brickutils._util.group import current_group
from brickutils._util.types import Batch
from brickutils.algorithms._buffers import IS_ACCUMULATOR
from brickutils.data._streams.iterator import Share
from brickutils.distributed import _layouts as layouts
from brickutils.distributed._layouts import Fed, Layout
from brickutils.distributed._objectives import Objective
from brickutils.distributed._plans import Plan, Task
from brickutils.distributed._tracing import GRADIENT_OF
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._interpreter import OperationError
from brickutils.engine._traversal import clone_with, variables_of
from brickutils.engine._types import UpdatePairs, Updates
from brickutils.graph._paths import path_of
from brickutils.graph.roles import ALGORITHM_BUFFER, PARAMETER, has_roles

# So many ranks lend their shares to the first look at the graph.
_SAMPLED_RANKS = 3


class SplitFunction:
    """Like `BatchFunction`, for a share. It plans on the first batch, which shows the axes.

    Attributes:
        generators: Those that each rank draws from for itself. Known after `prepare`.
    """

    def __init__(
        self, outputs: Iterable[Variable], updates: Updates, guards: UpdatePairs, **options: Any
    ) -> None:
        outputs = list(outputs)
        updates = [(x, x.type.filter_variable(new)) for x, new in pairs(updates)]
        self.feeder = BatchFunction(outputs, [*updates, *guards], **options).feeder
        task = Task(self.feeder.inputs, outputs, updates, list(guards), {}, options)
        self._task = _completed(task)
        self.generators: list[Variable] = []
        self.has_run = False
        # One for each layout that is still possible.
        self._plans: list[Plan] = []
        self._has_seen_several = False

    def compile(self) -> None:
        """Do nothing yet."""

    def __call__(self, batch: Batch) -> list[Any]:
        return self.run(self.prepare(self.feeder(batch), batch), batch)

    def prepare(self, values: list[Any], batch: Batch) -> list[Any]:
        """Settle on a plan, and return the ``values`` of ``batch`` as `run` takes them."""
        is_padded = any("mask" in name for name in batch)
        if len(self._plans) == 1 and self._has_seen_several and not is_padded:
            return values
        inputs = self._task.inputs
        ranks = current_group().gather(_fed(values, batch), "comparing the shapes of a batch")
        holders = sum(fed.examples != 0 for fed in ranks)
        # One example alone does not show what relates it to others.
        if not self._plans or (holders > 1 and not self._has_seen_several):
            self._plans = self._planned(values, ranks, is_padded)
            self._has_seen_several = holders > 1
        left = layouts.fitting([plan.layout for plan in self._plans], inputs, ranks)
        plan, *others = self._plans = [plan for plan in self._plans if plan.layout in left]
        if holders > 1 and not all(map(plan.is_like, others)):
            raise _ambiguity(inputs, left, ranks[0])
        if not plan.is_built:
            self.generators = plan.build()
        return layouts.padded(values, plan.layout, ranks) if is_padded else values

    def run(self, values: list[Any], batch: Batch) -> list[Any]:
        """Return the outputs, given what `prepare` has returned."""
        outputs = self._plans[0].run(values, _fed(values, batch))
        self.has_run = True
        return outputs

    def _planned(self, values: list[Any], ranks: list[Fed], is_padded: bool) -> list[Plan]:
        group, inputs, states = current_group(), self._task.inputs, self._states()
        lent = (values, [x.get_value() for x in states if not group.rank])
        shares = group.gather(lent if group.rank < _SAMPLED_RANKS else None, "planning a function")
        holders = [x[0] for x, fed in zip(shares, ranks, strict=True) if x and fed.examples != 0]
        possible = layouts.layouts_of(inputs, ranks)
        if not is_padded:
            possible = [x for x in possible if not layouts.ragged(x, ranks)] or possible
            layouts.check_alike(possible[0], inputs, ranks)
        plans, errors = [], []
        for carried in {}, dict(zip(states, shares[0][1], strict=True)):
            for layout in possible:
                sample = dict(zip(inputs, _joined(holders, layout, ranks), strict=True))
                n = ranks[0].count(layout)
                sample |= {x: (v, v.shape.index(n)) for x, v in carried.items() if n in v.shape}
                try:
                    plans.append(Plan(self._task, sample))
                except OperationError as error:
                    errors.append(error)
            if plans:
                return [plan for plan in plans if not plan.loops_over_examples] or plans
        first = errors[0]
        raise ValueError(
            f"{first.node.op} fails on a few examples of {self.feeder.names}: "
            f"{first.__cause__}. Ranks need a graph that takes any number of examples, so read "
            "that number from an input, as in x.shape[0]."
        ) from first.__cause__

    def _states(self) -> list[Variable]:
        """Return the shared variables that may have a row for each example, as a carried state."""
        trained = {x for found in self._task.gradients.values() for x in found.values()}
        read = set(variables_of(self._task.results)) - trained
        targets = [x for x, _ in self._task.updates if x in read and not IS_ACCUMULATOR.of(x)]
        tensors = [x for x in targets if isinstance(x.type, TensorType)]
        return [x for x in tensors if not has_roles(x, [PARAMETER, ALGORITHM_BUFFER])]


def _completed(task: Task) -> Task:
    """Return ``task`` with its gradients found, and with the option ``givens`` applied."""
    inputs, outputs, updates, guards, gradients, options = task
    images = {x: x.type.filter_variable(new) for x, new in pairs(options.pop("givens", None))}
    tagged = [x for x in variables_of(task.results) if GRADIENT_OF.is_on(x)]
    if unknown := [path_of(GRADIENT_OF.of(x)[1]) for x in tagged if not GRADIENT_OF.of(x)[0]]:
        raise ValueError(
            f"The gradients of {', '.join(unknown)} come from gradients= or known_grads=, so "
            "DataParallel cannot know how those of the shares make that of the batch. Give it "
            "cost= and parameters=, and change the gradients in a step rule."
        )

    def image(x: Variable) -> Variable:
        return clone_with([x], images)[0] if images else x

    for x in tagged:
        (cost, constants), parameter = GRADIENT_OF.of(x)
        objective = Objective(image(cost), tuple(map(image, constants)))
        gradients.setdefault(objective, {})[image(x)] = parameter
    updates, guards = ([(x, image(new)) for x, new in each] for each in (updates, guards))
    return Task(inputs, list(map(image, outputs)), updates, guards, gradients, options)


def _fed(values: Sequence[Any], batch: Batch) -> Fed:
    examples = batch.examples if isinstance(batch, Share) else None
    return Fed([np.shape(value) for value in values], examples)


def _joined(shares: list[list[Any]], layout: Layout, ranks: list[Fed]) -> list[Any]:
    sources = zip(*(layouts.padded(share, layout, ranks) for share in shares), strict=True)
    return [
        (parts[0] if axis is None else np.concatenate(parts, axis), axis)
        for parts, axis in zip(sources, layout, strict=True)
    ]


def _ambiguity(inputs: Sequence[Variable], possible: list[Layout], fed: Fed) -> ValueError:
    unclear = [
        f"{x.name!r} of shape {shape}"
        for x, shape, *axes in zip(inputs, fed.shapes, *possible, strict=True)
        if len(set(axes)) > 1
    ]
    return ValueError(
        f"The examples may lie along several axes of {', '.join(unclear)}, and the result depends "
        f"on which. {layouts.WAY_OUT}."
    )
