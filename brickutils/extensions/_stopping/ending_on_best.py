"""Ending a run with the model as it was at its best."""

from typing import Any

from pytensor.compile.sharedvalue import SharedVariable

from brickutils._util.state import State
from brickutils.extensions._stopping.best import Chooser, FollowsRecord
from brickutils.graph.roles import PARAMETER, PERSISTENT, has_roles
from brickutils.training._loop.algorithm import updates_of
from brickutils.training._values import keyed, set_value, value_of


class EndOnBest(FollowsRecord):
    """When the run ends, gives the parameters and statistics the values of the best epoch.

    Put it before a `Checkpoint`, whose last save then holds that model. A run that goes on takes
    up its last values again, and so is the same as one that never ended. The status
    ``best_epoch`` says which epoch it was.

    Args:
        record_name: The record that says which epoch is best, such as ``"valid_cost"``.
        choose_best: ``min`` or ``max``. With ``None``, the record's name decides, as in
            `TrackTheBest`.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    def __init__(self, record_name: str, choose_best: Chooser | None = None, **kwargs: Any) -> None:
        super().__init__(**{"after_epoch": True, **kwargs})
        self._follow(record_name, choose_best, min_delta=0)
        self._best: Any = None
        # The best values while the run trains, and its last ones once it has ended.
        self._aside: dict[str, Any] = {}
        self._has_ended = False

    def _variables(self) -> dict[str, SharedVariable]:
        trained = (x for x, _ in updates_of(self.main_loop.algorithm))
        return keyed(x for x in trained if has_roles(x, [PARAMETER, PERSISTENT]))

    def do(self, which_callback: str, *args: object) -> None:
        if self._is_better(value := self._reader.read(self), self._best):
            self._best = value
            self._aside = {key: value_of(x) for key, x in self._variables().items()}
            self.main_loop.status["best_epoch"] = self.main_loop.status["epochs_done"]

    def _attend(self, name: str) -> None:
        super()._attend(name)
        if name == ("on_resumption" if self._has_ended else "after_training"):
            variables = self._variables()
            for key in self._aside.keys() & variables.keys():
                present = value_of(variables[key])
                set_value(variables[key], self._aside[key])
                self._aside[key] = present
            self._has_ended = not self._has_ended
        elif name == "on_resumption" and self._reader.record_name in self.main_loop.log.current_row:
            # The run that was saved may have had no such extension.
            self.do(name)

    def unwatched_attributes(self) -> list[str]:
        return ["_aside", "_best", "_has_ended"]

    def state_dict(self) -> State:
        return {"best": self._best, "aside": self._aside, "has_ended": self._has_ended}

    def load_state_dict(self, state: State) -> None:
        self._best, self._has_ended = state["best"], state["has_ended"]
        self._aside = dict(state["aside"])
