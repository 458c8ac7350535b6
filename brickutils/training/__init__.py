"""The main loop, and what it works with: models, the log, extensions and aggregation."""

from brickutils.training.evaluators import DatasetEvaluator
from brickutils.training.extension import CompositeExtension, SimpleExtension, TrainingExtension
from brickutils.training.log import TrainingLog
from brickutils.training.main_loop import MainLoop, TrainingFinish
from brickutils.training.model import Model
from brickutils.training.sqlite_log import SQLiteLog
from brickutils.util.state import Stateful, UnsavableStateError

__all__ = [
    "CompositeExtension",
    "DatasetEvaluator",
    "MainLoop",
    "Model",
    "SQLiteLog",
    "SimpleExtension",
    "Stateful",
    "TrainingExtension",
    "TrainingFinish",
    "TrainingLog",
    "UnsavableStateError",
]
