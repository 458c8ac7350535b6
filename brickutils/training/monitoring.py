"""Extensions that write the values of channels to the log."""

import logging
from collections.abc import Iterable
from typing import Any

from brickutils.engine.variables import shared_floatx
from brickutils.graph.names import renamed
from brickutils.training.aggregation import AggregationScheme, Aggregator, take_last
from brickutils.training.evaluators import (
    AggregationBuffer,
    DatasetEvaluator,
    MonitoredQuantityBuffer,
    channel_list,
    named_channels,
    split_channels,
)
from brickutils.training.extension import SimpleExtension, TrainingExtension, with_subextensions
from brickutils.training.position import Position, describe
from brickutils.util.calls import warn
from brickutils.util.group import current_group
from brickutils.util.state import State

logger = logging.getLogger(__name__)

SEPARATOR = "_"
_BUFFERS = ("variables", "quantities", "required")


class MonitoringExtension(TrainingExtension):
    """An extension whose records are named ``{prefix}_{name}_{suffix}``."""

    SEPARATOR = SEPARATOR
    _channels: Iterable[tuple[Any, Any]] = ()

    def __init__(self, prefix: str | None = None, suffix: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.prefix = prefix
        self.suffix = suffix

    def record_name(self, variable: Any) -> str:
        """Return the name under which ``variable`` appears in the log."""
        channel = next((named for given, named in self._channels if given is variable), variable)
        return self._record_name(channel.name)

    def add_records(self, log: Any, record_tuples: Iterable[tuple[str, Any]]) -> None:
        """Write pairs of a name and a value to the current row."""
        for name, value in record_tuples:
            log.current_row[self._record_name(name)] = value

    def _record_name(self, name: str) -> str:
        if not isinstance(name, str):
            raise ValueError(f"{self.name} can only record what has a name; got {name!r}.")
        return self.SEPARATOR.join(part for part in (self.prefix, name, self.suffix) if part)

    def _name_channels(self, channels: Iterable[Any]) -> list[Any]:
        given = channel_list(channels)
        named = named_channels(given)
        self._channels = list(zip(given, named, strict=True))
        return named


class DataStreamMonitoring(SimpleExtension, MonitoringExtension):
    """Evaluates ``variables`` over ``data_stream``, before the first epoch and after each.

    Channels whose names clash are named by their paths. ``updates`` are applied on each batch.
    """

    _is_collective = True

    def __init__(
        self, variables: Iterable[Any], data_stream: Any, updates: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**{"before_first_epoch": True, "after_epoch": True, **kwargs})
        self._evaluator = DatasetEvaluator(self._name_channels(variables), updates)
        self.data_stream = data_stream
        self._position = Position()

    def do(self, callback_name: str, *args: Any) -> None:
        values = self._evaluator.evaluate(self.data_stream)
        # Ranks that each read the whole stream must still decide alike on what it gave.
        values = current_group().from_first(lambda: values, f"running {self.name}")
        self.add_records(self.main_loop.log, values.items())
        self._position.epochs += 1
        self._position.batches = None

    def state_dict(self) -> State:
        data = self._position.state_dict(self.data_stream)
        return {"evaluator": self._evaluator.state_dict(), "data": data}

    def load_state_dict(self, state: State) -> None:
        self._evaluator.load_state_dict(state["evaluator"])
        if state["data"]["stream"] == describe(self.data_stream):
            self._position.load_state_dict(state["data"], self.data_stream)


class _WasApplied(AggregationScheme):
    """Whether a training step has been applied, and not skipped, since the last reset."""

    def get_aggregator(self) -> Aggregator:
        flag = shared_floatx(0, "applied", dtype="int8")
        return Aggregator(self, [(flag, flag.zeros_like())], [(flag, flag.ones_like())], flag)


class TrainingDataMonitoring(SimpleExtension, MonitoringExtension):
    """Records ``variables`` as aggregated over the training batches since it last ran.

    They are computed within the training step, from the values before its update, and so cost
    little. There is no default trigger. Channels whose names clash are named by their paths.
    """

    def __init__(self, variables: Iterable[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._algorithm: Any = None
        self._batches_seen = 0
        self._watch(variables)

    def _watch(self, channels: Iterable[Any]) -> None:
        symbolic, quantities = split_channels(self._name_channels(channels))
        self._variables = AggregationBuffer(symbolic, use_take_last=True)
        self._quantities = MonitoredQuantityBuffer(quantities)
        required = [take_last(renamed(x, str(i))) for i, x in enumerate(self._quantities.requires)]
        if quantities:
            applied = shared_floatx(0, "applied")
            applied.tag.aggregation_scheme = _WasApplied(applied)
            required.append(applied)
        self._required = AggregationBuffer(required)

    def dispatch(self, callback_invoked: str, *from_main_loop: Any) -> None:
        if callback_invoked == "after_batch":
            self._batches_seen += 1
            if self._quantities.quantities:
                *values, applied = self._required.get_aggregated_values().values()
                self._required.initialize_aggregators()
                # After a step that a guard has skipped, the values are still the previous batch's.
                if applied:
                    self._quantities.aggregate_quantities(values)
        elif self._algorithm is not self.main_loop.algorithm:
            self._attach(self.main_loop.algorithm)
        super().dispatch(callback_invoked, *from_main_loop)

    def do(self, callback_name: str, *args: Any) -> None:
        # Where two triggers fall together, the second finds nothing new.
        if self._batches_seen:
            self.add_records(self.main_loop.log, self._variables.get_aggregated_values().items())
            self.add_records(self.main_loop.log, self._quantities.get_aggregated_values().items())
            self._restart()

    def state_dict(self) -> State:
        buffers = {name: getattr(self, f"_{name}").state_dict() for name in _BUFFERS}
        return {**buffers, "batches_seen": self._batches_seen}

    def load_state_dict(self, state: State) -> None:
        if self._algorithm is None:
            self._attach(self.main_loop.algorithm)
        self._batches_seen = state["batches_seen"]
        for name in _BUFFERS:
            getattr(self, f"_{name}").load_state_dict(state[name])

    def _attach(self, algorithm: Any) -> None:
        self._algorithm = algorithm
        if not hasattr(algorithm, "add_updates"):
            raise ValueError(
                f"{self.name} computes within the training step, so it needs an algorithm with "
                f"add_updates, such as GradientDescent; got a {type(algorithm).__name__}."
            )
        if not self._conditions:
            logger.warning(
                "%s has no trigger, and records nothing. Try after_epoch=True.", self.name
            )
        self._check_quantities_are_own()
        algorithm.add_updates(self._variables.accumulation_updates)
        algorithm.add_updates(self._required.accumulation_updates)
        self._required.initialize_aggregators()
        self._restart()

    def _check_quantities_are_own(self) -> None:
        own = {id(quantity) for quantity in self._quantities.quantities}
        for other in with_subextensions(self.main_loop.extensions):
            if other is self or not isinstance(other, MonitoringExtension):
                continue
            if shared := [channel.name for channel, _ in other._channels if id(channel) in own]:
                warn(
                    f"{self.name} and {other.name} share the monitored quantities {shared}, so "
                    "the training records mix the batches of both. Give each its own instance."
                )

    def _restart(self) -> None:
        self._batches_seen = 0
        self._variables.initialize_aggregators()
        self._quantities.initialize_quantities()
