"""Tables that show themselves: through Rich in a terminal, and as HTML in a notebook."""

import html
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
        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ["left", *["right"] * len(cells)]
            return "".join(
                f'<{tag} style="text-align: {side}; white-space: pre">{html.escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=False)
            )

        rows = [row("th", self.columns), *(row("td", cells) for cells in self.cells())]
        caption = f'<caption style="caption-side: bottom">{html.escape(self.caption)}</caption>'
        return f"<table>{caption}{''.join(f'<tr>{cells}</tr>' for cells in rows)}</table>"
