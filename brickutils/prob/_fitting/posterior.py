"""Many draws from the fitted guides, and their table."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.config import config
from brickutils._util.patterns import Location, NoMatchError, Pattern
from brickutils._util.types import Batch
from brickutils.debug._text.sheets import Sheet
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_graph_input
from brickutils.prob._parameters import Parameters, set_values
from brickutils.prob._sites.records import Site, frames_of
from brickutils.prob._tracing.primitives import parameters_of, stream_of
from brickutils.prob._tracing.recording import Call, Recorder

_MOST_ROWS = 20
_QUANTILES = (0.05, 0.5, 0.95)


class Posterior(Sheet, dict[str, np.ndarray]):
    """The draws of each latent site along a first axis, as `Result.posterior` returns them.

    They print as a table, with a row for each of the first 20 entries of a site.
    """

    columns = ("site", "mean", "std", "5%", "median", "95%")

    def cells(self) -> list[list[str]]:
        rows = []
        for name, draws in self.items():
            for index in itertools.islice(np.ndindex(draws.shape[1:]), _MOST_ROWS):
                x = draws[:, *index].astype("float64")
                figures = [x.mean(), x.std(), *np.quantile(x, _QUANTILES)]
                # A narrow posterior far from 0 needs more digits, or all columns would be alike.
                ratio = abs(figures[0]) / figures[1] if 0 < figures[1] < np.inf else 0
                digits = int(np.clip(np.log10(ratio + 1) + 3, 4, 15))
                texts = [f"{y:.{3 if i == 1 else digits}g}" for i, y in enumerate(figures)]
                rows.append([f"{name}{list(index) if index else ''}", *texts])
            if (more := draws[0].size - _MOST_ROWS) > 0:
                rows.append([f"{name}: {more} more", *[""] * 5])
        return rows


@dataclass
class Fit:
    """A model, and the run of it whose parameters were trained."""

    call: Call
    trained: Recorder

    def posterior(
        self,
        values: Parameters,
        count: int,
        patterns: str | Sequence[str] | None,
        batch: Batch | None,
        seed: int | None,
    ) -> Posterior:
        sites = dict(self._guided_run(values, seed).trace.iter_stochastic_nodes())
        chosen = sites if patterns is None else _matching(sites, patterns)
        obstacles = {name: _obstacle(site, batch or {}) for name, site in chosen.items()}
        left_out = [f"{name!r} {why}" for name, why in obstacles.items() if why]
        drawn = {name: site["value"] for name, site in chosen.items() if not obstacles[name]}
        if not drawn or (left_out and patterns is not None):
            reasons = "; ".join(left_out) or "the model has no latent site"
            raise ValueError(f"The posterior cannot be drawn: {reasons}.")
        # Guides do little, so a compiler would only cost time.
        draw = BatchFunction(drawn.values(), backend="numpy")
        draws = [[np.array(x) for x in draw(batch or {})] for _ in range(count)]
        posterior = Posterior(zip(drawn, map(np.stack, zip(*draws, strict=True)), strict=True))
        posterior.caption = "; ".join([f"{count} draws", *left_out])
        return posterior

    def _guided_run(self, values: Parameters, seed: int | None) -> Recorder:
        """Run the model again, as an estimator may have fixed, imagined or subsampled latents."""
        run = Recorder(stream_of(config.default_seed if seed is None else seed), guided=True)
        run.enumerates, run.parameters = self.trained.enumerates, dict(self.trained.parameters)
        run.plates.whole = self._plates_that_pick_latents()
        run.run(replace(self.call, parameters=None))
        # Bricks that the model makes itself are new in each run.
        known = set(parameters_of(self.trained))
        set_values([x for x in parameters_of(run) if x not in known], values)
        return run

    def _plates_that_pick_latents(self) -> set[str]:
        """Return those in which a place would hold another element at each draw."""
        trace = self.trained.trace
        used = set(variables_of(trace.outputs))
        frames = [x for _, site in trace.iter_stochastic_nodes() for x in frames_of(site)]
        return {x.name for x in frames if x.is_subsampled and x.index in used}


def _matching(sites: Mapping[str, Site], patterns: str | Sequence[str]) -> dict[str, Site]:
    names = set()
    for text in [patterns] if isinstance(patterns, str) else patterns:
        pattern = Pattern(text)
        found = [x for x in sites if x == text or pattern.matches(Location.of_key(x))]
        if not found:
            raise NoMatchError(f"No latent site matches {text!r}; there are {list(sites)}.")
        names.update(found)
    return {name: site for name, site in sites.items() if name in names}


def _obstacle(site: Site, batch: Batch) -> str | None:
    if not site["is_guided"]:
        return "is summed out, and has no guide"
    value: Variable = site["value"]
    missing = [x.name for x in variables_of([value]) if is_graph_input(x) and x.name not in batch]
    return f"needs batch= with {missing}" if missing else None
