"""Distributions over PyTensor variables, with the interface of ``torch.distributions``."""

from brickutils.prob.distributions.base import Distribution, Independent
from brickutils.prob.distributions.bernoulli import Bernoulli
from brickutils.prob.distributions.beta import Beta
from brickutils.prob.distributions.categorical import Categorical
from brickutils.prob.distributions.delta import Delta
from brickutils.prob.distributions.divergences import kl_divergence, register_kl
from brickutils.prob.distributions.exponential import Exponential
from brickutils.prob.distributions.family import ExponentialFamily
from brickutils.prob.distributions.gamma import Gamma
from brickutils.prob.distributions.laplace import Laplace
from brickutils.prob.distributions.normal import LogNormal, Normal
from brickutils.prob.distributions.poisson import Poisson
from brickutils.prob.distributions.relaxed import RelaxedOneHotCategorical
from brickutils.prob.distributions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Delta",
    "Distribution",
    "Exponential",
    "ExponentialFamily",
    "Gamma",
    "Independent",
    "Laplace",
    "LogNormal",
    "Normal",
    "Poisson",
    "RelaxedOneHotCategorical",
    "Uniform",
    "kl_divergence",
    "register_kl",
]
