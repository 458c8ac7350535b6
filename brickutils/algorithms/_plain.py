"""Plain gradient descent, and momentum."""

from pytensor.graph.basic import Variable

from brickutils.algorithms._combining import CompositeRule
from brickutils.algorithms._rules import StepAndUpdates, StepRule, buffer, hyperparameter, like
from brickutils.engine._types import Scalar


class Scale(StepRule):
    """``learning_rate · g``: plain gradient descent.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], Scale(0.5)).process_batch({})
    >>> print(w.get_value().round(3))
    0.5
    """

    def __init__(self, learning_rate: Scalar = 1.0) -> None:
        self.learning_rate = hyperparameter(learning_rate, "learning_rate")

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        rate, g = like(parameter, self.learning_rate, previous_step)
        return rate * g, []


class BasicMomentum(StepRule):
    """``v = momentum · v + g``."""

    def __init__(self, momentum: Scalar = 0.0) -> None:
        self.momentum = hyperparameter(momentum, "momentum")

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        momentum, g = like(parameter, self.momentum, previous_step)
        velocity = buffer(parameter, "velocity")
        step = momentum * velocity + g
        return step, [(velocity, step)]


class Momentum(CompositeRule):
    """``v = momentum · v + learning_rate · g``.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], Momentum(0.1, 0.5)).process_batch({})
    >>> print(w.get_value().round(3))
    0.9
    """

    def __init__(self, learning_rate: Scalar = 1.0, momentum: Scalar = 0.0) -> None:
        scale, accumulate = Scale(learning_rate), BasicMomentum(momentum)
        super().__init__([scale, accumulate])
        self.learning_rate, self.momentum = scale.learning_rate, accumulate.momentum
