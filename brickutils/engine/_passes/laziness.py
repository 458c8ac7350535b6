"""Moving work back into the branch of an ``ifelse`` that it belongs to."""

import dataclasses
from collections.abc import Mapping

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.printing import Print
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Reshape, SpecifyShape

from brickutils.engine._passes.branches import branches_of, unconditional
from brickutils.engine._passes.matching import VIEWS, is_zero, kind_of
from brickutils.engine._passes.rewriting import Rewriter, of_arrays, rewritten
from brickutils.engine._traversal import clone_with, nodes_of, users_of
from brickutils.engine._types import Variables
from brickutils.engine._versions import READS, WRITES, IfElse, step_of

# The position of the operand whose zeros give zeros; None for any.
_LINEAR_IN = {ps.Mul: None, ps.Second: 1} | dict.fromkeys(
    [ps.TrueDiv, ps.Neg, ps.Cast, Sum, *VIEWS], 0
)
# These can fail or print, and like the next they cost little to repeat in each step.
_NOTICEABLE = (*READS, Reshape, SpecifyShape, CheckAndRaise, Print)
_QUIET = (Elemwise, DimShuffle, ScalarFromTensor)


def kept_in_branches(outputs: Variables) -> Variables:
    """Undo what gradients and loops do to an ``ifelse``.

    A gradient passes zeros through the branch that was not taken, where an index may be out of
    range or a slope infinite. A loop is given, computed beforehand, what is the same in each step.
    """
    order = nodes_of(outputs)
    if any(isinstance(node.op, Scan) and _has_branches(node.op) for node in order):
        users = users_of(order, outputs)
        outputs = Rewriter(opening=lambda node: _returned_to_step(node, users))(outputs)
    if any(isinstance(node.op, IfElse) for node in order):
        outputs = rewritten(outputs, of_arrays(_skipping_zeros))
    return outputs


def _has_branches(op: Scan) -> bool:
    return any(isinstance(inner.op, IfElse) for inner in op.fgraph.apply_nodes)


def _sides(x: Variable) -> tuple[Variable, list[Variable], int] | None:
    """If ``x`` is zero on one side of an ``ifelse``: the condition, both sides, and which."""
    if not (x.owner and isinstance(x.owner.op, IfElse)):
        return None
    sides = [branch[x.index] for branch in branches_of(x.owner)]
    zeros = [i for i, side in enumerate(sides) if is_zero(side)]
    return (x.owner.inputs[0], sides, zeros[0]) if zeros else None


def _skipping_zeros(x: Variable) -> Variable | None:
    kind, node = kind_of(x), x.owner
    if not x.dtype.startswith("float"):
        return None
    found = [_sides(y) for y in node.inputs]
    adds = kind in WRITES and not node.op.set_instead_of_inc
    if kind in (ps.Add, ps.Sub) and found[0] and all(y and y[::2] == found[0][::2] for y in found):
        chosen = range(len(found))
    elif adds or kind in _LINEAR_IN:
        position = 1 if adds else _LINEAR_IN[kind]
        first = next((i for i, y in enumerate(found) if y and position in (None, i)), None)
        if first is None:
            return None
        chosen = range(first, first + 1)
    else:
        return None
    choices = {i: y for i in chosen if (y := found[i])}
    condition, _, zero = choices[chosen[0]]
    results = [
        node.op(*(choices[i][1][side] if i in choices else y for i, y in enumerate(node.inputs)))
        for side in (0, 1)
    ]
    results[zero] = node.inputs[0] if adds else pt.zeros_like(results[zero])
    if any(result.broadcastable != x.broadcastable for result in results):
        return None
    return IfElse(1)(condition, *results)


def _returned_to_step(
    node: Apply, users_by_variable: Mapping[Variable, list[Apply | None]]
) -> Variables | None:
    op = node.op
    if not (isinstance(op, Scan) and node.outputs[0] in users_by_variable and _has_branches(op)):
        return None
    inputs, outputs = step_of(op)
    eager = unconditional(nodes_of(outputs), outputs)
    needed = {x for y in eager for x in (y.inputs[:1] if isinstance(y.op, IfElse) else y.inputs)}
    given = dict(zip(op.inner_non_seqs(inputs), op.outer_non_seqs(node.inputs), strict=True))
    idle = {x: value for x, value in given.items() if x not in needed and x not in outputs}
    moved: set[Apply] = set()
    for before in reversed(nodes_of(idle.values())):
        users = (user for x in before.outputs for user in users_by_variable[x])
        is_cheap = isinstance(before.op, (*_NOTICEABLE, *_QUIET))
        if is_cheap and all(
            user in moved or (user and isinstance(user.op, Scan)) for user in users
        ):
            moved.add(before)
    if not any(isinstance(before.op, _NOTICEABLE) for before in moved):
        return None
    idle = {x: value for x, value in idle.items() if value.owner in moved}
    order = [before for before in nodes_of(idle.values()) if before in moved]
    sources = [x for before in order for x in before.inputs if x.owner not in moved]
    if not all(isinstance(x.type, pt.TensorType) or isinstance(x, Constant) for x in sources):
        return None
    images = {x: x.type() for x in sources if not isinstance(x, Constant)}
    given = {x: y for x, y in given.items() if x not in idle} | {x: y for y, x in images.items()}
    for before in order:
        copy = before.clone_with_new_inputs([images.get(x, x) for x in before.inputs])
        images.update(zip(before.outputs, copy.outputs, strict=True))
    count = op.info.n_non_seqs
    loop = Scan(
        [*inputs[:-count], *given],
        clone_with(outputs, {x: images[value] for x, value in idle.items()}),
        dataclasses.replace(op.info, n_non_seqs=len(given)),
        mode=op.mode,
        truncate_gradient=op.truncate_gradient,
        name=op.name,
    )
    return loop(*node.inputs[:-count], *given.values(), return_list=True)
