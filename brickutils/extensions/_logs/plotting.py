"""Learning curves as an image."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from brickutils._util.collections import pack
from brickutils._util.files import PathLike, replacing
from brickutils._util.optional import require
from brickutils._util.patterns import Location, Pattern
from brickutils.extensions._logs.files import LogCopy
from brickutils.training._log.base import curves_of

logger = logging.getLogger(__name__)


class Plot(LogCopy):
    """Keeps an image of the learning curves current: after each epoch, and when the run ends.

    Args:
        path: The image file. Its suffix chooses the format, and without one it is a PNG.
        channels: An entry for each panel: a record's name or a pattern, or a list of those that
            share the panel, as in ``[["train_cost", "valid_cost"], "learning_rate"]``.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    def __init__(
        self, path: PathLike, channels: Sequence[str | Sequence[str]] | str, **kwargs: Any
    ) -> None:
        require("matplotlib", "plot")
        super().__init__(path, **kwargs)
        self.channels = [[Pattern(name) for name in pack(panel)] for panel in pack(channels)]
        if not self.channels:
            raise ValueError("Plot needs at least one channel.")

    def do(self, which_callback: str, *args: object) -> None:
        super().do(which_callback, *args)
        if which_callback == "after_training":
            curves = curves_of(self.main_loop.log.rows())
            patterns = [pattern for panel in self.channels for pattern in panel]
            if absent := [p.text for p in patterns if not _matching([p], curves)]:
                logger.warning("%s lacks %s. The log has %s.", self.path, absent, list(curves))

    def _update(self, since: int | None) -> None:
        curves = curves_of(self.main_loop.log.rows())
        size = (7, 0.6 + 2.2 * len(self.channels))
        figure = require("matplotlib.figure", "plot").Figure(size, layout="constrained")
        panels = figure.subplots(len(self.channels), sharex=True, squeeze=False)[:, 0]
        for axes, patterns in zip(panels, self.channels, strict=True):
            names = _matching(patterns, curves)
            for name in names:
                marker = "." if len(curves[name]) < 60 else ""
                axes.plot(list(curves[name]), list(curves[name].values()), marker=marker)
            if names:
                for text in axes.legend(axes.lines, ["name"] * len(names), frameon=False).texts:
                    # Set afterwards, or a name with "$" would be read as a formula.
                    text.set(text=names.pop(0), parse_math=False)
            axes.grid(alpha=0.3)
            axes.spines[["top", "right"]].set_visible(False)
        panels[-1].set_xlabel("iteration")
        with replacing(self.path) as staging:
            figure.savefig(staging, format=Path(self.path).suffix[1:] or "png", dpi=120)


def _matching(patterns: Sequence[Pattern], names: Collection[str]) -> list[str]:
    found = [name for p in patterns for name in names if p.matches(Location.of_key(name))]
    return list(dict.fromkeys(found))
