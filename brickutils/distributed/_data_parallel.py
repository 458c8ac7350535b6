"""Gradient descent on batches that are divided among the ranks."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.group import current_group
from brickutils._util.state import State
from brickutils.algorithms._descent import GradientDescent
from brickutils.algorithms._rules import Steps
from brickutils.distributed._objectives import Objective
from brickutils.distributed._splitting import SplitFunction
from brickutils.distributed._tracing import GRADIENT_OF
from brickutils.engine._traversal import variables_of
from brickutils.engine._types import UpdatePairs
from brickutils.engine._variables import is_shared_variable
from brickutils.graph.roles import PARAMETER, PERSISTENT, has_roles
from brickutils.training._values import set_value, value_of


class DataParallel(GradientDescent):
    """`GradientDescent` over several MPI processes, or ranks, that each have a part of the batch.

    It takes the same arguments, but with more than one rank it refuses ``gradients`` and
    ``known_grads``. The steps are those of a single process on the whole batch. All ranks start
    from the parameters of rank 0, and draw their own dropout masks.
    """

    # The rank whose draws the generators give. Rank 0 draws what a single process would.
    _seeded_for = 0

    def state_dict(self) -> State:
        """Return what a checkpoint needs besides the shared variables."""
        return {"seeded_for": self._seeded_for}

    def load_state_dict(self, state: State) -> None:
        """Go on from `state_dict`."""
        self._seeded_for = state["seeded_for"]

    def __getstate__(self) -> State:
        # The copy may run among another number of ranks.
        return {**vars(self), "_function": None}

    def _prepared(
        self, gradients: Steps, cost: Variable | None, constants: list[Variable]
    ) -> OrderedDict[Variable, Variable]:
        objective = None if cost is None else Objective(cost, tuple(constants))
        # Variables of their own, to be tagged.
        own = OrderedDict((p, pt.as_tensor_variable(g).copy()) for p, g in gradients.items())
        for parameter, gradient in own.items():
            GRADIENT_OF.set(gradient, (objective, parameter))
        return own

    def _function_of(self, updates: UpdatePairs) -> Any:
        if current_group().size == 1:
            return super()._function_of(updates)
        function = SplitFunction([], updates, self._guards, **self.theano_func_kwargs)
        self._broadcast(updates)
        return function

    def _run(self, step: Any, values: list[Any], batch: Mapping[str, Any]) -> None:
        if isinstance(step, SplitFunction):
            values = step.prepare(values, batch)
            self._reseed(step.generators)
            step.run(values, batch)
        else:
            step.run(values)

    def _broadcast(self, updates: UpdatePairs) -> None:
        used = variables_of(new for _, new in updates if isinstance(new, Variable))
        held = [x for x in used if is_shared_variable(x) and has_roles(x, [PARAMETER, PERSISTENT])]
        variables, group = dedup([*self.parameters, *held]), current_group()
        purpose = f"broadcasting {len(variables)} parameters"
        values = group.agree(lambda: [value_of(x) for x in variables], purpose)
        if group.rank:
            for variable, value in zip(variables, values, strict=True):
                set_value(variable, value)

    def _reseed(self, generators: Iterable[Any]) -> None:
        rank = current_group().rank
        if self._seeded_for != rank:
            for generator in generators:
                old = generator.get_value()
                entropy = old.integers(2**32, size=4).tolist()
                seeds = np.random.SeedSequence(entropy, spawn_key=[rank])
                set_value(generator, type(old.bit_generator)(seeds).state)
        self._seeded_for = rank
