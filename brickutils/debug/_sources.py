"""The kinds of thing that the debugging tools take."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pytensor.compile.executor import Function
from pytensor.graph.basic import Apply, Variable

from brickutils.engine._feeding import BatchFunction
from brickutils.graph._computation import ComputationGraph
from brickutils.training._loop.algorithm import cost_of
from brickutils.training._loop.main_loop import MainLoop

GraphSource: TypeAlias = (
    Variable | Apply | ComputationGraph | MainLoop | Sequence["GraphSource"] | Function
)
# Values by the name of an input, or by the input itself.
Inputs = Mapping[Any, Any]


def is_graph(obj: object) -> bool:
    """Whether `outputs_of` finds any variable in ``obj``, and nothing else."""
    try:
        outputs = outputs_of(obj)
    except TypeError:
        return False
    return bool(outputs) and all(isinstance(output, Variable) for output in outputs)


def outputs_of(obj: GraphSource) -> list[Variable]:
    """Return the outputs of a variable, graph, model, node, function or loop, or a list of them."""
    if isinstance(obj, Variable):
        return [obj]
    if isinstance(obj, list | tuple):
        return [output for item in obj for output in outputs_of(item)]
    if isinstance(obj, MainLoop):
        # An algorithm of the user's own may have no graph at all.
        source = obj.model if hasattr(obj, "model") else cost_of(obj.algorithm)
        return [] if source is None else outputs_of(source)
    if isinstance(obj, BatchFunction):
        return [*obj.outputs, *(new for _, new in obj.updates if isinstance(new, Variable))]
    if isinstance(obj, Function):
        # Rewriting drops most annotations, so the graph that was compiled says more.
        return list(getattr(obj, "source_outputs", obj.maker.fgraph.outputs))
    if isinstance(outputs := getattr(obj, "outputs", None), list | tuple):
        return list(outputs)
    raise TypeError(
        "Expected a variable, a graph, a model, a node or a compiled function, or a list of them; "
        f"got {type(obj).__name__}."
    )
