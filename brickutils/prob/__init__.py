"""Random choices inside the graph: distributions, traces and variational training."""

from brickutils.prob import _extra, constraints  # noqa: F401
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
from brickutils.prob.estimators import ELBO, EUBO, Dream
from brickutils.prob.optimization import Result, optimize
from brickutils.prob.plates import plate
from brickutils.prob.primitives import factor, param, sample, trace
from brickutils.prob.traces import ScoreParts, Trace

__all__ = [
    "ELBO",
    "EUBO",
    "Bernoulli",
    "Beta",
    "Categorical",
    "Delta",
    "Distribution",
    "Dream",
    "Exponential",
    "ExponentialFamily",
    "Gamma",
    "Independent",
    "Laplace",
    "LogNormal",
    "Normal",
    "Poisson",
    "RelaxedOneHotCategorical",
    "Result",
    "ScoreParts",
    "Trace",
    "Uniform",
    "constraints",
    "factor",
    "greater_than",
    "interval",
    "kl_divergence",
    "less_than",
    "optimize",
    "param",
    "plate",
    "positive",
    "real",
    "register_kl",
    "sample",
    "simplex",
    "trace",
    "unit_interval",
]
