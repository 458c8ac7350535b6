"""Training algorithms, and the step rules that turn gradients into steps."""

from brickutils.algorithms._adaptive import AdaDelta, AdaGrad, Adam, AdamW, BasicRMSProp, RMSProp
from brickutils.algorithms._descent import GradientDescent, TrainingAlgorithm, UpdatesAlgorithm
from brickutils.algorithms._limits import RemoveNotFinite, StepClipping, VariableClipping
from brickutils.algorithms._rules import (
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
