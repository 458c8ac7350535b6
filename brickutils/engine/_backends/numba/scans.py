"""Running a ``Scan``: a Python loop around the program of its step."""

import itertools
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply

from brickutils.engine._backends.idle_loops import without_steps
from brickutils.engine._types import Array

# A step may read only a little of a larger array.
_MAX_COPIED = 2**20


class _Trace:
    """The values of one output over time, in a buffer that may wrap around."""

    def __init__(self, buffer: Any, size: int, reads: Sequence[int], writes: Sequence[int]) -> None:
        self.buffer, self.size = buffer, size
        self.past = -min(0, *reads) if reads else 0
        self.reads, self.writes = ([tap + self.past for tap in taps] for taps in (reads, writes))

    def finished(self, done: int, planned: int) -> Array:
        """Return the buffer in order of time, without the steps that were not taken."""
        filled = done + self.past
        if filled > self.size:
            return np.roll(self.buffer, -filled, axis=0)
        self.buffer[filled:] = 0
        return self.buffer[: max(filled, self.size - (planned - done))]


def _contiguous(x: object) -> object:
    """Copy once what a kernel would copy in every step, such as transposed weights."""
    is_worth_it = isinstance(x, np.ndarray) and x.ndim > 1 and x.size <= _MAX_COPIED
    return np.ascontiguousarray(x) if is_worth_it else x


def looped(
    node: Apply, step: Callable[..., Sequence[Any]], destroyed: Container[int]
) -> Callable[..., Any]:
    """Return a function that computes the ``Scan`` node. No result of ``step`` may be a view.

    The outputs at the positions ``destroyed`` are written over their inputs.
    """
    info = node.op.info
    writes = [*info.mit_mot_out_slices, *[(0,)] * (info.n_mit_sot + info.n_sit_sot)]
    counts = [info.n_seqs, len(writes), info.n_untraced_sit_sot, info.n_nit_sot]
    edges = list(itertools.pairwise([0, *itertools.accumulate(counts), None]))
    unfed = node.outputs[len(writes) : len(writes) + info.n_nit_sot]

    def run(n_steps: Array, *operands: Any) -> list[Any]:
        sequences, buffers, carried, sizes, constants = (operands[a:b] for a, b in edges)
        planned, done = int(n_steps), 0
        if planned < 0 or any(len(sequence) < planned for sequence in sequences):
            lengths = [len(sequence) for sequence in sequences]
            raise ValueError(f"A loop cannot take {planned} steps over sequences of {lengths}.")
        if planned > 1:
            constants = tuple(map(_contiguous, constants))
        traces = [
            _Trace(x if i in destroyed and x.flags.writeable else x.copy(), len(x), *taps)
            for i, (x, *taps) in enumerate(zip(buffers, info.tap_array, writes, strict=True))
        ]
        reads = [(x, 0, planned) for x in sequences]
        reads += [(trace.buffer, tap, trace.size) for trace in traces for tap in trace.reads]
        collected = [_Trace(None, int(size), (), (0,)) for size in sizes]
        targets = [(trace, tap) for trace in (*traces, *collected) for tap in trace.writes]
        while done < planned:
            taps = [x[(done + tap) % size, ...] for x, tap, size in reads]
            values = step(*taps, *carried, *constants)
            for (trace, tap), value in zip(targets, values, strict=False):
                if trace.buffer is None:
                    trace.buffer = np.empty((trace.size, *value.shape), value.dtype)
                if value.shape != trace.buffer.shape[1:]:
                    raise ValueError(
                        f"An output of a loop changed from the shape {trace.buffer.shape[1:]} to "
                        f"{value.shape}. Give its initial value the shape that the step returns."
                    )
                trace.buffer[(done + tap) % trace.size] = value
            carried = tuple(values[len(targets) : len(targets) + len(carried)])
            done += 1
            if info.as_while and values[-1]:
                break
        for trace, output in zip(collected, unfed, strict=True):
            if trace.buffer is None:
                trace.buffer = np.empty((0,) * output.ndim, output.dtype)
        results = [trace.buffer for trace in traces[: info.n_mit_mot]]
        results += [t.finished(done, planned) for t in (*traces[info.n_mit_mot :], *collected)]
        return [*results, *carried]

    def scan(*inputs: Any) -> Any:
        results = run(*inputs) if inputs[0] else without_steps(node, run, inputs)
        return results if len(results) > 1 else results[0]

    return scan
