"""Which operation may write over an operand, such that a step is applied whole or not at all."""

from collections.abc import Container, Iterable
from enum import Enum, auto
from typing import NamedTuple

from pytensor.graph.basic import Apply, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from brickutils.engine._backends.numba.kernels.scalars import Fused, is_supported
from brickutils.engine._passes.matching import is_plain_addition
from brickutils.engine._passes.scheduling import roots_of
from brickutils.engine._types import Variables
from brickutils.engine._versions import WRITES, index_pattern


class When(Enum):
    """When a node overwrites."""

    # The operand is an intermediate result that nothing needs any more.
    AT_ONCE = auto()
    # The operand is a shared variable's. The kernel waits until nothing can fail.
    POSTPONED = auto()
    # The same, but the node first notes the little that it changes, which a failure puts back.
    NOTED = auto()


class Overwriting(NamedTuple):
    """``pairs`` has the position of the input that each of some outputs takes the place of."""

    pairs: dict[int, int]
    when: When = When.AT_ONCE


def plan(
    order: list[Apply],
    outputs: Variables,
    updates: dict[Variable, Variable],
    lazy: Container[Apply],
) -> dict[Apply, Overwriting]:
    """Return the nodes that overwrite. The ``lazy`` ones run late, or not at all."""
    roots = roots_of(order)

    def roots_among(variables: Iterable[Variable]) -> Variables:
        return [roots.get(x, x) for x in variables]

    kept = set(roots_among(outputs))
    kept.update(roots_among(x for node in order if node in lazy for x in node.inputs))
    # Where an Op does not say which input it is a view of, none of them is safe.
    kept.update(
        roots_among(
            node.inputs[i] for node in order for x in node.op.view_map.values() if x[1:] for i in x
        )
    )
    used = {x for node in order for x in node.inputs}
    last_use = {root: node for node in order for root in roots_among(node.inputs)}
    plans: dict[Apply, Overwriting] = {}
    # What a waiting kernel will read. They run in order, so the last of them chooses first.
    awaited: set[Variable] = set()
    for node in reversed(order):
        targets = node.inputs if _is_kernel(node) else node.inputs[: adds_rows(node)]
        if node in lazy or not used.isdisjoint(node.outputs):
            continue
        operands = roots_among(node.inputs)
        pairs = {
            node.outputs.index(updates[x]): i
            for i, x in enumerate(targets)
            if x in updates
            and updates[x].owner is node
            and _fits(x, updates[x])
            and x not in awaited
            and x not in kept
            and operands.count(x) == 1
        }
        if pairs:
            plans[node] = Overwriting(pairs, When.POSTPONED)
            awaited.update(operands)
    kept |= awaited
    # What a shared variable holds, or has been written over that.
    lasting = set(updates)
    for node in order:
        if node in lazy or node in plans or node.op.destroy_map:
            continue
        operands = roots_among(node.inputs)
        free = [
            i
            for i, root in enumerate(operands)
            if (root.owner or root in lasting)
            and root not in kept
            and last_use[root] is node
            and operands.count(root) == 1
        ]
        if isinstance(node.op, (*WRITES, RandomVariable)) and free[:1] == [0]:
            is_lasting = operands[0] in lasting
            plans[node] = Overwriting({0: 0}, When.NOTED if is_lasting else When.AT_ONCE)
            lasting.update(node.outputs[:is_lasting])
        elif pairs := _pairs(node, [i for i in free if operands[i] not in lasting]):
            plans[node] = Overwriting(pairs)
    return plans


def is_by_rows(node: Apply, indices: Variables) -> bool:
    """Whether a read or a write takes whole rows of reals, by one array of signed integers."""
    table = node.inputs[0]
    is_table = table.ndim > 1 and table.dtype in ("float32", "float64")
    is_plain = index_pattern(node.op) == (0,) and len(indices) == 1
    return is_table and is_plain and indices[0].dtype.startswith("int")


def adds_rows(node: Apply) -> bool:
    """Whether ``node`` adds to such rows."""
    if type(node.op) not in WRITES[1:] or not is_plain_addition(node.op):
        return False
    return is_by_rows(node, node.inputs[2:]) and node.inputs[0].dtype == node.inputs[1].dtype


def _is_kernel(node: Apply) -> bool:
    return (type(node.op) is Fused or is_supported(node)) and not all(node.outputs[0].broadcastable)


def _fits(x: Variable, result: Variable) -> bool:
    return (x.dtype, x.broadcastable) == (result.dtype, result.broadcastable)


def _pairs(node: Apply, free: list[int]) -> dict[int, int]:
    if isinstance(node.op, Scan):
        first = 1 + node.op.info.n_seqs
        return {i - first: i for i in free if 0 <= i - first < node.op.n_tap_outs}
    pairs: dict[int, int] = {}
    for j, result in enumerate(node.outputs if free and _is_kernel(node) else ()):
        fitting = (i for i in free if i not in pairs.values() and _fits(node.inputs[i], result))
        if (i := next(fitting, None)) is not None:
            pairs[j] = i
    return pairs
