"""The sleep phase of wake-sleep."""

from typing import NamedTuple

import numpy as np
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable, equal_computations
from pytensor.tensor.variable import TensorConstant

from brickutils._util.arguments import checked_count
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream
from brickutils.engine._traversal import behind_copies, clone_with, variables_of
from brickutils.prob._estimators.base import Estimate, Estimator, averaged, term_of, total_of
from brickutils.prob._sites.records import LogWeight, Site, frames_of
from brickutils.prob._structure.dependence import Dependence
from brickutils.prob._structure.terms import Symbols
from brickutils.prob._tracing.primitives import recorded
from brickutils.prob._tracing.recording import Call, Recorder


class Dream(Estimator):
    """Trains amortized guides on what the model imagines. Lower is better.

    Latents outside the data plate are drawn from their guides, and the latents and observations
    inside it from the model. The guides inside then see those observations in place of the real
    ones, and the objective is their ``-log q`` of the imagined latents. Only they learn.

    Args:
        samples: How many dreams each step averages.
    """

    def __init__(self, samples: int = 1) -> None:
        self.samples = checked_count("samples", samples)

    def _estimate(self, call: Call, rng: RandomStream) -> Estimate:
        run = _Sleep(rng)
        recorded(run, call)
        symbols = Symbols(run.trace.nodes)
        names = [name for name, site in run.trace.iter_stochastic_nodes() if frames_of(site)]
        if not names or not run.imagined:
            raise ValueError(
                "Dream needs a plate over the data, with a latent and an observation inside."
            )
        awake = [-term_of(run, symbols, name, "guide").value.sum() for name in names]
        asleep = run.dreamt(awake)
        _refuse_blind_guides(run, dict(zip(names, asleep, strict=True)), awake)
        objective, *rest = averaged([total_of(asleep), *asleep], self.samples, run)
        return Estimate(run, objective, objective, dict(zip(names, rest, strict=True)), frozen=True)


def _refuse_blind_guides(run: Recorder, asleep: dict[str, Variable], awake: list[Variable]) -> None:
    """A guide must see an observation, or another latent of the plate, whose guide does."""
    sites = {name: run.trace.nodes[name] for name in asleep}
    dependence = Dependence(sites, awake, direct=True)
    seeing: set[str] = set()
    for (name, dreamt), real in zip(asleep.items(), awake, strict=True):
        if dreamt is not real or seeing.intersection(dependence.sites_of(real)):
            seeing.add(name)
        elif sites[name]["guide"] is not sites[name]["fn"]:
            raise ValueError(
                f"The guide of {name!r} is computed from no observation, so Dream could only teach "
                "it the prior. Compute it from the variable that is given as obs=, or use ELBO."
            )


class _Imagined(NamedTuple):
    real: Variable
    drawn: Variable
    is_discrete: bool

    def in_place_of(self, x: Variable) -> Variable:
        """Return the draw with the type of ``x``, or with a wider one where that would cut it."""
        dtype = x.dtype
        if not dtype.startswith("float") and not (self.is_discrete and dtype == "bool"):
            dtype = "int64" if self.is_discrete else self.drawn.dtype
        return x.type.clone(dtype=dtype).filter_variable(as_dtype(self.drawn, dtype))


class _Sleep(Recorder):
    """Draws all that lies in a plate from the model.

    Attributes:
        imagined: For each observed site, the real observation and what was drawn in its place.
    """

    enumerates = False

    def __init__(self, rng: RandomStream) -> None:
        super().__init__(rng, guided=True)
        self.imagined: dict[str, _Imagined] = {}
        self._drawn: list[Variable] = []

    def choose(self, site: Site) -> Variable:
        self._check(site)
        source = site["fn"] if frames_of(site) else site["guide"]
        (value,) = self.dreamt([disconnected_grad(self.draw(source))])
        self._drawn.append(value)
        if site["is_observed"]:
            real = behind_copies(site["value"])
            if real.ndim != value.ndim:
                raise ValueError(
                    f"its observation has {real.ndim} axes, and what Dream draws in its place has "
                    f"{value.ndim}. Give the distribution the shape of the observation."
                )
            self.imagined[site["name"]] = _Imagined(real, value, site["fn"].support.is_discrete)
        return value

    def dreamt(self, outputs: list[Variable]) -> list[Variable]:
        """Return ``outputs`` as computed from the observations that have been imagined so far."""
        reals = {name: each.real for name, each in self.imagined.items()}
        # What has been drawn stays as it is, though its shape may come from the real data.
        images = {}
        for x in variables_of(outputs, set(self._drawn)):
            names = [name for name, real in reals.items() if x is real]
            names = names or [name for name, real in reals.items() if _is_same(x, real)]
            if len(names) > 1:
                raise ValueError(
                    f"The sites {names} observe the same data, so Dream cannot tell which of them "
                    "is meant where that is used. Give each its own variable, as from "
                    "as_tensor_variable(data), or other numbers."
                )
            if names:
                images[x] = self.imagined[names[0]].in_place_of(x)
        return clone_with(outputs, images, known=self._drawn)

    def _check(self, site: Site) -> None:
        plates = [frame.name for frame in frames_of(site)]
        if isinstance(site["fn"], LogWeight):
            raise ValueError("Dream cannot draw from a model with a factor. Use ELBO.")
        if site["is_observed"] and not plates:
            raise ValueError("Dream needs each observation inside the data plate. Move it there.")
        if len(plates) > 1:
            raise ValueError(
                f"Dream takes no nested plates, and it lies in {plates}. Make the inner one part "
                "of the event, with .to_event(1)."
            )
        if self.in_loop:
            raise ValueError("Dream cannot draw a site inside a loop. Use ELBO.")


def _is_same(x: Variable, real: Variable) -> bool:
    """Whether ``x`` is ``real``, or the same array or expression written again."""
    if isinstance(x, TensorConstant) and isinstance(real, TensorConstant):
        floats = [y.dtype for y in (x, real) if y.dtype.startswith("float")]
        dtype = min(floats, default="int64")
        # An array of one number, such as zeros, may equal the data by chance.
        is_telling = len(np.unique(x.data)) > 1
        return is_telling and np.array_equal(x.data.astype(dtype), real.data.astype(dtype))
    if not (x.owner and real.owner):
        return x is real
    return x.type == real.type and x.owner.op == real.owner.op and equal_computations([x], [real])
