"""The stream that a loop trains on."""

from collections.abc import Sequence
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.data._adapting.streams import as_stream
from brickutils.data._streams.protocol import Stream
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_graph_input
from brickutils.training._loop.algorithm import Algorithm, updates_of
from brickutils.training._loop.extension import TrainingExtension, with_subextensions
from brickutils.training._monitoring.monitors import StepMonitor


def stream_for(data: Any, algorithm: Algorithm, extensions: Sequence[TrainingExtension]) -> Stream:
    """Return ``data`` as a stream for all the inputs that the training step will have."""
    # A script may leave the stream out at first, and set the attribute later.
    if data is None or hasattr(data, "get_epoch_iterator"):
        return data
    values = [value for _, value in updates_of(algorithm) if isinstance(value, Variable)]
    inputs = [x for x in variables_of(values) if is_graph_input(x)]
    for extension in with_subextensions(extensions):
        if isinstance(extension, StepMonitor):
            inputs += extension.step_inputs()
    return as_stream(data, inputs=inputs)
