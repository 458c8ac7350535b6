"""Saying how to convert Python 2, when a script ends on an error that comes of it."""

import shlex
import sys
from types import TracebackType

# What dictionaries and iterators had, and cannot be given back.
PYTHON_2_METHODS = ("has_key", "iteritems", "iterkeys", "itervalues")


def how_to_convert(path: str) -> str:
    """Return the commands that turn a file or a folder of Python 2 into Python 3."""
    return f"pip install fissix && python -m fissix -w {shlex.quote(path)}"


def install() -> None:
    """Add the hint below the traceback."""
    show = sys.excepthook

    def show_with_hint(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        show(kind, error, traceback)
        if hint := _hint(error, traceback):
            print(f"\nbrickutils: {hint}", file=sys.stderr)

    sys.excepthook = show_with_hint


def _hint(error: BaseException, traceback: TracebackType | None) -> str | None:
    if isinstance(error, SyntaxError) and not (error.filename or "<").startswith("<"):
        path, line = str(error.filename), error.lineno
    elif isinstance(error, AttributeError) and error.name in PYTHON_2_METHODS and traceback:
        while traceback.tb_next:
            traceback = traceback.tb_next
        path, line = traceback.tb_frame.f_code.co_filename, traceback.tb_lineno
    else:
        return None
    if isinstance(error, TabError):
        return f"{path}, line {line}: Python 2 took a tab for 8 spaces. Convert with: expand -i"
    return (
        f"{path}, line {line}: this is not Python 3. If it is Python 2, convert it (2to3 does too):"
        f"\n  {how_to_convert(path)}\n`brickutils check` lists all such files of a project."
    )
