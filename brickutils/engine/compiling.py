"""The one place where graphs become functions."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import pytensor
from pytensor.graph.basic import Variable

from brickutils.engine.backends import compiler_for, deep_graph_mode, mode_of
from brickutils.engine.random import generator_updates
from brickutils.engine.traversal import depth_of, room_to_recurse
from brickutils.util.collections import pack, pairs
from brickutils.util.config import config

logger = logging.getLogger(__name__)

# PyTensor's rewrites, and Numba after them, take minutes to hours on longer chains.
MAX_OPTIMIZED_DEPTH = 1200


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
        return pytensor.function(inputs, outputs, mode, updates, givens, **kwargs)
