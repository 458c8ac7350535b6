"""Running a model on data, in batches and in inference mode."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._fitting.batching import batches_for, lengths_in_time
from brickutils._fitting.channels import Channels, listed, switched, variables_in
from brickutils.data._streams.protocol import Stream
from brickutils.engine._feeding import BatchFunction
from brickutils.graph import ComputationGraph, for_inference
from brickutils.graph._means import BATCH_AXIS, with_a_row_each
from brickutils.training import DatasetEvaluator
from brickutils.training._loop.finiteness import refuse_unset
from brickutils.training._monitoring.evaluators import Channel
from brickutils.training._monitoring.fields import AGGREGATION


def _stream(
    outputs: list[Variable], data: object, batch_size: int, sources: Sequence[str] | None
) -> Stream:
    refuse_unset(ComputationGraph(outputs).parameters, "using the model")
    return batches_for(outputs, data, batch_size, sources)


def evaluate(
    channels: Channels,
    data: object,
    *,
    batch_size: int = 32,
    sources: Sequence[str] | None = None,
) -> Any:
    """Return the values of ``channels`` over all of ``data``, in inference mode.

    A mean is that of the examples, however the batches divide. One channel gives its value, and
    several give a dictionary by name.

    Args:
        channels: What to compute: a variable or a `MonitoredQuantity`, a list of named ones, or a
            dictionary by name.
        data: Arrays by the names of the inputs, a dataset, a stream, or anything else that
            `data.as_stream` takes.
        batch_size: How many examples are computed at once, for data that does not come in batches.
        sources: The names of a tuple's items, in order. With ``None``, they are matched to the
            inputs by rank and dtype.

    >>> import pytensor.tensor as pt
    >>> evaluate(pt.vector("x").mean(), {"x": np.arange(5.0)}, batch_size=2)
    2.0
    """
    is_one = isinstance(channels, Channel)
    chosen = switched(listed({"value": channels} if is_one else channels), for_inference)
    for x in chosen:
        if isinstance(x, Variable) and not AGGREGATION.of(x) and x in with_a_row_each(x):
            raise ValueError(f"{x} has a value for each example. Take its .mean(), or use predict.")
    stream = _stream(variables_in(chosen), data, batch_size, sources)
    values = DatasetEvaluator(chosen).evaluate(stream)
    numbers = {name: x.item() if isinstance(x, np.generic) else x for name, x in values.items()}
    return numbers["value"] if is_one else numbers


def predict(
    outputs: Variable | Iterable[Variable] | Mapping[str, Variable],
    data: object,
    *,
    batch_size: int = 32,
    sources: Sequence[str] | None = None,
) -> Any:
    """Return the values of ``outputs`` for all of ``data``, in its order and in inference mode.

    It finds the examples' axis, so a recurrent brick's states come as (time, examples, units).

    Args:
        outputs: What to compute. A variable gives an array, a list a list, and a dictionary a
            dictionary.
        data: Arrays by the names of the inputs, a dataset, a stream, or anything else that
            `data.as_stream` takes.
        batch_size: How many examples are computed at once, for data that does not come in batches.
        sources: The names of a tuple's items, in order. With ``None``, they are matched to the
            inputs by rank and dtype.

    >>> import pytensor.tensor as pt
    >>> predict(2 * pt.vector("x"), {"x": np.arange(3.0)}, batch_size=2)
    array([0., 2., 4.])
    """
    given = outputs.values() if isinstance(outputs, Mapping) else outputs
    variables = for_inference([given] if isinstance(given, Variable) else list(given))
    stream = _stream(variables, data, batch_size, sources)
    results = list(_joined(variables, stream))
    if isinstance(outputs, Mapping):
        return dict(zip(outputs, results, strict=True))
    return results[0] if isinstance(outputs, Variable) else results


def _joined(outputs: list[Variable], stream: Stream) -> Iterator[np.ndarray]:
    function = BatchFunction([*outputs, *lengths_in_time(ComputationGraph(outputs))])
    first, results = None, []
    for batch in stream.get_epoch_iterator(as_dict=True):
        values = function.feeder(batch)
        first = first or [np.array(x) for x in values]
        results.append(function.run(values))
    if first is None:
        raise ValueError("The data has no example to predict for.")
    axes = [0] * len(outputs)
    if results[1:]:
        axes = _axes_of_examples(function, first, results[0], len(outputs))
    for output, along, parts in zip(outputs, axes, zip(*results, strict=True), strict=False):
        if not output.ndim:
            raise ValueError(f"{output} has no value for each example. For its mean, use evaluate.")
        if len(shapes := {tuple(np.delete(x.shape, along).tolist()) for x in parts}) > 1:
            raise ValueError(
                f"Apart from the examples, {output} has the shapes {sorted(shapes)[:3]} in its "
                "batches, which make no array. Pad all to one length, or call predict for each."
            )
        yield np.concatenate(parts, along)


def _axes_of_examples(
    function: BatchFunction, values: list[np.ndarray], results: list[np.ndarray], count: int
) -> list[int]:
    """Return for each output the axis that grows when a batch gets one more example."""
    advice = (
        "Put the examples first, or give a stream and name each input's axis of examples, as in "
        "x.tag.batch_axis = 1."
    )
    inputs = function.feeder.inputs
    places = [BATCH_AXIS.of(x) or 0 for x in inputs]
    grown_values = [
        np.concatenate([value, value.take([0], axis)], axis) if value.ndim else value
        for value, axis in zip(values, places, strict=True)
    ]
    if any(x.ndim and x.type.shape[axis] for x, axis in zip(inputs, places, strict=True)):
        # The batch has a fixed size, so the first axis of that size has to do.
        size = next(x.shape[axis] for x, axis in zip(values, places, strict=True) if x.ndim)
        return [x.shape.index(size) if size in x.shape else 0 for x in results[:count]]
    try:
        larger = function.run(grown_values)
    except (ValueError, IndexError, AssertionError) as error:
        raise ValueError(f"The batches do not have their examples first. {advice}") from error
    if larger[count:] != results[count:] and not any(BATCH_AXIS.of(x) == 0 for x in inputs):
        raise ValueError(f"The batches have time as their first axis. {advice}")
    axes = []
    for output, before, after in zip(function.outputs[:count], results, larger, strict=False):
        grown = np.flatnonzero(np.not_equal(before.shape, after.shape))
        if output.ndim and len(grown) != 1:
            raise ValueError(
                f"{output} has no one axis for the examples: one more turns its shape "
                f"{before.shape} into {after.shape}. For a figure over all of them, use evaluate."
            )
        axes.append(int(grown.sum()))
    return axes
