"""``brickutils inspect``: what a checkpoint holds, without unpickling it."""

from collections.abc import Mapping

from brickutils._cli.contents import Arrays, Contents
from brickutils._cli.output import print_table, say
from brickutils._util.console import format_value
from brickutils.debug._statistics import Statistics


def inspect(checkpoint: str) -> None:
    """Print the progress, the arrays and the last records."""
    contents = Contents(checkpoint)
    say(f"{checkpoint}: {contents.progress}")
    if libraries := contents.manifest.get("libraries"):
        say(f"Written with {', '.join(f'{name} {x}' for name, x in libraries.items())}")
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


def _brief(value: object) -> str:
    text = format_value(value)
    return text if len(text) <= 70 else f"{text[:67]}..."
