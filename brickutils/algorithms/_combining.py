"""Step rules that hand the steps to others."""

from collections import OrderedDict
from collections.abc import Iterable

from pytensor.graph.basic import Variable

from brickutils._util.collections import pairs
from brickutils._util.patterns import NoMatchError, nearest
from brickutils.algorithms._rules import StepRule, Steps, rules_for, steps_by
from brickutils.bricks._core.base import Brick
from brickutils.engine._types import UpdatePairs
from brickutils.graph._annotations import bricks_of
from brickutils.graph._choice import stands_for
from brickutils.graph._paths import all_bricks, path_of


class CompositeRule(StepRule):
    """Passes the steps through each of ``components`` in turn.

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
    """Applies ``step_rule`` to some parameters, and passes the others on to the next rule.

    ``variables`` are parameters, bricks, or patterns of the paths of either. `GradientDescent`
    refuses a parameter that is left to no rule.
    """

    def __init__(
        self, step_rule: StepRule, variables: Iterable[Variable | Brick | str] | Variable | Brick
    ) -> None:
        self.step_rule = step_rule
        chosen = [variables] if isinstance(variables, str | Variable | Brick) else list(variables)
        self.patterns = [x for x in chosen if isinstance(x, str)]
        self.bricks = [x for x in chosen if isinstance(x, Brick)]
        self.variables = frozenset(x for x in chosen if not isinstance(x, str | Brick))

    def compute_steps(self, previous_steps: Steps) -> tuple[Steps, UpdatePairs]:
        paths = [path_of(x) if isinstance(x, Variable) else str(x) for x in previous_steps]
        for pattern in self.patterns:
            if not any(stands_for(pattern, parameter) for parameter in previous_steps):
                raise NoMatchError(
                    f"Restrict: {pattern!r} matches no parameter that is trained. "
                    f"The nearest are: {', '.join(nearest(pattern, paths))}"
                )
        chosen = OrderedDict((p, g) for p, g in previous_steps.items() if self._takes(p))
        steps, updates = steps_by(self.step_rule, chosen)
        return OrderedDict({**previous_steps, **steps}), updates

    def rules_for(self, parameter: Variable) -> list[StepRule]:
        return rules_for(self.step_rule, parameter) if self._takes(parameter) else []

    def inner_rules(self) -> list[StepRule]:
        return [self.step_rule]

    def _takes(self, parameter: Variable) -> bool:
        bricks = bricks_of(parameter) if isinstance(parameter, Variable) else ()
        return (
            parameter in self.variables
            or any(stands_for(pattern, parameter) for pattern in self.patterns)
            or not set(bricks).isdisjoint(all_bricks(self.bricks))
        )
