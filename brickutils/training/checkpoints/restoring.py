"""Loading a checkpoint into a loop: everything is checked first, and only then set."""

from collections.abc import Mapping, Sequence
from typing import Any

from brickutils.training.checkpoints import snapshot
from brickutils.training.checkpoints.archive import CheckpointError, File, opened
from brickutils.training.checkpoints.ranks import of_this_rank
from brickutils.training.main_loop import MainLoop
from brickutils.training.position import describe
from brickutils.training.values import Assignment
from brickutils.util.calls import warn
from brickutils.util.collections import pack
from brickutils.util.group import current_group
from brickutils.util.patterns import Location, Pattern, nearest

_SECTIONS = ("algorithm", "log", "profile", "data", "extensions", "unfinished", "ranks")


class Restoration:
    """A checkpoint that has been read, and found to fit ``loop``. See `Load` for the arguments."""

    def __init__(
        self,
        file: File,
        loop: MainLoop,
        with_data: bool,
        with_log: bool,
        skip: str | Sequence[str],
        rename: Mapping[str, str],
        strict: bool,
    ) -> None:
        self.loop, self.with_data, self.with_log, self.strict = loop, with_data, with_log, strict
        self.goes_on = with_data or with_log
        # Other machines need not see the file.
        read = current_group().from_first(lambda: self._read(file), "loading a checkpoint")
        self.name, values, self.state = read
        if self.goes_on and "log" not in self.state:
            raise CheckpointError(
                f"{self.name} holds parameters, but no log or position in the data that can be "
                "read without unpickling. Leave out load_log and load_iteration_state."
            )
        if self.goes_on:
            self.state = of_this_rank(self.state, self.name, with_data)
        variables = snapshot.LoopVariables(loop)
        wanted = {**variables.parameters, **variables.persistent}
        values = {**values, **self.state.get("persistent", {})}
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
        self._check(self._parameter_faults() + self._state_faults())
        if with_data and (ours := describe(loop.data_stream)) != self.state["data"]["stream"]:
            raise CheckpointError(
                f"{self.name} was saved while reading {self.state['data']['stream']}, and this "
                f"loop reads {ours}. Pass load_iteration_state=False to start the data afresh."
            )
        if self._values.unknown:
            warn("\n  ".join([f"{self.name} has extra entries:", *self._values.unknown_lines()]))

    def apply(self) -> None:
        """Set the parameters and the log now, and the rest once the loop has been set up.

        Until then extensions are still adding updates, and resetting their own state.
        """
        self._values.apply()
        if self.with_log:
            snapshot.restore_log(self.loop, self.state, self.with_data)
        if self.goes_on:
            self.loop.once_set_up(self._apply_rest)

    def _read(self, file: File) -> tuple[str, dict[str, Any], dict[str, Any]]:
        with opened(file) as checkpoint:
            values = checkpoint.parameters()
            state = checkpoint.state("persistent", *(_SECTIONS if self.goes_on else ()))
            return checkpoint.name, values, state

    def _apply_rest(self) -> None:
        if self.strict:
            self._check(self._state_faults())
        if self.with_log and self.with_data:
            # A later extension may have set starting values, which the saved run has left behind.
            self._values.apply()
        if extra := snapshot.match_algorithm(self.loop, self.state).unknown:
            warn(f"{self.name} has state that the algorithm lacks: {', '.join(extra)}.")
        snapshot.restore_rest(self.loop, self.state, self.with_log, self.with_data)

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

    def _state_faults(self) -> list[str]:
        if not self.goes_on:
            return []
        found = snapshot.match_algorithm(self.loop, self.state)
        # The buffers of a parameter that is skipped, or is already reported, start afresh.
        excused = {*self._skipped, *self._values.misfits, *self._values.missing}
        keys = [*found.misfits, *found.missing]
        if keys := [key for key in keys if key.partition(" of ")[2] not in excused]:
            return [
                f"The algorithm needs state that is missing or misshapen: {', '.join(keys)}.",
                "To go on with another step rule or graph, pass strict=False.",
            ]
        return []

    def _check(self, faults: list[str]) -> None:
        if faults and self.strict:
            raise CheckpointError("\n  ".join([f"{self.name} does not fit this loop:", *faults]))
        if faults := [line for line in faults if "strict=False" not in line]:
            warn("\n  ".join([f"{self.name} is loaded only in part:", *faults]))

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
        for key in saved:
            buffer, _, owner = key.partition(" of ")
            if owner in new_keys:
                moved[key] = f"{buffer} of {new_keys[owner]}"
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
