"""What a step rule is, how rules combine, and the plainest ones."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import pairs
from brickutils._util.patterns import NoMatchError, Pattern, nearest, numbered
from brickutils._util.state import State
from brickutils.algorithms._buffers import FOR_PARAMETER, RULE, owner_of
from brickutils.bricks._core.base import Brick
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._variables import shared_floatx, shared_floatx_zeros_matching
from brickutils.graph._annotations import bricks_of
from brickutils.graph._paths import all_bricks, locate, path_of
from brickutils.graph.roles import (
    ALGORITHM_BUFFER,
    ALGORITHM_HYPERPARAMETER,
    PARAMETER,
    add_role,
    has_roles,
)

Updates = list[tuple[Variable, Variable]]
Steps = Mapping[Variable, Variable]


class StepRule:
    """Turns the incoming step ``g``, at first the gradient, into what is subtracted.

    A subclass defines `compute_step`, or `compute_steps` if it looks at all parameters together.
    Hyperparameters are shared variables under their arguments' names, so that they can be changed
    during training.
    """

    # Whether it only bounds a step, whose size some other rule has to give.
    is_limit = False
    is_saved_by_the_loop = True

    def compute_step(
        self, parameter: Variable, previous_step: Variable
    ) -> tuple[Variable, Updates]:
        """Return the step for one parameter, and the updates of the rule's own state."""
        raise NotImplementedError(
            f"{type(self).__name__} must define compute_step or compute_steps."
        )

    def compute_steps(self, previous_steps: Steps) -> tuple[Steps, Updates]:
        """Return the step of each parameter, and the updates of the rule's own state."""
        steps: OrderedDict[Variable, Variable] = OrderedDict()
        updates: Updates = []
        for parameter, previous_step in previous_steps.items():
            steps[parameter], own = self.compute_step(parameter, previous_step)
            updates += pairs(own)
            for target, _ in pairs(own):
                # One that all parameters share is a rule's counter, and no buffer of the first.
                is_held = any(target is x for x in vars(self).values())
                if not (is_held or has_roles(target, [PARAMETER]) or FOR_PARAMETER.is_on(target)):
                    FOR_PARAMETER.set(target, parameter)
        return steps, updates

    def state_dict(self) -> State:
        """Return the hyperparameters by name, and the buffers by name and parameter."""
        return {name: x.get_value() for name, x in self.state_variables().items()}

    def load_state_dict(self, state: State) -> None:
        """Go on from `state_dict`."""
        for name, variable in self.state_variables().items():
            variable.set_value(state[name])

    def state_variables(self) -> dict[str, Any]:
        """Return the shared variables of this rule, and of those within it."""
        held = {k: x for k, x in vars(self).items() if isinstance(x, SharedVariable)}
        buffers = [x for x in vars(self).get("_updated", ()) if x not in held.values()]
        names = [f"{x.name} of {path_of(owner_of(x))}" for x in buffers]
        found = {**held, **dict(zip(numbered(names), buffers, strict=True))}
        parts = [x for x in self.inner_rules() if isinstance(x, StepRule)]
        for name, part in zip(numbered([type(x).__name__ for x in parts]), parts, strict=True):
            inner = part.state_variables().items()
            found |= {f"{name}.{key}": x for key, x in inner if x not in held.values()}
        return found

    def inner_rules(self) -> list[Any]:
        """Return the rules that this one hands steps to."""
        return []

    def rules_for(self, parameter: Variable) -> list["StepRule"]:
        """Return the rules, itself or those within it, that the step of ``parameter`` passes."""
        return [self]


class CompositeRule(StepRule):
    """Passes the steps through each of ``components`` in turn.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], CompositeRule([Scale(0.5), Scale(0.2)])).process_batch({})
    >>> print(w.get_value().round(3))
    0.9
    """

    def __init__(self, components: Iterable[StepRule]) -> None:
        self.components = list(components)

    def compute_steps(self, previous_steps: Steps) -> tuple[Steps, Updates]:
        steps, updates = previous_steps, []
        for component in self.components:
            steps, own = steps_by(component, steps)
            updates += pairs(own)
        return steps, updates

    def rules_for(self, parameter: Variable) -> list[StepRule]:
        return [rule for part in self.components for rule in rules_for(part, parameter)]

    def inner_rules(self) -> list[Any]:
        return self.components


class Restrict(StepRule):
    """Applies ``step_rule`` to some parameters, and passes the others on to the next rule.

    ``variables`` are parameters, bricks, or patterns of the paths of either. `GradientDescent`
    refuses a parameter that is left to no rule.
    """

    def __init__(self, step_rule: StepRule, variables: Iterable[Any] | str) -> None:
        self.step_rule = step_rule
        chosen = [variables] if isinstance(variables, str | Variable | Brick) else list(variables)
        self.patterns = [x for x in chosen if isinstance(x, str)]
        self.bricks = [x for x in chosen if isinstance(x, Brick)]
        self.variables = frozenset(x for x in chosen if not isinstance(x, str | Brick))

    def compute_steps(self, previous_steps: Steps) -> tuple[Steps, Updates]:
        paths = [path_of(parameter) for parameter in previous_steps]
        for pattern in self.patterns:
            if not any(_lies_at(parameter, pattern) for parameter in previous_steps):
                raise NoMatchError(
                    f"Restrict: {pattern!r} matches no parameter that is trained. "
                    f"The nearest are: {', '.join(nearest(pattern, paths))}"
                )
        chosen = OrderedDict((p, g) for p, g in previous_steps.items() if self._takes(p))
        steps, updates = steps_by(self.step_rule, chosen)
        return OrderedDict({**previous_steps, **steps}), updates

    def rules_for(self, parameter: Variable) -> list[StepRule]:
        return rules_for(self.step_rule, parameter) if self._takes(parameter) else []

    def inner_rules(self) -> list[Any]:
        return [self.step_rule]

    def _takes(self, parameter: Variable) -> bool:
        return (
            parameter in self.variables
            or any(_lies_at(parameter, pattern) for pattern in self.patterns)
            or not set(bricks_of(parameter)).isdisjoint(all_bricks(self.bricks))
        )


def _lies_at(parameter: Variable, pattern: str) -> bool:
    """Whether the parameter's path matches, or that of a brick above it."""
    return any(Pattern(text).matches(locate(parameter)) for text in (pattern, f"{pattern}/**"))


def steps_by(rule: Any, previous_steps: Steps) -> tuple[Steps, Updates]:
    """Call ``compute_steps``, and note for a checkpoint that what it updates is the rule's."""
    steps, updates = rule.compute_steps(previous_steps)
    own = [target for target, _ in pairs(updates) if not RULE.is_on(target)]
    for target in own:
        RULE.set(target, rule)
    vars(rule)["_updated"] = own
    return steps, updates


def rules_for(rule: Any, parameter: Variable) -> list[StepRule]:
    """As the method, of a rule that need not be a `StepRule`."""
    return rule.rules_for(parameter) if isinstance(rule, StepRule) else [StepRule()]


class Scale(StepRule):
    """``learning_rate · g``: plain gradient descent.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], Scale(0.5)).process_batch({})
    >>> print(w.get_value().round(3))
    0.5
    """

    def __init__(self, learning_rate: Any = 1.0) -> None:
        self.learning_rate = hyperparameter(learning_rate, "learning_rate")

    def compute_step(
        self, parameter: Variable, previous_step: Variable
    ) -> tuple[Variable, Updates]:
        rate, g = like(parameter, self.learning_rate, previous_step)
        return rate * g, []


class BasicMomentum(StepRule):
    """``v = momentum · v + g``."""

    def __init__(self, momentum: Any = 0.0) -> None:
        self.momentum = hyperparameter(momentum, "momentum")

    def compute_step(
        self, parameter: Variable, previous_step: Variable
    ) -> tuple[Variable, Updates]:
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

    def __init__(self, learning_rate: Any = 1.0, momentum: Any = 0.0) -> None:
        scale, accumulate = Scale(learning_rate), BasicMomentum(momentum)
        super().__init__([scale, accumulate])
        self.learning_rate, self.momentum = scale.learning_rate, accumulate.momentum


def hyperparameter(value: Any, name: str) -> Variable:
    """Return ``value`` as a shared variable. A variable is kept, so that rules can share one."""
    if isinstance(value, Variable):
        return value
    if value is None or np.isnan(np.asarray(value, float)).any():
        raise ValueError(f"{name} must be a number; got {value}.")
    variable = shared_floatx(value, name)
    add_role(variable, ALGORITHM_HYPERPARAMETER)
    return variable


def fraction(value: Any, name: str, below_one: bool = False) -> Variable:
    """Return a `hyperparameter` that must lie between 0 and 1."""
    if not isinstance(value, Variable) and not (0 <= value < 1 or (value == 1 and not below_one)):
        raise ValueError(f"{name} must lie in [0, 1{')' if below_one else ']'}; got {value}.")
    return hyperparameter(value, name)


def buffer(parameter: Variable, name: str, scalar: bool = False) -> Variable:
    """Return zeros in which a rule remembers something about ``parameter``."""
    if scalar:
        variable = shared_floatx(0, name, dtype=parameter.dtype)
    else:
        variable = shared_floatx_zeros_matching(parameter, name, dtype=parameter.dtype)
    FOR_PARAMETER.set(variable, parameter)
    add_role(variable, ALGORITHM_BUFFER)
    return variable


def like(parameter: Variable, *values: Any) -> list[Variable]:
    """Return ``values`` in the dtype of ``parameter``."""
    return [as_dtype(value, parameter.dtype) for value in values]
