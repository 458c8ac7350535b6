"""The functions that a rank runs for one batch, and the exchanges between them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.group import current_group
from brickutils.algorithms._buffers import IS_ACCUMULATOR
from brickutils.algorithms._updates import guarded
from brickutils.distributed._cutting import Cut, Rule, Rules, Way, combined
from brickutils.distributed._layouts import Fed, Layout, check_alike, fitting
from brickutils.distributed._objectives import Objective, SplitObjective
from brickutils.distributed._tracing import Kind, Sample, Trace
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._traversal import clone_with, nodes_of, variables_of
from brickutils.engine._types import UpdatePairs, Variables
from brickutils.engine._variables import is_generator, is_graph_input
from brickutils.graph import roles
from brickutils.training._loop.populations import IS_MOVING_AVERAGE


class Task(NamedTuple):
    """What a single process would compute.

    Attributes:
        gradients: For each objective, the variables that are its gradients, and their parameters.
    """

    inputs: list[Variable]
    outputs: list[Variable]
    updates: UpdatePairs
    guards: UpdatePairs
    gradients: dict[Objective, dict[Variable, Variable]]
    options: dict[str, Any]

    @property
    def results(self) -> list[Variable]:
        """All that is computed, and the costs behind the gradients."""
        values = [new for _, new in (*self.updates, *self.guards)]
        return [*self.outputs, *values, *(objective.cost for objective in self.gradients)]


class Plan:
    """How the ranks do ``task``, if the examples lie as in ``sample``.

    Attributes:
        rules: Where the graph is cut.
    """

    def __init__(self, task: Task, sample: Sample) -> None:
        self._task = task
        self.layout: Layout = tuple(sample[x][1] for x in task.inputs)
        gradients = {x for found in task.gradients.values() for x in found}
        accumulators = {x for x, _ in task.updates if IS_ACCUMULATOR.of(x)}
        trace = Trace(task.results, gradients | accumulators, sample)
        self.loops_over_examples = trace.loops_over_examples
        local = {*sample, *gradients, *_generators(x.cost for x in task.gradients)}
        for node in nodes_of(task.results, gradients):
            if not local.isdisjoint(node.inputs):
                local.update(node.outputs)
        self._objectives = {x: SplitObjective(x, trace, local) for x in task.gradients}
        self.rules, self._updates = _cut(task, trace, local)
        self.rules |= {x: Rule(Way.SAME) for x in task.inputs if sample[x][1] is None}
        self._gradients = [x for x, rule in self.rules.items() if rule.way is Way.GRADIENT]
        unsent = Way.GRADIENT, Way.OWN
        self._sent = {x: rule for x, rule in self.rules.items() if rule.way not in unsent}
        self.is_built = False
        # The latest shapes that were found in order, and each rank's count.
        self._checked: list[Any] = []
        self._counts: list[int] = []

    def is_like(self, other: "Plan") -> bool:
        """Whether both give the same results."""
        mine, theirs = ([x.rules for x in plan._objectives.values()] for plan in (self, other))
        return (self.rules, mine) == (other.rules, theirs)

    def build(self) -> list[Variable]:
        """Make the functions. Return the generators that are each rank's own."""
        task = self._task
        draws = [(x, new) for x, new in task.updates if is_generator(x)]
        updates = guarded(self._updates, task.guards)
        self._combined = {x: x.type() for x in self.rules}
        above = clone_with([*task.outputs, *(new for _, new in updates)], dict(self._combined))
        common = _generators(above)

        parts: dict[Variable, Variable] = {}
        self._seeded = [x for x in self._objectives.values() if not x.is_mean]
        for objective, gradients in task.gradients.items():
            if not (split := self._objectives[objective]).is_mean:
                parameters = list(gradients.values())
                for x, part in zip(gradients, split.parts(parameters), strict=True):
                    parts[x] = part.astype(x.dtype)
        self._weighted = {x for x in self.rules if x not in parts}
        self._early = {x: split.rules[x] for split in self._seeded for x in split.wholes}
        # This one leaves the generators, so that the next draws the same.
        self._before = _Part(list(self._early), [], {**task.options, "no_default_updates": True})

        below = [parts.get(x, x) for x in self.rules]
        own = [x for x in _generators(below) if x not in common]
        options = dict(task.options)
        if (held := options.get("no_default_updates") or []) is not True:
            options["no_default_updates"] = [*held, *common]
        self._below = _Part(below, [pair for pair in draws if pair[0] not in common], options)
        news = above[len(task.outputs) :]
        updates = [(x, new) for (x, _), new in zip(updates, news, strict=True)]
        self._above = _Part(above[: len(task.outputs)], updates, task.options)
        self.is_built = True
        return own

    def run(self, values: Sequence[Any], fed: Fed) -> list[Any]:
        """Return the outputs for the whole batch, of which ``values`` are this rank's share."""
        given = dict(zip(self._task.inputs, values, strict=True))
        if self._seeded:
            given |= self._seeds(given, fed)
        found = dict(zip(self.rules, self._below(given), strict=True))
        size = sum(found[x].size for x in self._gradients)
        parts, counts = self._exchange(self._sent, found, fed, f"combining {size} gradients and")
        for x, rule in self._sent.items():
            found[x] = combined(x, rule, parts[x], counts)
        if self._gradients:
            self._add_gradients(found, fed.count(self.layout) / sum(counts))
        return self._above({new: found[x] for x, new in self._combined.items()})

    def _add_gradients(self, found: dict[Variable, Any], weight: float) -> None:
        flat, start = np.concatenate([found[x].ravel() for x in self._gradients]), 0
        for x in self._gradients:
            found[x] = flat[start : (start := start + found[x].size)].reshape(found[x].shape)
            if x in self._weighted:
                found[x] *= weight
        if not weight:
            # Not by a product, which would keep a NaN.
            flat[:] = 0
        current_group().add_up(flat)
        for x in self._gradients:
            found[x] = found[x].astype(x.type.numpy_dtype, copy=False)

    def _seeds(self, given: dict[Variable, Any], fed: Fed) -> dict[Variable, Any]:
        """Return what the backward pass needs to know of the whole batch."""
        rank = current_group().rank
        seeds = {split.is_first: np.array(rank == 0) for split in self._seeded}
        if self._early:
            found = dict(zip(self._early, self._before(given), strict=True))
            parts, counts = self._exchange(self._early, found, fed, "combining a cost from")
            # The ranks without examples come last, and what they compute is dropped.
            earlier = rank if fed.count(self.layout) else 0
            for split in self._seeded:
                for x, whole in split.wholes.items():
                    seeds[whole] = combined(x, split.rules[x], parts[x], counts)
                for x, start in split.starts.items():
                    lengths = [part.shape[split.rules[x].by] for part in parts[x][:earlier]]
                    seeds[start] = np.array(sum(lengths), "int64")
        return seeds

    def _exchange(
        self, rules: Rules, found: Mapping[Variable, Any], fed: Fed, purpose: str
    ) -> tuple[dict[Variable, Any], list[int]]:
        """Return the values and the counts of the ranks that have examples."""
        message = tuple(fed), [found[x] for x in rules]
        shares = current_group().gather(message, f"{purpose} {len(rules)} values")
        if (shapes := [theirs for theirs, _ in shares]) != self._checked:
            ranks = [Fed(*theirs) for theirs in shapes]
            fitting([self.layout], self._task.inputs, ranks)
            check_alike(self.layout, self._task.inputs, ranks)
            self._checked, self._counts = shapes, [theirs.count(self.layout) for theirs in ranks]
        sent = [values for (_, values), n in zip(shares, self._counts, strict=True) if n]
        parts = dict(zip(rules, zip(*sent, strict=True), strict=True))
        return parts, [n for n in self._counts if n]


class _Part:
    """A function whose inputs are given by variable."""

    def __init__(self, outputs: Variables, updates: UpdatePairs, options: dict[str, Any]) -> None:
        used = variables_of([*outputs, *(new for _, new in updates)])
        for x in used:
            # The feeder wants distinct names.
            if is_graph_input(x) and x.name is None:
                x.name = f"<combined {id(x)}>"
        self._function = BatchFunction(outputs, updates, **options)

    def __call__(self, given: Mapping[Variable, Any]) -> list[Any]:
        values = self._function.run([given[x] for x in self._function.feeder.inputs])
        return [np.asarray(value) for value in values]


def _cut(task: Task, trace: Trace, local: set[Variable]) -> tuple[Rules, UpdatePairs]:
    """Return where to cut, and the updates but for those of generators."""
    cut, updates = Cut(trace, local), []
    for result in (*task.outputs, *(condition for _, condition in task.guards)):
        cut.add(result)
    for target, new in task.updates:
        if is_generator(target):
            continue
        if new in local and _is_own(target, trace.kind(new), trace.kind(target)):
            # A copy, as a channel may need the same value joined.
            new = new.copy()
            cut.rules[new] = Rule(Way.OWN)
        else:
            is_population = roles.has_roles(target, [roles.BATCH_NORM_POPULATION_STATISTICS])
            cut.add(new, is_population or IS_MOVING_AVERAGE.of(new))
        updates.append((target, new))
    return cut.rules, updates


def _is_own(target: Variable, new: Kind, old: Kind) -> bool:
    """Whether ``target`` holds something of the rank's own examples or draws."""
    is_common = roles.has_roles(target, [roles.PARAMETER, roles.PERSISTENT])
    is_common |= IS_ACCUMULATOR.of(target)
    return new in (Kind.EACH, Kind.FIXED) and (old is Kind.EACH or not is_common)


def _generators(results: Iterable[Variable]) -> list[Variable]:
    return [x for x in variables_of(results) if not x.owner and is_generator(x)]
