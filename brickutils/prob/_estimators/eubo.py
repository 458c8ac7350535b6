"""The evidence upper bound, from samples of the posterior."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable

from brickutils._util.arguments import checked_count
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream
from brickutils.prob._estimators.base import Estimate, Estimator, averaged, term_of, total_of
from brickutils.prob._sites.records import Site, frames_of, samples_of
from brickutils.prob._structure.terms import Symbols
from brickutils.prob._tracing.primitives import recorded
from brickutils.prob._tracing.recording import Call, Recorder


class EUBO(Estimator):
    """Fits the guides to samples of the posterior, by maximum likelihood. Lower is better.

    Each step fixes the latents to a batch of ``traces``, and descends the mean of ``-log q``. The
    objective is the mean of ``log p - log q``.

    Args:
        traces: Mappings from the name of each latent to its value; or one mapping to arrays, whose
            first axis counts the samples. A site in a plate has all the plate's elements.
        batch_size: How many of them each step takes, without replacement.
    """

    def __init__(self, traces: Iterable[Any] | Mapping[str, Any], batch_size: int = 1) -> None:
        if isinstance(traces, Mapping):
            counts = {name: len(x) if np.ndim(x) else None for name, x in traces.items()}
            if len(set(counts.values())) > 1 or None in counts.values():
                raise ValueError(f"Each site needs the same number of samples; they have {counts}.")
            self.traces: Any = dict(traces)
            self._count = next(iter(counts.values()), 0) or 0
        else:
            self.traces = list(traces)
            self._count = len(self.traces)
            if strays := [x for x in self.traces if not isinstance(x, Mapping)]:
                raise TypeError(
                    "Each of the traces maps the names of sites to numbers, as the result of "
                    f"Trace.evaluate() does; got a {type(strays[0]).__name__}."
                )
        self.batch_size = checked_count("batch_size", batch_size)
        if self.batch_size > self._count:
            raise ValueError(f"A batch of {batch_size} needs that many traces; got {self._count}.")

    def _estimate(self, call: Call, rng: RandomStream) -> Estimate:
        run = _Replay(rng, self)
        recorded(run, call)
        symbols, log_qs, parts = Symbols(run.trace.nodes), [], {}
        for name, site in samples_of(run.trace.nodes).items():
            parts[name] = disconnected_grad(term_of(run, symbols, name, "fn").total())
            if site["is_guided"]:
                log_qs.append(term_of(run, symbols, name, "guide").total())
                parts[name] -= log_qs[-1]
        batch = {} if self.batch_size == 1 else {run.pick: rng.choice(self._count, self.batch_size)}
        outputs = [total_of(list(parts.values())), *parts.values()]
        objective, *rest = averaged(outputs, self.batch_size, run, batch)
        return Estimate(run, objective, objective, dict(zip(parts, rest, strict=True)), frozen=True)

    def _samples_of(self, name: str) -> np.ndarray:
        listed = self.traces if isinstance(self.traces, list) else [self.traces]
        for number, trace in enumerate(listed):
            if name not in trace:
                which = f"the trace {number}" if listed is self.traces else "traces"
                raise ValueError(f"{which} lacks this site; it has {list(trace)}.")
        if listed is not self.traces:
            return np.asarray(self.traces[name])
        if len(shapes := {np.shape(trace[name]) for trace in listed}) > 1:
            raise ValueError(f"its values in the traces differ in shape: {sorted(shapes)}.")
        return np.array([trace[name] for trace in listed])


class _Replay(Recorder):
    """Gives each latent its value in one trace, which is picked anew at each step."""

    enumerates = False

    def __init__(self, rng: RandomStream, estimator: EUBO) -> None:
        super().__init__(rng, guided=True)
        self._estimator = estimator
        self.pick = rng.choice(estimator._count, 1)[0]

    def choose(self, site: Site) -> Variable:
        if site["is_observed"]:
            return site["value"]
        if self.in_loop:
            raise ValueError("EUBO cannot fix a latent inside a loop. Use ELBO.")
        samples, guide = self._estimator._samples_of(site["name"]), site["guide"]
        needed = [*guide.batch_shape, *guide.event_shape]
        cut = {len(guide.batch_shape) + x.dim: x for x in frames_of(site) if x.is_subsampled}
        needed = [cut[axis].full_size if axis in cut else size for axis, size in enumerate(needed)]
        known = tuple(size if isinstance(size, int) else None for size in needed)
        given = samples.shape[1:]
        pairs = zip(known, given, strict=True)
        if len(given) != len(known) or any(a not in (None, b) for a, b in pairs):
            raise ValueError(f"the traces hold the shape {given}, and it needs {known}.")
        # The model computes with the value as with a draw, be it stored as truth or as a float.
        dtype = guide.sample(rng=RandomStream(0)).dtype
        if "int" in dtype and not all(float(x).is_integer() for x in np.unique(samples)):
            raise ValueError("its values are whole numbers, and the traces hold others.")
        value = as_dtype(samples.astype(dtype), dtype)[self.pick]
        for axis, frame in cut.items():
            value = pt.take(value, frame.index, axis)
        return value
