"""Logarithms of probabilities, computed from the logits behind them.

A saturated probability has rounded to 0 or 1, and its logarithm is lost. So `log_of` takes the
logarithm at the softmax or the sigmoid, and sends it along the route that the probabilities took.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.replace import _vectorize_node
from pytensor.printing import Print
from pytensor.scan.op import Scan
from pytensor.tensor.special import Softmax

from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.engine._loops.loop import loop_of
from brickutils.engine._ops.bare_scans import stacked_beside
from brickutils.engine._ops.routes import is_one_minus, moved_inputs, route_to, scalar_op_of
from brickutils.engine._ops.shortcuts import Shortcut
from brickutils.engine._traversal import behind_copies, nodes_of
from brickutils.engine._types import Sizes, TensorLike, Variables
from brickutils.engine._versions import without_graph

# The variables that a gradient may not bypass.
_wanted: ContextVar[frozenset[Variable]] = ContextVar("wanted", default=frozenset())


class Log(Shortcut):
    """``log(p)``, or with ``complement`` ``log(1 - p)``. Where it is not used, ``p`` may be 0.

    After ``p`` may come the same value as computed from the logits, and all that the route from
    those depends on. ``p`` stays in the graph, to be found and replaced. Once it has been, the
    route is no longer the one in ``steps``, and ``p`` counts.
    """

    __props__ = ("complement", "steps")

    def __init__(self, complement: bool, steps: tuple[str, ...] = ()) -> None:
        self.complement, self.steps = complement, steps

    def __str__(self) -> str:
        return "Log{1 - p}" if self.complement else "Log"

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        p = inputs[0]
        if self._is_intact(inputs):
            return [inputs[1]]
        plain = pt.log1p(-p) if self.complement else pt.log(p)
        if not self.steps:
            return [plain]
        # The route may also have been written out or rewritten, and still give the same.
        logs, limits = inputs[1], np.finfo(p.dtype)
        expected = -pt.expm1(logs) if self.complement else pt.exp(logs)
        return [pt.switch(abs(expected - p) <= 1024 * limits.eps * p + limits.tiny, logs, plain)]

    @without_graph
    def infer_shape(self, node: Apply, shapes: list[Sizes]) -> list[Sizes]:
        return [shapes[0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        source = self._differentiated(node.inputs)
        return [[i == source] for i in range(len(node.inputs))]

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        (slope,), source = cotangents, self._differentiated(inputs)
        if source == 0:
            p = 1 - inputs[0] if self.complement else inputs[0]
            slope = slope / pt.switch(pt.eq(p, 0) & pt.eq(slope, 0), as_dtype(1, p.dtype), p)
            slope = -slope if self.complement else slope
        return [slope if i == source else DisconnectedType()() for i in range(len(inputs))]

    def _differentiated(self, inputs: Sequence[Variable]) -> int:
        return int(self._is_intact(inputs) and _wanted.get().isdisjoint(route_to(inputs[0])))

    def _is_intact(self, inputs: Sequence[Variable]) -> bool:
        if not self.steps:
            return False
        steps, operands = _described(inputs[0])
        return steps == self.steps and all(map(_is_same, operands, inputs[2:]))


def log_of(p: TensorLike, complement: bool = False) -> Variable:
    """Return ``log(p)``, or ``log(1 - p)``, from the logits if a softmax or a sigmoid gave ``p``.

    >>> from brickutils import function
    >>> x = pt.vector("x")
    >>> function([x], log_of(pt.sigmoid(x)[::-1]))([-1000.0, -2000.0])
    array([-2000., -1000.])
    """
    p = pt.as_tensor_variable(p)
    p = as_dtype(p, float_dtype(p))
    if (logs := from_logits(p, complement)) is None:
        return Log(complement)(p)
    steps, operands = _described(p)
    return Log(complement, steps)(p, logs, *operands)


def from_logits(
    p: Variable,
    complement: bool,
    is_known: Callable[[Variable], bool] = lambda x: False,
    known_log: Callable[[Variable, bool], Variable] = log_of,
) -> Variable | None:
    """Return the logarithm without ``p``, or ``None`` if there are no logits behind it.

    The search also ends at each variable that `is_known`, whose logarithm `known_log` gives.
    """
    route = route_to(p, lambda x: is_known(x) or loop_of(x))
    needed: dict[Variable, dict[bool, None]] = {x: {} for x in route}
    needed[p][complement] = None
    for x in reversed(route):
        for i in () if is_known(x) or loop_of(x) else moved_inputs(x):
            needed[x.owner.inputs[i]].update({side != is_one_minus(x): None for side in needed[x]})
    logs: dict[tuple[Variable, bool], Variable | None] = {}
    for x in route:
        for side in needed[x]:
            logs[x, side] = known_log(x, side) if is_known(x) else _log_at(x, side, logs)
    found = logs[p, complement]
    return None if found is None else p.type.filter_variable(found)


def _log_at(x: Variable, complement: bool, earlier: dict[Any, Any]) -> Variable | None:
    node = x.owner
    if loop := loop_of(x):
        return loop.logs_of(x, complement)
    if node and isinstance(node.op, Scan):
        return stacked_beside(x, lambda inner: from_logits(inner, complement))
    if isinstance(scalar_op_of(x), ps.math.Sigmoid):
        logits = as_dtype(node.inputs[0], x.dtype)
        return -pt.softplus(logits if complement else -logits)
    if node and isinstance(node.op, Softmax):
        logs = pt.special.log_softmax(node.inputs[0], axis=node.op.axis)
        return _of_the_others(logs, node.op.axis) if complement else logs
    parts = {i: earlier[node.inputs[i], complement != is_one_minus(x)] for i in moved_inputs(x)}
    if all(part is None for part in parts.values()):
        return None
    if is_one_minus(x) or isinstance(scalar_op_of(x), ps.Identity):
        return parts.popitem()[1]
    if isinstance(node.op, Print):
        # It is to print the probabilities, and only does where its result is needed.
        return pt.switch(pt.isnan(x), as_dtype(np.nan, x.dtype), parts[0])
    inputs = list(node.inputs)
    for i, part in parts.items():
        inputs[i] = Log(complement)(as_dtype(inputs[i], x.dtype)) if part is None else part
    return node.op.make_node(*inputs).outputs[x.index]


def _of_the_others(logs: Variable, axis: tuple[int, ...] | None) -> Variable:
    """Return ``log(1 - p)`` from a softmax's ``log(p)``. At most one class is near certainty."""
    is_likely = logs > as_dtype(-0.5, logs.dtype)
    others = pt.switch(is_likely, as_dtype(np.finfo(logs.dtype).min / 2, logs.dtype), logs)
    top = others.max(axis=axis, keepdims=True)
    rest = top + pt.log(pt.exp(others - top).sum(axis=axis, keepdims=True))
    return pt.switch(is_likely, rest, pt.log1p(-pt.exp(others)))


def _described(p: Variable) -> tuple[tuple[str, ...], Variables]:
    """Return the operations on the route to ``p``, and their operands from off that route."""
    steps, operands = [], []
    for x in route_to(p):
        if behind_copies(x) is not x:
            continue
        moved, op = moved_inputs(x), x.owner and x.owner.op
        is_source = isinstance(op, Softmax | Scan | Shortcut)
        if moved or is_source or isinstance(scalar_op_of(x), ps.math.Sigmoid):
            steps.append(f"{op}.{x.index}/{x.owner.nin}")
            operands += [operand for i, operand in enumerate(x.owner.inputs) if i not in moved]
        else:
            steps.append("given")
            operands.append(x)
    return tuple(steps), operands


def _is_same(a: Variable, b: Variable) -> bool:
    a, b = behind_copies(a), behind_copies(b)
    return a is b or (isinstance(a, Constant) and bool(a.equals(b)))


def bypasses(outputs: Iterable[Variable]) -> dict[Variable, Variables]:
    """Return each logarithm behind ``outputs`` that uses logits, with the variables it skips."""
    logs = [node for node in nodes_of(outputs) if isinstance(node.op, Log) and node.op.steps]
    return {node.outputs[0]: [x for x in route_to(node.inputs[0]) if x.owner] for node in logs}


def without_bypassing(
    outputs: Iterable[Variable], supplied: Iterable[Variable]
) -> list[tuple[Variable, Variable]]:
    """Pair each logarithm that skips a variable which is ``supplied`` with one that uses it."""
    given = {x for x in supplied if isinstance(x, Variable) and x.owner}
    return [
        (logs, Log(logs.owner.op.complement)(logs.owner.inputs[0]))
        for logs, skipped in (bypasses(outputs) if given else {}).items()
        if logs not in given and not given.isdisjoint(skipped)
    ]


@contextmanager
def passing_through(variables: Iterable[Variable]) -> Iterator[None]:
    """Have the gradients that are taken inside the block bypass none of ``variables``."""
    token = _wanted.set(frozenset(variables))
    try:
        yield
    finally:
        _wanted.reset(token)


@_vectorize_node.register(Log)
def _vectorized(op: Log, node: Apply, p: Variable, *others: Variable) -> Apply:
    return log_of(p, op.complement).owner
