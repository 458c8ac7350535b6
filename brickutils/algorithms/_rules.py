"""What a step rule is, and its hyperparameters."""

from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import pairs
from brickutils._util.patterns import numbered
from brickutils._util.state import State
from brickutils.algorithms._buffers import FOR_PARAMETER, RULE, owner_of
from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.engine._types import Scalar, TensorLike, UpdatePairs
from brickutils.engine._variables import shared_floatx
from brickutils.graph._paths import path_of
from brickutils.graph.roles import ALGORITHM_HYPERPARAMETER, PARAMETER, add_role, has_roles

Steps = Mapping[Variable, Variable]
StepAndUpdates = tuple[Variable, UpdatePairs]


class StepRule:
    """The base of step rules, which turn gradients into what is subtracted from the parameters.

    In the equations of the rules, ``g`` is what comes in: the gradient, or in a `CompositeRule` the
    step of the rule before. Buffers, such as moving means, start as zeros.

    A subclass defines `compute_step`, or `compute_steps` if it looks at all parameters together.
    Hyperparameters are shared variables under their arguments' names, such as
    ``rule.learning_rate``, so that a schedule can change them. Pass one shared variable to several
    rules to change it for all. A rule that does not read the parameters can also be given steps
    under other keys, such as numbers.
    """

    # Whether it only bounds a step, whose size some other rule has to give.
    is_limit = False
    is_saved_by_the_loop = True

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        """Return the step for one parameter, and a list of updates of the rule's own buffers.

        Args:
            parameter: The shared variable that the step will be subtracted from.
            previous_step: The ``g`` of the equations: the gradient, or the step of the rule before.
        """
        raise NotImplementedError(
            f"{type(self).__name__} must define compute_step or compute_steps."
        )

    def compute_steps(self, previous_steps: Steps) -> tuple[Steps, UpdatePairs]:
        """Return the step of each parameter, and a list of updates of the rule's own buffers.

        Args:
            previous_steps: A mapping from each parameter to its gradient, or to its step so far.
        """
        steps: OrderedDict[Variable, Variable] = OrderedDict()
        updates: UpdatePairs = []
        for parameter, previous_step in previous_steps.items():
            steps[parameter], own = self.compute_step(parameter, previous_step)
            updates += pairs(own)
            for target in _targets(own) if isinstance(parameter, Variable) else ():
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

    def state_variables(self) -> dict[str, SharedVariable]:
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

    def check_paths(self, parameters: Collection[Variable]) -> None:
        """Refuse a pattern of its own that matches none of ``parameters``, trained or frozen."""

    def inner_rules(self) -> list["StepRule"]:
        """Return the rules that this one hands steps to."""
        return []

    def rules_for(self, parameter: Variable) -> list["StepRule"]:
        """Return the rules that act on the step of ``parameter``: this one, or some within it."""
        return [self]


def steps_by(rule: StepRule, previous_steps: Steps) -> tuple[Steps, UpdatePairs]:
    """Call ``compute_steps``, and note for a checkpoint that what it updates is the rule's."""
    if isinstance(rule, type | str):
        raise TypeError(f"Expected a step rule, such as Adam() or Scale(0.1); got {rule!r}.")
    steps, updates = rule.compute_steps(previous_steps)
    own = [target for target in _targets(updates) if not RULE.is_on(target)]
    for target in own:
        RULE.set(target, rule)
    vars(rule)["_updated"] = own
    return steps, updates


def with_inner_rules(rule: object) -> list[StepRule]:
    """Return ``rule`` and all within it, as far as they are of our class."""
    if not isinstance(rule, StepRule):
        return []
    return [rule, *(x for inner in rule.inner_rules() for x in with_inner_rules(inner))]


def _targets(updates: UpdatePairs) -> list[Variable]:
    return [target for target, _ in pairs(updates) if isinstance(target, Variable)]


def rules_for(rule: object, parameter: Variable) -> list[StepRule]:
    """As the method, of a rule that need not be a `StepRule`."""
    return rule.rules_for(parameter) if isinstance(rule, StepRule) else [StepRule()]


def hyperparameter(value: Scalar, name: str) -> Variable:
    """Return ``value`` as a shared variable. A variable is kept, so that rules can share one."""
    if isinstance(value, Variable):
        return value
    if isinstance(value, Iterator) or (
        isinstance(value, list | tuple) and any(isinstance(x, Variable) for x in value)
    ):
        raise TypeError(
            f"{name} must be a number; got a {type(value).__name__}. A step rule is not given the "
            "parameters: fit finds them, and GradientDescent takes them."
        )
    if value is None or np.isnan(np.asarray(value, float)).any():
        raise ValueError(f"{name} must be a number; got {value}.")
    variable = shared_floatx(value, name)
    add_role(variable, ALGORITHM_HYPERPARAMETER)
    return variable


def fraction(value: Scalar, name: str, below_one: bool = False) -> Variable:
    """Return a `hyperparameter` that must lie between 0 and 1."""
    if not isinstance(value, Variable) and not (0 <= value < 1 or (value == 1 and not below_one)):
        raise ValueError(f"{name} must lie in [0, 1{')' if below_one else ']'}; got {value}.")
    return hyperparameter(value, name)


def like(parameter: object, *values: TensorLike) -> list[Variable]:
    """Return ``values`` in the dtype of ``parameter``; for a plain key, in that of the last."""
    if isinstance(parameter, Variable):
        return [as_dtype(value, parameter.dtype) for value in values]
    last = values[-1]
    dtype = float_dtype(pt.as_tensor(last if isinstance(last, Variable) else np.asarray(last)))
    return [as_dtype(value, dtype) for value in values]
