"""The older spellings of training algorithms, and the private ones that subclasses use."""

from collections.abc import Iterable, Mapping
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.algorithms import GradientDescent, UpdatesAlgorithm
from brickutils.algorithms._buffers import FOR_PARAMETER
from brickutils.bricks import Softmax
from brickutils.compat._blocks.meanings import training as old_training
from brickutils.compat._patching import Computed, Method, add_aliases, add_keywords, offer, wrap
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._variables import shared_floatx_zeros_matching
from brickutils.graph import ComputationGraph, VariableFilter
from brickutils.graph.roles import ALGORITHM_BUFFER, add_role
from brickutils.training._monitoring.fields import AGGREGATION
from brickutils.training.aggregation import Mean

variable_mismatch_error = "The sources {sources} are not the inputs {variables}."
source_missing_error = "The sources {sources} lack some of the inputs {variables}."


class DifferentiableCostMinimizer(old_training.UpdatesAlgorithm):
    """The base of algorithms that minimize ``cost``; `GradientDescent` counts as one."""

    def __init__(
        self, cost: Variable, parameters: Iterable[Variable] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.cost = cost
        graph = ComputationGraph(cost)
        self.parameters = list(graph.parameters if parameters is None else parameters)


def create_algorithm_buffer(parameter: Variable, *args: Any, **kwargs: Any) -> Variable:
    """Return zeros like ``parameter``, which a checkpoint keeps as a step rule's memory of it."""
    buffer = shared_floatx_zeros_matching(parameter, *args, **kwargs)
    FOR_PARAMETER.set(buffer, parameter)
    add_role(buffer, ALGORITHM_BUFFER)
    return buffer


def _inputs(algorithm: UpdatesAlgorithm) -> list[Variable]:
    results = [getattr(algorithm, "cost", None), *(value for _, value in algorithm.updates)]
    return ComputationGraph([x for x in results if isinstance(x, Variable)]).inputs


def _with_averaged_softmax_cost(
    native: Method, self: GradientDescent, cost: object = None, *args: Any, **kwargs: Any
) -> None:
    """In the days of ``params=``, a softmax's cross-entropy was the mean over the batch."""
    if "params" in kwargs and isinstance(cost, Variable) and cost.ndim == 1:
        entropies = VariableFilter(applications=[Softmax.categorical_cross_entropy])
        if entropies(ComputationGraph(cost)):
            of_examples, cost = cost, cost.mean().copy(cost.name)
            AGGREGATION.set(of_examples, Mean(cost, 1.0))
    native(self, cost, *args, **kwargs)


def _with_arrays_in_order(native: Method, self: BatchFunction, *values: Any) -> object:
    """A subclass's ``process_batch`` may call ``_function`` with an array for each input."""
    if len(values) == 1 and isinstance(values[0], Mapping):
        return native(self, *values)
    return native(self, dict(zip([x.name for x in self.feeder.inputs], values, strict=True)))


def adapt() -> None:
    DifferentiableCostMinimizer.register(GradientDescent)
    graph = Computed(lambda algorithm: ComputationGraph(algorithm.cost))
    for minimizer in DifferentiableCostMinimizer, GradientDescent:
        add_keywords(minimizer, params="parameters")
        add_aliases(minimizer, params="parameters")
        minimizer._cost_computation_graph = graph  # type: ignore[union-attr]
    wrap(GradientDescent, "__init__", _with_averaged_softmax_cost)
    offer(UpdatesAlgorithm, inputs=Computed(_inputs))
    wrap(BatchFunction, "__call__", _with_arrays_in_order)
    offer(BatchFunction, maker=Computed(lambda function: function.compile().maker))
