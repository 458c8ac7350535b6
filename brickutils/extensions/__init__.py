"""What attaches to a main loop."""

from brickutils.debug.layers import LayerMonitoring
from brickutils.debug.nan_guard import NanGuard
from brickutils.extensions.averaging import ParameterAveraging
from brickutils.extensions.batch_norm import BatchNormalizationUpdates
from brickutils.extensions.best import OnLogRecord, TrackTheBest
from brickutils.extensions.early_stopping import EarlyStopping
from brickutils.extensions.loading import Load, Resume
from brickutils.extensions.log_files import CSVWriter, JSONLinesWriter
from brickutils.extensions.modifiers import SharedVariableModifier
from brickutils.extensions.plotting import Plot
from brickutils.extensions.printing import Printing
from brickutils.extensions.progress import ProgressBar
from brickutils.extensions.saving import Checkpoint, SaveBest
from brickutils.extensions.schedules import (
    CosineDecay,
    ExponentialDecay,
    LinearDecay,
    ReduceOnPlateau,
    StepDecay,
    WarmUp,
)
from brickutils.extensions.stopping import FinishAfter, FinishIfNoImprovementAfter
from brickutils.extensions.tensorboard import TensorBoardWriter
from brickutils.extensions.timing import Timestamp, Timing
from brickutils.training.extension import CompositeExtension, SimpleExtension, TrainingExtension
from brickutils.training.monitoring import DataStreamMonitoring, TrainingDataMonitoring

__all__ = [
    "BatchNormalizationUpdates",
    "CSVWriter",
    "Checkpoint",
    "CompositeExtension",
    "CosineDecay",
    "DataStreamMonitoring",
    "EarlyStopping",
    "ExponentialDecay",
    "FinishAfter",
    "FinishIfNoImprovementAfter",
    "JSONLinesWriter",
    "LayerMonitoring",
    "LinearDecay",
    "Load",
    "NanGuard",
    "OnLogRecord",
    "ParameterAveraging",
    "Plot",
    "Printing",
    "ProgressBar",
    "ReduceOnPlateau",
    "Resume",
    "SaveBest",
    "SharedVariableModifier",
    "SimpleExtension",
    "StepDecay",
    "TensorBoardWriter",
    "Timestamp",
    "Timing",
    "TrackTheBest",
    "TrainingDataMonitoring",
    "TrainingExtension",
    "WarmUp",
]
