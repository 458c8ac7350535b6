"""The live plot of ``blocks.extras``, as a PNG in place of a Bokeh document."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from brickutils import extensions

# Scripts ask this before they add the extension.
BOKEH_AVAILABLE = True


class Plot(extensions.Plot):
    """Keeps ``{document}.png`` current in the working directory, with a panel for each list.

    No server and no browser is started, so the arguments about those have no effect.
    """

    def __init__(
        self,
        document: str,
        channels: Sequence[Any],
        open_browser: bool = False,
        start_server: bool = False,
        server_url: str | None = None,
        **kwargs: Any,
    ) -> None:
        # A document's name is a title, which may hold what a file's name cannot.
        stem = re.sub(r"[/\\\x00-\x1f]", "_", str(document)).removesuffix(".png")
        stem = stem.encode()[:200].decode(errors="ignore") or "plot"
        panels = [x["channels"] if isinstance(x, Mapping) else x for x in channels]
        panels = [[x] if isinstance(x, str) else list(x) for x in panels]
        super().__init__(f"{stem}.png", panels or [[]], **kwargs)
        self.document = document
        self.open_browser = open_browser
        self.start_server = start_server
        self.server_url = server_url
