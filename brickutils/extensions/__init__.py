"""What attaches to a main loop."""

from brickutils.extensions.best import OnLogRecord, TrackTheBest
from brickutils.extensions.monitoring import DataStreamMonitoring, TrainingDataMonitoring
from brickutils.extensions.printing import Printing
from brickutils.extensions.progress import ProgressBar
from brickutils.extensions.schedules import ExponentialDecay, SharedVariableModifier
from brickutils.extensions.stopping import FinishAfter, FinishIfNoImprovementAfter
from brickutils.extensions.timing import Timestamp, Timing
from brickutils.training.extension import CompositeExtension, SimpleExtension, TrainingExtension

__all__ = [
    "CompositeExtension",
    "DataStreamMonitoring",
    "ExponentialDecay",
    "FinishAfter",
    "FinishIfNoImprovementAfter",
    "OnLogRecord",
    "Printing",
    "ProgressBar",
    "SharedVariableModifier",
    "SimpleExtension",
    "Timestamp",
    "Timing",
    "TrackTheBest",
    "TrainingDataMonitoring",
    "TrainingExtension",
]
