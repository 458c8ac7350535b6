"""What all estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.config import config
from brickutils.engine._dtypes import as_dtype, floatx
from brickutils.engine._ops.replicas import replicated
from brickutils.engine._random import RandomStream
from brickutils.engine._types import TensorLike, Variables
from brickutils.graph._annotations import TrainingState, add_annotation
from brickutils.graph.roles import COST, add_role
from brickutils.prob._sites.records import masked
from brickutils.prob._sites.tables import blaming, named_log_prob
from brickutils.prob._structure.terms import Symbols, Term
from brickutils.prob._tracing.primitives import parameters_of, stream_of
from brickutils.prob._tracing.recording import Call, Recorder


@dataclass
class Estimate:
    """One step's estimate, as variables.

    Attributes:
        objective: What is recorded.
        loss: Its gradient is the estimate. Its value is the objective, or minus that where higher
            is better.
        parts: What each site adds to the objective, to tell which one is not finite.
        updates: Those of the estimator's own state.
        frozen: Whether parameters that the loss does not reach are meant to stay as they are.
    """

    run: Recorder
    objective: Variable
    loss: Variable
    parts: dict[str, Variable]
    updates: dict[SharedVariable, Variable] = field(default_factory=dict)
    frozen: bool = False


class Estimator(ABC):
    """Turns a model into a cost: ``estimator(model, *args)``, which `GradientDescent` can take."""

    def __call__(
        self,
        model: Callable[..., object],
        *args: Any,
        parameters: Mapping[str, TensorLike] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> Variable:
        """Return the cost to minimize, whose graph has all parameters of the model and its guides.

        Its value is the objective, or minus that where higher is better. The objective itself is
        the auxiliary variable ``objective``. `GradientDescent` keeps any baselines up to date.
        """
        estimate = self.estimate(Call(model, args, kwargs, parameters), seed)
        # Then a parameter that does not learn has a gradient of zero, and not an error.
        idle = [0 * parameter.sum() for parameter in parameters_of(estimate.run)]
        return cost_of(estimate, sum(idle, estimate.loss))

    def estimate(self, call: Call, seed: int | None = None) -> Estimate:
        """Run the model, and build the estimate."""
        return self._estimate(call, stream_of(config.default_seed if seed is None else seed))

    @abstractmethod
    def _estimate(self, call: Call, rng: RandomStream) -> Estimate: ...


def cost_of(estimate: Estimate, loss: Variable) -> Variable:
    """Return ``loss`` as a named cost that carries the objective and the estimator's updates."""
    cost, state = loss.copy("cost"), TrainingState()
    state.updates.update(estimate.updates)
    state.add_auxiliary_variable(estimate.objective.copy(), name="objective")
    add_annotation(cost, state)
    add_role(cost, COST)
    return cost


def term_of(run: Recorder, symbols: Symbols, name: str, key: str, with_mask: bool = True) -> Term:
    """Return the log-probability of a site under its ``"fn"`` or its ``"guide"``."""
    site = run.trace.nodes[name]
    log_prob = named_log_prob(run.trace.nodes, name, key)
    with blaming(name, run.trace.nodes):
        return symbols.pack(site, masked(log_prob, site) if with_mask else log_prob, sums_rest=True)


def total_of(values: Sequence[Variable]) -> Variable:
    """Return the sum of scalars, of which there may be none."""
    return sum(values[1:], values[0]) if values else as_dtype(0, floatx())


def averaged(
    outputs: Variables, count: int, run: Recorder, each: Mapping[Variable, Variable] | None = None
) -> Variables:
    """Return the means of ``outputs`` over ``count`` draws, which share their minibatch."""
    if count == 1 and not each:
        return list(outputs)
    shared = [frame.index for frame in run.plates.known.values()]
    copies = replicated(outputs, count, shared, each or {})
    return [pt.sum(x, axis=0) / as_dtype(count, x.dtype) for x in copies]
