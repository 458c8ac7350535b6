"""Many parameters as one vector."""

from collections.abc import Iterable

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.engine._variables import shared_floatx
from brickutils.graph._computation import ComputationGraph
from brickutils.graph.roles import COLLECTED, COLLECTOR, add_role


def collect_parameters(
    computation_graph: ComputationGraph, parameters: Iterable[Variable]
) -> ComputationGraph:
    """Return a graph in which ``parameters`` are slices of one shared vector.

    The vector has the role `COLLECTOR`. Each slice has the role `COLLECTED`, and its parameter as
    ``replacement_of``.
    """
    values = {parameter: parameter.get_value(borrow=True) for parameter in parameters}
    vector = np.concatenate([value.ravel() for value in values.values()])
    collector = shared_floatx(vector, "collected_parameters", dtype=vector.dtype.name)
    add_role(collector, COLLECTOR)
    replacements, start = {}, 0
    for parameter, value in values.items():
        piece = collector[start : start + value.size].reshape(value.shape)
        piece.replacement_of = parameter
        add_role(piece, COLLECTED)
        replacements[parameter] = piece
        start += value.size
    return computation_graph.replace(replacements)
