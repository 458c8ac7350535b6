"""Putting the state of a checkpoint back into a loop that has been set up."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._state.digests import digest
from brickutils._state.matching import Label, paired
from brickutils._state.watch import tell_changed
from brickutils._util.console import tell
from brickutils._util.state import State, UnsavableStateError
from brickutils._util.types import Batch
from brickutils.algorithms._buffers import FOR_PARAMETER
from brickutils.data._streams.iterator import Share
from brickutils.engine._variables import is_generator
from brickutils.graph.roles import ALGORITHM_BUFFER, ALGORITHM_HYPERPARAMETER, has_roles
from brickutils.training._loop.dispatch import Unfinished
from brickutils.training._loop.extension import TrainingExtension, declared
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.baseline import Baseline
from brickutils.training._tracking.inventory import keyed_extensions
from brickutils.training._tracking.position import restore_globals
from brickutils.training._values import Assignment, set_value
from brickutils.training.checkpoints._snapshot import rule_names


def restore_log(loop: MainLoop, state: State, with_data: bool) -> None:
    """Put back the log and the status, but for what describes this process's own run."""
    own = ["training_started", *([] if with_data else ["epoch_started", "received_first_batch"])]
    kept = {name: loop.status[name] for name in own}
    saved = state["log"]
    status = {**saved["status"], "_epoch_ends": list(saved["status"]["_epoch_ends"])}
    loop.log.load_state_dict({**saved, "status": status})
    loop.status.update(kept)
    loop.profile.total.update(state["profile"])


@dataclass
class Continuation:
    """Restores the algorithm and, as asked, the extensions and the position in the data.

    Attributes:
        skipped: The keys of the parameters whose buffers start afresh.
        refuse: Gets what keeps the run from being exact, and the way out. Unless it raises, the run
            goes on without that part.
    """

    loop: MainLoop
    state: State
    with_log: bool
    with_data: bool
    skipped: Container[str]
    refuse: Callable[[str, str], None]

    def __post_init__(self) -> None:
        self.baseline, self.extensions = self.loop.watched(), keyed_extensions(self.loop)

    def apply(self) -> None:
        """Restore it all. What can be refused without reading data is, before anything is set."""
        loop, state = self.loop, self.state
        variables = self._matched_variables()
        extensions = self._matched_extensions() if self.with_log else {}
        has_data = self.with_data and self._restore_data()
        if self.with_log:
            restore_log(loop, state, has_data)
            for key, extension in extensions.items():
                self._restore_owner(extension, state["extensions"][key], key)
            loop.expect_restored(self._unfinished(extensions, has_data))
        for name in "epoch_started", "received_first_batch":
            loop.status[name] = has_data and state["log"]["status"][name]
        variables.apply()
        for extension in self.extensions.values():
            declared(extension).after_restoring(variables.given)
        self._restore_owner(loop.algorithm, state["algorithm"], "the algorithm")
        restore_globals(state["algorithm"]["globals"])

    def _matched_variables(self) -> Any:
        saved = self.state["algorithm"]
        variables = Variables(saved["variables"], self.baseline, self.skipped)
        # A rule that is added starts from zero. One in the place of another is another run.
        is_replaced = not set(saved["rules"]) <= set(rule_names(self.loop.algorithm))
        self._refuse_unfit([*variables.unfit, *(variables.fresh if is_replaced else ())])
        return variables

    def _refuse_unfit(self, keys: list[str]) -> None:
        if keys:
            self.refuse(
                f"The algorithm needs state that is missing or misshapen: {', '.join(keys)}.",
                "To go on with another step rule or graph, pass strict=False.",
            )

    def _matched_extensions(self) -> dict[str, TrainingExtension]:
        """Return the extensions by the keys under which they were saved."""
        saved = self.state["extensions"]
        present = {key: self.baseline.label_of_extension(x) for key, x in self.extensions.items()}
        pairs, doubtful = paired({key: Label(*x["label"]) for key, x in saved.items()}, present)
        with_state = {key for key, x in saved.items() if x["own"] or x["changes"]}
        if names := sorted({present[key].kind for key in doubtful if pairs[key] in with_state}):
            self.refuse(
                f"Several extensions are named {', '.join(names)}, and have changed so that it is "
                "not clear whose state is whose.",
                "Change one at a time, or to take them in their order, pass strict=False.",
            )
        if lost := sorted(with_state - set(pairs.values())):
            tell(f"The checkpoint has the state of {', '.join(lost)}, which this loop lacks.")
        return {old: self.extensions[key] for key, old in pairs.items()}

    def _restore_data(self) -> bool:
        loop = self.loop
        try:
            loop.epoch_iterator = self._load_position()
        except UnsavableStateError as error:
            self.refuse(
                f"The stream cannot go on from where it was: {error}.",
                "Restore the stream as it was, or to begin the epoch again, pass strict=False.",
            )
            loop.epoch_iterator, loop.position.batches = None, None
            loop.position.start(loop.data_stream, is_saved=True)
            loop.position.epochs = 0
            return False
        return True

    def _load_position(self) -> Iterator[Batch] | None:
        return self.loop.position.load_state_dict(self.state["data"])

    def _restore_owner(self, owner: Any, saved: State, key: str) -> None:
        try:
            if watch := self.baseline.watches.get(id(owner)):
                watch.load(saved["changes"], only=True, named=self.loop.position.wiring.present())
            if saved["own"] and hasattr(owner, "load_state_dict"):
                owner.load_state_dict(saved["own"])
        except UnsavableStateError as error:
            self.refuse(
                f"{key} cannot go on from where it was: {error}.",
                "To go on without that, pass strict=False.",
            )

    def _unfinished(self, keyed: dict[str, TrainingExtension], has_data: bool) -> Unfinished | None:
        saved = self.state.get("unfinished")
        if not saved or not (has_data or saved["callback"].startswith("after")):
            return None
        waiting = [keyed[key] for key in saved["extensions"] if key in keyed]
        batch = saved.get("batch", {})
        if saved.get("needs_batch") and has_data:
            batch = self.loop.position.batch
        elif saved.get("needs_batch"):
            waiting = [x for x in waiting if not declared(x).reads_the_batch()]
        elif saved.get("examples") is not None:
            batch = Share(batch, saved["examples"])
        arguments = (batch,) if saved["callback"].endswith("batch") else ()
        return Unfinished(saved["callback"], arguments, waiting, saved["is_counted"])


class Variables:
    """The saved ``entries``, matched to the variables of a loop.

    Attributes:
        unfit: The keys of those that have state of another shape, or that cannot be told apart.
        fresh: The keys of the buffers that have no saved state.
        given: The hyperparameters that the script has changed, with its values.
    """

    def __init__(
        self, entries: Mapping[str, State], baseline: Baseline, skipped: Container[str]
    ) -> None:
        inventory, self._baseline = baseline.inventory, baseline
        present = {key: baseline.label_of(x) for key, x in inventory.others.items()}
        pairs, doubtful = paired({key: Label(*x["label"]) for key, x in entries.items()}, present)
        self.given: dict[SharedVariable, Any] = {}
        self._lines: list[tuple[str, Any, Any]] = []
        values = {}
        for key, old in pairs.items():
            variable, entry = inventory.others[key], entries[old]
            if "value" not in entry or key.partition(" of ")[2] in skipped:
                continue
            if self._is_changed(variable, entry):
                self.given[variable] = baseline.starts[variable].value
                self._lines.append((self._title(variable), entry["value"], self.given[variable]))
            else:
                values[key] = entry["value"]
        # A variable that an update replaces whole may have had another shape when it was saved.
        free = [key for key, x in inventory.others.items() if not _is_buffer(x)]
        wanted = {key: inventory.others[key] for key in values}
        self._found = Assignment.match(wanted, values, resizable=free)
        self.unfit = [*self._found.misfits, *(key for key in doubtful if key in values)]
        unpaired = [k for k, x in inventory.others.items() if k not in pairs and _is_buffer(x)]
        self.fresh = [key for key in unpaired if key.partition(" of ")[2] not in skipped]

    def apply(self) -> None:
        """Set the values, and say where the run does not go on as it was saved."""
        self._found.apply()
        for variable, value in self.given.items():
            set_value(variable, value)
        for line in self._lines:
            tell_changed(*line)
        if self.fresh:
            tell(f"The checkpoint has nothing for {', '.join(self.fresh)}, which start afresh.")

    def _is_changed(self, variable: SharedVariable, entry: State) -> bool:
        """Whether it is a hyperparameter that the script gives otherwise than it did."""
        start = self._baseline.starts[variable]
        if is_generator(variable) or _is_buffer(variable) or start.value is None:
            return False
        # An array that training has changed is state, even if it starts at random.
        if start.value.size != 1 and not has_roles(variable, [ALGORITHM_HYPERPARAMETER]):
            return False
        return start.digest not in (entry["start"], digest(np.asarray(entry["value"])))

    def _title(self, variable: SharedVariable) -> str:
        inventory = self._baseline.inventory
        name = inventory.name_of(variable)
        if sum(inventory.name_of(x) == name for x in inventory.others.values()) == 1:
            return name
        return f"{name} of {', '.join(inventory.place_of(variable)[:3])}"


def _is_buffer(variable: SharedVariable) -> bool:
    return FOR_PARAMETER.is_on(variable) or has_roles(variable, [ALGORITHM_BUFFER])
