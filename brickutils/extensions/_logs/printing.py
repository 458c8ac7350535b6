"""Showing the log as it grows."""

from collections.abc import Mapping
from typing import Any

from rich.table import Table
from rich.text import Text

from brickutils._util.console import console, format_value
from brickutils.training._loop.triggers import SimpleExtension

_HEADINGS = {
    "before_training": "Before training",
    "before_epoch": "Before an epoch",
    "before_batch": "Before a batch",
    "after_batch": "After a batch",
    "after_epoch": "After an epoch",
    "after_training": "Training has finished",
    "on_resumption": "Training has resumed",
    "on_interrupt": "Training was interrupted",
    "on_error": "Training has failed",
}
# The loop's own notes, which the heading already tells of.
_BOOKKEEPING = {"epochs_done", "iterations_done", "resumed_from"}
_BOOKKEEPING |= {"training_started", "epoch_started", "received_first_batch"}
_BOOKKEEPING |= {"batch_interrupt_received", "epoch_interrupt_received"}
_BOOKKEEPING |= {"training_finish_requested", "training_finished"}
# `Diagnosis` prints its own.
_BOOKKEEPING |= {"findings"}


class Printing(SimpleExtension):
    """Prints the current row and the status: a table in a terminal, and plain lines elsewhere.

    It runs before the first epoch, after each, and when a run resumes, is interrupted or ends.
    Names that start with ``_`` are hidden. Put it after the extensions whose records it is to show.

    Args:
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    first_rank_only = True

    def __init__(self, **kwargs: Any) -> None:
        defaults = "before_first_epoch after_epoch after_training on_resumption on_interrupt"
        super().__init__(**{**dict.fromkeys(defaults.split(), True), **kwargs})

    def do(self, which_callback: str, *args: object) -> None:
        log = self.main_loop.log
        epochs, iterations = log.status["epochs_done"], log.status["iterations_done"]
        heading = _HEADINGS.get(str(which_callback), which_callback)
        heading = f"{heading} (epochs_done: {epochs}, iterations_done: {iterations})"
        records = [*_visible(log.peek(iterations)), *_visible(log.status)]
        if not console().is_terminal:
            print(heading, *(f"  {name}: {text}" for name, text in records), sep="\n", flush=True)
            return
        table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        table.add_column(style="cyan", overflow="fold")
        table.add_column(overflow="fold")
        for name, text in records:
            table.add_row(Text(name), Text(text))
        console().print(Text(heading, style="bold"), table)


def _visible(records: Mapping[Any, Any]) -> list[tuple[str, str]]:
    shown = ((str(name), value) for name, value in records.items() if name not in _BOOKKEEPING)
    return sorted((name, format_value(value)) for name, value in shown if name[:1] != "_")
