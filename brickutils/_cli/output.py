"""Lines and tables in which users' text stays text."""

from collections.abc import Iterable, Sequence

from rich.table import Table
from rich.text import Text

from brickutils._util.console import console
from brickutils.debug._labels import printable


def say(line: str = "") -> None:
    """Print one line as it is."""
    console().print(Text(printable(line)), soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print one line a row, however long, so that paths can be copied and searched for."""
    table = Table(box=None, pad_edge=False)
    for position, header in enumerate(headers):
        table.add_column(header, justify="left" if position < left else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(_cell(value))) for value in row))
    table.width = console().measure(table, options=console().options.update_width(10**6)).maximum
    say()
    console().print(table, crop=False)


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)
