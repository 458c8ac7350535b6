"""Algorithms that apply a list of updates for each batch."""

from abc import ABC, abstractmethod
from collections import Counter, OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedInputError, DisconnectedType
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup, pairs
from brickutils._util.patterns import numbered
from brickutils._util.stack import warn
from brickutils._util.types import Batch
from brickutils.algorithms._buffers import IS_ACCUMULATOR, owner_of
from brickutils.algorithms._optimizers import Scale
from brickutils.algorithms._rules import StepRule, rules_for, steps_by
from brickutils.engine import grad
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._ops.expressions import l2_norm
from brickutils.engine._traversal import variables_of
from brickutils.engine._types import TensorLike, UpdatePairs, Updates
from brickutils.engine._variables import is_generator, is_shared_variable, shared_floatx
from brickutils.graph._annotations import TrainingState, bricks_of, get_annotation
from brickutils.graph._bn import Normalizer
from brickutils.graph._choice import Choice, Chosen
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import locate, path_of
from brickutils.graph.roles import ALGORITHM_BUFFER, PARAMETER, has_roles


class TrainingAlgorithm(ABC):
    """What a main loop trains with."""

    is_saved_by_the_loop = True

    @property
    def will_compile(self) -> bool:
        """Whether the next step compiles, so that a profile can tell it from the others."""
        return False

    @abstractmethod
    def initialize(self, **kwargs: Any) -> None:
        """Get ready for the first batch."""

    @abstractmethod
    def process_batch(self, batch: Batch) -> None:
        """Learn from one batch, given as a dictionary by source name."""


class UpdatesAlgorithm(TrainingAlgorithm):
    """Applies ``updates``, pairs of a shared variable and its next value, for each batch.

    Sources are matched to the inputs of the updates by name.

    Args:
        theano_func_kwargs: Further arguments for `brickutils.function`.
        on_unused_sources: ``"raise"``, ``"warn"`` or ``"ignore"``, for a source without input.
    """

    _function: BatchFunction | None

    def __init__(
        self,
        updates: Updates | None = None,
        theano_func_kwargs: Mapping[str, Any] | None = None,
        on_unused_sources: str = "raise",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if on_unused_sources not in ("raise", "warn", "ignore"):
            raise ValueError(
                f"on_unused_sources must be 'raise', 'warn' or 'ignore'; got {on_unused_sources!r}."
            )
        self.updates = updates
        self.theano_func_kwargs = dict(theano_func_kwargs or {})
        self.on_unused_sources = on_unused_sources
        self._warned_of_sources = False
        self._guards: UpdatePairs = []

    @property
    def updates(self) -> UpdatePairs:
        """The pairs of a shared variable and its next value."""
        return self._updates

    @updates.setter
    def updates(self, value: Updates | None) -> None:
        self._updates = pairs(value)
        self._function = None

    def add_updates(self, updates: Updates) -> None:
        """Apply ``updates`` too. All updates are computed from the values before any of them."""
        if not isinstance(updates, Mapping | list | tuple | ItemsView | Iterator):
            raise ValueError(f"Updates are a mapping or a list of pairs; got {updates!r}.")
        # A script may pass all of a graph's updates, of which some have been taken in already.
        present = {(variable, id(value)) for variable, value in self._updates}
        self._updates += [(x, new) for x, new in pairs(updates) if (x, id(new)) not in present]
        self._function = None

    def skip_unless(self, condition: Variable) -> Variable:
        """Apply no update on a batch where ``condition`` is false.

        Return a shared variable that holds the condition's value on the last batch.
        """
        held = shared_floatx(True, "held", dtype="bool")
        self._guards.append((held, condition))
        self._function = None
        return held

    def watched_objects(self) -> dict[str, Variable]:
        """Return the shared variables, for a checkpoint of a loop whose extension runs this."""
        ends = [x for pair in self._updates for x in pair if isinstance(x, Variable)]
        shared = [x for x in variables_of(ends) if is_shared_variable(x)]
        shared = [x for x in shared if not IS_ACCUMULATOR.of(x)]
        names = [f"{x.name} of {locate(owner_of(x)).key}" for x in shared]
        return dict(zip(numbered(names), shared, strict=True))

    def initialize(self, **kwargs: Any) -> None:
        """Compile the updates."""
        self._compiled()

    def process_batch(self, batch: Batch) -> None:
        step = self._function or self._compiled()
        values = step.feeder(batch)
        if len(batch) > len(values) and self.on_unused_sources != "ignore":
            self._report_unused([name for name in batch if name not in step.feeder.names])
        self._run(step, values, batch)

    def _run(self, step: BatchFunction, values: list[Any], batch: Batch) -> None:
        step.run(values)

    def _function_of(self, updates: UpdatePairs) -> BatchFunction:
        return BatchFunction([], guarded(updates, self._guards), **self.theano_func_kwargs)

    @property
    def will_compile(self) -> bool:
        return self._function is None or not self._function.has_run

    def _compiled(self) -> BatchFunction:
        counts = Counter(variable for variable, _ in self.updates)
        if twice := [path_of(variable) for variable, count in counts.items() if count > 1]:
            raise ValueError(f"These variables are updated more than once: {', '.join(twice)}.")
        self._function = function = self._function_of(self.updates)
        self.inputs = function.feeder.inputs
        function.compile()
        return function

    def _report_unused(self, sources: list[str]) -> None:
        message = (
            f"No input takes the sources {sources}; the inputs are {self.inputs}. "
            "Drop them with FilterSources, or pass on_unused_sources='ignore'."
        )
        if self.on_unused_sources == "raise":
            raise ValueError(message)
        if not self._warned_of_sources:
            self._warned_of_sources = True
            warn(message)


class GradientDescent(UpdatesAlgorithm):
    """Subtracts from each parameter the step that ``step_rule`` makes of its gradient.

    Args:
        cost: The scalar to minimize.
        parameters: The shared variables to train.
        step_rule: By default ``Scale(1.0)``.
        gradients: A mapping or pairs from parameters to gradients, in place of ``cost``.
        known_grads, consider_constant: As for `brickutils.grad`.
        freeze: Patterns, bricks or parameters to leave as they are. A main loop then leaves the
            statistics of batch normalization in those bricks alone too.

    Attributes:
        frozen: The parameters and the statistics that ``freeze`` has chosen.
        gradients, steps: Mappings from each parameter to a variable.
        total_gradient_norm, total_step_norm: Their L2 norms, ready to be monitored.
    """

    frozen: Sequence[Variable] = ()

    def __init__(
        self,
        cost: Variable | None = None,
        parameters: Iterable[Variable] | None = None,
        step_rule: StepRule | None = None,
        gradients: Updates | None = None,
        known_grads: Mapping[Variable, Variable] | None = None,
        consider_constant: Iterable[Variable] | None = None,
        *,
        freeze: Chosen = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.cost = cost
        if gradients is None:
            if parameters is None or (cost is None and not known_grads):
                raise ValueError("GradientDescent needs cost= and parameters=, or gradients=.")
            self._choose(parameters, freeze, [cost, *(known_grads or ())])
            self.gradients = _gradients(cost, self.parameters, known_grads, consider_constant)
        else:
            if known_grads or consider_constant:
                raise ValueError("With gradients=, known_grads and consider_constant do nothing.")
            self.gradients = OrderedDict(pairs(gradients))
            given = self.gradients if parameters is None else parameters
            self._choose(given, freeze, [cost, *self.gradients.values()])
            if missing := [path_of(p) for p in self.parameters if p not in self.gradients]:
                raise ValueError(f"gradients= lacks the parameters {', '.join(missing)}.")
            # The gradient of what is not trained must not count towards a clipped norm.
            self.gradients = OrderedDict((p, self.gradients[p]) for p in self.parameters)
        self.gradients = OrderedDict((p, self._prepared(g)) for p, g in self.gradients.items())
        self.step_rule = step_rule or Scale()
        self.steps, self.step_rule_updates = steps_by(self.step_rule, self.gradients)
        self._check_rules_reach_all()
        self.total_gradient_norm = l2_norm(self.gradients.values()).copy("total_gradient_norm")
        self.total_step_norm = l2_norm(self.steps.values()).copy("total_step_norm")
        self.add_updates([(p, p - as_dtype(self.steps[p], p.dtype)) for p in self.parameters])
        self.add_updates(self.step_rule_updates)
        for variable in variables_of([cost] if isinstance(cost, Variable) else []):
            if state := get_annotation(variable, TrainingState):
                self.add_updates(state.updates)

    def _choose(self, given: Iterable[Variable], freeze: Chosen, results: list[object]) -> None:
        parameters, choice = dedup(given), Choice(() if freeze is None else freeze)
        if choice.items and parameters:
            graph = ComputationGraph([x for x in results if isinstance(x, Variable)])
            bricks = dedup(brick for x in graph.all_variables for brick in bricks_of(x))
            kept = [x for b in bricks if isinstance(b, Normalizer) for x in b.population_statistics]
            known = dedup([*parameters, *graph.parameters, *kept])
            choice.check(known, "freeze")
            self.frozen = [x for x in known if x in choice]
            if not (parameters := [x for x in parameters if x not in self.frozen]):
                raise ValueError(f"freeze={choice.items} leaves no parameter to train.")
        self.parameters = _trainable(parameters)

    def _check_rules_reach_all(self) -> None:
        rules = {p: rules_for(self.step_rule, p) for p in self.parameters}
        sized = {p for p, own in rules.items() if not all(rule.is_limit for rule in own)}
        left = [path_of(p) for p, own in rules.items() if p not in sized and (sized or not own)]
        if left:
            raise ValueError(
                f"Restrict leaves {', '.join(left)} to no rule that sets the size of a step, so "
                "each would take its whole gradient. Give them a rule too, as in "
                "CompositeRule([Restrict(first, ...), Restrict(second, ...)]), or to freeze them, "
                "name them in freeze=, or leave them out of parameters=."
            )

    def _prepared(self, gradient: Variable) -> Variable:
        """Return what the step rule is to see of ``gradient``."""
        return gradient


def guarded(updates: UpdatePairs, guards: UpdatePairs) -> UpdatePairs:
    """Return ``updates`` that apply only where each guard's condition holds, and the guards."""
    for _, condition in guards:
        updates = [(x, _guarded(condition, new, x)) for x, new in updates]
    return [*updates, *guards]


def _guarded(condition: Variable, new: TensorLike, old: Variable) -> Variable:
    if is_generator(old):
        return new
    new = old.type.filter_variable(new)
    # A switch joins the update's own pass over the array, but needs the shape to stay.
    if not old.ndim or has_roles(old, [PARAMETER, ALGORITHM_BUFFER]):
        return pt.switch(condition, new, old)
    return pytensor.ifelse(condition, new, old)


def _trainable(parameters: Iterable[Variable]) -> list[Variable]:
    parameters = dedup(parameters)
    if not parameters:
        raise ValueError("There are no parameters to train. Pass those of the cost's graph.")
    for parameter in parameters:
        if not is_shared_variable(parameter):
            raise TypeError(f"Only shared variables can be trained; got {parameter!r}.")
        if parameter.dtype.startswith(("int", "uint", "bool")):
            raise TypeError(
                f"{path_of(parameter)} holds {parameter.dtype}, so its steps would be rounded "
                "away. Make it with shared_floatx."
            )
    return parameters


def _gradients(
    cost: Variable | None,
    parameters: list[Variable],
    known_grads: Mapping[Variable, Variable] | None,
    consider_constant: Iterable[Variable] | None,
) -> OrderedDict[Variable, Variable]:
    if cost is not None and pt.as_tensor(cost).ndim:
        raise TypeError(f"The cost must be a scalar; {path_of(cost)} has rank {cost.ndim}.")
    found = grad(
        cost,
        parameters,
        consider_constant,
        disconnected_inputs="ignore",
        known_grads=known_grads,
        return_disconnected="disconnected",
    )
    gradients = OrderedDict(zip(parameters, found, strict=True))
    if idle := [path_of(p) for p, g in gradients.items() if isinstance(g.type, DisconnectedType)]:
        raise DisconnectedInputError(
            f"The cost does not depend on {', '.join(idle)}. Leave them out of parameters=."
        )
    return gradients
