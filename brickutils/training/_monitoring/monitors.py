"""The bases of the extensions that write the values of channels to the log."""

from collections.abc import Iterable
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.state import State
from brickutils.engine._variables import shared_floatx
from brickutils.graph._names import renamed
from brickutils.training._log.base import TrainingLogBase
from brickutils.training._loop.algorithm import Algorithm, updating
from brickutils.training._loop.extension import TrainingExtension, with_subextensions
from brickutils.training._loop.triggers import SimpleExtension
from brickutils.training._monitoring import evaluators
from brickutils.training._monitoring.evaluators import AggregationBuffer, Channel
from brickutils.training._monitoring.fields import AGGREGATION
from brickutils.training.aggregation import AggregationScheme, Aggregator, take_last

SEPARATOR = "_"


class MonitoringExtension(TrainingExtension):
    """An extension whose records are named ``{prefix}_{name}_{suffix}``."""

    SEPARATOR = SEPARATOR
    _channels: Iterable[tuple[Channel, Channel]] = ()

    def __init__(self, prefix: str | None = None, suffix: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.prefix = prefix
        self.suffix = suffix

    def record_name(self, variable: Channel) -> str:
        """Return the name under which ``variable`` appears in the log."""
        channel = next((named for given, named in self._channels if given is variable), variable)
        return self._record_name(channel.name)

    def records_at_stake(self) -> list[str]:
        """Return the names of all the records that it writes."""
        return [self._record_name(channel.name) for _, channel in self._channels]

    def add_records(self, log: TrainingLogBase, record_tuples: Iterable[tuple[str, Any]]) -> None:
        """Write pairs of a name and a value to the current row."""
        for name, value in record_tuples:
            log.current_row[self._record_name(name)] = value

    def _record_name(self, name: str | None) -> str:
        if not isinstance(name, str):
            raise ValueError(f"{self.name} can only record what has a name; got {name!r}.")
        return self.SEPARATOR.join(part for part in (self.prefix, name, self.suffix) if part)

    def _name_channels(self, channels: Iterable[Channel]) -> list[Channel]:
        given = evaluators.channel_list(channels)
        named = evaluators.named_channels(given)
        self._channels = list(zip(given, named, strict=True))
        return named

    def _check_records_are_own(self) -> None:
        own = set(self.records_at_stake())
        for other in with_subextensions(self.main_loop.extensions):
            if other is self or not isinstance(other, MonitoringExtension):
                continue
            if shared := sorted(own.intersection(other.records_at_stake())):
                raise ValueError(
                    f"{self.name} and {other.name} both write the records {shared}, so one would "
                    'replace the other. Give each a prefix, such as prefix="valid".'
                )


class _WasApplied(AggregationScheme):
    """Whether a training step has been applied, and not skipped, since the last reset."""

    def get_aggregator(self) -> Aggregator:
        flag = shared_floatx(0, "applied", dtype="int8")
        return Aggregator(self, [(flag, flag.zeros_like())], [(flag, flag.ones_like())], flag)


class StepMonitor(SimpleExtension, MonitoringExtension):
    """Computes its channels within the training step, and aggregates them until it is triggered."""

    _buffer_class = AggregationBuffer
    _is_dispatched = False
    _caught_up_at = 0

    def __init__(self, variables: Iterable[Channel], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._algorithm: Algorithm | None = None
        self._batches_seen = 0
        self._watch(variables)

    def _watch(self, channels: Iterable[Channel]) -> None:
        symbolic, quantities = evaluators.split_channels(self._name_channels(channels))
        self._variables = self._buffer_class(symbolic, use_take_last=True)
        self._quantities = evaluators.MonitoredQuantityBuffer(quantities)
        required = [take_last(renamed(x, str(i))) for i, x in enumerate(self._quantities.requires)]
        if quantities:
            applied = shared_floatx(0, "applied")
            AGGREGATION.set(applied, _WasApplied(applied))
            required.append(applied)
        self._required = AggregationBuffer(required)

    def step_inputs(self) -> list[Variable]:
        """Return the inputs that it adds to the training step."""
        return [*self._variables.inputs, *self._required.inputs]

    def dispatch(self, callback_invoked: str, *from_main_loop: object) -> None:
        name, self._is_dispatched = str(callback_invoked), True
        if name == "after_batch":
            self._take_in_batch()
        elif self._algorithm is not self.main_loop.algorithm:
            self._attach(self.main_loop.algorithm)
        elif name == "on_resumption":
            self._hold_quantities()
        super().dispatch(callback_invoked, *from_main_loop)
        if name in ("after_training", "on_error"):
            self._quantities.release()

    def do(self, callback_name: str, *args: object) -> None:
        if not self._is_dispatched:
            self._catch_up()
        # Where two triggers fall together, the second finds nothing new.
        if self._batches_seen:
            self.add_records(self.main_loop.log, self._variables.get_aggregated_values().items())
            self.add_records(self.main_loop.log, self._quantities.get_aggregated_values().items())
            self._restart()

    def _catch_up(self) -> None:
        """Do the work of `dispatch`, for an extension that holds this one and calls only `do`."""
        done = self.main_loop.status["iterations_done"]
        if self._algorithm is None:
            self._attach(self.main_loop.algorithm)
        elif done != self._caught_up_at:
            self._take_in_batch()
        self._caught_up_at = done

    def _take_in_batch(self) -> None:
        self._batches_seen += 1
        if self._quantities.quantities:
            *values, applied = self._required.get_aggregated_values().values()
            self._required.initialize_aggregators()
            # After a step that a guard has skipped, the values are still the previous batch's.
            if applied:
                self._quantities.aggregate_quantities(values)

    def watched_objects(self) -> dict[str, Any]:
        return super().watched_objects() | {str(x.name): x for x in self._quantities.quantities}

    def state_dict(self) -> State:
        variables, required = self._variables.state_dict(), self._required.state_dict()
        return {"variables": variables, "required": required, "batches_seen": self._batches_seen}

    def load_state_dict(self, state: State) -> None:
        if self._algorithm is None:
            self._attach(self.main_loop.algorithm)
        self._batches_seen = state["batches_seen"]
        self._variables.load_state_dict(state["variables"])
        self._required.load_state_dict(state["required"])

    def _attach(self, algorithm: Algorithm) -> None:
        self._algorithm = algorithm
        algorithm = updating(algorithm, self.name)
        if not self._conditions:
            self._lacks_trigger()
        self._check_records_are_own()
        algorithm.add_updates(self._variables.accumulation_updates)
        algorithm.add_updates(self._required.accumulation_updates)
        self._required.initialize_aggregators()
        self._restart()
        self._hold_quantities()

    def _lacks_trigger(self) -> None:
        self.set_conditions(after_epoch=True)

    def _hold_quantities(self) -> None:
        self._quantities.hold()

    def _restart(self) -> None:
        self._batches_seen = 0
        self._variables.initialize_aggregators()
        self._quantities.initialize_quantities()
