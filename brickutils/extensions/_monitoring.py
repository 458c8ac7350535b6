"""Extensions that write the values of channels to the log."""

from collections.abc import Iterable
from typing import Any

from brickutils._state.kinds import names_in
from brickutils._state.reaching import Part
from brickutils._util.state import State, global_generators
from brickutils.engine._types import Updates
from brickutils.training._loop.triggers import SimpleExtension
from brickutils.training._monitoring.evaluators import Channel, DatasetEvaluator
from brickutils.training._monitoring.monitors import MonitoringExtension, StepMonitor
from brickutils.training._tracking.position import Position


class TrainingDataMonitoring(StepMonitor):
    """Records values on the training batches, aggregated over those since it last ran.

    They are computed within the training step, from the parameters before its update, and so cost
    little.

    Args:
        variables: Named variables, such as the cost, and `MonitoredQuantity` objects. Those whose
            names clash are named by their paths.
        **kwargs: ``prefix`` and ``suffix``, which name a record ``{prefix}_{name}_{suffix}``, and
            the triggers of `SimpleExtension`. With no trigger it runs after each epoch.
    """


class DataStreamMonitoring(SimpleExtension, MonitoringExtension):
    """Records values on other data, such as a validation set, before training and after each epoch.

    It evaluates the graph that it is given: for one without dropout, use `graph.for_inference`.

    Args:
        variables: Named variables, such as the cost, and `MonitoredQuantity` objects. Those whose
            names clash are named by their paths.
        data_stream: A stream, or any data that `as_stream` takes. Each evaluation reads one epoch
            of it.
        updates: A mapping or pairs from shared variables to their next values, applied on each of
            those batches.
        **kwargs: ``prefix`` and ``suffix``, which name a record ``{prefix}_{name}_{suffix}``, and
            the triggers of `SimpleExtension`.
    """

    reaches_the_data = _is_collective = True
    _evaluator_class = DatasetEvaluator

    def __init__(
        self,
        variables: Iterable[Channel],
        data_stream: object,
        updates: Updates | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"before_first_epoch": True, "after_epoch": True, **kwargs})
        self._evaluator = self._evaluator_class(self._name_channels(variables), updates)
        # A script may leave it out at first, and set the attribute later.
        stream: Any = None if data_stream is None else self._evaluator.stream_of(data_stream)
        self.data_stream, self.updates = stream, updates
        self.position = Position()

    def _attend(self, name: str) -> None:
        if name == "before_training":
            self._check_records_are_own()

    def do(self, callback_name: str, *args: object) -> None:
        position = self._started_position()
        position.before_epoch()
        values = self._evaluator.evaluate(self.data_stream)
        position.opened()
        position.batches = None
        # All the training until the next evaluation may change what this stream reads.
        position.visit(None, is_rare=True)
        # Processes that each read the whole stream must still decide alike on what it gave.
        values = self.main_loop.peers.agree(lambda: values, f"running {self.name}")
        self.add_records(self.main_loop.log, values.items())

    def start_reading(self, is_saved: bool) -> None:
        """Note the stream's present state as its start, against which a checkpoint compares."""
        # What it shares with the training stream, such as a dataset, is saved with that.
        training = self.main_loop.position.watch
        generators = map(id, global_generators().values())
        shared = training.reach.paths.keys() - generators if training else ()
        self.position.start(self.data_stream, is_saved, shared)
        self.position.visit(None, is_rare=True)

    def watched_objects(self) -> dict[str, Any]:
        # What `initialize` sets lasts for one evaluation, and may be all of the examples.
        return super().watched_objects() | {
            str(x.name): Part(x, names_in(type(x).initialize.__code__, "STORE_ATTR"))
            for x in self._evaluator.monitored_quantities
        }

    def state_dict(self) -> State:
        data = self._started_position().state_dict()
        return {"evaluator": self._evaluator.state_dict(), "data": data}

    def load_state_dict(self, state: State) -> None:
        self._evaluator.load_state_dict(state["evaluator"])
        if "data" in state:
            self._started_position().load_state_dict(state["data"])
            self.position.visit(None, is_rare=True)

    def unwatched_attributes(self) -> list[str]:
        return ["position"]

    def _started_position(self) -> Position:
        if self.position.watch is None:
            self.start_reading(is_saved=False)
        return self.position
