"""Objectives for fitting guides and models, with estimators of their gradients."""

from brickutils.prob.estimators.base import Estimator
from brickutils.prob.estimators.dream import Dream
from brickutils.prob.estimators.elbo import ELBO
from brickutils.prob.estimators.eubo import EUBO

__all__ = ["ELBO", "EUBO", "Dream", "Estimator"]
