"""The main loop, and what it works with: models, the log, extensions and aggregation."""

from brickutils._util.state import Stateful, UnsavableStateError
from brickutils.data._streams.protocol import Stream
from brickutils.training._log.base import TrainingLog
from brickutils.training._log.sqlite import SQLiteLog
from brickutils.training._loop.algorithm import Algorithm
from brickutils.training._loop.endings import TrainingFinish
from brickutils.training._loop.extension import TrainingExtension
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._loop.triggers import CompositeExtension, SimpleExtension
from brickutils.training._model import Model
from brickutils.training._monitoring.evaluators import DatasetEvaluator

__all__ = [
    "Algorithm", "CompositeExtension", "DatasetEvaluator", "MainLoop", "Model", "SQLiteLog",
    "SimpleExtension", "Stateful", "Stream", "TrainingExtension", "TrainingFinish", "TrainingLog",
    "UnsavableStateError",
]  # fmt: skip
