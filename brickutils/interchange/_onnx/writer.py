"""Building the nodes of an ONNX graph, as plain data, from a graph of Ops."""

import functools
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.scalar import ScalarType

from brickutils.engine._passes.branches import unconditional
from brickutils.engine._passes.rewriting import is_tensor
from brickutils.engine._traversal import nodes_of
from brickutils.engine._types import Array, Variables
from brickutils.engine._variables import is_unset
from brickutils.graph._paths import path_of
from brickutils.interchange._onnx.places import Places

Operand: TypeAlias = "Value | Array | float | Sequence[int]"
# The size of each axis: a number, a name, or unknown.
Dims: TypeAlias = Sequence[int | str | None]
# A protocol buffer is read to a depth of 100, and a graph inside another takes three levels.
_MAX_DEPTH = 30
_TESTS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"}
_POSITIONS = {"Shape", "Size", "NonZero", "ArgMax"}
# ONNX Runtime computes these in the four usual dtypes, but not in all the others.
_COMPUTING = {
    *_TESTS, "Abs", "Add", "ArgMax", "CumSum", "Div", "MatMul", "Mod", "Mul", "Neg", "Pad",
    "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", "Sign", "Sub", "Where",
}  # fmt: skip


class Unsupported(Exception):
    """An operation has no form. The message says what it is."""


def _operator(kind: str, is_reflected: bool = False) -> Callable[["Value", Operand], "Value"]:
    def applied(self: "Value", other: Operand) -> "Value":
        operands = [self, self.writer.value(other, self.dtype)]
        return self.writer.add(kind, *operands[:: -1 if is_reflected else 1])

    return applied


@dataclass(eq=False)
class Value:
    """A tensor of the file. Its operators add nodes, and a number beside it takes its dtype."""

    writer: "Writer"
    name: str
    dtype: np.dtype
    # What a constant holds.
    data: Array | None = None

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    equals = _operator("Equal")

    def __neg__(self) -> "Value":
        return self.then("Neg")

    def __abs__(self) -> "Value":
        return self.then("Abs")

    def __invert__(self) -> "Value":
        return self.then("Not")

    def then(self, kind: str, *others: "Operand | None", **attributes: object) -> "Value":
        """Return the result of a node whose first input this is."""
        return self.writer.add(kind, self, *others, **attributes)

    def cast(self, dtype: str | np.dtype) -> "Value":
        if self.dtype == dtype:
            return self
        if self.data is not None:
            with np.errstate(all="ignore"):
                return self.writer.value(self.data.astype(dtype), dtype)
        return self.writer.several("Cast", [self], [dtype], to=np.dtype(dtype))[0]

    def where(self, yes: Operand, no: Operand) -> "Value":
        """Choose by this condition."""
        dtype = next((x.dtype for x in (yes, no) if isinstance(x, Value)), "int64")
        return self.writer.add("Where", self, *(self.writer.value(x, dtype) for x in (yes, no)))

    def size(self, axis: int) -> "Value":
        if (stored := self.writer.initializers.get(self.name)) is not None:
            return self.writer.value(stored.shape[axis])
        return self.then("Shape").then("Gather", axis)

    def reshape(self, shape: Operand) -> "Value":
        if isinstance(shape, Sequence) and 0 not in shape and shape:
            return self.then("Reshape", shape)
        return self.then("Reshape", shape, allowzero=1)

    def transpose(self, order: Iterable[int]) -> "Value":
        order = [int(axis) for axis in order]
        return self if order == sorted(order) else self.then("Transpose", perm=order)


class Node(NamedTuple):
    kind: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, object]


class Port(NamedTuple):
    """An input or an output of a graph."""

    name: str
    dtype: np.dtype
    dims: Dims


@dataclass
class Graph:
    name: str
    nodes: list[Node] = field(default_factory=list)
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)

    def prune(self) -> set[str]:
        """Drop the nodes that no output needs, and return the names that are still read."""
        needed, kept = {port.name for port in self.outputs}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                inner = (x.prune() for x in node.attributes.values() if isinstance(x, Graph))
                needed.update(node.inputs, *inner)
                kept.append(node)
        self.nodes = kept[::-1]
        return needed


@functools.singledispatch
def lower(op: Op, node: Apply, writer: "Writer", *inputs: Value) -> Value | Sequence[Value]:
    """Add the nodes that compute an Op. The results are cast to the dtypes of its outputs."""
    raise Unsupported(f"the Op {op} has no form in ONNX")


@functools.singledispatch
def eager_inputs(op: Op, node: Apply) -> Variables:
    """Return the inputs that a form is given. It computes the others itself, if at all."""
    return node.inputs


class Writer:
    """Collects nodes and initializers, and all that stands in the way.

    Args:
        places: Gives the path that a node is named by.
        reserved: The names of the inputs and the outputs.
    """

    def __init__(self, places: Places, reserved: Iterable[str]) -> None:
        self.graph = Graph("brickutils")
        self.initializers: dict[str, Array] = {}
        self.faults: dict[str, None] = {}
        # A loop or a branch sees the values of the graphs around it.
        self.values: ChainMap[Variable, Value] = ChainMap()
        self._places, self._path = places, ""
        self._taken, self._counts = set(reserved), Counter[str]()
        self._constants: dict[tuple[object, ...], Value] = {}

    def compute(self, outputs: Variables) -> list[Value]:
        """Add what ``outputs`` still need to the present graph, and return their values."""
        around = self._path
        for node in unconditional(nodes_of(outputs, self.values), outputs):
            if node.outputs[0] not in self.values:
                self._path = self._places.of(node, around)
                self.values.update(zip(node.outputs, self._lowered(node), strict=True))
        self._path = around
        return [self._value_of(x) for x in outputs]

    def _lowered(self, node: Apply) -> list[Value]:
        dtypes = [_dtype_of(x) for x in node.outputs]
        try:
            if any(_dtype_of(x).kind == "c" for x in (*node.inputs, *node.outputs)):
                raise Unsupported(f"the Op {node.op} is on complex numbers, which ONNX lacks")
            found = lower(node.op, node, self, *map(self._value_of, eager_inputs(node.op, node)))
        except Unsupported as error:
            for place in self._places.described(node, self._path):
                self.faults[f"{place}: {error}"] = None
            # It goes on, so that one error lists them all.
            return [Value(self, "", dtype) for dtype in dtypes]
        results = [found] if isinstance(found, Value) else found
        return [x.cast(dtype) for x, dtype in zip(results, dtypes, strict=True)]

    def _value_of(self, x: Variable) -> Value:
        if x not in self.values:
            self.values.maps[-1][x] = self._leaf(x)
        return self.values[x]

    def _leaf(self, x: Variable) -> Value:
        dtype = _dtype_of(x)
        if dtype.kind == "O":
            return Value(self, "", dtype)
        if isinstance(x, Constant):
            return self.value(x.data, dtype)
        assert isinstance(x, SharedVariable), x
        name, array = self.unique(path_of(x)), x.get_value(borrow=True)
        self.initializers[name] = array = np.asarray(array)
        if is_unset(x):
            self.faults[f"{name}: it is all NaN, so initialize it or load its values"] = None
        return Value(self, name, dtype)

    def unique(self, name: str) -> str:
        """Return ``name``, with a number if it has been given out."""
        chosen = name
        while chosen in self._taken:
            self._counts[name] += 1
            chosen = f"{name}_{self._counts[name]}"
        self._taken.add(chosen)
        return chosen

    def named(self, name: str) -> str:
        """Return a new name at the present path."""
        return self.unique(f"{self._path}/{name}")

    def value(self, x: Operand, dtype: str | np.dtype = "int64") -> Value:
        """Return a value as it is, and anything else as a constant of this dtype."""
        if isinstance(x, Value):
            return x
        data = np.asarray(x, dtype)
        key = data.dtype, data.shape, data.tobytes()
        if key not in self._constants:
            self._constants[key] = Value(self, self.named("constant"), data.dtype, data)
            self.initializers[self._constants[key].name] = data
        return self._constants[key]

    def vector(self, entries: Sequence[Value | int], dtype: str = "int64") -> Value:
        """Return scalars side by side."""
        known = [x.data if isinstance(x, Value) else x for x in entries]
        if all(x is not None for x in known):
            return self.value(np.array(known), dtype)
        parts = [self.value(x, dtype).cast(dtype).reshape([1]) for x in entries]
        return self.add("Concat", *parts, axis=0) if parts[1:] else parts[0]

    def add(self, kind: str, *inputs: "Operand | None", **attributes: object) -> Value:
        """Add a node with one output. Operands that are no values are int64."""
        values = [None if x is None else self.value(x) for x in inputs]
        first = int(kind == "Where")
        dtype = wide = next(x.dtype for x in values[first:] if x)
        if kind in _COMPUTING:
            wide = working_dtype(dtype, is_ordered=kind in _TESTS or kind in ("Div", "Mod"))
            values[first:] = [x.cast(wide) if x and x.dtype == dtype else x for x in values[first:]]
        if kind in _TESTS or kind in _POSITIONS:
            dtype = wide = np.dtype(bool if kind in _TESTS else "int64")
        return self.several(kind, values, [wide], **attributes)[0].cast(dtype)

    def several(
        self,
        kind: str,
        inputs: Sequence[Value | None],
        dtypes: Sequence[str | np.dtype],
        name: str | None = None,
        /,
        **attributes: object,
    ) -> list[Value]:
        """Add a node just as it is given, with an output of each dtype."""
        name = self.named(name or kind)
        outputs = [
            Value(self, self.unique(f"{name}:{i}"), np.dtype(x)) for i, x in enumerate(dtypes)
        ]
        names = [x.name if x else "" for x in inputs]
        self.graph.nodes.append(Node(kind, name, names, [x.name for x in outputs], attributes))
        return outputs

    def take_in(self, name: str, dtype: str | np.dtype, dims: Dims) -> Value:
        """Add an input to the present graph."""
        self.graph.inputs.append(Port(name, np.dtype(dtype), dims))
        return Value(self, name, np.dtype(dtype))

    def give_out(self, name: str, x: Value, dims: Dims) -> None:
        """Add an output to the present graph."""
        self.graph.nodes.append(Node("Identity", self.named("Identity"), [x.name], [name], {}))
        self.graph.outputs.append(Port(name, x.dtype, dims))

    def inner(self, name: str, build: Callable[[], Iterable[tuple[Value, int]]]) -> Graph:
        """Return the graph of a step or a branch. ``build`` gives each output with its rank."""
        if len(self.values.maps) > _MAX_DEPTH:
            raise Unsupported(f"a file cannot nest more than {_MAX_DEPTH} branches or loops")
        around, self.graph = self.graph, (graph := Graph(self.named(name)))
        self.values = self.values.new_child()
        try:
            for x, rank in build():
                self.give_out(self.named(f"{name}_output"), x, [None] * rank)
        finally:
            self.graph, self.values = around, self.values.parents
        return graph


def working_dtype(dtype: np.dtype, is_ordered: bool = False) -> np.dtype:
    """Return the dtype to compute in. As int64, a large uint64 keeps its bits but not its order."""
    if dtype.kind == "f":
        return np.promote_types(dtype, "float32")
    is_kept = dtype == "int32" or (dtype == "uint64" and is_ordered)
    return dtype if is_kept else np.dtype("int64")


def _dtype_of(x: Variable) -> np.dtype:
    """Return the dtype, which is ``object`` for all but dense arrays and scalars."""
    return np.dtype(x.type.dtype if is_tensor(x) or isinstance(x.type, ScalarType) else object)
