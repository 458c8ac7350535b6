"""Distributions over PyTensor variables, with the interface of ``torch.distributions``."""

from brickutils.prob.distributions._base import Distribution, ExponentialFamily, Independent
from brickutils.prob.distributions._categorical import Categorical, RelaxedOneHotCategorical
from brickutils.prob.distributions._counts import Bernoulli, Poisson
from brickutils.prob.distributions._divergences import kl_divergence, register_kl
from brickutils.prob.distributions._flat import Delta, Uniform
from brickutils.prob.distributions._gamma import Beta, Exponential, Gamma
from brickutils.prob.distributions._location_scale import Laplace, LogNormal, Normal

__all__ = [
    "Bernoulli", "Beta", "Categorical", "Delta", "Distribution", "Exponential", "ExponentialFamily",
    "Gamma", "Independent", "Laplace", "LogNormal", "Normal", "Poisson", "RelaxedOneHotCategorical",
    "Uniform", "kl_divergence", "register_kl",
]  # fmt: skip
