"""Training algorithms, and the step rules that turn gradients into steps."""

from brickutils.algorithms._combining import CompositeRule, GroupRates, Restrict
from brickutils.algorithms._descent import GradientDescent
from brickutils.algorithms._limits import RemoveNotFinite, StepClipping, VariableClipping
from brickutils.algorithms._optimizers import (
    AdaDelta,
    AdaGrad,
    Adam,
    AdamW,
    BasicMomentum,
    BasicRMSProp,
    Momentum,
    RMSProp,
    Scale,
)
from brickutils.algorithms._rules import StepRule
from brickutils.algorithms._updates import TrainingAlgorithm, UpdatesAlgorithm

__all__ = [
    "AdaDelta", "AdaGrad", "Adam", "AdamW", "BasicMomentum", "BasicRMSProp", "CompositeRule",
    "GradientDescent", "GroupRates", "Momentum", "RMSProp", "RemoveNotFinite", "Restrict",
    "Scale", "StepClipping", "StepRule", "TrainingAlgorithm", "UpdatesAlgorithm",
    "VariableClipping",
]  # fmt: skip
