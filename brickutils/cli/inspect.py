"""``brickutils inspect``: what a checkpoint holds, without unpickling it."""

import argparse
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from rich.table import Table
from rich.text import Text

from brickutils.debug.histograms import histogram_of
from brickutils.debug.labels import printable
from brickutils.training.checkpoints.archive import CheckpointError, opened
from brickutils.util.console import console, format_value
from brickutils.util.patterns import Location, numbered

Arrays = dict[str, np.ndarray]


def add_parser(subparsers: Any) -> None:
    """Add the sub-command to what ``ArgumentParser.add_subparsers`` returned."""
    parser = subparsers.add_parser(
        "inspect",
        help="list a checkpoint's parameters, progress and last records",
        description="List the parameters, the progress and the last records of a checkpoint of "
        "brickutils, or the parameters in one of Blocks or in an npz. Nothing is unpickled.",
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT")
    parser.set_defaults(run=_run)


class Contents:
    """The arrays of a checkpoint by path, and its log and manifest, which may be empty."""

    def __init__(self, path: str) -> None:
        with opened(path) as checkpoint:
            parameters, state = checkpoint.parameters(), checkpoint.state("log", "persistent")
            self.manifest = checkpoint.manifest
        self.parameters = _by_path(parameters, path)
        self.persistent = _by_path(state.get("persistent", {}), path)
        self.log = state.get("log", {})

    @property
    def progress(self) -> str:
        """How far the run had come."""
        if not self.log:
            return "no log"
        status = self.log["status"]
        return f"iterations done: {status['iterations_done']}, epochs done: {status['epochs_done']}"


def say(line: str = "") -> None:
    """Print one line as it is."""
    console().print(Text(printable(line)), soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    """Print one line a row, however long, so that paths can be copied and searched for."""
    table = Table(box=None, pad_edge=False)
    for position, header in enumerate(headers):
        table.add_column(header, justify="left" if position < left else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(_cell(value))) for value in row))
    table.width = console().measure(table, options=console().options.update_width(10**6)).maximum
    say()
    console().print(table, crop=False)


def _cell(value: Any) -> str:
    return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def _by_path(values: Mapping[str, Any], file: str) -> Arrays:
    # The state of a random generator is a dictionary.
    arrays = {key: np.asarray(x) for key, x in values.items() if not isinstance(x, Mapping)}
    if strays := [key for key, array in arrays.items() if array.dtype.kind not in "biufc"]:
        raise CheckpointError(f"{file} is not a checkpoint: its {strays[0]!r} is not numbers.")
    paths = numbered([Location.of_key(key).spell() for key in arrays])
    by_path = dict(zip(paths, arrays.values(), strict=True))
    return {path: by_path[path] for path in sorted(paths, key=_natural_order)}


def _natural_order(path: str) -> str:
    """Put ``linear_2`` before ``linear_10``."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(9), path)


def _run(arguments: argparse.Namespace) -> None:
    contents = Contents(arguments.checkpoint)
    say(f"{arguments.checkpoint}: {contents.progress}")
    if libraries := contents.manifest.get("libraries"):
        say(f"Written with {', '.join(f'{name} {x}' for name, x in libraries.items())}")
    _print_arrays("parameter", contents.parameters)
    arrays = contents.parameters.values()
    say(f"Total: {sum(x.size for x in arrays):,} values, {sum(x.nbytes for x in arrays):,} bytes")
    if contents.persistent:
        _print_arrays("persistent", contents.persistent)
    _print_records(contents.log.get("rows", {}))


def _print_arrays(kind: str, arrays: Arrays) -> None:
    rows = []
    for path, array in arrays.items():
        found = histogram_of(array)
        statistics = found.mean, found.std, found.low, found.high, found.nonfinite
        rows.append((path, array.shape, array.dtype, *statistics))
    print_table([kind, "shape", "dtype", "mean", "std", "min", "max", "non-finite"], rows, left=3)


def _print_records(rows: Mapping[int, Mapping[str, Any]]) -> None:
    """Print the latest value of each record, since monitors write at different times."""
    last = {str(name): (time, x) for time in sorted(rows) for name, x in rows[time].items()}
    time, finding = last.get("nonfinite", (None, None))
    message = finding.get("message") if isinstance(finding, Mapping) else None
    if message:
        del last["nonfinite"]
    if last:
        records = [(name, at, _brief(x)) for name, (at, x) in sorted(last.items())]
        print_table(["record", "iteration", "last value"], records, left=3)
    if message:
        for line in ["", f"Non-finite at iteration {time}:", *str(message).splitlines()]:
            say(line)


def _brief(value: Any) -> str:
    text = format_value(value)
    return text if len(text) <= 70 else f"{text[:67]}..."
