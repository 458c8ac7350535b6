"""Keeping the backward step of a loop as small as its forward step.

PyTensor has that step read the states that were stored, and to that end copies all of it once for
each parameter and each state. Importing this module has the copies share their nodes.
"""

import pytensor.scalar as ps
from pytensor.graph.basic import Variable, equal_computations
from pytensor.scan import op as scan
from pytensor.tensor.special import Softmax

from brickutils.engine._ops.routes import route_to, scalar_op_of
from brickutils.engine._record import DROPPED, Field
from brickutils.engine._traversal import nodes_of


class _Images(dict[Variable, Variable]):
    """What has become of each variable so far. A pickle or a copy has no use for that."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Images, ()


# On the variable that stands for a stored state.
_IMAGES: Field[_Images | None] = Field("images", None, surgery=DROPPED, cloning=DROPPED)


def forced_replace(out: Variable | None, x: Variable, y: Variable) -> Variable | None:
    """Return ``out`` with ``y`` in the place of all that computes the same as ``x``."""
    if out is None or _may_cancel(out, x):
        return out
    if (images := _IMAGES.of(y)) is None:
        _IMAGES.set(y, images := _Images({x: y}))
    for node in nodes_of([out], images):
        inputs = [images.get(operand, operand) for operand in node.inputs]
        rebuilt = node if inputs == list(node.inputs) else node.clone_with_new_inputs(inputs)
        may_match = x.owner and x.owner.op == node.op
        for old, new in zip(node.outputs, rebuilt.outputs, strict=True):
            images.setdefault(old, y if may_match and equal_computations([old], [x]) else new)
    return images.get(out, out)


def _may_cancel(out: Variable, x: Variable) -> bool:
    """Whether ``out`` may divide by a probability ``x``. Only a computed one can be cancelled."""
    # In a step, the 1 of ``1 - p`` is an input, so a route ends there.
    ends = [x, *(x.owner.inputs if isinstance(scalar_op_of(x), ps.Sub) else ())]
    is_probability = any(
        y.owner and isinstance(scalar_op_of(y) or y.owner.op, Softmax | ps.Sigmoid | ps.Exp)
        for end in ends
        for y in route_to(end)
    )
    return is_probability and any(
        isinstance(scalar_op_of(node.outputs[0]), ps.TrueDiv) for node in nodes_of([out])
    )


scan.forced_replace = forced_replace
