"""``brickutils inspect``, ``diff`` and ``report``: what checkpoints hold. Nothing is unpickled."""

from collections.abc import Mapping

import numpy as np

from brickutils._cli.output import print_table, say
from brickutils._util.console import format_value
from brickutils._util.settings import Settings, differing, spelt
from brickutils.debug._contents import Arrays, Contents
from brickutils.debug._findings import RECORD, recorded_findings
from brickutils.debug._report import page
from brickutils.debug._report.endings import failure_in
from brickutils.debug._statistics import Statistics


def inspect(checkpoint: str) -> None:
    """Print the progress, the hyperparameters, the arrays and the last records."""
    contents = Contents(checkpoint)
    say(f"{checkpoint}: {contents.progress}")
    if libraries := contents.manifest.get("libraries"):
        say(f"Written with {', '.join(f'{name} {x}' for name, x in libraries.items())}")
    if settings := contents.hyperparameters:
        print_table(["hyperparameter", "value"], [(k, spelt(x)) for k, x in settings.items()], 2)
    _print_arrays("parameter", contents.parameters)
    arrays = contents.parameters.values()
    say(f"Total: {sum(x.size for x in arrays):,} values, {sum(x.nbytes for x in arrays):,} bytes")
    if contents.persistent:
        _print_arrays("persistent", contents.persistent)
    _print_records(contents.log.get("rows", {}))


def _print_arrays(kind: str, arrays: Arrays) -> None:
    rows = [(k, x.shape, x.dtype, *Statistics.of(x).figures().values()) for k, x in arrays.items()]
    print_table([kind, "shape", "dtype", "mean", "std", "min", "max", "non-finite"], rows, left=3)


def _print_records(rows: Mapping[int, Mapping[str, object]]) -> None:
    """Print the latest value of each record, since monitors write at different times."""
    last = {str(name): (time, x) for time in sorted(rows) for name, x in rows[time].items()}
    found = {(x.kind, x.address): (at, x) for at, x in recorded_findings(sorted(rows.items()))}
    if diagnosed := [(at, x) for at, x in found.values() if x.kind != "nonfinite"]:
        last.pop(RECORD, None)
    time, finding = last.get("nonfinite", (None, None))
    message = finding.get("message") if isinstance(finding, Mapping) else None
    if message:
        del last["nonfinite"]
    if failure := failure_in(sorted(rows.items())):
        del last["got_exception"]
    if last:
        records = [(name, at, _brief(x)) for name, (at, x) in sorted(last.items())]
        print_table(["record", "iteration", "last value"], records, left=3)
    for at, each in diagnosed:
        for line in ["", f"Found at iteration {at}:", *str(each).splitlines()]:
            say(line)
    if message:
        for line in ["", f"Non-finite at iteration {time}:", *str(message).splitlines()]:
            say(line)
    if failure:
        heading = f"The run stopped with an error at iteration {failure['iteration']}:"
        for line in ["", heading, *failure["message"].splitlines()]:
            say(line)


def _brief(value: object) -> str:
    text = format_value(value)
    return text if len(text) <= 70 else f"{text[:67]}..."


def diff(earlier: str, later: str) -> None:
    """Print a row for each hyperparameter that differs, and each array of either checkpoint."""
    first, second = Contents(earlier), Contents(later)
    say(f"A is {earlier}: {first.progress}")
    say(f"B is {later}: {second.progress}")
    _print_differences(first.hyperparameters, second.hyperparameters)
    a, b = ({**contents.parameters, **contents.persistent} for contents in (first, second))
    rows = [(path, *_compare(a.get(path), b.get(path))) for path in {**a, **b}]
    print_table(["path", "status", "|B-A|", "|B-A|/|A|", "largest"], rows, left=2)
    say(f"{sum(row[1] != 'same' for row in rows)} of {len(rows)} differ.")


def _print_differences(a: Settings, b: Settings) -> None:
    if names := differing([a, b]):
        rows = [(k, *(spelt(x[k]) if k in x else None for x in (a, b))) for k in names]
        print_table(["hyperparameter", "A", "B"], rows, left=3)
    elif a and b:
        say("No recorded setting differs.")
    elif a or b:
        say(f"{'B' if a else 'A'} records no hyperparameters.")


def _compare(a: np.ndarray | None, b: np.ndarray | None) -> tuple[str | float | None, ...]:
    """Return what happened to an array, and how far the entries moved that are finite in both."""
    if a is None or b is None:
        return "only in B" if a is None else "only in A", None, None, None
    if a.shape != b.shape:
        return f"shape {a.shape} -> {b.shape}", None, None, None
    notes = [] if a.dtype == b.dtype else [f"{a.dtype} -> {b.dtype}"]
    if np.array_equal(a, b, equal_nan=True):
        return notes[0] if notes else "same", None, None, None
    good_a, good_b = np.isfinite(a), np.isfinite(b)
    if not (both := good_a & good_b).all():
        notes.append(f"non-finite {np.sum(~good_a)} -> {np.sum(~good_b)}")
    status = ", ".join(notes) or "moved"
    if not both.any():
        return status, None, None, None
    old = a[both].astype(np.result_type(a, "float64"))
    with np.errstate(over="ignore"):
        change = np.abs(b[both] - old)
        # Unlike a sum of squares, hypot survives the weights of a run that blew up.
        distance, size = (float(np.hypot.reduce(x)) for x in (change, np.abs(old)))
    return status, distance, distance / size if size else None, float(change.max())


def report(checkpoints: list[str], output: str, title: str | None) -> None:
    """Write the report of one checkpoint, or the comparison of several."""
    say(f"Wrote {page.report(checkpoints, output, title)}")
