"""The values inside a graph, by path."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.patterns import numbered
from brickutils.debug._errors import explained
from brickutils.debug._sources import GraphSource, Inputs, outputs_of
from brickutils.debug._statistics import Statistics
from brickutils.debug._text.sheets import Sheet
from brickutils.engine import function, grad
from brickutils.engine._feeding import input_values
from brickutils.engine._interpreter import STEPS, Interpreter, Unrolled
from brickutils.engine._traversal import variables_of
from brickutils.graph import ComputationGraph, find
from brickutils.graph._paths import path_of

Values = Mapping[Variable, Any]


class _ByPath(dict[str, np.ndarray]):
    """Arrays by path, with ``[i]`` on repeats, which can be looked up by address too."""

    def __init__(self, values: Mapping[str, np.ndarray], addresses: Mapping[str, str]) -> None:
        super().__init__(values)
        self.addresses = addresses

    def __missing__(self, address: str) -> np.ndarray:
        for path, value in self.items():
            if self.addresses[path] == address:
                return value
        raise KeyError(
            f"Nothing was probed at {address!r}; there are {[self.addresses[x] for x in self]}."
        )

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or any(self.addresses[x] == key for x in self)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (this is `get`)


class Probe(Sheet, _ByPath):
    """Arrays by path or address, in graph order, that print as a table.

    Attributes:
        gradients: The cost's gradient with respect to each, if that was asked for.
    """

    columns = ("path", "shape", "mean", "std", "min", "max", "zeros", "not finite")
    gradients: _ByPath

    def cells(self) -> list[list[str]]:
        rows, slopes = [], dict(self.gradients)
        for path, value in self.items():
            rows.append([self.addresses[path], *Statistics.of(value).cells()])
            if path in slopes:
                rows.append(["  its gradient", *Statistics.of(slopes[path]).cells()])
        return rows


def probe(
    outputs: GraphSource,
    batch: Inputs,
    pattern: str | Sequence[str] = "/**",
    gradients: bool = False,
) -> Probe:
    """Run a graph once on a batch, and return the values of its variables by path.

    A variable inside a loop gets a leading axis for the time step. No parameter or random state
    changes, so dropout has the masks that the next training step will have.

    Args:
        outputs: A variable such as the cost, a list of them, a graph, a model or a main loop.
        batch: An array for each input, by its name or by the variable itself.
        pattern: A pattern of the paths to return, or a list of them. The default matches the
            variables of all bricks.
        gradients: Also give the gradient of the first output, a scalar, for each of them, as the
            result's ``gradients``.

    >>> import pytensor.tensor as pt
    >>> from brickutils.bricks import Rectifier
    >>> probe(Rectifier().apply(pt.vector("x")), {"x": [-1.0, 2.0]})["/rectifier/output"]
    array([0., 2.])
    """
    graph = ComputationGraph(outputs_of(outputs))
    cost = graph.outputs[0]
    if gradients and cost.ndim:
        raise ValueError(f"Gradients need a scalar first output; {path_of(cost)} is a {cost.type}.")
    addresses = graph.addresses()
    paths = dict(zip(addresses, numbered([path_of(x) for x in addresses]), strict=True))
    chosen = [x for x in find(graph, pattern) if hasattr(x.type, "dtype")]
    found = values_of(graph, chosen, batch, cost if gradients else None)
    values, slopes = ({paths[x]: value for x, value in part.items()} for part in found)
    seen = Probe(values, {paths[x]: addresses[x] for x in chosen})
    seen.gradients = _ByPath(slopes, seen.addresses)
    return seen


def values_of(
    graph: ComputationGraph,
    variables: Sequence[Variable],
    batch: Inputs,
    cost: Variable | None = None,
    as_written: bool = False,
) -> tuple[dict[Variable, np.ndarray], dict[Variable, np.ndarray]]:
    """Return the values of ``variables`` of ``graph``, and the gradients of ``cost`` if given.

    ``as_written`` compiles nothing unless a value overflows, as is always so for those in loops.
    """
    outside = set(graph.variables)
    needed = [x for x in variables if x in outside] + ([] if cost is None else [cost])
    copies = {x: [x] for x in variables if x in outside}
    if in_loops := len(copies) < len(variables):
        needed += graph.outputs
    given = input_values(needed, batch)
    if in_loops:
        with explained(graph.outputs):
            flat = Unrolled(needed, Interpreter(given))
        cost = None if cost is None else flat.images[cost]
        copies = {x: [flat.images[x]] if x in outside else flat.copies[x] for x in variables}
        copies = {x: found for x, found in copies.items() if found}
    wanted = [copy for found in copies.values() for copy in found]
    used = set(variables_of([] if cost is None else [cost]))
    reached = [x for x in wanted if x in used and x.dtype.startswith("float")]
    slopes = gradients_of(cost, reached)
    slope_of = {x: g for x, g in zip(reached, slopes, strict=True) if hasattr(g.type, "dtype")}
    results = _computed(graph, [*wanted, *slope_of.values()], given, as_written or in_loops)
    values = {x: np.array(results[x]) for x in wanted}
    gradients = {x: np.array(results[slope]) for x, slope in slope_of.items()}
    for found in copies.values():
        if any(copy in gradients for copy in found):
            gradients.update({c: np.zeros_like(values[c]) for c in found if c not in gradients})
    return _gathered(copies, values, outside), _gathered(copies, gradients, outside)


def gradients_of(cost: Variable, variables: list[Variable]) -> list[Variable]:
    if not variables:
        return []
    return grad(cost, variables, disconnected_inputs="ignore", null_gradients="return")


def run_optimized(outputs: list[Variable], given: Values) -> list[Any]:
    """Compute ``outputs`` with rewrites, and leave the random state as it is."""
    build = partial(function, no_default_updates=True, on_unused_input="ignore", backend="numpy")
    return build(list(given), outputs)(*given.values())


def _computed(
    graph: ComputationGraph, variables: list[Variable], given: Values, as_written: bool
) -> dict[Variable, Any]:
    """Return the values of ``variables``; ``as_written``, with rewrites only where they matter.

    A loop that has been written out is large, and rewriting it only stabilizes what overflows.
    """
    results = {}
    if as_written:
        interpreter = Interpreter(given)
        with explained(graph.outputs):
            results = {x: value for x in variables if np.isfinite(value := interpreter[x]).all()}
    if rest := [x for x in variables if x not in results]:
        results.update(zip(rest, run_optimized(rest, given), strict=True))
    return results


def _gathered(
    copies: Mapping[Variable, list[Variable]], values: Values, outside: set[Variable]
) -> dict[Variable, np.ndarray]:
    return {
        x: values[found[0]] if x in outside else _by_step(x, found, values)
        for x, found in copies.items()
        if found[0] in values
    }


def _by_step(x: Variable, copies: list[Variable], values: Values) -> np.ndarray:
    """Stack values along an axis for each loop; along a single one, if inner lengths vary."""
    entries = [(STEPS.of(copy), values[copy]) for copy in copies]
    if len(dict(entries)) < len(entries):
        raise ValueError(
            f"{path_of(x)} lies in a loop and in a copy of it that surgery has made, and has other "
            "values in each. Probe the old output and the new one by themselves."
        )
    stack = np.stack([value for _, value in entries])
    counts = [last + 1 for last in np.max([steps for steps, _ in entries], axis=0)]
    return stack.reshape(*counts, *stack.shape[1:]) if np.prod(counts) == len(stack) else stack
