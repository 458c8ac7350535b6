"""A traceback that shows the project's own lines, with a hint if the error comes of Python 2."""

import os
import sys
import traceback
from pathlib import Path
from types import TracebackType

from .translation.evidence import OLD_METHODS
from .translation.project import is_installed
from .translation.sources import is_sibling, read

_OURS = os.path.dirname(__file__)
# What was a list, as errors name it.
_LAZY = ("'dict_keys'", "'dict_values'", "'dict_items'", "'map'", "'zip'", "'filter'", "'range'")


def install() -> None:
    """Replace both hooks, since PyTensor's ends by calling the second."""
    show = sys.excepthook

    def show_with_hint(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        shown = _without_ours(trace)
        show(kind, error.with_traceback(shown), shown)
        if hint := _hint(error, shown):
            print(f"\nbrickutils: {hint}", file=sys.stderr)

    sys.excepthook = sys.__excepthook__ = show_with_hint


def _without_ours(trace: TracebackType | None) -> TracebackType | None:
    entries = []
    while trace:
        entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        file = entry.tb_frame.f_code.co_filename
        is_loading = file.startswith(("<frozen runpy", "<frozen importlib")) or (
            file == "<string>" and "execute_command" in entry.tb_frame.f_code.co_names
        )
        if file.startswith(os.path.join(_OURS, "translation")):
            trace = None
        elif not (is_loading or file.startswith(_OURS)):
            trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return trace


def _is_python_2(path: Path) -> bool:
    try:
        return bool(read(path).old_line)
    except (SyntaxError, OSError):
        return False


def _hint(error: BaseException, trace: TracebackType | None) -> str | None:
    if isinstance(error, SyntaxError):
        path, line = Path(error.filename or ""), error.lineno
        is_old = _is_python_2(path)
    elif trace:
        last = traceback.extract_tb(trace)[-1]
        path, line = Path(last.filename), last.lineno
        is_old = (
            (isinstance(error, AttributeError) and error.name in OLD_METHODS)
            or (isinstance(error, ModuleNotFoundError) and is_sibling(path, error.name or ""))
            or (
                isinstance(error, TypeError | AttributeError)
                and any(x in str(error) for x in _LAZY)
            )
        )
    else:
        return None
    if not is_old:
        return None
    if is_installed(path.resolve()):
        advice = "Installed packages are not translated. Put its folder in your project."
    elif os.environ.get("BRICKUTILS_PYTHON") != "2":
        advice = "If the project is, say so: brickutils run --python 2"
    else:
        return None
    return f"{path}, line {line}: this looks like Python 2. {advice}"
