"""Step rules that set the size of a step: by a rate, or by the history of the gradient."""

from collections.abc import Collection

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.algorithms._buffers import buffer
from brickutils.algorithms._combining import CompositeRule
from brickutils.algorithms._rules import StepAndUpdates, StepRule, fraction, hyperparameter, like
from brickutils.engine._types import Scalar
from brickutils.graph._choice import Choice, Chosen


class Scale(StepRule):
    """Plain gradient descent: ``step = learning_rate · g``.

    Args:
        learning_rate: The factor on the gradient.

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
    """Momentum without a learning rate, as a part of a `CompositeRule`.

        v = momentum · v + g
        step = v

    Args:
        momentum: The share of the velocity ``v`` that is kept at each step, such as 0.9.
        nesterov: Look ahead: the step is ``momentum · v + g``, with the new ``v``.
    """

    nesterov = False

    def __init__(self, momentum: Scalar = 0.0, *, nesterov: bool = False) -> None:
        self.nesterov = nesterov
        self.momentum = hyperparameter(momentum, "momentum")

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        momentum, g = like(parameter, self.momentum, previous_step)
        velocity = buffer(parameter, "velocity")
        step = momentum * velocity + g
        return momentum * step + g if self.nesterov else step, [(velocity, step)]


class Momentum(CompositeRule):
    """Gradient descent that keeps a part of its last step.

        v = momentum · v + learning_rate · g
        step = v

    Args:
        learning_rate: The factor on the gradient.
        momentum: The share of the velocity ``v`` that is kept at each step, such as 0.9. The
            default keeps none.
        nesterov: Look ahead, as PyTorch does: ``v = momentum · v + g``, and the step is
            ``learning_rate · (momentum · v + g)``.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], Momentum(0.1, 0.5)).process_batch({})
    >>> print(w.get_value().round(3))
    0.9
    """

    def __init__(
        self, learning_rate: Scalar = 1.0, momentum: Scalar = 0.0, *, nesterov: bool = False
    ) -> None:
        scale, accumulate = Scale(learning_rate), BasicMomentum(momentum, nesterov=nesterov)
        super().__init__([accumulate, scale] if nesterov else [scale, accumulate])
        self.learning_rate, self.momentum = scale.learning_rate, accumulate.momentum


class AdaGrad(StepRule):
    """Takes smaller steps for the entries that have had large gradients.

        s = s + g²
        step = learning_rate · g / (√s + epsilon)

    Args:
        learning_rate: The size of an entry's first step. No later one is larger.
        epsilon: Keeps the divisor above zero.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], AdaGrad(0.1)).process_batch({})
    >>> print(w.get_value().round(3))
    0.9
    """

    def __init__(self, learning_rate: Scalar = 0.002, epsilon: Scalar = 1e-6) -> None:
        self.learning_rate = hyperparameter(learning_rate, "learning_rate")
        self.epsilon = hyperparameter(epsilon, "epsilon")

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        rate, epsilon, g = like(parameter, self.learning_rate, self.epsilon, previous_step)
        total = buffer(parameter, "sum_of_squares")
        new_total = total + pt.sqr(g)
        return rate * g / (pt.sqrt(new_total) + epsilon), [(total, new_total)]


class AdaDelta(StepRule):
    """Sizes each step by the recent steps, and so has no learning rate.

        s = decay_rate · s + (1 - decay_rate) · g²
        step = g · √(d + epsilon) / √(s + epsilon)
        d = decay_rate · d + (1 - decay_rate) · step²

    Args:
        decay_rate: The share of both moving means that is kept at each step, from 0 to 1.
        epsilon: Keeps the divisor above zero, and sets the size of the first steps.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], AdaDelta()).process_batch({})
    >>> print(w.get_value().round(3))
    0.996
    """

    def __init__(self, decay_rate: Scalar = 0.95, epsilon: Scalar = 1e-6) -> None:
        self.decay_rate = fraction(decay_rate, "decay_rate")
        self.epsilon = hyperparameter(epsilon, "epsilon")

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        decay, epsilon, g = like(parameter, self.decay_rate, self.epsilon, previous_step)
        s, d = buffer(parameter, "mean_square"), buffer(parameter, "mean_square_step")
        new_s = _moving_mean(s, pt.sqr(g), decay)
        step = g * pt.sqrt(d + epsilon) / pt.sqrt(new_s + epsilon)
        return step, [(s, new_s), (d, _moving_mean(d, pt.sqr(step), decay))]


class BasicRMSProp(StepRule):
    """`RMSProp` without a learning rate, as a part of a `CompositeRule`.

    s = decay_rate · s + (1 - decay_rate) · g²
    step = g / max(√s, 1 / max_scaling)

    Args:
        decay_rate: The share of the moving mean ``s`` that is kept at each step, from 0 to 1.
        max_scaling: The most by which the division may enlarge a small gradient. It does the job of
            other libraries' epsilon.
    """

    def __init__(self, decay_rate: Scalar = 0.9, max_scaling: float = 1e5) -> None:
        if not max_scaling > 0:
            raise ValueError(f"max_scaling must be positive; got {max_scaling}.")
        self.decay_rate = fraction(decay_rate, "decay_rate")
        self.max_scaling = hyperparameter(max_scaling, "max_scaling")
        self.epsilon = 1 / self.max_scaling

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        decay, epsilon, g = like(parameter, self.decay_rate, self.epsilon, previous_step)
        s = buffer(parameter, "mean_square")
        new_s = _moving_mean(s, pt.sqr(g), decay)
        return g / pt.maximum(pt.sqrt(new_s), epsilon), [(s, new_s)]


class RMSProp(CompositeRule):
    """Divides each entry of the gradient by its recent root mean square.

        s = decay_rate · s + (1 - decay_rate) · g²
        step = learning_rate · g / max(√s, 1 / max_scaling)

    Args:
        learning_rate: About how far an entry moves in one step. The default is too large for most
            models; 0.001 is common.
        decay_rate: The share of the moving mean ``s`` that is kept at each step, from 0 to 1.
        max_scaling: The most by which the division may enlarge a small gradient. It does the job of
            other libraries' epsilon.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], RMSProp(0.1)).process_batch({})
    >>> print(w.get_value().round(3))
    0.684
    """

    def __init__(
        self, learning_rate: Scalar = 1.0, decay_rate: Scalar = 0.9, max_scaling: float = 1e5
    ) -> None:
        normalize, scale = BasicRMSProp(decay_rate, max_scaling), Scale(learning_rate)
        super().__init__([normalize, scale])
        self.learning_rate = scale.learning_rate
        self.decay_rate, self.max_scaling = normalize.decay_rate, normalize.max_scaling


class Adam(StepRule):
    """Follows the moving mean of the gradient, divided by its recent root mean square.

    At step ``t``, counted from 1, and with ``b = beta1 · decay_factor^(t - 1)``:

        m = b · m + (1 - b) · g
        v = beta2 · v + (1 - beta2) · g²
        step = learning_rate · √(1 - beta2ᵗ) / (1 - bᵗ) · m / (√v + epsilon)

    Args:
        learning_rate: About the most that an entry moves in one step.
        beta1: The share of ``m``, the mean of the gradient, that is kept at each step. At least 0
            and below 1.
        beta2: The same for ``v``, the mean of its square.
        epsilon: Keeps the divisor above zero. It is added to ``√v`` before the correction for the
            first steps, where PyTorch adds it after.
        decay_factor: A factor by which ``beta1`` shrinks at each step. With 1 it stays.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], Adam(0.1)).process_batch({})
    >>> print(w.get_value().round(3))
    0.9
    """

    def __init__(
        self,
        learning_rate: Scalar = 0.002,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        decay_factor: Scalar = 1,
    ) -> None:
        self.learning_rate = hyperparameter(learning_rate, "learning_rate")
        self.beta1 = fraction(beta1, "beta1", below_one=True)
        self.beta2 = fraction(beta2, "beta2", below_one=True)
        self.epsilon = hyperparameter(epsilon, "epsilon")
        self.decay_factor = fraction(decay_factor, "decay_factor")

    def _kept_shares(self) -> tuple[Variable, Variable]:
        return self.beta1, self.beta2

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        rate, epsilon, g = like(parameter, self.learning_rate, self.epsilon, previous_step)
        beta1, beta2, decay = like(parameter, *self._kept_shares(), self.decay_factor)
        m, v = buffer(parameter, "mean"), buffer(parameter, "variance")
        done = buffer(parameter, "time", scalar=True)
        t, b = done + 1, beta1 * decay**done
        new_m, new_v = _moving_mean(m, g, b), _moving_mean(v, pt.sqr(g), beta2)
        corrected_rate = rate * pt.sqrt(1 - beta2**t) / (1 - b**t)
        step = corrected_rate * new_m / (pt.sqrt(new_v) + epsilon)
        return step, [(m, new_m), (v, new_v), (done, t)]


class AdamW(Adam):
    """`Adam` with a weight decay that does not pass through the moving means.

        step = Adam's step + learning_rate · weight_decay · parameter

    Args:
        learning_rate: About the most that an entry moves in one step.
        beta1: The share of ``m``, the mean of the gradient, that is kept at each step. At least 0
            and below 1.
        beta2: The same for ``v``, the mean of its square.
        epsilon: Keeps the divisor above zero. It is added to ``√v`` before the correction for the
            first steps, where PyTorch adds it after.
        decay_factor: A factor by which ``beta1`` shrinks at each step. With 1 it stays.
        weight_decay: How strongly the parameters shrink towards zero. With 0, this is `Adam`.
        no_decay: Patterns of paths, bricks or parameters that take `Adam`'s step alone, such as
            ``"/**/b"`` for the biases. By default all parameters decay.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], AdamW(0.1, weight_decay=0.5)).process_batch({})
    >>> print(w.get_value().round(3))
    0.85
    """

    no_decay = Choice(())

    def __init__(
        self,
        learning_rate: Scalar = 0.002,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        decay_factor: Scalar = 1,
        weight_decay: Scalar = 0.01,
        *,
        no_decay: Chosen = (),
    ) -> None:
        if not isinstance(weight_decay, Variable) and weight_decay < 0:
            raise ValueError(f"weight_decay cannot be negative; got {weight_decay}.")
        super().__init__(learning_rate, beta1, beta2, epsilon, decay_factor)
        self.weight_decay = hyperparameter(weight_decay, "weight_decay")
        self.no_decay = Choice(no_decay)

    def check_paths(self, parameters: Collection[Variable]) -> None:
        self.no_decay.check(parameters, "no_decay")

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        step, updates = super().compute_step(parameter, previous_step)
        if parameter in self.no_decay:
            return step, updates
        rate, decay = like(parameter, self.learning_rate, self.weight_decay)
        return step + rate * decay * parameter, updates


def _moving_mean(mean: Variable, value: Variable, kept: Variable) -> Variable:
    return kept * mean + (1 - kept) * value
