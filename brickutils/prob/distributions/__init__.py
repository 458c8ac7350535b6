"""Distributions over PyTensor variables, with the interface of ``torch.distributions``."""

from brickutils.prob.distributions._base import Distribution, Independent
from brickutils.prob.distributions._bernoulli import Bernoulli
from brickutils.prob.distributions._beta import Beta
from brickutils.prob.distributions._categorical import Categorical
from brickutils.prob.distributions._delta import Delta
from brickutils.prob.distributions._divergences import kl_divergence, register_kl
from brickutils.prob.distributions._exponential import Exponential
from brickutils.prob.distributions._family import ExponentialFamily
from brickutils.prob.distributions._gamma import Gamma
from brickutils.prob.distributions._laplace import Laplace
from brickutils.prob.distributions._normal import LogNormal, Normal
from brickutils.prob.distributions._poisson import Poisson
from brickutils.prob.distributions._relaxed import RelaxedOneHotCategorical
from brickutils.prob.distributions._uniform import Uniform

__all__ = [
    "Bernoulli", "Beta", "Categorical", "Delta", "Distribution", "Exponential", "ExponentialFamily",
    "Gamma", "Independent", "Laplace", "LogNormal", "Normal", "Poisson", "RelaxedOneHotCategorical",
    "Uniform", "kl_divergence", "register_kl",
]  # fmt: skip
