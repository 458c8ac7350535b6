"""What `report` was given, as runs by name."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from brickutils._util.patterns import numbered
from brickutils.debug._report.runs import is_run
from brickutils.training._loop.main_loop import MainLoop


def named_runs(obj: object) -> dict[str, object]:
    """Return each run under a name of its own. Graphs and bricks in a list are drawn as one."""
    # A log is a mapping too.
    if isinstance(obj, Mapping) and not is_run(obj):
        names, runs = [*map(str, obj)], list(obj.values())
        if several := [name for name, x in obj.items() if len(named_runs(x)) > 1]:
            raise TypeError(f"{several[0]!r} stands for several runs. Give each a name.")
        runs = [next(iter(named_runs(x).values())) for x in runs]
    else:
        items = list(obj) if isinstance(obj, list | tuple | Iterator) else [obj]
        runs = [x for x in items if is_run(x)]
        if strays := [x for x in items if not is_run(x)]:
            if len(runs) > 1 or not all(isinstance(x, MainLoop) for x in runs):
                raise TypeError(
                    f"A list of runs takes loops, logs and paths of checkpoints; got a "
                    f"{type(strays[0]).__name__} among them. To compare graphs too, pass a "
                    "dictionary by name."
                )
            runs = [items]
        names = _names_of(runs)
    if not runs:
        raise ValueError("There is nothing to report on. Pass a loop, a checkpoint or a graph.")
    return dict(zip(numbered(names), runs, strict=True))


def _names_of(runs: Sequence[object]) -> list[str]:
    """Name a file by as much of the end of its path as tells it from the others."""
    files = {
        i: Path(os.path.abspath(x)).parts
        for i, x in enumerate(runs)
        if isinstance(x, str | os.PathLike)
    }
    distinct = set(files.values())
    ends = Counter(parts[start:] for parts in distinct for start in range(len(parts)))
    names = [f"run {i + 1}" for i in range(len(runs))]
    for i, parts in files.items():
        own = (parts[start:] for start in reversed(range(len(parts))))
        names[i] = os.path.join(*next((end for end in own if ends[end] == 1), parts))
    return names
