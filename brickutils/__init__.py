"""Train and debug neural networks in the style of Blocks, on PyTensor.

This package offers the helpers and the everyday names. The rest is in its sub-packages.
"""

import importlib
from types import ModuleType

from brickutils import compat, debug
from brickutils._fitting.fitting import fit
from brickutils._fitting.inference import evaluate, predict
from brickutils._util.arguments import checkargs, rebind
from brickutils._util.collections import dedup, equizip, the
from brickutils._util.config import config
from brickutils._util.console import StdoutLines
from brickutils._util.scope import Scope
from brickutils.algorithms import GradientDescent
from brickutils.bricks.conv._sequences import get_conv_activation
from brickutils.bricks.conv3d import get_convolution_classes
from brickutils.engine import function, get_rng, grad, scan
from brickutils.engine._ops.expressions import batched_tensordot, rectify
from brickutils.engine._variables import shared_floatx
from brickutils.extensions import Checkpoint, ExponentialDecay, FinishAfter, Load, Resume
from brickutils.graph import (
    ComputationGraph,
    VariableFilter,
    all_bricks,
    annotated_by_a,
    apply_dropout,
    equal_computations,
    find,
    get_dropout_mask,
    get_path,
    toposort,
    uniqueify_names_last_resort,
    uniquify_names,
    without_dropout,
)
from brickutils.interchange import export_onnx
from brickutils.training import MainLoop, Model
from brickutils.training.checkpoints import load_parameters

__all__ = [
    "Checkpoint", "ComputationGraph", "ExponentialDecay", "FinishAfter", "GradientDescent", "Load",
    "MainLoop", "Model", "Resume", "Scope", "StdoutLines", "VariableFilter", "all_bricks",
    "annotated_by_a", "apply_dropout", "batched_tensordot", "checkargs", "compat", "config",
    "debug", "dedup", "equal_computations", "equizip", "evaluate", "export_onnx", "find", "fit",
    "function", "get_conv_activation", "get_convolution_classes", "get_dropout_mask", "get_path",
    "get_rng", "grad", "load_parameters", "predict", "rebind", "rectify", "scan", "shared_floatx",
    "the", "toposort", "uniqueify_names_last_resort", "uniquify_names", "without_dropout",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    """Import on first use the sub-packages that need an extra."""
    if name not in ("distributed", "prob"):
        raise AttributeError(f"module 'brickutils' has no attribute {name!r}")
    return importlib.import_module(f"brickutils.{name}")
