"""The Ops that hold a graph, and a loop's step as the ``inputs`` and ``outputs`` of its Op."""

import itertools
import weakref
from typing import Any

import pytensor.compile.builders
from pytensor.graph.op import Op
from pytensor.graph.utils import MetaType
from pytensor.scan import op as scan_op

from brickutils.compat._patching import Computed, Method, offer, wrap
from brickutils.compat._theano.graph.operations import OpFromGraph
from brickutils.engine._loops.loop import Loop, operation_of
from brickutils.engine._ops.recurrence.ops import Recurrence
from brickutils.engine._traversal import variables_of
from brickutils.engine._types import Variables
from brickutils.engine._variables import is_graph_input
from brickutils.engine._versions import step_of

_LOOP_OPS = scan_op.Scan, Recurrence
# An Op is copied, compared and hashed into the keys of programs, so it cannot hold its loop.
_loops: weakref.WeakValueDictionary[int, Loop] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_bare_steps: weakref.WeakKeyDictionary[Op, tuple[Variables, Variables]]
_bare_steps = weakref.WeakKeyDictionary()


class _CoversFusedLoops(MetaType):
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is Scan:
            return isinstance(instance, _LOOP_OPS)
        return super().__instancecheck__(instance)


class Scan(scan_op.Scan, metaclass=_CoversFusedLoops):
    """The Op of a loop. That of a fused loop counts as one."""


# Each with the attribute that holds its compiled function.
ops_with_inner_function = dict.fromkeys(
    [Scan, *_LOOP_OPS, OpFromGraph, pytensor.compile.builders.OpFromGraph], "fn"
)


def _step(op: Op) -> tuple[Variables, Variables]:
    """Return the step as it was written, or for a loop that PyTensor made, a bare copy."""
    for loop in list(_loops.values()):
        if op is operation_of(loop.results[0]).op or op is vars(loop).get("scan_op"):
            return _inputs_of(loop), _outputs_of(loop)
    if op not in _bare_steps:
        if not isinstance(op, scan_op.Scan):
            raise AttributeError(f"The results of {op} are gone, and its step with them.")
        _bare_steps[op] = step_of(op)
    inputs, outputs = _bare_steps[op]
    return list(inputs), list(outputs)


def _place(info: dict[str, Any] | None) -> int:
    """Theano put the states with several taps first, and last the outputs that are no states."""
    return 2 if info is None else int(info["taps"] == [-1])


def _inputs_of(loop: Loop) -> Variables:
    """Return the items, the earlier states, and what else the step needs data for."""
    places = [-1 for entry in loop.sequences for _ in entry["taps"]]
    places += [_place(info) for info in loop.outputs_info if info for _ in info["taps"]]
    own = sorted(zip(places, loop.placeholders, strict=True), key=lambda pair: pair[0])
    outer = [x for x in loop.invariants() if any(map(is_graph_input, variables_of([x])))]
    return [*(x for _, x in own), *outer]


def _outputs_of(loop: Loop) -> Variables:
    order = sorted(range(len(loop.outputs)), key=lambda i: _place(loop.outputs_info[i]))
    return [*(loop.outputs[i] for i in order), *loop.step[len(order) :]]


def _noting(claim_results: Method, loop: Loop) -> Loop:
    if loop.results:
        _loops[next(_numbers)] = loop
    return claim_results(loop)


def _unpickled(loop: Loop, state: dict[str, object]) -> None:
    vars(loop).update(state)
    if loop.results:
        _loops[next(_numbers)] = loop


def offer_steps() -> None:
    wrap(Loop, "claim_results", _noting)
    offer(Loop, __setstate__=_unpickled)
    for kind in _LOOP_OPS:
        offer(kind, inputs=Computed(lambda op: _step(op)[0]))
        offer(kind, outputs=Computed(lambda op: _step(op)[1]))
