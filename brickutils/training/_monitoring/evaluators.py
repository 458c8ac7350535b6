"""Aggregating channels over batches."""

import copy
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup, pairs
from brickutils._util.group import current_group
from brickutils._util.state import State
from brickutils._util.types import Batch
from brickutils.algorithms._buffers import IS_ACCUMULATOR
from brickutils.data._adapting.streams import as_stream
from brickutils.data._streams.iterator import Share
from brickutils.data._streams.protocol import Stream
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._traversal import behind_copies, variables_of
from brickutils.engine._types import Updates
from brickutils.engine._variables import is_generator, is_graph_input
from brickutils.graph import Annotation, ComputationGraph
from brickutils.graph._names import renamed
from brickutils.graph._paths import path_of
from brickutils.training._monitoring.fields import AGGREGATION
from brickutils.training._monitoring.means import MeanOfExamples
from brickutils.training._values import keyed, set_value, value_of
from brickutils.training.aggregation import (
    AggregationScheme,
    Aggregator,
    MonitoredQuantity,
    TakeLast,
)

Channel: TypeAlias = Variable | MonitoredQuantity


def channel_list(channels: Variable | Iterable[Channel]) -> list[Channel]:
    """Return one channel or several as a list, with each once."""
    return dedup([channels] if isinstance(channels, Variable | str) else channels)


def named_channels(channels: Iterable[Channel]) -> list[Channel]:
    """Return variables and monitored quantities under distinct names: paths, where names clash."""
    channels = channel_list(channels)
    for position, channel in enumerate(channels):
        if not isinstance(channel, Variable | MonitoredQuantity):
            raise ValueError(
                f"Only variables and monitored quantities can be monitored; got {channel!r}. "
                "For a path, use find."
            )
        if channel.name is None:
            raise ValueError(
                f"The channel at position {position}, {channel}, has no name. "
                'Set its name, or monitor .copy(name="...") of it.'
            )
    counts = Counter(channel.name for channel in channels)
    channels = [
        renamed(x, path_of(x)) if counts[x.name] > 1 and isinstance(x, Variable) else x
        for x in channels
    ]
    if twice := [name for name, n in Counter(x.name for x in channels).items() if n > 1]:
        raise ValueError(
            f"Several channels share each of the names {twice}, and no path tells them apart. "
            "Rename them, or pass the list through uniquify_names."
        )
    return channels


def split_channels(channels: Iterable[Channel]) -> tuple[list[Variable], list[MonitoredQuantity]]:
    """Return the variables among ``channels``, and the monitored quantities."""
    channels = list(channels)
    variables = [channel for channel in channels if isinstance(channel, Variable)]
    return variables, [channel for channel in channels if not isinstance(channel, Variable)]


class MonitoredQuantityBuffer:
    """Aggregates monitored quantities. ``requires`` lists the variables that they need.

    A quantity keeps its sums in itself. So if another buffer holds it, this one works on a copy.
    """

    def __init__(self, quantities: Iterable[MonitoredQuantity]) -> None:
        self.quantities = list(quantities)
        self._given = list(self.quantities)
        self._key = object()
        self.quantity_names = [quantity.name for quantity in self.quantities]
        self.requires = dedup(x for quantity in self.quantities for x in quantity.requires)
        self._initialized = False

    def initialize_quantities(self) -> None:
        """Forget all batches."""
        self._initialized = True
        self.quantities = list(map(self._free, self._given, self.quantities))
        for quantity in self.quantities:
            quantity.initialize()

    def hold(self) -> None:
        """Keep other buffers off the quantities, until `release`."""
        for quantity in self.quantities:
            vars(quantity).setdefault("_held_by", self._key)

    def release(self) -> None:
        for quantity in self.quantities:
            if vars(quantity).get("_held_by") is self._key:
                del vars(quantity)["_held_by"]

    def _free(self, given: MonitoredQuantity, used: MonitoredQuantity) -> MonitoredQuantity:
        if vars(given).get("_held_by", self._key) is self._key:
            return given
        return apart(given) if used is given else used

    def aggregate_quantities(self, numerical_values: Sequence[Any]) -> None:
        """Take in one batch, given the value of each of ``requires``."""
        _check_initialized(self._initialized, "initialize_quantities")
        values = dict(zip(self.requires, numerical_values, strict=True))
        for quantity in self.quantities:
            quantity.aggregate(*(values[variable] for variable in quantity.requires))

    def get_aggregated_values(self) -> dict[Any, Any]:
        _check_initialized(self._initialized, "initialize_quantities")
        return {quantity.name: quantity.get_aggregated_value() for quantity in self.quantities}


class AggregationBuffer:
    """Aggregates variables, in whichever function is given its ``accumulation_updates``.

    By default that is by `MeanOfExamples`. A variable that needs no data is read when the results
    are, or with ``use_take_last``, on the last batch.
    """

    def __init__(self, variables: Iterable[Variable], use_take_last: bool = False) -> None:
        self.variables: list[Variable] = named_channels(variables)
        self.variable_names = [variable.name for variable in self.variables]
        self.use_take_last = use_take_last
        self.inputs = _inputs_of(self.variables)
        aggregators = [self._aggregator(variable) for variable in self.variables]
        self.initialization_updates = [x for a in aggregators for x in a.initialization_updates]
        self.accumulation_updates = [x for a in aggregators for x in a.accumulation_updates]
        readouts = [aggregator.readout_variable for aggregator in aggregators]
        self.readout_variables = OrderedDict(zip(self.variable_names, readouts, strict=True))
        self._state: dict[str, list[SharedVariable]] = {}
        for name, aggregator in zip(self.variable_names, aggregators, strict=True):
            targets = [target for target, _ in aggregator.accumulation_updates]
            values = [value for _, value in aggregator.accumulation_updates]
            for target in targets:
                IS_ACCUMULATOR.set(target, True)
            self._state[name] = [*targets, *_generators_of([*values, aggregator.readout_variable])]
        # These two run seldom and do little, so a compiler would only cost time.
        self._reset = BatchFunction([], self.initialization_updates, backend="numpy")
        self._read = BatchFunction(readouts, backend="numpy")
        self._initialized = False

    def initialize_aggregators(self) -> None:
        """Forget all batches."""
        self._initialized = True
        self._reset({})

    def get_aggregated_values(self) -> OrderedDict[str, Any]:
        _check_initialized(self._initialized, "initialize_aggregators")
        values = [np.array(value)[()] for value in self._read({})]
        return OrderedDict(zip(self.variable_names, values, strict=True))

    def state_dict(self) -> State:
        """Return the accumulators and the random generators of each channel."""
        return {name: [value_of(x) for x in variables] for name, variables in self._state.items()}

    def load_state_dict(self, state: State) -> None:
        """Go on from `state_dict`. A channel that was not there starts afresh."""
        for name, variables in self._state.items():
            saved = state.get(name, ())
            if len(saved) != len(variables):
                # Format 1 counted batches, which is what a mean does until it has its unit.
                variables = [variable for variable in variables if variable.name != "unit"]
            if len(saved) == len(variables):
                for variable, value in zip(variables, saved, strict=True):
                    set_value(variable, value)

    def _aggregator(self, variable: Variable) -> Aggregator:
        if scheme := AGGREGATION.of(variable):
            return scheme.get_aggregator()
        if _inputs_of([variable]):
            return self._default_scheme(variable).get_aggregator()
        if self.use_take_last:
            return TakeLast(variable).get_aggregator()
        return Aggregator(TakeLast(variable), readout_variable=variable)

    def _default_scheme(self, variable: Variable) -> AggregationScheme:
        # A copy is how a variable gets its name, and must not lose its scheme by that.
        original = variable
        while original is not behind_copies(original):
            original = original.owner.inputs[0]
            if scheme := AGGREGATION.of(original):
                return scheme
        return MeanOfExamples(variable)


class DatasetEvaluator:
    """Computes variables and monitored quantities over a whole stream.

    Args:
        variables: Named variables and `MonitoredQuantity` objects. Those whose names clash are
            named by their paths. A variable is averaged, unless `aggregation` has marked it
            otherwise.
        updates: A mapping or pairs from shared variables to their next values, applied on each
            batch.

    >>> import pytensor.tensor as pt
    >>> from brickutils.data import IterableDataset
    >>> stream = IterableDataset({"x": [[1.0, 2.0], [3.0, 4.0]]}).get_example_stream()
    >>> print(DatasetEvaluator([pt.vector("x").sum().copy("total")]).evaluate(stream)["total"])
    5.0
    """

    _buffer_class = AggregationBuffer
    # Is shown each batch, and so needs no reading of its own.
    onlooker: Callable[[Batch], None] | None = None

    def __init__(self, variables: Iterable[Channel], updates: Updates | None = None) -> None:
        self.channels = named_channels(variables)
        self.theano_variables, self.monitored_quantities = split_channels(self.channels)
        self.theano_buffer = self._buffer_class(self.theano_variables)
        self.monitored_quantities_buffer = MonitoredQuantityBuffer(self.monitored_quantities)
        self.updates = updates
        all_updates = [*self.theano_buffer.accumulation_updates, *pairs(updates)]
        self._accumulate = BatchFunction(self.monitored_quantities_buffer.requires, all_updates)

    def initialize_aggregators(self) -> None:
        """Forget all batches."""
        self.theano_buffer.initialize_aggregators()
        self.monitored_quantities_buffer.initialize_quantities()

    def process_batch(self, batch: Batch) -> None:
        """Take in one batch. Sources that no channel needs are passed over."""
        accumulate = self._accumulate
        if self.onlooker is not None:
            self.onlooker(batch)
        if isinstance(batch, Share):
            accumulate = current_group().over_shares(accumulate)
        self.monitored_quantities_buffer.aggregate_quantities(accumulate(batch))

    def get_aggregated_values(self) -> dict[str, Any]:
        """Return the results by name."""
        values = self.theano_buffer.get_aggregated_values()
        values.update(self.monitored_quantities_buffer.get_aggregated_values())
        return values

    def stream_of(self, data: object) -> Stream:
        """Return ``data`` as a stream for the inputs of the channels."""
        return as_stream(data, inputs=self._accumulate.feeder.inputs)

    def evaluate(self, data_stream: object) -> dict[str, Any]:
        """Return the results by name over one epoch of a stream, or of what `as_stream` takes."""
        self.initialize_aggregators()
        if self._accumulate.updates or self.monitored_quantities:
            batch = None
            for batch in self.stream_of(data_stream).get_epoch_iterator(as_dict=True):
                self.process_batch(batch)
            if batch is None:
                names = [channel.name for channel in self.channels]
                raise ValueError(f"The stream gave no batch to evaluate {names} on.")
        return self.get_aggregated_values()

    def state_dict(self) -> State:
        """Return what carries over from one evaluation to the next: generators and ``updates``."""
        carried = {key: value_of(variable) for key, variable in keyed(self._carried()).items()}
        return {"channels": self.theano_buffer.state_dict(), "carried": carried}

    def load_state_dict(self, state: State) -> None:
        """Go on from `state_dict`."""
        self.theano_buffer.load_state_dict(state["channels"])
        variables, saved = keyed(self._carried()), state["carried"]
        # Format 1 listed them.
        saved = dict(zip(variables, saved, strict=False)) if isinstance(saved, list) else saved
        for key in variables.keys() & saved.keys():
            set_value(variables[key], saved[key])

    def _carried(self) -> list[SharedVariable]:
        updates = pairs(self.updates)
        results = [*self.monitored_quantities_buffer.requires, *(value for _, value in updates)]
        return [*(target for target, _ in updates), *_generators_of(results)]


def apart(quantity: MonitoredQuantity) -> MonitoredQuantity:
    """Return a quantity that has sums of its own, over the same graph."""
    twin, kept = copy.copy(quantity), {id(x): x for x in quantity.requires}
    kept[id(quantity)] = twin
    vars(twin).pop("_held_by", None)
    for name, value in vars(twin).items():
        if not callable(value) and not isinstance(value, Variable | Annotation | ComputationGraph):
            # What cannot be copied, such as a file, holds no sums.
            with suppress(TypeError):
                vars(twin)[name] = copy.deepcopy(value, kept)
    return twin


def _generators_of(outputs: Iterable[Any]) -> list[SharedVariable]:
    used = variables_of(output for output in outputs if isinstance(output, Variable))
    return [x for x in used if isinstance(x, SharedVariable) and is_generator(x)]


def _inputs_of(variables: Iterable[Variable]) -> list[Variable]:
    return [variable for variable in variables_of(variables) if is_graph_input(variable)]


def _check_initialized(initialized: bool, method: str) -> None:
    if not initialized:
        raise RuntimeError(f"Nothing has been aggregated yet. Call {method}() first.")
