"""What a checkpoint says of its run for people to read. No resume depends on it."""

import json
import logging

from brickutils.graph._flow import Flow
from brickutils.graph._outline import outline_of
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.hyperparameters import graph_of
from brickutils.training._tracking.stages import latest, stages_of
from brickutils.training.checkpoints._archive import DRAWING, HYPERPARAMETERS, STAGES, Pieces

logger = logging.getLogger(__name__)


def describing_members(loop: MainLoop) -> dict[str, Pieces]:
    """Return the members with the hyperparameters and the drawing, as far as they can be made."""
    baseline, members = loop.watched(), dict[str, Pieces]()
    try:
        stages = stages_of(loop)
        members[HYPERPARAMETERS] = [json.dumps(latest(stages), indent=1).encode()]
        if len(stages) > 1:
            members[STAGES] = [json.dumps(stages).encode()]
        if baseline.drawing is None:
            # Set first, so that a graph which cannot be drawn is not tried at each save.
            baseline.drawing = b"{}"
            graph, bricks = graph_of(loop)
            baseline.drawing = json.dumps(outline_of(graph, Flow(graph, bricks))).encode()
        members[DRAWING] = [baseline.drawing]
    except Exception:
        logger.debug("The checkpoint does not describe its run.", exc_info=True)
    return members
