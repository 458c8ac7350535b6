"""Cutting data into batches for a graph, whose inputs may have time as their first axis."""

import functools
from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.scan.op import Scan

from brickutils._util.collections import dedup
from brickutils._util.types import Batch
from brickutils.bricks import MultiHeadAttention
from brickutils.data import as_stream
from brickutils.data._adapting.streams import check_own_batches
from brickutils.data._streams.protocol import Upstream
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._loops.loop import COMPUTES, loop_of
from brickutils.graph import ComputationGraph
from brickutils.graph._annotations import bricks_of
from brickutils.graph._means import BATCH_AXIS
from brickutils.graph.roles import OUTPUT, has_roles


def batches_for(
    outputs: list[Variable],
    data: object,
    batch_size: int,
    sources: Sequence[str] | None,
    shuffle: bool = False,
) -> Upstream:
    """Return ``data`` as a stream for ``outputs``. It refuses to cut or to shuffle along time."""
    graph = ComputationGraph(outputs)
    stream = as_stream(data, batch_size, inputs=graph.inputs, sources=sources, shuffle=shuffle)
    if stream is not data and (lengths := lengths_in_time(graph)):
        check_own_batches(stream, functools.partial(_refuse_time_first, lengths))
    return stream


def lengths_in_time(graph: ComputationGraph) -> list[Variable]:
    """Return how many steps each recurrence and each attention of ``graph`` runs over."""
    lengths: list[object] = []
    for loop in dedup(filter(None, map(loop_of, graph.variables))):
        if any(loop.outputs_info):
            lengths += [loop.n_steps, *(x["input"].shape[0] for x in loop.sequences)]
    for x in graph.variables:
        if has_roles(x, [OUTPUT]) and any(isinstance(b, MultiHeadAttention) for b in bricks_of(x)):
            lengths.append(x.shape[0])
        elif x.owner and isinstance(x.owner.op, Scan) and not COMPUTES.of(x.owner):
            lengths += x.owner.inputs[: bool(x.owner.op.n_tap_outs)]
    return dedup(x for x in lengths if isinstance(x, Variable))


def _refuse_time_first(lengths: list[Variable], batch: Batch) -> None:
    """Raise `ValueError` if one more row in ``batch`` makes the sequences longer."""
    measure = BatchFunction(lengths, backend="numpy", no_default_updates=True)
    inputs = measure.feeder.inputs
    if any(BATCH_AXIS.of(x) == 0 for x in inputs):
        return
    try:
        values = measure.feeder(batch)
        before = measure.run(values)
        after = measure.run([np.concatenate([x, x[:1]]) for x in values])
    except (ValueError, TypeError, IndexError, AssertionError):
        # A fixed size has no room for the row. Of another fault, the step itself will say more.
        return
    if before != after:
        raise ValueError(
            f"The graph takes the first axis of {[x.name for x in inputs if x.ndim > 1]} for time, "
            "and batches are made along that axis. Put the examples first in the data, and "
            "transpose in the graph, as in x.dimshuffle(1, 0, 2). Or give a stream of batches that "
            "have time first, and name each input's axis of examples, as in x.tag.batch_axis = 1. "
            "If the loop is meant to run over the examples, set x.tag.batch_axis = 0."
        )
