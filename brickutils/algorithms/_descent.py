"""Gradient descent."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedInputError
from pytensor.graph.basic import Variable

from brickutils._util.arguments import checked_count
from brickutils._util.collections import dedup, pairs
from brickutils._util.types import Batch
from brickutils.algorithms._accumulation import Accumulation, connected_gradients
from brickutils.algorithms._limits import RemoveNotFinite
from brickutils.algorithms._optimizers import Scale
from brickutils.algorithms._rules import StepRule, Steps, rules_for, steps_by, with_inner_rules
from brickutils.algorithms._updates import UpdatesAlgorithm
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._ops.expressions import l2_norm
from brickutils.engine._traversal import variables_of
from brickutils.engine._types import UpdatePairs, Updates
from brickutils.engine._variables import is_shared_variable
from brickutils.graph._annotations import TrainingState, bricks_of, get_annotation
from brickutils.graph._bn import Normalizer
from brickutils.graph._choice import Choice, Chosen
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._ledger import note_trained
from brickutils.graph._paths import path_of


class GradientDescent(UpdatesAlgorithm):
    """Subtracts from each parameter the step that ``step_rule`` makes of its gradient.

    Each source of a batch goes to the input of the cost that has its name.

    Args:
        cost: The scalar to minimize. It may be ``None`` if ``gradients`` or ``known_grads`` is
            given.
        parameters: The shared variables to train, such as ``Model(cost).parameters``. With
            ``gradients``, ``None`` means all of those.
        step_rule: What turns gradients into steps, such as ``Adam()``. ``None`` means
            ``Scale(1.0)``, which subtracts the whole gradient.
        gradients: Gradients of your own, as a mapping or pairs from parameters to variables. With
            ``None``, they are those of ``cost``.
        known_grads: A mapping from variables of the graph to gradients that you supply for them,
            from which backpropagation goes on.
        consider_constant: Variables through which no gradient flows.
        freeze: Patterns, bricks or parameters to leave as they are. A main loop then leaves the
            statistics of batch normalization in those bricks alone too.
        accumulate: Take one step for so many batches: that of a single batch with all of their
            examples. ``gradients`` and ``steps`` are then those of the group so far.
        **kwargs: The options of `UpdatesAlgorithm`, such as ``on_unused_sources``.

    Attributes:
        frozen: The parameters and the statistics that ``freeze`` has chosen.
        gradients, steps: Mappings from each parameter to a variable.
        total_gradient_norm, total_step_norm: Their L2 norms, ready to be monitored.
    """

    frozen: Sequence[Variable] = ()
    accumulation: Accumulation | None = None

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
        accumulate: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.cost = cost
        self.step_rule = step_rule or Scale()
        if checked_count("accumulate", accumulate) > 1 and (gradients is not None or known_grads):
            raise ValueError(
                "accumulate= weighs each batch by the means in the cost, which gradients= and "
                "known_grads= hide. Give cost= and parameters=, and edit gradients in a step rule."
            )
        if gradients is None:
            if parameters is None or (cost is None and not known_grads):
                raise ValueError("GradientDescent needs cost= and parameters=, or gradients=.")
            self._choose(parameters, freeze, [cost, *(known_grads or ())])
            constants = list(consider_constant or ())
            self.gradients = self._differentiated(cost, known_grads, constants, accumulate)
        else:
            if known_grads or consider_constant:
                raise ValueError("With gradients=, known_grads and consider_constant do nothing.")
            given = OrderedDict(pairs(gradients))
            self._choose(
                given if parameters is None else parameters, freeze, [cost, *given.values()]
            )
            if missing := [path_of(p) for p in self.parameters if p not in given]:
                raise ValueError(f"gradients= lacks the parameters {', '.join(missing)}.")
            # The gradient of what is not trained must not count towards a clipped norm.
            self.gradients = self._prepared({p: given[p] for p in self.parameters}, None, [])
        for rule in with_inner_rules(self.step_rule):
            rule.check_paths([*self.parameters, *self.frozen])
        self.steps, self.step_rule_updates = steps_by(self.step_rule, self.gradients)
        self._check_rules_reach_all()
        self.total_gradient_norm = l2_norm(self.gradients.values()).copy("total_gradient_norm")
        self.total_step_norm = l2_norm(self.steps.values()).copy("total_step_norm")
        step = [(p, p - as_dtype(self.steps[p], p.dtype)) for p in self.parameters]
        step += pairs(self.step_rule_updates)
        self.add_updates(
            step if self.accumulation is None else self.accumulation.updates_with(step)
        )
        for variable in variables_of([cost] if isinstance(cost, Variable) else []):
            if state := get_annotation(variable, TrainingState):
                self.add_updates(state.updates)

    def process_batch(self, batch: Batch) -> None:
        super().process_batch(batch)
        if self.accumulation is not None and self.accumulation.is_full:
            self.finish_group()

    def finish_group(self) -> bool:
        """Take the step of the batches that ``accumulate`` holds back, and say if there were any.

        A main loop does so at the end of each epoch.
        """
        if self.accumulation is None or not self.accumulation.pending:
            return False
        self.accumulation.step(self.updates, self.theano_func_kwargs)
        return True

    def is_within_group(self, after_batch: bool) -> bool:
        """Whether the algorithm is between two steps, while ``accumulate`` gathers batches.

        Args:
            after_batch: If true, ask whether the last batch took no step. If false, ask whether the
                next one joins batches that are held back.
        """
        if self.accumulation is None:
            return False
        was_skipped = after_batch and not all(held.get_value() for held, _ in self._guards)
        return was_skipped or self.accumulation.pending > 0

    def _of_each_batch(self) -> UpdatePairs:
        late = () if self.accumulation is None else self.accumulation.stepped
        return [(x, new) for x, new in self.updates if x not in late]

    def _differentiated(
        self,
        cost: Variable | None,
        known_grads: Mapping[Variable, Variable] | None,
        constants: list[Variable],
        accumulate: int,
    ) -> OrderedDict[Variable, Variable]:
        if cost is not None and pt.as_tensor(cost).ndim:
            raise TypeError(f"The cost must be a scalar; {path_of(cost)} has rank {cost.ndim}.")

        def of_batch(x: Variable | None) -> OrderedDict[Variable, Variable]:
            found = connected_gradients(x, self.parameters, constants, known_grads)
            return self._prepared(found, None if known_grads else x, constants)

        if accumulate == 1:
            gradients = of_batch(cost)
        else:
            is_mended = any(
                isinstance(x, RemoveNotFinite) for x in with_inner_rules(self.step_rule)
            )
            self.accumulation = Accumulation(accumulate, is_mended)
            gradients = self.accumulation.gradients(cost, self.parameters, constants, of_batch)
        if idle := [path_of(p) for p in self.parameters if p not in gradients]:
            raise DisconnectedInputError(
                f"The cost does not depend on {', '.join(idle)}. Leave them out of parameters=."
            )
        return gradients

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
        note_trained([*self.parameters, *self.frozen])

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

    def _prepared(
        self, gradients: Steps, cost: Variable | None, constants: list[Variable]
    ) -> OrderedDict[Variable, Variable]:
        """Return what to use of a batch's ``gradients``, those of ``cost`` if that is given."""
        return OrderedDict(gradients)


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
