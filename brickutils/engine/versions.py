"""What differs between the supported versions of PyTensor, where an Op cannot hide it."""

from typing import Any

import pytensor
from pytensor.tensor.special import LogSoftmax, Softmax

__all__ = ["IfElse"]


def _same_shape(op: Any, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
    return [shapes[0]]


if pytensor.__version__.startswith("3.0."):
    # These would copy the whole graph behind their input's shape. In a loop with attention, the
    # copies are then copied, and compiling does not end.
    Softmax.infer_shape = LogSoftmax.infer_shape = _same_shape

try:
    from pytensor.conditional.op import IfElse
except ModuleNotFoundError:  # PyTensor 3.0
    from pytensor.ifelse import IfElse
