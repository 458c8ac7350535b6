"""How the time of a main loop divides between data, step and extensions."""

import sys
from collections import defaultdict
from typing import TextIO

from brickutils._util.profile import Profile
from brickutils.training._loop.extension import CALLBACKS

READ_DATA, TRAIN, FIRST_STEP = "read_data", "train", "compile_and_first_step"
_PARTS = {
    READ_DATA: "Data",
    TRAIN: "Step",
    FIRST_STEP: "Compiling, with the first step",
    "initialization": "Compiling, with the first step",
}


class LoopProfile(Profile):
    def report(self, f: TextIO | None = None) -> None:
        """Print the time of the data, the step, compiling and each extension; then all sections."""
        parts: defaultdict[str, float] = defaultdict(float)
        for section, seconds in self.total.items():
            if part := _part_of(section):
                parts[part] += seconds
        counted = sum(parts.values())
        whole = max(counted, sum(x for section, x in self.total.items() if len(section) == 1))
        rows = [*sorted(parts.items(), key=lambda row: -row[1]), ("The loop", whole - counted)]
        lines = [f"{'Part':<44}{'Seconds':>10}{'Share':>8}"]
        lines += [f"{part:<44}{x:>10.3f}{x / (whole or 1):>8.1%}" for part, x in rows]
        print(*lines, "", sep="\n", file=f or sys.stderr)
        super().report(f)


def _part_of(section: tuple[str, ...]) -> str | None:
    """Return the part that ``section`` is, as opposed to one that it holds or lies within."""
    match [name for name in section if name not in ("training", "epoch")]:
        case [name] if name == section[-1]:
            return _PARTS.get(name)
        case [callback, extension] if callback in CALLBACKS and extension == section[-1]:
            return f"Extension {extension}"
    return None
