"""The live plots of ``blocks.extras``, as PNGs in place of a Bokeh document."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from brickutils import extensions
from brickutils._util.files import replacing
from brickutils._util.optional import require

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


@dataclass
class Plotter:
    """Curves for a `PlotManager`, with a panel for each list of channels."""

    channels: Sequence[Sequence[str]]
    titles: Sequence[str] | str = ""


@dataclass
class DisplayImage:
    """Images for a `PlotManager`. Each function returns one, grey or RGB, from 0 to 255."""

    image_getters: Sequence[Callable[[], np.ndarray]]
    titles: Sequence[str] | str = ""


class PlotManager(Plot):
    """Keeps the curves current in ``{document}.png``, and the images in ``{document}_0.png`` on."""

    def __init__(
        self, document: str, plotters: Sequence[Plotter | DisplayImage], *args: Any, **kwargs: Any
    ) -> None:
        if others := [x for x in plotters if not isinstance(x, Plotter | DisplayImage)]:
            raise TypeError(f"Without Bokeh, a plotter is a Plotter or a DisplayImage: {others}.")
        panels = [panel for x in plotters if isinstance(x, Plotter) for panel in x.channels]
        super().__init__(document, panels, *args, **kwargs)
        self.plotters = plotters

    def _update(self, since: int | None) -> None:
        if any(self.channels):
            super()._update(since)
        getters = [f for x in self.plotters if isinstance(x, DisplayImage) for f in x.image_getters]
        for number, getter in enumerate(getters):
            pixels = np.atleast_3d(np.clip(getter(), 0, 255).round().astype("uint8"))
            pixels = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels
            with replacing(f"{self.path.removesuffix('.png')}_{number}.png") as staging:
                # Bokeh drew the first row at the bottom.
                require("matplotlib.image", "plot").imsave(staging, pixels[::-1], format="png")
