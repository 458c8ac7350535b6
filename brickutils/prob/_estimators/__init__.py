"""Objectives for fitting guides and models, with estimators of their gradients."""

from brickutils.prob._estimators.base import Estimator
from brickutils.prob._estimators.dream import Dream
from brickutils.prob._estimators.elbo import ELBO
from brickutils.prob._estimators.eubo import EUBO

__all__ = ["ELBO", "EUBO", "Dream", "Estimator"]
