"""Random choices inside the graph: distributions, traces and variational training."""

from brickutils.prob import _extra, constraints  # noqa: F401
from brickutils.prob._estimators.dream import Dream
from brickutils.prob._estimators.elbo import ELBO
from brickutils.prob._estimators.eubo import EUBO
from brickutils.prob._fitting.optimization import Result, optimize
from brickutils.prob._sites.plates import plate
from brickutils.prob._tracing.primitives import factor, param, sample, trace
from brickutils.prob._tracing.traces import ScoreParts, Trace
from brickutils.prob.constraints import (
    greater_than,
    interval,
    less_than,
    positive,
    real,
    simplex,
    unit_interval,
)
from brickutils.prob.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Delta,
    Distribution,
    Exponential,
    ExponentialFamily,
    Gamma,
    Independent,
    Laplace,
    LogNormal,
    Normal,
    Poisson,
    RelaxedOneHotCategorical,
    Uniform,
    kl_divergence,
    register_kl,
)

__all__ = [
    "ELBO", "EUBO", "Bernoulli", "Beta", "Categorical", "Delta", "Distribution", "Dream",
    "Exponential", "ExponentialFamily", "Gamma", "Independent", "Laplace", "LogNormal", "Normal",
    "Poisson", "RelaxedOneHotCategorical", "Result", "ScoreParts", "Trace", "Uniform",
    "constraints", "factor", "greater_than", "interval", "kl_divergence", "less_than", "optimize",
    "param", "plate", "positive", "real", "register_kl", "sample", "simplex", "trace",
    "unit_interval",
]  # fmt: skip
