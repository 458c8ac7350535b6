"""Tables that show themselves: through Rich in a terminal, and as HTML in a notebook."""

import html
import itertools
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from brickutils._util.console import console


class Sheet:
    """A mixin for what has a table. The first column is text, and the others are figures."""

    columns: Sequence[str]
    caption = ""

    def cells(self) -> list[list[str]]:
        raise NotImplementedError

    def __rich__(self) -> Table:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, caption_justify="left")
        table.caption = Text(self.caption) if self.caption else None
        for i, heading in enumerate(self.columns):
            table.add_column(heading, justify="right" if i else "left", overflow="fold")
        for row in self.cells():
            table.add_row(*map(Text, row))
        return table

    def __repr__(self) -> str:
        # Anywhere but in a terminal, a path is better long than folded.
        target = console() if console().is_terminal else Console(width=10_000, force_jupyter=False)
        with target.capture() as captured:
            target.print(self.__rich__())
        return "\n".join(line.rstrip() for line in captured.get().splitlines())

    def _repr_html_(self) -> str:
        return html_table(self.columns, self.cells(), self.caption)


def html_table(
    columns: Sequence[str],
    rows: Sequence[Sequence[str]],
    caption: str = "",
    pictures: Sequence[str] = (),
) -> str:
    """Return a table of text. ``pictures`` are HTML, of which one follows each row."""

    def row(tag: str, cells: Sequence[str], picture: str | None) -> str:
        texts = [*map(html.escape, cells), *([picture or ""] if pictures else [])]
        return "".join(
            f'<{tag} style="text-align: {"right" if i else "left"}; white-space: pre">{x}</{tag}>'
            for i, x in enumerate(texts)
        )

    lines = [row("th", columns, "")] if any(columns) else []
    lines += [row("td", *pair) for pair in itertools.zip_longest(rows, pictures)]
    below = f'<caption style="caption-side: bottom">{html.escape(caption)}</caption>'
    # The two classes keep a notebook from reading a name with dollars in it as a formula.
    start = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{start}{below}{''.join(f'<tr>{cells}</tr>' for cells in lines)}</table>"
