"""All that differs between the supported versions of PyTensor. No other module asks which it is."""

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.replace import clone_replace
from pytensor.scan.op import Scan
from pytensor.tensor import subtensor
from pytensor.tensor.basic import Join
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.engine._types import Sizes, Variables

try:
    from pytensor.conditional.op import IfElse
except ModuleNotFoundError:  # PyTensor 3.0
    from pytensor.ifelse import IfElse  # noqa: F401

T = TypeVar("T")
VERSION = pytensor.__version__

# The Ops that index, and those that write to the same places. The first of each takes no arrays.
# Only PyTensor 3.0 has a third pair, for a single vector of indices.
READS = tuple(
    vars(subtensor)[name]
    for name in ("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
    if name in vars(subtensor)
)
WRITES = tuple(vars(subtensor)[read.__name__.replace("Sub", "IncSub")] for read in READS)


def index_pattern(op: Op) -> tuple[int | slice, ...]:
    """Return for each axis which of its index operands one of the `READS` or `WRITES` uses."""
    return (0,) if isinstance(op, READS[2:] + WRITES[2:]) else tuple(op.idx_list)


def read_for(write: Op) -> Op:
    """Return the Op that reads the entries that ``write`` writes."""
    read = READS[WRITES.index(type(write))]
    return read() if read in READS[2:] else read(write.idx_list)


def with_axis_apart(op: Op, inputs: Sequence[T]) -> tuple[T | int, list[T]]:
    """Return the axis of a join, a split or a sort, and the other inputs. 3.0 has it among them."""
    if hasattr(op, "axis"):
        return op.axis, list(inputs)
    position = 0 if isinstance(op, Join) else 1
    return inputs[position], [*inputs[:position], *inputs[position + 1 :]]


def without_graph(method: Callable[..., T]) -> Callable[..., T]:
    """Decorate a method such as ``infer_shape``, to which 3.0 passes the function graph first."""
    count = len(inspect.signature(method).parameters) - 1
    return lambda self, *args: method(self, *args[-count:])


def inferred_shapes(node: Apply, shapes: Sequence[Sizes | None]) -> Sequence[Sizes | None]:
    """Call the ``infer_shape`` of any Op."""
    takes_graph = len(inspect.signature(node.op.infer_shape).parameters) == 3
    return node.op.infer_shape(*([FunctionGraph([], [])] if takes_graph else []), node, shapes)


def is_frozen(op: Op) -> bool:
    """Whether the graph inside ``op`` is frozen, as after 3.0. A mode then rewrites that too."""
    return hasattr(op.fgraph, "unfreeze")


def linked_in(op: Scan, mode: Mode) -> Scan:
    """Return a copy of a loop whose step is rewritten and linked in ``mode``."""
    op = copy.copy(op)
    op.mode = mode
    if is_frozen(op):
        op.link_mode = functools.partial(_first, mode)
    return op


def _first(mode: Mode, impl: str | None) -> Mode:
    return mode


def inner_graph(op: Op) -> FunctionGraph:
    """Return a copy, which may be changed, of the graph inside a loop or an ``OpFromGraph``."""
    if is_frozen(op):
        return op.fgraph.unfreeze()
    return FunctionGraph(op.inner_inputs, op.inner_outputs, clone=True)


def inner_outputs_for(node: Apply) -> Variables:
    """Return the graph inside an ``OpFromGraph``, on the inputs of ``node``."""
    inner = getattr(node.op, "_frozen_fgraph", node.op.fgraph)
    return inner.bind(dict(zip(inner.inputs, node.inputs, strict=True)))


def step_of(op: Scan) -> tuple[Variables, Variables]:
    """Return the inputs and the outputs of a new copy of a loop's step."""
    inputs = [x.type() for x in op.inner_inputs]
    given = dict(zip(op.inner_inputs, inputs, strict=True))
    outputs = op.fgraph.bind(given) if is_frozen(op) else clone_replace(op.inner_outputs, given)
    return inputs, list(outputs)


def _same_shape(op: Op, fgraph: FunctionGraph, node: Apply, shapes: list[Any]) -> list[Any]:
    """PyTensor 3.0 would copy the whole graph behind the shape of a softmax's input.

    In a loop with attention, the copies are then copied, and compiling does not end.
    """
    return [shapes[0]]


_scan_pullback = Scan.pullback


def _pullback_until(
    op: Scan, inputs: Variables, outputs: Variables, cotangents: Variables
) -> list[Any]:
    """PyTensor 3.0 counts the initial states of a loop with ``until`` among the steps that it ran.

    It then reads the sequences that much too late. So they get as many idle rows in front.
    """
    info = op.info
    taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
    if not (info.as_while and info.n_seqs and taps):
        return _scan_pullback(op, inputs, outputs, cotangents)
    idle, end = -min(taps[0]), 1 + info.n_seqs
    padded = [pt.concatenate([x[:1]] * idle + [x]) for x in inputs[1:end]]
    found = _scan_pullback(op, [inputs[0] + idle, *padded, *inputs[end:]], outputs, cotangents)
    for i in range(1, end + len(taps)):
        if isinstance(found[i].type, pt.TensorType):
            found[i] = found[i][idle:] if i < end else found[i][:-idle]
    return found


if VERSION.startswith("3.0."):
    Softmax.infer_shape = LogSoftmax.infer_shape = _same_shape
    Scan.pullback = _pullback_until
