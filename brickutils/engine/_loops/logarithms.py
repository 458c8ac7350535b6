"""Getting the logarithms of probabilities into a loop and out of it."""

from dataclasses import replace

from pytensor.graph.basic import Variable

from brickutils.engine._loops.loop import Loop
from brickutils.engine._ops.logarithms import Log, from_logits, log_of
from brickutils.engine._ops.routes import route_to
from brickutils.engine._traversal import clone_with, nodes_of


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
    """Return ``loop`` with each `Log` of its step resolved, as a ``Scan`` would cut their routes.

    Probabilities that come from outside, as a sequence or whole, come with their logarithms.
    """
    dependents = loop.dependents()
    logs = [x for x in nodes_of(loop.step) if isinstance(x.op, Log) and x.outputs[0] in dependents]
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
    for node in logs:
        p, complement = node.inputs[0], node.op.complement
        found = from_logits(
            p, complement, lambda x: x in items or x not in dependents, from_outside
        )
        images[node.outputs[0]] = Log(complement)(p) if found is None else found
    step = iter(clone_with(loop.step, images))
    return replace(
        loop,
        sequences=sequences,
        placeholders=[*items, *added, *loop.placeholders[len(items) :]],
        outputs=[next(step) for _ in loop.outputs],
        updates={target: next(step) for target in loop.updates},
        condition=next(step, None),
    )
