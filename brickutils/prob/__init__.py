"""Random choices inside the graph: distributions, traces and variational training."""

from brickutils.prob import _extra, constraints  # noqa: F401
from brickutils.prob._estimators.dream import Dream
from brickutils.prob._estimators.elbo import ELBO
from brickutils.prob._estimators.eubo import EUBO
from brickutils.prob._fitting.optimization import Result, optimize
from brickutils.prob._fitting.posterior import Posterior
from brickutils.prob._sites.plates import plate
from brickutils.prob._tracing.primitives import factor, param, sample, trace
from brickutils.prob._tracing.traces import ScoreParts, Trace
from brickutils.prob.constraints import (
    greater_than,
    interval,
    less_than,
    lower_cholesky,
    positive,
    positive_definite,
    real,
    simplex,
    unit_interval,
)
from brickutils.prob.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Delta,
    Dirichlet,
    Distribution,
    Exponential,
    ExponentialFamily,
    Gamma,
    HalfNormal,
    Independent,
    Laplace,
    LogNormal,
    MultivariateNormal,
    Normal,
    Poisson,
    RelaxedOneHotCategorical,
    StudentT,
    Uniform,
    kl_divergence,
    register_kl,
)

__all__ = [
    "ELBO", "EUBO", "Bernoulli", "Beta", "Categorical", "Delta", "Dirichlet", "Distribution",
    "Dream", "Exponential", "ExponentialFamily", "Gamma", "HalfNormal", "Independent", "Laplace",
    "LogNormal", "MultivariateNormal", "Normal", "Poisson", "Posterior", "RelaxedOneHotCategorical",
    "Result", "ScoreParts", "StudentT", "Trace", "Uniform", "constraints", "factor", "greater_than",
    "interval", "kl_divergence", "less_than", "lower_cholesky", "optimize", "param", "plate",
    "positive", "positive_definite", "real", "register_kl", "sample", "simplex", "trace",
    "unit_interval",
]  # fmt: skip
