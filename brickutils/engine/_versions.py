"""What differs between the supported versions of PyTensor, where an Op cannot hide it."""

from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace
from pytensor.scan.op import Scan
from pytensor.tensor.special import LogSoftmax, Softmax

__all__ = ["IfElse", "step_of"]


def step_of(op: Scan) -> tuple[list[Variable], list[Variable]]:
    """Return the inputs and the outputs of a new copy of a loop's step."""
    inputs = [x.type() for x in op.inner_inputs]
    given = dict(zip(op.inner_inputs, inputs, strict=True))
    # PyTensor 3.0 does not freeze the step.
    frozen = hasattr(op.fgraph, "bind")
    return inputs, list(op.fgraph.bind(given) if frozen else clone_replace(op.inner_outputs, given))


def _same_shape(op: Any, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
    """PyTensor 3.0 would copy the whole graph behind the shape of a softmax's input.

    In a loop with attention, the copies are then copied, and compiling does not end.
    """
    return [shapes[0]]


_scan_pullback = Scan.pullback


def _pullback_until(op: Scan, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
    """PyTensor 3.0 counts the initial states of a loop with ``until`` among the steps that it ran.

    It then reads the sequences that much too late. So they get as many idle rows in front.
    """
    info = op.info
    taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
    if not (info.as_while and info.n_seqs and taps):
        return _scan_pullback(op, inputs, outputs, cotangents)
    idle, end = -min(taps[0]), 1 + info.n_seqs
    padded = [pt.concatenate([x[:1]] * idle + [x]) for x in inputs[1:end]]
    found = _scan_pullback(op, [inputs[0] + idle, *padded, *inputs[end:]], outputs, cotangents)
    for i in range(1, end + len(taps)):
        if isinstance(found[i].type, pt.TensorType):
            found[i] = found[i][idle:] if i < end else found[i][:-idle]
    return found


if pytensor.__version__.startswith("3.0."):
    Softmax.infer_shape = LogSoftmax.infer_shape = _same_shape
    Scan.pullback = _pullback_until

try:
    from pytensor.conditional.op import IfElse
except ModuleNotFoundError:  # PyTensor 3.0
    from pytensor.ifelse import IfElse
