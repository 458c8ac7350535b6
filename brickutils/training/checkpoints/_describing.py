"""What a checkpoint says of its run for people to read. No resume looks at it."""

import json
import logging
from contextlib import suppress

from brickutils._util.settings import Settings, flattened
from brickutils.graph._flow import Flow
from brickutils.graph._outline import outline_of
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.hyperparameters import (
    batch_size_in,
    graph_of,
    hyperparameters_of,
)
from brickutils.training.checkpoints._archive import DRAWING, HYPERPARAMETERS, Pieces

logger = logging.getLogger(__name__)


def recorded_hyperparameters(loop: MainLoop) -> Settings:
    """Return the user's own values, and then the settings with which ``loop`` starts."""
    own = getattr(loop, "hyperparameters", None)
    own = flattened(own) if isinstance(own, dict) else {}
    baseline = loop.baseline
    found = baseline.hyperparameters if baseline else hyperparameters_of(loop)
    if "batch_size" not in found:
        # It may be known by now. A user's stream can raise anything when it is looked at.
        with suppress(Exception):
            found = {**found, **batch_size_in(loop.data_stream)}
    return {**own, **found, **own}


def describing_members(loop: MainLoop) -> dict[str, Pieces]:
    """Return the members with the hyperparameters and the drawing, as far as they can be made."""
    baseline, members = loop.watched(), dict[str, Pieces]()
    try:
        members[HYPERPARAMETERS] = [json.dumps(recorded_hyperparameters(loop), indent=1).encode()]
        if baseline.drawing is None:
            # Set first, so that a graph which cannot be drawn is not tried at each save.
            baseline.drawing = b"{}"
            graph, bricks = graph_of(loop)
            baseline.drawing = json.dumps(outline_of(graph, Flow(graph, bricks))).encode()
        members[DRAWING] = [baseline.drawing]
    except Exception:
        logger.debug("The checkpoint does not describe its run.", exc_info=True)
    return members
