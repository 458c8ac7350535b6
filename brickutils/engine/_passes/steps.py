"""A ``Scan`` node taken apart, so that a pass can add and drop its inputs and outputs."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from pytensor.graph.basic import Apply, Variable
from pytensor.scan.op import Scan, ScanInfo

from brickutils.engine._types import Variables
from brickutils.engine._versions import step_of

# In the order of a Scan's outputs.
BUFFER, DELAYED, STATE, STACK, CARRIED = range(5)


@dataclass(eq=False)
class Lane:
    """One output of a loop.

    Attributes:
        kind: A `BUFFER` is read and written at several rows, as by a gradient. A `DELAYED` state is
            read further back than a `STATE`. A `STACK` is never read, and of what is `CARRIED` only
            the last value is kept.
        start: The array to fill; for a stack its length, and for what is carried its first value.
        reads, writes: The variables of the step, at ``read_taps`` and ``write_taps``.
        result: The output, of which only the type counts when the loop is built.
    """

    kind: int
    start: Variable
    reads: Variables
    writes: Variables
    result: Variable
    read_taps: tuple[int, ...] = ()
    write_taps: tuple[int, ...] = ()


@dataclass
class Steps:
    """A loop. ``sequences`` and ``invariants`` map variables of the step to those outside."""

    op: Scan
    count: Variable
    sequences: dict[Variable, Variable]
    invariants: dict[Variable, Variable]
    lanes: list[Lane] = field(default_factory=list)
    # The condition to stop at, if there is one.
    endings: Variables = field(default_factory=list)

    @classmethod
    def of(cls, node: Apply) -> Self:
        """Take a loop apart, with a new copy of its step."""
        op, info = node.op, node.op.info
        reads, writes = map(iter, step_of(op))
        count, *rest = node.inputs
        outer, results = iter(rest), node.outputs
        steps = cls(op, count, {next(reads): next(outer) for _ in range(info.n_seqs)}, {})
        layout = [
            (BUFFER, *taps)
            for taps in zip(info.mit_mot_in_slices, info.mit_mot_out_slices, strict=True)
        ]
        layout += [(DELAYED, taps, (0,)) for taps in info.mit_sot_in_slices]
        layout += [(STATE, taps, (0,)) for taps in info.sit_sot_in_slices]
        layout += [(STACK, (), (0,))] * info.n_nit_sot
        layout += [(CARRIED, (-1,), (0,))] * info.n_untraced_sit_sot
        for (kind, read_taps, write_taps), result in zip(layout, results, strict=True):
            ends = [
                list(islice(*side)) for side in ((reads, len(read_taps)), (writes, len(write_taps)))
            ]
            steps.lanes.append(
                Lane(kind, count, ends[0], ends[1], result, tuple(read_taps), tuple(write_taps))
            )
        for lane in steps._by_start():
            lane.start = next(outer)
        steps.invariants, steps.endings = dict(zip(reads, outer, strict=True)), list(writes)
        return steps

    @property
    def outputs(self) -> Variables:
        """All that one step computes."""
        return [*(x for lane in self.lanes for x in lane.writes), *self.endings]

    @outputs.setter
    def outputs(self, values: Variables) -> None:
        rest = iter(values)
        for lane in self.lanes:
            lane.writes = list(islice(rest, len(lane.writes)))
        self.endings = list(rest)

    def built(self) -> dict[Lane, Variable]:
        """Return the result of each lane in a new ``Scan``."""
        self.lanes.sort(key=lambda lane: lane.kind)
        kinds = [[lane for lane in self.lanes if lane.kind == kind] for kind in range(5)]
        info = ScanInfo(
            len(self.sequences),
            tuple(lane.read_taps for lane in kinds[BUFFER]),
            tuple(lane.write_taps for lane in kinds[BUFFER]),
            tuple(lane.read_taps for lane in kinds[DELAYED]),
            tuple(lane.read_taps for lane in kinds[STATE]),
            len(kinds[STACK]),
            len(kinds[CARRIED]),
            len(self.invariants),
            bool(self.endings),
        )
        reads = [*self.sequences, *(x for lane in self.lanes for x in lane.reads), *self.invariants]
        op = Scan(
            reads,
            self.outputs,
            info,
            mode=self.op.mode,
            name=self.op.name,
            allow_gc=self.op.allow_gc,
        )
        starts = [lane.start for lane in self._by_start()]
        inputs = [self.count, *self.sequences.values(), *starts, *self.invariants.values()]
        node = Apply(op, op.make_node(*inputs).inputs, [lane.result.type() for lane in self.lanes])
        return dict(zip(self.lanes, node.outputs, strict=True))

    def _by_start(self) -> list[Lane]:
        """Among the inputs, the lengths of the stacks come last."""
        return sorted(self.lanes, key=lambda lane: lane.kind == STACK)
