"""Annotated graphs: roles, paths, names, order, filters and surgery."""

from brickutils.graph._annotations import Annotation, add_annotation, annotated_by_a
from brickutils.graph._bn import (
    apply_batch_normalization,
    batch_normalization,
    get_batch_normalization_updates,
)
from brickutils.graph._computation import ComputationGraph, collect_parameters
from brickutils.graph._finding import VariableFilter, find
from brickutils.graph._modes import for_inference, for_training
from brickutils.graph._names import uniqueify_names_last_resort, uniquify_names
from brickutils.graph._noise import apply_dropout, apply_noise, get_dropout_mask, without_dropout
from brickutils.graph._order import equal_computations, toposort
from brickutils.graph._paths import all_bricks, get_path

__all__ = [
    "Annotation", "ComputationGraph", "VariableFilter", "add_annotation", "all_bricks",
    "annotated_by_a", "apply_batch_normalization", "apply_dropout", "apply_noise",
    "batch_normalization", "collect_parameters", "equal_computations", "find", "for_inference",
    "for_training", "get_batch_normalization_updates", "get_dropout_mask", "get_path", "toposort",
    "uniqueify_names_last_resort", "uniquify_names", "without_dropout",
]  # fmt: skip
