"""The evidence lower bound."""

from collections import defaultdict
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable

from brickutils._util.arguments import checked_count
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._gradients import with_gradient_of
from brickutils.engine._random import RandomStream
from brickutils.engine._traversal import nodes_of
from brickutils.engine._variables import shared_floatx
from brickutils.graph.roles import ALGORITHM_BUFFER, add_role
from brickutils.prob._estimators.base import Estimate, Estimator, averaged, term_of, total_of
from brickutils.prob._sites.records import OverSteps, frames_of, is_enumerated, samples_of, scaled
from brickutils.prob._structure.dependence import Dependence
from brickutils.prob._structure.mixing import mixed_from
from brickutils.prob._structure.terms import Symbols, Term, expected, summed_out
from brickutils.prob._tracing.primitives import recorded
from brickutils.prob._tracing.recording import Call, Recorder


class ELBO(Estimator):
    """The evidence lower bound, ``E_q[log p - log q]``. Higher is better.

    A guide with ``rsample`` is differentiated through. Any other adds ``m · (W - b) · log q`` to
    the loss: ``m`` is the site's scale, ``W`` the cost of the site and of all that depend on it,
    per element of their common plates, and ``b`` a baseline. An enumerated site is summed out of
    the model, or if it has a guide, averaged over exactly.

    Args:
        samples: How many draws each step averages.
        avg_baselines: Whether ``b`` is a moving average of ``W``, or zero.
        avg_baseline_decay: How much of that average each step keeps.
    """

    def __init__(
        self, samples: int = 1, avg_baselines: bool = True, avg_baseline_decay: float = 0.9
    ) -> None:
        if not 0 <= avg_baseline_decay < 1:
            raise ValueError(f"avg_baseline_decay must lie in [0, 1); got {avg_baseline_decay}.")
        self.samples = checked_count("samples", samples)
        self.avg_baselines = avg_baselines
        self.avg_baseline_decay = avg_baseline_decay

    def _estimate(self, call: Call, rng: RandomStream) -> Estimate:
        run = recorded(Recorder(rng, guided=True), call)
        terms = _Terms(run)
        objective = total_of([term.total() for term in terms.gains])
        surrogates, baselines = [], []
        for name, positions in reversed(terms.downstream().items()):
            log_q = terms.score_of(name)
            gain = terms.gain_of(name, positions)
            # Dividing by the scale keeps the baseline level when the size of batches changes.
            weight = disconnected_grad(-gain / as_dtype(log_q.scale, gain.dtype))
            if self.avg_baselines:
                baselines.append(baseline := _Baseline(name, weight, log_q, terms.symbols))
                weight = weight - baseline.value
            surrogates.append(scaled((weight * log_q.value).sum(), log_q.scale))
            # Where a site is masked it costs nothing itself, but others may use its draw.
            if terms.sites[name]["mask"] is not None and (others := positions - terms.own[name]):
                hidden = term_of(run, terms.symbols, name, "guide", with_mask=False).value
                weight = disconnected_grad(-terms.gain_of(name, others))
                surrogates.append((weight * (hidden - log_q.value)).sum())
        targets = [baseline.target for baseline in baselines]
        outputs = [objective, total_of(surrogates), *terms.parts.values(), *targets]
        objective, surrogate, *rest = averaged(outputs, self.samples, run)
        loss = with_gradient_of(-objective, surrogate) if surrogates else -objective
        estimate = Estimate(run, objective, loss, dict(zip(terms.parts, rest, strict=False)))
        for baseline, target in zip(baselines, rest[len(terms.parts) :], strict=True):
            estimate.updates |= baseline.updates(target, self.avg_baseline_decay)
        return estimate


class _Terms:
    """The terms of the bound, with all enumerated axes gone.

    Attributes:
        gains: Minus the costs. Their totals add up to the objective.
        log_qs: The log-probability of each guided site under its guide.
        own: For each guided site, the positions of the gains that are its own alone.
    """

    def __init__(self, run: Recorder) -> None:
        self.sites = samples_of(run.trace.nodes)
        self.symbols = symbols = Symbols(self.sites)
        self.log_qs: dict[str, Term] = {}
        self.parts: dict[str, Variable] = {}
        letters = {site["name"]: letter for letter, site in symbols.enumerated.items()}
        summed = [x for x, site in symbols.enumerated.items() if not site["is_guided"]]
        log_ps, chances = {}, {}
        for name, site in self.sites.items():
            # A masked site that is summed out keeps its probabilities, which add up to 1.
            log_ps[name] = term_of(run, symbols, name, "fn", letters.get(name) not in summed)
            self.parts[name] = log_ps[name].value.sum()
            if site["is_guided"]:
                self.log_qs[name] = term_of(run, symbols, name, "guide")
                self._check_guide(name, summed)
                self._check_mask(name)
                self.parts[name] -= self.log_qs[name].value.sum()
            if site["is_guided"] and is_enumerated(site):
                log_q = term_of(run, symbols, name, "guide", with_mask=False)
                chances[letters[name]] = replace(log_q, value=pt.exp(log_q.value))
        entropies = {name: replace(term, value=-term.value) for name, term in self.log_qs.items()}
        gains = [*summed_out(log_ps.values(), summed, symbols), *entropies.values()]
        self.gains = [expected(term, chances) for term in gains]
        places = {term: position for position, term in enumerate(gains)}
        self.own = {
            name: {places[x] for x in (log_ps[name], entropy) if x in places}
            for name, entropy in entropies.items()
        }
        self._sums: defaultdict[str, dict[frozenset[int], Variable]] = defaultdict(dict)

    def downstream(self) -> dict[str, frozenset[int]]:
        """Return, for each site with a score function, the positions of the gains that use it."""
        scored = {name: self.sites[name] for name in self.log_qs if self._is_scored(name)}
        dependence = Dependence(scored, [term.value for term in self.gains] if scored else [])
        found = defaultdict(list)
        for position, term in enumerate(self.gains):
            for name in dependence.sites_of(term.value):
                found[name].append(position)
        return {name: frozenset(found[name]) for name in scored}

    def score_of(self, name: str) -> Term:
        """Return the ``log q`` of a score function. In a loop, later steps use masked draws too."""
        site = self.sites[name]
        if not isinstance(guide := site["guide"], OverSteps) or guide.unmasked is None:
            return self.log_qs[name]
        return self.symbols.pack(site, guide.unmasked, sums_rest=True)

    def gain_of(self, name: str, positions: frozenset[int]) -> Variable:
        """Return what each element of a site gains: all of a term in which the elements meet."""
        site, axes = self.sites[name], self.score_of(name).axes
        nodes = nodes_of([self.gains[i].value for i in positions], {site["value"]}) if axes else []
        whole: set[int] = set()
        for frame in frames_of(site):
            letter = self.symbols.plate_to_symbol[frame.name]
            mixed = mixed_from(site["value"], frame.dim - len(site["fn"].event_shape), nodes)
            terms = {i: self.gains[i] for i in positions}
            whole |= {i for i, x in terms.items() if letter in x.axes and x.value in mixed}
        gain = self._sum_of(positions - whole, axes)
        return gain + self._sum_of(frozenset(whole), "") if whole else gain

    def _sum_of(self, positions: frozenset[int], axes: str) -> Variable:
        """Return the scaled sum of some gains, per element along ``axes``.

        It builds on an earlier sum, so a chain that is taken from its end makes a linear graph.
        """
        sums = self._sums[axes]
        part = next((x for x in reversed(sums) if x <= positions), frozenset())
        values = [sums[part]] if part else []
        for position in sorted(positions - part):
            term = self.gains[position]
            common = term.reduced(set(term.axes) - set(axes))
            values.append(scaled(common.along(axes), term.scale))
        return sums.setdefault(positions, total_of(values))

    def _is_scored(self, name: str) -> bool:
        return not (self.sites[name]["guide"].has_rsample or is_enumerated(self.sites[name]))

    def _check_guide(self, name: str, summed: list[str]) -> None:
        for letter, source in self.symbols.enumerated.items():
            if letter not in self.log_qs[name].axes:
                continue
            if letter in summed:
                raise ValueError(
                    f"The guide of {name!r} depends on {source['name']!r}, which is summed out of "
                    "the model and so has no value. Give that site a guide too."
                )
            if self._is_scored(name):
                raise ValueError(
                    f"The guide of {name!r} has no rsample, and depends on the enumerated site "
                    f"{source['name']!r}. Enumerate both, or neither."
                )

    def _check_mask(self, name: str) -> None:
        """Refuse a mask that would count the score function of one draw several times."""
        site = self.sites[name]
        if site["mask"] is None or frames_of(site) or not self._is_scored(name):
            return
        batch = site["value"].broadcastable[: site["value"].ndim - len(site["fn"].event_shape)]
        pairs = zip_longest(batch[::-1], site["mask"].broadcastable[::-1], fillvalue=True)
        if any(is_one and not mask_is_one for is_one, mask_is_one in pairs):
            raise ValueError(
                f"The mask of {name!r} has more entries than the site has draws. Put the site in "
                "a plate, or expand its distribution to the shape of the mask."
            )


class _Baseline:
    """A moving average of a site's weight, for each element of a plate that always has the same."""

    def __init__(self, name: str, weight: Variable, log_q: Term, symbols: Symbols) -> None:
        frames = [symbols.frames[letter] for letter in log_q.axes]
        shape = [1 if x.is_subsampled or isinstance(x.size, Variable) else x.size for x in frames]
        pooled = [axis for axis, size in enumerate(shape) if size == 1]
        self.target = weight.mean(axis=pooled, keepdims=True) if pooled else weight
        options = {"dtype": weight.dtype, "shape": tuple(shape)}
        self.value = shared_floatx(np.zeros(shape), f"{name}/baseline", **options)
        # How much of the average is made of observations yet, and not of its start at zero.
        self._filled = shared_floatx(0, f"{name}/baseline_filled", dtype=weight.dtype)
        for variable in (self.value, self._filled):
            add_role(variable, ALGORITHM_BUFFER)

    def updates(self, target: Variable, decay: float) -> dict[Variable, Variable]:
        share = as_dtype(1 - decay, self.value.dtype)
        filled = self._filled + share * (1 - self._filled)
        value = self.value + share / filled * (as_dtype(target, self.value.dtype) - self.value)
        return {self.value: value, self._filled: filled}
