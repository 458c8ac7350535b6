"""The JAX form of ``Scan``. PyTensor's own would drop the checks inside, and cannot stop early."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from pytensor.graph.basic import Apply
from pytensor.scan.op import Scan

from brickutils.engine._backends.jax.residence import as_key
from brickutils.engine._backends.jax.tracing import Trace, Untraceable, Value, is_traced, lower


class _Carry(NamedTuple):
    """What a step hands to the next.

    Attributes:
        buffers: Arrays over all steps, of which each reads and writes a few rows, as gradients do.
        recent: For each state, its latest values, as far back as the step looks.
        untraced: States of which no history is kept, such as updated shared variables.
    """

    time: Value | np.int64
    status: Value
    stopped: Value | np.bool_
    buffers: list[Any]
    recent: list[Any]
    untraced: list[Any]


class _Loop:
    """A ``Scan`` with the values of its inputs."""

    def __init__(self, op: Scan, trace: Trace, inputs: Sequence[Any]) -> None:
        self.op, self.trace, inputs = op, trace, list(inputs)
        self.limit = int(trace.known(inputs[0]))
        self.sequences = [jnp.asarray(x) for x in op.outer_seqs(inputs)]
        if self.limit < 0 or any(len(x) < self.limit for x in self.sequences):
            lengths = [len(x) for x in self.sequences]
            raise ValueError(f"A loop cannot take {self.limit} steps over sequences of {lengths}.")
        self.invariants = op.outer_non_seqs(inputs)
        self.taps = op.info.mit_sot_in_slices + op.info.sit_sot_in_slices
        states = op.outer_mitsot(inputs) + op.outer_sitsot(inputs)
        # How many rows of each result the rest of the graph needs.
        self.kept = [*map(len, states), *(int(trace.known(n)) for n in op.outer_nitsot(inputs))]
        self.first = _Carry(
            np.int64(0),
            trace.status,
            np.False_,
            [jnp.asarray(x) for x in op.outer_mitmot(inputs)],
            [jnp.asarray(x)[: -min(taps)] for x, taps in zip(states, self.taps, strict=True)],
            [jnp.asarray(as_key(x)) for x in op.outer_untraced_sit_sot(inputs)],
        )

    def results(self) -> list[Any]:
        count = self._count() if self.op.info.as_while else self.limit
        items = [x[:count] for x in self.sequences]
        last, stacks = lax.scan(self._step, self.first, items, length=count)
        self.trace.status = last.status
        histories = []
        for i, (stack, kept) in enumerate(zip(stacks, self.kept, strict=True)):
            if i < len(self.taps):
                # XLA does not fill a stack that goes unused.
                enough = kept <= len(last.recent[i])
                stack = last.recent[i] if enough else jnp.concatenate([self.first.recent[i], stack])
            if kept > len(stack):
                # As in PyTensor: zeros for steps that a truncated gradient leaves out, and no
                # rows for those after an early stop.
                stack = jnp.pad(stack, [(0, kept - len(stack))] + [(0, 0)] * (stack.ndim - 1))
                histories.append(stack[: kept - (self.limit - count)])
            else:
                histories.append(stack[len(stack) - kept :])
        return [*last.buffers, *histories, *last.untraced]

    def _count(self) -> int:
        """Return how many steps it takes to stop. That decides shapes, so it is a run apart."""

        def advance(carry: _Carry) -> _Carry:
            following, _ = self._step(carry, [x[carry.time] for x in self.sequences])
            return following._replace(status=carry.status)

        def goes_on(carry: _Carry) -> Value | np.bool_:
            return (carry.time < self.limit) & ~carry.stopped

        return self.limit and int(
            self.trace.known(lax.while_loop(goes_on, advance, self.first).time)
        )

    def _step(self, carry: _Carry, items: list[Any]) -> tuple[_Carry, list[Any]]:
        op, info, time = self.op, self.op.info, carry.time
        arguments = list(items)
        for buffer, taps in zip(carry.buffers, info.normalized_mit_mot_in_slices, strict=True):
            arguments += [lax.dynamic_index_in_dim(buffer, time + t, keepdims=False) for t in taps]
        for recent, taps in zip(carry.recent, self.taps, strict=True):
            arguments += [recent[tap] for tap in taps]
        arguments += [*carry.untraced, *self.invariants]
        with self.trace.step(carry.status):
            values = self.trace.call(self.trace.optimized(op), arguments)
            status = self.trace.status
        results = (jnp.asarray(as_key(value)) for value in values)
        buffers = []
        for buffer, taps in zip(carry.buffers, info.normalized_mit_mot_out_slices, strict=True):
            for tap in taps:
                buffer = lax.dynamic_update_index_in_dim(
                    buffer, _row(next(results), buffer), time + tap, 0
                )
            buffers.append(buffer)
        states = [_row(next(results), recent) for recent in carry.recent]
        shifted = [
            jnp.concatenate([recent[1:], state[None]])
            for recent, state in zip(carry.recent, states, strict=True)
        ]
        others = [next(results) for _ in range(info.n_nit_sot)]
        untraced = [next(results).astype(old.dtype) for old in carry.untraced]
        if [x.shape for x in untraced] != [x.shape for x in carry.untraced]:
            raise Untraceable("a loop changes the shape of a variable from step to step")
        stopped = next(results).astype(bool) if info.as_while else carry.stopped
        return _Carry(time + 1, status, stopped, buffers, shifted, untraced), states + others


def _row(value: Value, rows: Value) -> Value:
    return jnp.broadcast_to(value.astype(rows.dtype), rows.shape[1:])


@lower.register(Scan)
def _scan(op: Scan, node: Apply, trace: Trace, *inputs: Any) -> list[Value]:
    loop = _Loop(op, trace, inputs)
    try:
        return loop.results()
    except Untraceable:
        # The shape that the step could not tell may follow from a number that it is given.
        loop.invariants = [
            trace.known(x) if is_traced(x) and x.dtype.kind in "iu" and x.size == 1 else x
            for x in loop.invariants
        ]
        return loop.results()
