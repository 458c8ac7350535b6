"""The one place where graphs become functions."""

import copyreg
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.executor import Function
from pytensor.graph.basic import Variable

from brickutils.engine.backends import compiler_for, deep_graph_mode, mode_of
from brickutils.engine.random import generator_updates
from brickutils.engine.traversal import clone_with, depth_of, room_to_recurse
from brickutils.util.collections import pack, pairs
from brickutils.util.config import config

logger = logging.getLogger(__name__)

# PyTensor's rewrites take minutes to hours on longer chains.
MAX_OPTIMIZED_DEPTH = 1200

# Those who can say in which brick a function failed, given it and its inputs' values. The layers
# that know about bricks lie above this one, and add themselves.
explainers: list[Callable[[Any, dict[Variable, Any]], str | None]] = []
# Called with a function before it runs. The JAX back end fetches shared values from its device so.
before_call: list[Callable[[Function], None]] = []
# NumPy would warn of each NaN and overflow, where a kernel does not.
_quiet_call = np.errstate(all="ignore")(Function.__call__)


class SourcedFunction(Function):
    """A compiled function that remembers the annotated graph, to explain a failure by it."""

    def __init__(self, compiled: Function, inputs: list[Variable], outputs: list[Variable]) -> None:
        for name in Function.__slots__:
            if hasattr(compiled, name):
                setattr(self, name, getattr(compiled, name))
        self.source_inputs, self.source_outputs = inputs, outputs

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for prepare in before_call:
            prepare(self)
        try:
            return _quiet_call(self, *args, **kwargs)
        except (ValueError, TypeError, IndexError, AssertionError) as error:
            values = dict(zip(self.source_inputs, args, strict=False))
            values.update({x: kwargs[x.name] for x in self.source_inputs if x.name in kwargs})
            if found := list(filter(None, (explain(self, values) for explain in explainers))):
                own = [] if str(error) in found[0] else [f"PyTensor's own message: {error}"]
                error.args = ("\n\n".join([*found, *own]),)
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        reduce: Any = copyreg.dispatch_table[Function]
        rebuild, arguments = reduce(self)
        return _rebuilt, (rebuild, arguments, self.source_inputs, self.source_outputs)


def _rebuilt(rebuild: Any, arguments: Any, inputs: list[Variable], outputs: list[Variable]) -> Any:
    return SourcedFunction(rebuild(*arguments), inputs, outputs)


def function(
    inputs: Sequence[Any],
    outputs: Any = None,
    mode: Any = None,
    updates: Any = None,
    givens: Any = None,
    no_default_updates: bool | Iterable[Variable] = False,
    *,
    backend: str | None = None,
    **kwargs: Any,
) -> Any:
    """Compile like ``pytensor.function``, on ``config.backend`` unless given a backend or mode.

    Each call of the result advances the random generators that it draws from. Hold all of
    them still with ``no_default_updates=True``, or some by listing them.

    >>> import pytensor.tensor as pt
    >>> x = pt.vector("x")
    >>> function([x], 2 * x)([1.0, 2.0])
    array([2., 4.])
    """
    updates, givens = pairs(updates), pairs(givens)
    results = [] if outputs is None else [getattr(out, "variable", out) for out in pack(outputs)]
    results += [value for _, value in (*updates, *givens)]
    results = [result for result in results if isinstance(result, Variable)]
    if no_default_updates is not True:
        settled = {variable for variable, _ in updates}.union(no_default_updates or ())
        supplied = [getattr(x, "variable", x) for x in (*inputs, *dict(givens))]
        advances = generator_updates(results, blockers=supplied)
        updates += [pair for pair in advances.items() if pair[0] not in settled]
    if mode is None and (depth := depth_of(results)) > MAX_OPTIMIZED_DEPTH:
        logger.warning(
            "A graph %d operations deep would take too long to optimize, so it runs on NumPy "
            "as written, without stabilizing rewrites. Use scan for a loop, or pass mode=.",
            depth,
        )
        mode = deep_graph_mode()
    mode = mode or mode_of(backend or config.backend)
    with room_to_recurse(results), compiler_for(mode):
        compiled = pytensor.function(inputs, outputs, mode, updates, givens, **kwargs)
    sources = clone_with(results, {x: new for x, new in givens if isinstance(new, Variable)})
    variables = [getattr(x, "variable", x) for x in inputs]
    return SourcedFunction(compiled, variables, sources[: len(sources) - len(givens)])
