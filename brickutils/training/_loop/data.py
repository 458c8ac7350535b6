"""The stream that a loop trains on."""

from collections.abc import Sequence
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.console import tell
from brickutils.data._adapting.columns import COLUMNS
from brickutils.data._adapting.streams import as_stream, columns_in
from brickutils.data._streams.base import DataStream
from brickutils.data._streams.parts import batch_size_of, chain_of, scheme_of
from brickutils.data._streams.protocol import Stream
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_graph_input
from brickutils.training._loop.algorithm import Algorithm, updates_of
from brickutils.training._loop.extension import TrainingExtension, with_subextensions
from brickutils.training._monitoring.monitors import StepMonitor

# More examples than this are seldom meant to be one batch.
_LARGE_BATCH = 256


def stream_for(data: Any, algorithm: Algorithm, extensions: Sequence[TrainingExtension]) -> Stream:
    """Return ``data`` as a stream for all the inputs that the training step will have."""
    # A script may leave the stream out at first, and set the attribute later.
    if data is None or hasattr(data, "get_epoch_iterator"):
        pass_on_columns(data, algorithm)
        return data
    inputs = inputs_of(algorithm)
    for extension in with_subextensions(extensions):
        if isinstance(extension, StepMonitor):
            inputs += extension.step_inputs()
    stream = as_stream(data, inputs=inputs)
    if (count := batch_size_of(scheme_of(chain_of(stream)[-1])) or 0) > _LARGE_BATCH:
        tell(
            f"MainLoop makes one batch of all {count:,} examples, so an epoch is one step. For "
            "smaller batches give it as_stream(data, 32, shuffle=True), or to keep the one, "
            "as_stream(data)."
        )
    return stream


def inputs_of(algorithm: Algorithm) -> list[Variable]:
    values = [value for _, value in updates_of(algorithm) if isinstance(value, Variable)]
    return [x for x in variables_of(values) if is_graph_input(x)]


def pass_on_columns(stream: object, algorithm: Algorithm) -> None:
    """Have the inputs remember the columns of a stream that was made without them."""
    # A transformer may make other features of the columns.
    for columns in filter(None, columns_in(stream) if isinstance(stream, DataStream) else ()):
        for x in (x for x in inputs_of(algorithm) if x.name in columns):
            known, given = COLUMNS.of(x), columns[x.name]
            if known != given and set(known) == set(given):
                raise ValueError(
                    f"The input {x.name!r} has had the columns {list(known)}, and the stream gives "
                    f"it {list(given)}. Give all frames one order, or pass inputs= to as_stream."
                )
            COLUMNS.set(x, given)
