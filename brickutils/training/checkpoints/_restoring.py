"""Loading a checkpoint into a loop: everything is checked first, and only then set."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from brickutils._util.collections import pack
from brickutils._util.console import tell
from brickutils._util.patterns import Location, Pattern, nearest
from brickutils._util.stack import warn
from brickutils._util.state import State
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.inventory import Inventory
from brickutils.training._tracking.stages import go_on_from
from brickutils.training._values import Assignment
from brickutils.training.checkpoints import _columns as columns
from brickutils.training.checkpoints import _structure as structure
from brickutils.training.checkpoints._archive import CheckpointError, File, opened
from brickutils.training.checkpoints._going_on import Continuation, restore_log
from brickutils.training.checkpoints._version_1 import FirstContinuation

_SECTIONS = ["algorithm", "log", "profile", "data", "extensions", "unfinished", "ranks"]
_SECTIONS += ["trained", "structure", "obstacles"]


class Restoration:
    """A checkpoint that has been read, and found to fit ``loop``. See `Load` for the arguments.

    Args:
        same_model: Whether the model must have the saved one's bricks and connections.
        exact: Whether to refuse a checkpoint that says it lacks some of the run's state.
    """

    def __init__(
        self,
        file: File,
        loop: MainLoop,
        with_data: bool,
        with_log: bool,
        skip: str | Sequence[str],
        rename: Mapping[str, str],
        strict: bool,
        *,
        same_model: bool = False,
        exact: bool = True,
    ) -> None:
        self.loop, self.with_data, self.with_log, self.strict = loop, with_data, with_log, strict
        self.goes_on = with_data or with_log
        # Other machines need not see the file.
        read = loop.peers.agree(lambda: self._read(file), "loading a checkpoint")
        self.name, self.version, values, self.state = read
        self._stages = self.state.pop("stages", {})
        if self.goes_on and "log" not in self.state:
            raise CheckpointError(
                f"{self.name} holds parameters, but no log or position in the data that can be "
                "read without unpickling. Leave out load_log and load_iteration_state."
            )
        if self.goes_on:
            self._take_own_part()
        if exact and (obstacles := self.state.get("obstacles")):
            self._refuse(
                f"It cannot be resumed exactly: {' '.join(obstacles)}",
                "Start again, or to go on without that state, pass strict=False.",
            )
        if same_model and "structure" in self.state:
            self._compare_models()
        # The weights that read the columns may be among those that are left out.
        self._columns = self.state.get("columns", []) if self.goes_on or not skip else []
        if lines := list(columns.differences(self._columns, loop, only_order=not self.goes_on)):
            self._refuse(*lines, "Give the frame those columns, in order, or pass strict=False.")
        self._columns = self._columns if self.goes_on and not lines else []
        variables = Inventory(loop)
        wanted = {**variables.parameters, **variables.persistent}
        values = {**values, **self.state.get("persistent", {}), **self.state.get("trained", {})}
        new_keys = self._new_keys(list(values), rename)
        values = _renamed(values, new_keys)
        self._skipped = self._matching(pack(skip), [*wanted, *values], "skip")
        if self.goes_on:
            saved = self.state["algorithm"]
            saved["variables"] = self._buffers_moved(saved["variables"], new_keys)
        self._values = Assignment.match(
            {key: variable for key, variable in wanted.items() if key not in self._skipped},
            {key: value for key, value in values.items() if key not in self._skipped},
            "the checkpoint",
        )
        self._refuse(*self._parameter_faults())
        if self._values.unknown:
            warn("\n  ".join([f"{self.name} has extra entries:", *self._values.unknown_lines()]))

    def apply(self) -> None:
        """Set the parameters and the log now, and the rest once the loop has been set up.

        Until then extensions are still adding updates, and resetting their own state.
        """
        self._values.apply()
        columns.expect(self._columns, self.loop)
        if self.with_log:
            restore_log(self.loop, self.state, self.with_data)
        if self.goes_on:
            self.loop.once_set_up(self._apply_rest)

    def _read(self, file: File) -> tuple[str, int | None, State, State]:
        with opened(file) as checkpoint:
            values = checkpoint.parameters()
            state = checkpoint.state("persistent", "columns", *(_SECTIONS if self.goes_on else ()))
            # They are only handed on to the next checkpoint, so no fault in them stops a run.
            with suppress(CheckpointError):
                state["stages"] = checkpoint.stages() if self.with_log else {}
            return checkpoint.name, checkpoint.manifest.get("version"), values, state

    def _take_own_part(self) -> None:
        """Keep the state that this process saved; in a job of another size, that of the first."""
        saved, peers = len(self.state.get("ranks", [{}])), self.loop.peers
        if saved == peers.size:
            self.state = peers.own_state(self.state)
        elif self.with_data and self.state.get("unfinished", {}).get("callback") == "before_batch":
            raise CheckpointError(
                f"{self.name} was saved before a batch that was already divided among {saved} "
                "ranks. Resume with as many, or pass load_iteration_state=False."
            )
        else:
            tell(
                f"{self.name} was saved by {saved} ranks, and this job has {peers.size}. It goes "
                "on from the state of rank 0, so random draws differ from those of the saved run.",
                warn,
            )

    def _apply_rest(self) -> None:
        if self.with_log and self.with_data:
            # A later extension may have set starting values, which the saved run has left behind.
            self._values.apply()
        # The buffers of a parameter that is skipped, or is already reported, start afresh.
        excused = {*self._skipped, *self._values.misfits, *self._values.missing}
        kind = FirstContinuation if self.version == 1 else Continuation
        kind(self.loop, self.state, self.with_log, self.with_data, excused, self._refuse).apply()
        if self.with_log:
            go_on_from(self._stages, self.loop, self.loop.watched())

    def _compare_models(self) -> None:
        saved, present = self.state["structure"], structure.structure_of(self.loop.algorithm)
        if lines := structure.differences(saved, present):
            shown = [*lines[:8], *([f"There are {len(lines) - 8} more."] if lines[8:] else [])]
            self._refuse(
                "\n  ".join(shown),
                "To start a new run from its weights, use Load. To go on all the same, pass "
                "strict=False.",
            )
        for line in structure.changed_constants(saved, present):
            tell(line)

    def _parameter_faults(self) -> list[str]:
        faults = [*self._values.misfit_lines(), *self._values.missing_lines()]
        if faults:
            first = Location.of_key([*self._values.misfits, *self._values.missing][0])
            example = Location(first.bricks, "*" if first.bricks else first.leaf).spell()
            faults += self._values.unknown_lines()
            faults.append(
                f'Pass skip="{example}" to leave that as initialized, rename= to load it from '
                "another path, or strict=False to load what fits."
            )
        return faults

    def _refuse(self, *faults: str) -> None:
        if faults and self.strict:
            raise CheckpointError("\n  ".join([f"{self.name} does not fit this loop:", *faults]))
        if lines := [line for line in faults if "strict=False" not in line]:
            warn("\n  ".join([f"{self.name} is loaded only in part:", *lines]))

    def _matching(self, patterns: Sequence[str], keys: Sequence[str], argument: str) -> set[str]:
        """Return the keys that match, or lie under a brick that does."""
        found: set[str] = set()
        for text in patterns:
            either = Pattern(text), Pattern(f"{text}/**")
            matches = {key for key in keys if any(p.matches(Location.of_key(key)) for p in either)}
            if not matches:
                raise CheckpointError(
                    f"{argument}={text!r} matches nothing when loading {self.name}. "
                    f"The nearest are: {', '.join(nearest(text, keys))}"
                )
            found |= matches
        return found

    def _buffers_moved(self, saved: dict[str, Any], new_keys: Mapping[str, str]) -> dict[str, Any]:
        """Have a step rule's buffers follow their parameter: renamed with it, or skipped."""
        moved = {}
        for key, entry in saved.items():
            buffer, _, owner = key.partition(" of ")
            if owner in new_keys:
                moved[key] = f"{buffer} of {new_keys[owner]}"
                if self.version != 1:
                    kind, *rest = entry["label"]
                    entry["label"] = f"{kind.partition(' of ')[0]} of {new_keys[owner]}", *rest
        saved = _renamed(saved, moved)
        return {key: x for key, x in saved.items() if key.partition(" of ")[2] not in self._skipped}

    def _new_keys(self, keys: Sequence[str], rename: Mapping[str, str]) -> dict[str, str]:
        new_keys: dict[str, str] = {}
        for old, new in rename.items():
            for key in self._matching([old], keys, "rename") - set(new_keys):
                location = Location.of_key(key)
                if (text := Pattern(old).rewrite(location, new)) is None:
                    text = Pattern(f"{old}/**").rewrite(location, f"{new}/**")
                new_keys[key] = Location.of_key(str(text)).key
        if len(set(new_keys.values())) < len(new_keys):
            raise CheckpointError(f"rename={dict(rename)} gives several entries one path.")
        return new_keys


def _renamed(values: Mapping[str, Any], new_keys: Mapping[str, str]) -> dict[str, Any]:
    kept = {key: value for key, value in values.items() if key not in new_keys}
    return {**kept, **{new: values[old] for old, new in new_keys.items()}}
