"""Which saved value goes to which shared variable, and which of those the script keeps."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._state.digests import digest
from brickutils._state.matching import Label, paired
from brickutils._state.watch import tell_changed
from brickutils._util.console import tell
from brickutils._util.state import State
from brickutils.algorithms._buffers import FOR_PARAMETER
from brickutils.engine._variables import is_generator
from brickutils.graph.roles import ALGORITHM_BUFFER, ALGORITHM_HYPERPARAMETER, has_roles
from brickutils.training._tracking.baseline import Baseline
from brickutils.training._values import Assignment, set_value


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
        self._found = Assignment.match(
            {k: inventory.others[k] for k in values}, values, resizable=free
        )
        self.unfit = [*self._found.misfits, *(key for key in doubtful if key in values)]
        self.fresh = [
            key
            for key, x in inventory.others.items()
            if key not in pairs and _is_buffer(x) and key.partition(" of ")[2] not in skipped
        ]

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
        is_setting = start.value.size == 1 or has_roles(variable, [ALGORITHM_HYPERPARAMETER])
        return is_setting and start.digest not in (
            entry["start"],
            digest(np.asarray(entry["value"])),
        )

    def _title(self, variable: SharedVariable) -> str:
        inventory = self._baseline.inventory
        name = inventory.name_of(variable)
        if sum(inventory.name_of(x) == name for x in inventory.others.values()) == 1:
            return name
        return f"{name} of {', '.join(inventory.place_of(variable)[:3])}"


def _is_buffer(variable: SharedVariable) -> bool:
    return FOR_PARAMETER.is_on(variable) or has_roles(variable, [ALGORITHM_BUFFER])
