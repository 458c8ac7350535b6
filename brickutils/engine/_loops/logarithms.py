"""Getting the logarithms of probabilities into a loop and out of it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import pytensor.scalar as ps
from pytensor.graph.basic import Apply, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.special import Softmax

from brickutils.engine._loops.loop import Loop, loop_of
from brickutils.engine._ops.logarithms import Log, from_logits, log_of
from brickutils.engine._ops.routes import route_to, scalar_op_of
from brickutils.engine._traversal import clone_with, nodes_of
from brickutils.engine._types import Variables


def stacked_logs(loop: Loop, index: int) -> list[Variable] | None:
    """Return ``log(p)`` and ``log(1 - p)`` over time for an output, if logits may lie behind it.

    They come from a longer copy of the loop, which makes the same draws.
    """
    p = loop.outputs[index]
    logs = [log_of(p, complement) for complement in (False, True)]
    items = loop.placeholders[: sum(len(entry["taps"]) for entry in loop.sequences)]
    if not logs[0].owner.op.steps and set(items).isdisjoint(route_to(p)):
        return None
    infos = [*loop.outputs_info, None, None]
    longer = replace(loop, outputs=[*loop.outputs, *logs], outputs_info=infos)
    return longer.build().results[len(loop.outputs) :][:2]


def with_logs_passed_in(loop: Loop) -> Loop:
    """Return ``loop`` with the logarithms of its step resolved, as a ``Scan`` cuts their routes.

    Probabilities that come from outside, as a sequence or whole, come with their logarithms.
    """
    dependents = loop.dependents()
    wholes = _wholes(loop)
    logs = {}
    for node in (x for x in nodes_of(loop.step) if x.outputs[0] in dependents):
        if isinstance(node.op, Log):
            logs[node.outputs[0]] = node.inputs[0], node.op.complement
        elif (taken := _plain_log(node)) and _crosses(
            taken[0], wholes, lambda x: x in wholes or x not in dependents
        ):
            logs[node.outputs[0]] = taken
    if not logs:
        return loop
    sequences = list(loop.sequences)
    sources = [{**entry, "tap": tap} for entry in sequences for tap in entry["taps"]]
    items = dict(zip(loop.placeholders, sources, strict=False))
    added: list[Variable] = []

    def from_outside(x: Variable, complement: bool) -> Variable:
        if x not in items:
            return log_of(x, complement)
        whole, taps = log_of(items[x]["input"], complement), items[x]["taps"]
        sequences.append({"input": whole, "taps": taps})
        added.extend(whole[0].type() for _ in taps)
        return added[taps.index(items[x]["tap"]) - len(taps)]

    images = {}
    for result, (p, complement) in logs.items():
        found = from_logits(
            p, complement, lambda x: x in items or x not in dependents, from_outside
        )
        images[result] = Log(complement)(p) if found is None else found
    step = iter(clone_with(loop.step, images))
    return replace(
        loop,
        sequences=sequences,
        placeholders=[*items, *added, *loop.placeholders[len(items) :]],
        outputs=[next(step) for _ in loop.outputs],
        updates={target: next(step) for target in loop.updates},
        condition=next(step, None),
    )


def logs_after_loops(outputs: Variables, wanted: Collection[Variable]) -> dict[Variable, Variable]:
    """Return a `Log` for each plain logarithm whose logits lie in a loop, out of a pass's sight.

    None of them bypasses a variable that is ``wanted``.
    """
    found = {}
    for node in nodes_of(outputs):
        if (taken := _plain_log(node)) and _crosses(taken[0], {}):
            route = [node.out, node.inputs[0], *route_to(taken[0])]
            if not any(x in wanted for x in route if x.owner):
                found[node.out] = log_of(*taken)
    return found


def _plain_log(node: Apply) -> tuple[Variable, bool] | None:
    """Return ``p``, and whether it is the complement, for ``log(p)`` and for ``log1p(-p)``."""
    kind = scalar_op_of(node.outputs[0])
    if not isinstance(kind, ps.Log | ps.Log1p) or (x := node.inputs[0]).type != node.out.type:
        return None
    if isinstance(kind, ps.Log):
        return x, False
    return (x.owner.inputs[0], True) if isinstance(scalar_op_of(x), ps.Neg) else None


def _wholes(loop: Loop) -> dict[Variable, Variable]:
    """Return the sequence of each item of a step."""
    inputs = [entry["input"] for entry in loop.sequences for _ in entry["taps"]]
    return dict(zip(loop.placeholders, inputs, strict=False))


def _crosses(
    p: Variable,
    wholes: Mapping[Variable, Variable],
    is_outside: Callable[[Variable], bool] = lambda x: False,
) -> bool:
    """Whether logits lie behind ``p``, on the other side of a loop's edge."""

    def is_edge(x: Variable) -> object:
        return is_outside(x) or loop_of(x) or (x.owner and isinstance(x.owner.op, Scan))

    return any(_has_logits(x, wholes) for x in route_to(p, is_edge) if is_edge(x))


def _has_logits(p: Variable, wholes: Mapping[Variable, Variable]) -> bool:
    def gives(x: Variable) -> bool:
        if x in wholes:
            return _has_logits(wholes[x], wholes)
        if loop := loop_of(x):
            inside = loop.outputs[loop.results.index(x) :][:1]
            return any(_has_logits(y, {**wholes, **_wholes(loop)}) for y in inside)
        if x.owner and isinstance(x.owner.op, Scan):
            return from_logits(x, False) is not None
        return bool(x.owner) and isinstance(scalar_op_of(x) or x.owner.op, Softmax | ps.Sigmoid)

    return any(map(gives, route_to(p, loop_of)))
