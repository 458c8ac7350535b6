"""The table of a trace's shapes, and errors that name a site and show it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.engine._compiling import explainers
from brickutils.engine._interpreter import Interpreter, OperationError
from brickutils.engine._record import KEPT, Field
from brickutils.engine._traversal import variables_of
from brickutils.engine._types import Size
from brickutils.engine._variables import is_graph_input
from brickutils.prob._sites import records
from brickutils.prob._sites.records import LogWeight, OverSteps, Site
from brickutils.prob.distributions.shapes import Shape, shape_of

_SITES: Field[Mapping[str, Any]] = Field("sites", {}, surgery=KEPT, cloning=KEPT)

_HEADING = ("site", "kind", "batch", "event", "value", "plates")


def size_if_known(size: Size, interpreter: Interpreter) -> int | None:
    """Return ``size`` as a number, unless it needs data or cannot be computed."""
    try:
        return int(interpreter[size] if isinstance(size, Variable) else size)
    except (KeyError, OperationError):
        return None


def kind_of(site: Site) -> str:
    if site["type"] != "sample":
        return site["type"]
    fn = site["fn"]
    if isinstance(fn.step if isinstance(fn, OverSteps) else fn, LogWeight):
        return "factor"
    if site.get("is_observed"):
        return "observed"
    return "summed" if records.is_enumerated(site) else "latent"


def shape_table(sites: Mapping[str, Site], interpreter: Interpreter | None = None) -> str:
    """Return a line for each param and sample site. A size that needs data is ``?``."""
    values = interpreter or Interpreter({})

    def spelt(shape: Shape) -> str:
        return str(tuple(size_if_known(size, values) for size in shape)).replace("None", "?")

    rows = [_HEADING]
    for name, site in sites.items():
        if site.get("type") not in ("param", "sample"):
            continue
        fn: Any = site.get("fn")
        value = site.get("value")
        sampled = site["type"] == "sample" and fn is not None
        batch, event = (spelt(fn.batch_shape), spelt(fn.event_shape)) if sampled else ("", "")
        own = "" if value is None else spelt(shape_of(records.as_value(value)))
        plates = ", ".join(f"{frame.name} ({frame.dim})" for frame in records.frames_of(site))
        rows.append((name, kind_of(site) if sampled else site["type"], batch, event, own, plates))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def up_to(sites: Mapping[str, Site], last: str) -> dict[str, Site]:
    """Return the sites from the first to ``last``."""
    names = list(sites)
    if last not in sites:
        raise KeyError(f"There is no site {last!r}; the sites are {names}.")
    return {name: sites[name] for name in names[: names.index(last) + 1]}


@contextmanager
def blaming(name: str, sites: Mapping[str, Site], pending: Site | None = None) -> Iterator[None]:
    """Raise what goes wrong with shapes or values as an error of the site, with the table.

    ``pending`` is the site, if it is not yet among ``sites``.
    """
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        table = shape_table(up_to(sites if pending is None else {**sites, name: pending}, name))
        kind = TypeError if pending is not None and isinstance(error, TypeError) else ValueError
        raise kind(f"At the site {name!r}: {error}\n{table}") from error


def named_log_prob(sites: Mapping[str, Site], name: str, key: str = "fn") -> Variable:
    """Return a site's plain log-probability under its ``"fn"`` or its ``"guide"``.

    Its name leads the search for a NaN to the site, and its tag the explanation of a failure.
    """
    with blaming(name, sites):
        log_prob = records.log_prob_of(sites[name], sites[name][key])
    named = log_prob.copy(f"{name}/{'log_prob' if key == 'fn' else 'guide_log_prob'}")
    _SITES.set(named, sites)
    return named


def weighted(sites: Mapping[str, Site], name: str, log_prob: Variable) -> Variable:
    """Return ``log_prob`` with the mask and the scale of the site ``name``."""
    with blaming(name, sites):
        return records.scaled(records.masked(log_prob, sites[name]), sites[name].get("scale", 1.0))


def _explain(function: Any, given: Mapping[Variable, Any]) -> str | None:
    variables = variables_of(function.source_outputs)
    traces = {id(_SITES.of(x)): _SITES.of(x) for x in variables if _SITES.is_on(x)}
    try:
        values = {x: x.type.filter(given[x], allow_downcast=True) for x in given if traces}
    except (TypeError, ValueError):
        return None
    interpreter = Interpreter(values)
    failures = (first_failure(sites, interpreter) for sites in traces.values())
    return next(filter(None, failures), None)


def first_failure(sites: Mapping[str, Site], interpreter: Interpreter) -> str | None:
    """Describe the first site whose log-probability cannot be computed, with the table."""
    for name, site in records.samples_of(sites).items():
        if reason := _failure_at(site, interpreter):
            return f"At the site {name!r}: {reason}\n{shape_table(up_to(sites, name), interpreter)}"
    return None


def _failure_at(site: Site, interpreter: Interpreter) -> str | None:
    needed = records.log_prob_of(site, site["fn"])
    if site.get("mask") is not None:
        needed = records.as_value(site["mask"]) * needed
    if any(is_graph_input(x) and x not in interpreter.values for x in variables_of([needed])):
        return None
    try:
        interpreter[needed]
    except OperationError as failure:
        return str(failure.__cause__).strip().partition("\n")[0]
    return None


explainers.insert(0, _explain)
