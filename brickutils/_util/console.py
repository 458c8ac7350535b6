"""Printing to the terminal, and capturing what is printed."""

import functools
import io
import logging
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Self

import numpy as np
from rich.console import Console

from brickutils._util.group import is_first

logger = logging.getLogger("brickutils")


def console() -> Console:
    """Return the console on ``sys.stdout``, which prints users' text as it is."""
    return _shared_console(Console().is_terminal)


@functools.cache
def _shared_console(is_terminal: bool) -> Console:
    # A live progress bar makes room only for what is printed through its own console.
    return Console(markup=False, emoji=False, highlight=False, force_terminal=is_terminal)


def is_watched() -> bool:
    """Whether this is the process of a job that shows progress, and has a terminal for it."""
    return is_first() and console().is_terminal


def tell(message: str, by: Callable[[str], None] = logger.warning) -> None:
    """Log a warning that all processes of a job come to, but only once."""
    if is_first():
        by(message)


def format_value(value: object) -> str:
    """Return a record's value as short text: six digits of a number, the corners of an array."""
    if isinstance(value, np.ndarray):
        value = value[()]
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=4, threshold=20, edgeitems=2).replace("\n", "")
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


class StdoutLines(list[str]):
    """Captures what is printed in a ``with`` block. After the block, it is the list of lines.

    >>> with StdoutLines() as lines:
    ...     print("first")
    ...     print("second")
    >>> lines
    ['first', 'second']
    """

    def __enter__(self) -> Self:
        self._text = io.StringIO()
        self._redirection = redirect_stdout(self._text)
        self._redirection.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._redirection.__exit__(None, None, None)
        self.extend(self._text.getvalue().splitlines())
        del self._text, self._redirection
