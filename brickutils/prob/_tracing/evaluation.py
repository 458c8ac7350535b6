"""The numbers of one draw of a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.patterns import numbered
from brickutils._util.stack import warn
from brickutils.debug._probing import Probe, values_of
from brickutils.engine._feeding import input_values
from brickutils.engine._interpreter import Interpreter
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_generator
from brickutils.graph import ComputationGraph
from brickutils.graph._paths import origin_of, path_of
from brickutils.prob._sites.records import Site, as_value, samples_of
from brickutils.prob._sites.tables import first_failure, named_log_prob, weighted
from brickutils.prob.distributions import Distribution


class Draw(Probe):
    """Arrays that belong together, which print as a table.

    Sites go by name, and the variables of bricks by path. The model's result is ``_RETURN``, or if
    that has parts, ``_RETURN[0]`` or ``_RETURN[key]``.

    Attributes:
        log_probs: That of each sample site, scaled and masked.
    """

    def __init__(self, values: Mapping[str, np.ndarray], log_probs: Mapping[str, np.ndarray]):
        super().__init__(values, {})
        self.log_probs = dict(log_probs)


def returned_variables(sites: Mapping[str, Site]) -> dict[str, Variable]:
    """Return the variables that the model returned, by their keys in a `Draw`."""
    result = sites["_RETURN"].get("value") if "_RETURN" in sites else None
    parts = result if isinstance(result, Mapping) else {}
    if isinstance(result, list | tuple):
        parts = dict(enumerate(result))
    named = {"_RETURN": result} | {f"_RETURN[{key}]": part for key, part in parts.items()}
    return {key: x for key, x in named.items() if isinstance(x, Variable)}


def report_bad_values(name: str, log_prob: np.ndarray) -> None:
    """Warn if the log-probability of the site ``name`` holds what none can be."""
    if not np.all(log_prob < np.inf):
        found = "NaN" if np.isnan(log_prob).any() else "+inf"
        warn(f"The log-probability of the site {name!r} is {found}.")


def evaluate(sites: Mapping[str, Site], batch: Mapping[Any, Any]) -> Draw:
    """Draw once, and move the generators on."""
    kinds = ("param", "sample")
    shown = {name: as_value(x["value"]) for name, x in sites.items() if x.get("type") in kinds}
    log_probs = {k: weighted(sites, k, named_log_prob(sites, k)) for k in samples_of(sites)}
    shown |= returned_variables(sites)
    # A log-probability may go around a brick's output, as it does to the logits of a softmax.
    arguments = [x for site in samples_of(sites).values() for x in _arguments_of(site["fn"])]
    graph = ComputationGraph([*shown.values(), *log_probs.values(), *arguments])
    of_bricks = [x for x in graph.all_variables if origin_of(x) and hasattr(x.type, "dtype")]
    paths = zip(numbered([path_of(x) for x in of_bricks]), of_bricks, strict=True)
    shown |= {path: x for path, x in paths if path_of(x) not in sites}
    wanted = list(dict.fromkeys([*shown.values(), *log_probs.values()]))
    try:
        values, _ = values_of(graph, wanted, batch, as_written=True)
    except ValueError as error:
        if found := first_failure(sites, Interpreter(input_values(wanted, batch))):
            raise ValueError(f"{found}\n\n{error}") from error
        raise
    for generator in variables_of(wanted):
        if is_generator(generator) and not generator.owner:
            generator.set_value(np.random.default_rng(generator.get_value().integers(2**63)))
    for name, log_prob in log_probs.items():
        report_bad_values(name, values[log_prob])
    arrays = {key: values[x] for key, x in shown.items() if x in values}
    return Draw(arrays, {name: values[x] for name, x in log_probs.items()})


def _arguments_of(fn: Distribution) -> list[Variable]:
    fn = getattr(fn, "base_dist", fn)
    return [x for x in vars(fn).values() if isinstance(x, Variable)]
