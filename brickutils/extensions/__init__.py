"""What attaches to a main loop."""

from brickutils.debug._diagnosis.extension import Diagnosis
from brickutils.debug._layers import LayerMonitoring
from brickutils.debug._nonfinite.nan_guard import NanGuard
from brickutils.extensions._averaging import BatchNormalizationUpdates, ParameterAveraging
from brickutils.extensions._logs.files import CSVWriter, JSONLinesWriter
from brickutils.extensions._logs.plotting import Plot
from brickutils.extensions._logs.printing import Printing
from brickutils.extensions._logs.progress import ProgressBar
from brickutils.extensions._logs.tensorboard import TensorBoardWriter
from brickutils.extensions._logs.timing import Timestamp, Timing
from brickutils.extensions._monitoring import DataStreamMonitoring, TrainingDataMonitoring
from brickutils.extensions._saving.checkpoint import Checkpoint, SaveBest
from brickutils.extensions._saving.loading import Load, Resume
from brickutils.extensions._schedules.modifiers import SharedVariableModifier
from brickutils.extensions._schedules.rates import (
    CosineDecay,
    ExponentialDecay,
    LinearDecay,
    OneCycle,
    ReduceOnPlateau,
    StepDecay,
    WarmUp,
)
from brickutils.extensions._stopping.best import OnLogRecord, TrackTheBest
from brickutils.extensions._stopping.early_stopping import EarlyStopping
from brickutils.extensions._stopping.ending_on_best import EndOnBest
from brickutils.extensions._stopping.finishing import (
    FinishAfter,
    FinishAfterTime,
    FinishIfNoImprovementAfter,
)
from brickutils.training._loop.extension import TrainingExtension
from brickutils.training._loop.triggers import CompositeExtension, SimpleExtension

__all__ = [
    "BatchNormalizationUpdates", "CSVWriter", "Checkpoint", "CompositeExtension", "CosineDecay",
    "DataStreamMonitoring", "Diagnosis", "EarlyStopping", "EndOnBest", "ExponentialDecay",
    "FinishAfter", "FinishAfterTime", "FinishIfNoImprovementAfter", "JSONLinesWriter",
    "LayerMonitoring", "LinearDecay", "Load", "NanGuard", "OnLogRecord", "OneCycle",
    "ParameterAveraging", "Plot", "Printing", "ProgressBar", "ReduceOnPlateau", "Resume",
    "SaveBest", "SharedVariableModifier", "SimpleExtension", "StepDecay", "TensorBoardWriter",
    "Timestamp", "Timing", "TrackTheBest", "TrainingDataMonitoring", "TrainingExtension", "WarmUp",
]  # fmt: skip
