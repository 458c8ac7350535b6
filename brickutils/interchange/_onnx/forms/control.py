"""The forms of ``scan`` and ``ifelse``, which become graphs inside the graph."""

from collections.abc import Iterator

from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.scan.op import Scan

from brickutils.engine._passes.branches import branches_of, unconditional
from brickutils.engine._passes.steps import BUFFER, CARRIED, DELAYED, STACK, STATE, Lane, Steps
from brickutils.engine._traversal import nodes_of
from brickutils.engine._types import Variables
from brickutils.engine._versions import IfElse
from brickutils.interchange._onnx.forms.indexing import LAST
from brickutils.interchange._onnx.writer import Graph, Value, Writer, eager_inputs, lower


@eager_inputs.register(IfElse)
def _condition(op: Op, node: Apply) -> Variables:
    return node.inputs[:1]


@lower.register(IfElse)
def _if(op: Op, node: Apply, writer: Writer, condition: Value) -> list[Value]:
    sides = branches_of(node)
    yes, no = (unconditional(nodes_of(side, writer.values), side) for side in sides)
    # What both need is written once. Otherwise a chain of them would double at each link.
    shared = set(no)
    writer.compute([x.outputs[0] for x in yes if x in shared])

    def branch(name: str, side: Variables) -> Graph:
        def build() -> Iterator[tuple[Value, int]]:
            for value, x in zip(writer.compute(side), node.outputs, strict=True):
                yield value.cast(x.dtype), x.ndim

        return writer.inner(name, build)

    return writer.several(
        "If",
        [condition.cast("bool")],
        [x.dtype for x in node.outputs],
        then_branch=branch("then", sides[0]),
        else_branch=branch("else", sides[1]),
    )


def _rows(x: Value, start: Value | int, stop: Value | int) -> Value:
    return x.then("Slice", x.writer.vector([start]), x.writer.vector([stop]), [0])


class _Loop:
    """A ``Scan`` as a ``Loop``, which carries values from step to step and stacks others."""

    def __init__(self, node: Apply, writer: Writer) -> None:
        self.steps, self.writer = Steps.of(node), writer
        self.lanes = self.steps.lanes
        self.limit = writer.compute([self.steps.count])[0].cast("int64")
        self.starts = {lane: writer.compute([lane.start])[0] for lane in self.lanes}
        # Each lane's values before the first step. A state has one for each row that it looks back.
        self.carried: dict[Lane, list[Value]] = {}
        for lane, start in self.starts.items():
            if lane.kind in (DELAYED, STATE):
                self.carried[lane] = [start.then("Gather", i) for i in range(-min(lane.read_taps))]
            elif lane.kind != STACK:
                self.carried[lane] = [start]
        self.stacked = [lane for lane in self.lanes if lane.kind in (DELAYED, STATE, STACK)]

    def results(self) -> list[Value]:
        writer = self.writer
        firsts = [x for values in self.carried.values() for x in values]
        outputs = writer.several(
            "Loop",
            [self.limit, writer.value(True, "bool"), *firsts],
            [*(x.dtype for x in firsts), *(lane.result.dtype for lane in self.stacked)],
            body=writer.inner("step", self._step),
        )
        rest = iter(outputs)
        found = {lane: [next(rest) for _ in values][-1] for lane, values in self.carried.items()}
        found |= {lane: self._history(lane, next(rest)) for lane in self.stacked}
        return [found[lane] for lane in self.lanes]

    def _rank(self, lane: Lane) -> int:
        return getattr(lane.result.type, "ndim", 0) - (lane.kind not in (BUFFER, CARRIED))

    def _step(self) -> Iterator[tuple[Value, int]]:
        writer, steps = self.writer, self.steps
        time = writer.take_in(writer.named("time"), "int64", [])
        goes_on = writer.take_in(writer.named("goes_on"), "bool", [])
        for inner, outer in steps.invariants.items():
            writer.values[inner] = writer.compute([outer])[0]
        for inner, outer in steps.sequences.items():
            writer.values[inner] = writer.compute([outer])[0].then("Gather", time)
        held: dict[Lane, list[Value]] = {}
        for lane, firsts in self.carried.items():
            dims = [None] * self._rank(lane)
            held[lane] = [writer.take_in(writer.named("state"), x.dtype, dims) for x in firsts]
            for x, tap in zip(lane.reads, lane.read_taps, strict=True):
                writer.values[x] = (
                    held[lane][0].then("Gather", time + (tap - min(0, *lane.read_taps)))
                    if lane.kind == BUFFER
                    else held[lane][tap]
                )
        writer.compute(steps.outputs)
        new = {
            lane: [
                x.cast(getattr(lane.result, "dtype", x.dtype)) for x in writer.compute(lane.writes)
            ]
            for lane in self.lanes
        }
        yield ~writer.compute(steps.endings)[0].cast("bool") if steps.endings else goes_on, 0
        for lane, values in held.items():
            if lane.kind == BUFFER:
                (buffer,) = values
                for row, tap in zip(new[lane], lane.write_taps, strict=True):
                    place = (time + (tap - min(0, *lane.read_taps))).reshape([1])
                    row = row.then("Expand", buffer.then("Shape", start=1))
                    buffer = buffer.then("ScatterND", place, row)
                yield buffer, self._rank(lane)
            else:
                yield from ((x, self._rank(lane)) for x in [*values[1:], *new[lane]])
        yield from ((new[lane][0], self._rank(lane)) for lane in self.stacked)

    def _history(self, lane: Lane, stack: Value) -> Value:
        """Return the rows that ``Scan`` would: the last ones, as many as it was given room for."""
        writer, start, count = self.writer, self.starts[lane], stack.size(0)
        room = start.cast("int64") if lane.kind == STACK else start.size(0)
        if lane.kind != STACK:
            # After no step at all, the stack does not know the shape of a row.
            shape = writer.vector([count]).then("Concat", start.then("Shape", start=1), axis=0)
            before = _rows(start, 0, len(self.carried[lane]))
            stack = before.then("Concat", stack.reshape(shape), axis=0)
        # Zeros for the steps that a truncated gradient leaves out, but none for an early stop.
        extra = stack.size(0) - room
        missing = -extra - (self.limit - count)
        ends = [0] * self._rank(lane)
        pads = writer.vector([0, *ends, (missing > 0).where(missing, 0), *ends])
        return _rows(stack, (extra > 0).where(extra, 0), LAST).then("Pad", pads)


@lower.register(Scan)
def _scan(op: Scan, node: Apply, writer: Writer, *inputs: Value) -> list[Value]:
    return _Loop(node, writer).results()
