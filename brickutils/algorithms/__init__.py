"""Training algorithms, and the step rules that turn gradients into steps."""

from brickutils.algorithms.adaptive import AdaDelta, AdaGrad, Adam, AdamW, BasicRMSProp, RMSProp
from brickutils.algorithms.descent import GradientDescent, TrainingAlgorithm, UpdatesAlgorithm
from brickutils.algorithms.limits import RemoveNotFinite, StepClipping, VariableClipping
from brickutils.algorithms.rules import (
    BasicMomentum,
    CompositeRule,
    Momentum,
    Restrict,
    Scale,
    StepRule,
)

__all__ = [
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "AdamW",
    "BasicMomentum",
    "BasicRMSProp",
    "CompositeRule",
    "GradientDescent",
    "Momentum",
    "RMSProp",
    "RemoveNotFinite",
    "Restrict",
    "Scale",
    "StepClipping",
    "StepRule",
    "TrainingAlgorithm",
    "UpdatesAlgorithm",
    "VariableClipping",
]
