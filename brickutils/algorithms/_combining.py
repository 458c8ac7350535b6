"""Step rules that hand the steps to others."""

from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import pairs
from brickutils.algorithms._rules import StepRule, Steps, hyperparameter, like, rules_for, steps_by
from brickutils.bricks._core.base import Brick
from brickutils.engine._types import Scalar, UpdatePairs
from brickutils.graph._choice import Choice, Item, stands_for
from brickutils.graph._paths import path_of


class CompositeRule(StepRule):
    """Chains step rules: each takes the steps of the one before as its ``g``.

    Args:
        components: The rules in order, such as ``[StepClipping(1.0), Adam()]``.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> from brickutils.algorithms import Scale
    >>> w = shared_floatx(1.0)
    >>> GradientDescent(w**2 / 2, [w], CompositeRule([Scale(0.5), Scale(0.2)])).process_batch({})
    >>> print(w.get_value().round(3))
    0.9
    """

    def __init__(self, components: Iterable[StepRule]) -> None:
        self.components = list(components)

    def compute_steps(self, previous_steps: Steps) -> tuple[Steps, UpdatePairs]:
        steps, updates = previous_steps, []
        for component in self.components:
            steps, own = steps_by(component, steps)
            updates += pairs(own)
        return steps, updates

    def rules_for(self, parameter: Variable) -> list[StepRule]:
        return [rule for part in self.components for rule in rules_for(part, parameter)]

    def inner_rules(self) -> list[StepRule]:
        return self.components


class Restrict(StepRule):
    """Applies a rule to some parameters only. The steps of the others pass unchanged.

    Use one for each group of parameters, in a `CompositeRule`. `GradientDescent` refuses a
    parameter that is left to no rule.

    Args:
        step_rule: The rule for the chosen parameters.
        variables: Parameters, bricks, or patterns of the paths of either, such as ``"/**/W"``. A
            brick stands for all parameters below it.
    """

    def __init__(
        self, step_rule: StepRule, variables: Iterable[Variable | Brick | str] | Variable | Brick
    ) -> None:
        self.step_rule = step_rule
        chosen = [variables] if isinstance(variables, Item) else list(variables)
        self.patterns = [x for x in chosen if isinstance(x, str)]
        self.bricks = [x for x in chosen if isinstance(x, Brick)]
        # The keys of steps need not be variables.
        self.variables = frozenset(x for x in chosen if not isinstance(x, str | Brick))

    def compute_steps(self, previous_steps: Steps) -> tuple[Steps, UpdatePairs]:
        Choice(self.patterns).check(previous_steps, "Restrict", "parameter that is trained")
        chosen = OrderedDict((p, g) for p, g in previous_steps.items() if self._takes(p))
        steps, updates = steps_by(self.step_rule, chosen)
        return OrderedDict({**previous_steps, **steps}), updates

    def rules_for(self, parameter: Variable) -> list[StepRule]:
        return rules_for(self.step_rule, parameter) if self._takes(parameter) else []

    def inner_rules(self) -> list[StepRule]:
        return [self.step_rule]

    def _takes(self, parameter: Variable) -> bool:
        return parameter in self.variables or parameter in Choice([*self.patterns, *self.bricks])


class GroupRates(StepRule):
    """Gives groups of parameters a multiple of the learning rate of ``step_rule``.

    So one schedule on ``learning_rate`` drives all groups.

    Args:
        step_rule: The rule whose steps are multiplied. A limit on the finished step goes after
            `GroupRates`, not in here.
        factors: A dictionary from a pattern, a brick or a parameter to its factor, such as
            ``{"/body": 0.1}``. What is in no group has the factor 1. Where one group lies within
            another, the inner one's factor holds; other overlaps are an error.

    >>> from brickutils import GradientDescent, shared_floatx
    >>> from brickutils.algorithms import Scale
    >>> v, w = shared_floatx(1.0, "v"), shared_floatx(1.0, "w")
    >>> GradientDescent(v + w, [v, w], GroupRates(Scale(0.5), {"v": 0.1})).process_batch({})
    >>> print(v.get_value().round(3), w.get_value().round(3))
    0.95 0.5
    """

    def __init__(self, step_rule: StepRule, factors: Mapping[Item, Scalar]) -> None:
        if not isinstance(factors, Mapping):
            raise TypeError(f"factors is a dictionary, such as {{'/body': 0.1}}; got {factors!r}.")
        self.step_rule, self._choice = step_rule, Choice(factors)
        self.factors: dict[Item, Variable] = {}
        for item, factor in factors.items():
            name = f"factor of {item if isinstance(item, str) else path_of(item)}"
            self.factors[item] = hyperparameter(factor, name)
            if not isinstance(factor, Variable) and not 0 <= factor < float("inf"):
                raise ValueError(f"The {name} must be finite and at least 0; got {factor}.")

    @property
    def learning_rate(self) -> Variable:
        """The learning rate of ``step_rule``, for a schedule to change."""
        return self.step_rule.learning_rate  # type: ignore[attr-defined]

    def compute_steps(self, previous_steps: Steps) -> tuple[Steps, UpdatePairs]:
        steps, updates = steps_by(self.step_rule, previous_steps)
        groups = {x: {p for p in steps if stands_for(x, p)} for x in self.factors}
        scaled = OrderedDict(steps)
        for parameter, step in steps.items():
            if own := [x for x, group in groups.items() if parameter in group]:
                inner = [x for x in own if all(x is y or groups[x] < groups[y] for y in own)]
                if not inner:
                    names = " and ".join(x if isinstance(x, str) else path_of(x) for x in own)
                    raise ValueError(
                        f"GroupRates: {path_of(parameter)} is in the groups {names}, of which none "
                        "is the narrowest. Change the patterns, or add one for what they share."
                    )
                factor, step = like(parameter, self.factors[inner[0]], step)
                scaled[parameter] = factor * step
        return scaled, updates

    def check_paths(self, parameters: Collection[Variable]) -> None:
        self._choice.check(parameters, "GroupRates")

    def state_variables(self) -> dict[str, SharedVariable]:
        own = {str(x.name): x for x in self.factors.values() if isinstance(x, SharedVariable)}
        return super().state_variables() | own

    def rules_for(self, parameter: Variable) -> list[StepRule]:
        return rules_for(self.step_rule, parameter)

    def inner_rules(self) -> list[StepRule]:
        return [self.step_rule]
