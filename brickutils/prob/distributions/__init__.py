"""Distributions over PyTensor variables, with the interface of ``torch.distributions``."""

from brickutils.prob.distributions._base import Distribution, ExponentialFamily, Independent
from brickutils.prob.distributions._categorical import Categorical, RelaxedOneHotCategorical
from brickutils.prob.distributions._counts import Bernoulli, Poisson
from brickutils.prob.distributions._divergences import kl_divergence, register_kl
from brickutils.prob.distributions._flat import Delta, Uniform
from brickutils.prob.distributions._gamma import Beta, Exponential, Gamma
from brickutils.prob.distributions._location_scale import Laplace, LogNormal, Normal
from brickutils.prob.distributions._scaled import HalfNormal, StudentT
from brickutils.prob.distributions._vectors import Dirichlet, MultivariateNormal

__all__ = [
    "Bernoulli", "Beta", "Categorical", "Delta", "Dirichlet", "Distribution", "Exponential",
    "ExponentialFamily", "Gamma", "HalfNormal", "Independent", "Laplace", "LogNormal",
    "MultivariateNormal", "Normal", "Poisson", "RelaxedOneHotCategorical", "StudentT", "Uniform",
    "kl_divergence", "register_kl",
]  # fmt: skip
