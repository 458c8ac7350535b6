"""Which values of a graph have their examples summed away, as far as the graph itself tells."""

from pytensor.graph.basic import Variable
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.math import Argmax, Dot, Sum
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import Subtensor

from brickutils.engine._ops.recurrence.ops import Recurrence
from brickutils.engine._traversal import nodes_of, variables_of
from brickutils.engine._variables import is_graph_input
from brickutils.training._monitoring.fields import BATCH_AXIS


def sums_over_examples(variable: Variable) -> set[Variable]:
    """Return the sums below ``variable`` that surely run over the examples, such as by class."""
    nodes = nodes_of([variable])
    inputs = [x for x in variables_of([variable]) if is_graph_input(x)]
    has_sequences = any(isinstance(node.op, Scan | Recurrence) for node in nodes) or any(
        "mask" in (x.name or "") or x.ndim == 3 for x in inputs
    )
    in_rows, sums = {x for x in inputs if _has_a_row_each(x, has_sequences)}, set()
    for node in nodes:
        if in_rows.isdisjoint(node.inputs):
            continue
        for x in node.outputs:
            if _keeps_rows(x, in_rows):
                in_rows.add(x)
            elif isinstance(node.op, Sum):
                sums.add(x)
    return sums


def _has_a_row_each(x: Variable, has_sequences: bool) -> bool:
    if BATCH_AXIS.is_on(x):
        return BATCH_AXIS.of(x) == 0
    return x.ndim in (1, 4, 5) or (x.ndim == 2 and not has_sequences and "float" in x.dtype)


def _keeps_rows(x: Variable, in_rows: set[Variable]) -> bool:
    op, first = x.owner.op, x.owner.inputs[0]
    if not getattr(x, "ndim", 0) or isinstance(op, Scan | Recurrence | Shape | Shape_i):
        return False
    if isinstance(op, DimShuffle):
        return op.new_order[0] == 0
    if isinstance(op, CAReduce | Argmax):
        return op.axis is not None and 0 not in op.axis
    if isinstance(op, Subtensor):
        return op.idx_list[0] == slice(None)
    if isinstance(getattr(op, "core_op", op), Dot):
        return first in in_rows and first.ndim > 1
    return True
