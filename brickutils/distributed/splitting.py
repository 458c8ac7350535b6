"""A function of a whole batch, computed by ranks that each hold a share of it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.algorithms.descent import guarded
from brickutils.distributed.cutting import Cut, Rule
from brickutils.engine.feeding import BatchFunction
from brickutils.engine.traversal import clone_with, variables_of
from brickutils.engine.variables import is_generator, is_graph_input
from brickutils.graph.roles import PARAMETER, PERSISTENT, has_roles
from brickutils.util.collections import pairs
from brickutils.util.group import current_group

_FOLDS: dict[Rule, Any] = {
    Rule.SUM: np.add,
    Rule.PRODUCT: np.multiply,
    Rule.MAX: np.maximum,
    Rule.MIN: np.minimum,
}


class SplitFunction:
    """Like `BatchFunction`, in two parts with an exchange between them.

    The first part reads the share. The second applies the updates, alike on all ranks.

    Attributes:
        generators: Those that the first part draws from.
    """

    def __init__(
        self, outputs: Iterable[Variable], updates: Any = None, guards: Any = (), **options: Any
    ) -> None:
        outputs = list(outputs)
        draws = [(x, new) for x, new in pairs(updates) if is_generator(x)]
        updates = [
            (x, x.type.filter_variable(new)) for x, new in pairs(updates) if not is_generator(x)
        ]
        cut = _cut([*outputs, *(condition for _, condition in guards)], updates)
        updates = guarded(updates, guards)
        self._rules = list(cut.rules.values())
        self.generators = [x for x in variables_of(cut.rules) if not x.owner and is_generator(x)]
        own_draws = [(x, new) for x, new in draws if x in self.generators]
        self._below = BatchFunction(cut.rules, own_draws, **options)
        self.feeder = self._below.feeder

        combined = {x: x.type(name=str(i)) for i, x in enumerate(cut.rules)}
        self._dtypes = [x.dtype for x in combined]
        updates += [(x, new) for x, new in draws if x not in self.generators]
        results = clone_with([*outputs, *(new for _, new in updates)], combined)
        updates = list(zip([x for x, _ in updates], results[len(outputs) :], strict=True))
        givens = [(x, new) for x, new in pairs(options.pop("givens", ())) if not is_graph_input(x)]
        self._above = BatchFunction(results[: len(outputs)], updates, givens=givens, **options)
        self._order = [int(name) for name in self._above.feeder.names]

    @property
    def has_run(self) -> bool:
        """Whether both parts are fully compiled."""
        return self._above.has_run

    def compile(self) -> None:
        """Compile both parts."""
        self._below.compile()
        self._above.compile()

    def __call__(self, batch: Mapping[str, Any]) -> list[Any]:
        return self.run(self.feeder(batch), getattr(batch, "examples", None))

    def run(self, inputs: list[Any], examples: int | None = None) -> list[Any]:
        """Return the outputs, given a share of that many ``examples``. By default all are equal."""
        group, values = current_group(), [np.asarray(x) for x in self._below.run(inputs)]
        if examples is None:
            examples = len(inputs[0]) if inputs and np.ndim(inputs[0]) else 1
            weight = 1
        else:
            weight = examples
        gradients = [i for i, rule in enumerate(self._rules) if rule is Rule.GRADIENT]
        others = [i for i, rule in enumerate(self._rules) if rule not in (Rule.GRADIENT, Rule.OWN)]
        flat = np.concatenate([values[i].ravel() for i in gradients]) if gradients else np.empty(0)
        message = weight, examples, [values[i] for i in others]
        shares = group.gather(message, f"combining {flat.size} gradients and {len(others)} values")
        shares = [share for share in shares if share[0]] or [(1, *message[1:])]
        weights, counts, sent = zip(*shares, strict=True)
        if gradients:
            if weight:
                flat *= weight / sum(weights)
            else:
                # Not by a product, which would keep a NaN.
                flat[:] = 0
            group.add_up(flat)
            start = 0
            for i in gradients:
                values[i] = flat[start : (start := start + values[i].size)].reshape(values[i].shape)
        with np.errstate(all="ignore"):
            for i, parts in zip(others, zip(*sent, strict=True), strict=True):
                values[i] = _combined(self._rules[i], parts, weights, counts)
        return self._above.run([np.asarray(values[i], self._dtypes[i]) for i in self._order])


def _cut(outputs: list[Variable], updates: list[tuple[Variable, Variable]]) -> Cut:
    cut = Cut([*outputs, *(new for _, new in updates)])
    for output in outputs:
        cut.add(output, Rule.JOIN)
    for target, new in updates:
        if getattr(target.tag, "is_accumulator", False):
            for term in _terms(new, target.tag.aggregated, cut):
                cut.add(term, Rule.JOIN)
        else:
            cut.add(new, Rule.MEAN if has_roles(target, [PARAMETER, PERSISTENT]) else Rule.OWN)
    return cut


def _terms(new: Variable, aggregated: Sequence[Variable], cut: Cut) -> list[Variable]:
    """Return what an accumulator's update takes from the batch: if it can, its channel's terms."""
    todo, terms = [new], []
    while todo:
        if (x := todo.pop()) in aggregated or cut.can_combine(x) or x.owner is None:
            terms.append(x)
        else:
            todo += x.owner.inputs
    return terms


def _combined(
    rule: Rule, parts: Sequence[np.ndarray], weights: Sequence[int], counts: Sequence[int]
) -> Any:
    if rule is Rule.SIZE:
        grows = all(part % count == 0 for part, count in zip(parts, counts, strict=True))
        return sum(parts) if grows else max(parts)
    if rule is Rule.LATER_SIZE:
        return sum(parts) if tuple(parts) == tuple(counts) else max(parts)
    if rule is Rule.JOIN:
        for axis in range(parts[0].ndim):
            if tuple(part.shape[axis] for part in parts) == tuple(counts):
                return _joined(parts, axis)
    if len({part.shape for part in parts}) > 1:
        raise ValueError(
            f"A monitored value has the shapes {[part.shape for part in parts]} on the ranks, "
            f"which hold {list(counts)} examples. Reduce it over the examples, as mean() does."
        )
    if rule in _FOLDS:
        return _FOLDS[rule].reduce(parts)
    if parts[0].dtype == bool:
        return np.all(parts, axis=0)
    return np.average(parts, axis=0, weights=weights)


def _joined(parts: Sequence[np.ndarray], axis: int) -> np.ndarray:
    """Concatenate, with zeros where a rank's sequences were padded to a lesser length."""
    shape = np.max([part.shape for part in parts], axis=0)
    widths = [
        [(0, 0 if i == axis else shape[i] - n) for i, n in enumerate(part.shape)] for part in parts
    ]
    return np.concatenate([np.pad(*pair) for pair in zip(parts, widths, strict=True)], axis)
