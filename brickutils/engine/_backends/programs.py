"""Keeping optimized graphs on disk, so that a later run of the same model skips the passes.

An entry holds no array of the model and none of the user's code. For those it points into the graph
that is being compiled, of which the key has said that it is the same.
"""

import functools
import hashlib
import importlib.resources
import io
import pickle
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import pytensor
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.type import Type
from pytensor.scan.op import Scan

from brickutils._util.disk_cache import DiskCache, digest_of
from brickutils.engine._descriptions import describe
from brickutils.engine._ops.recipes import match_of
from brickutils.engine._passes.matching import is_library
from brickutils.engine._passes.rewriting import fresh
from brickutils.engine._traversal import nodes_of, variables_of
from brickutils.engine._types import Variables
from brickutils.engine._versions import VERSION, step_of

# A smaller graph is optimized in about the time that reading it would take.
MIN_NODES = 200


def program_cache() -> DiskCache:
    """Return the cache, which lies in PyTensor's folder for compiled code."""
    return DiskCache(Path(pytensor.config.base_compiledir, "brickutils"))


def cached(
    backend: type, inputs: Variables, outputs: Variables, optimize: Callable[[], Variables]
) -> Variables:
    """Return what ``optimize`` gives for this graph on this back end, or what it gave earlier."""
    leaves = {x for x in variables_of(outputs) if x.owner is None and not isinstance(x, Constant)}
    # An input that is missing is for PyTensor to name.
    if len(nodes_of(outputs)) < MIN_NODES or not leaves.issubset(inputs):
        return optimize()
    source = Source(backend, inputs, outputs)
    if content := program_cache().get(source.key):
        return _Unpickler(content, source.parts).load().rebuilt(inputs)
    optimized, file = optimize(), io.BytesIO()
    try:
        _Pickler(file, source.parts).dump(_Listing.of(inputs, optimized))
    except (pickle.PicklingError, AttributeError, TypeError):
        # A pass has made an Op of a class that has no name to be found by.
        return optimized
    program_cache().put(source.key, file.getvalue())
    return optimized


@functools.cache
def _code_of_the_engine() -> str:
    return digest_of(importlib.resources.files("brickutils") / "engine")


class Source:
    """A graph as it is handed to the passes.

    Attributes:
        key: A digest of all that their result depends on. The values of inputs do not count.
        parts: Its distinct Ops and the data of its constants, those inside loops too.
    """

    def __init__(self, backend: type, inputs: Variables, outputs: Variables) -> None:
        self.parts: list[object] = []
        self._numbers: dict[Hashable, int] = {}
        config = pytensor.config
        self._lines = [repr([sys.version, np.__version__, VERSION, _code_of_the_engine()])]
        self._lines += [repr([config.floatX, config.cast_policy]), _code_of(backend)]
        self._add(inputs, outputs)
        self.key = hashlib.sha256("\n".join(self._lines).encode(errors="replace")).hexdigest()

    def _add(self, inputs: Variables, outputs: Variables) -> None:
        names = {x: f"input {i}" for i, x in enumerate(inputs)}
        self._lines.append(repr([self._number(x.type) for x in inputs]))

        def name(x: Variable) -> str:
            if x not in names:
                names[x] = f"constant {len(self.parts)}"
                self.parts.append(x.data)
                self._lines.append(f"{self._number(x.type)} {describe(x.data)}")
            return names[x]

        for i, node in enumerate(nodes_of(outputs)):
            match = match_of(node.outputs[0])
            ops = [self._number(x.op) for x in (node, *(match[:1] if match else ()))]
            types = [self._number(x.type) for x in node.outputs]
            self._lines.append(f"{ops} {[*map(name, node.inputs)]} {types}")
            names.update((x, f"{i}.{j}") for j, x in enumerate(node.outputs))
        self._lines.append(repr([*map(name, outputs)]))

    def _number(self, part: Op | Type) -> int:
        """Number equal parts alike, since that decides what merges, and describe each once."""
        if (number := self._numbers.get(part)) is None:
            number = self._numbers[part] = len(self.parts)
            self.parts.append(part)
            if isinstance(part, Scan):
                self._lines.append(
                    describe([part.info, part.name, part.allow_gc, part.mode is None])
                )
                self._add(*step_of(part))
                return number
            self._lines.append(f"{type(part).__module__} {describe(part)}")
            if isinstance(part, Op) and not is_library(part):
                inner = getattr(part, "scalar_op", getattr(part, "core_op", part))
                self._lines += [_code_of(type(inner)), describe(vars(inner))]
        return number


def _code_of(kind: type) -> str:
    """Describe the methods that a class has from outside PyTensor and the engine."""
    own = [
        x
        for x in kind.__mro__[:-1]
        if not x.__module__.startswith(("pytensor.", "brickutils.engine.", "abc"))
    ]
    methods = [getattr(x, "__func__", x) for base in own for x in vars(base).values()]
    return describe([kind.__qualname__, *(x for x in methods if isinstance(x, FunctionType))])


class _Listing(NamedTuple):
    """A graph as flat lists. A number stands for an input, and after those for a later value."""

    types: list[Type]
    constants: list[tuple[Type, Any]]
    nodes: list[tuple["Op | _Loop", list[int], list[Type]]]
    outputs: list[int]

    @classmethod
    def of(cls, inputs: Variables, outputs: Variables) -> "_Listing":
        order = nodes_of(outputs)
        used = dict.fromkeys([*(x for node in order for x in node.inputs), *outputs])
        constants = [x for x in used if isinstance(x, Constant)]
        values = [*inputs, *constants, *(x for node in order for x in node.outputs)]
        numbers = {x: i for i, x in enumerate(values)}
        # Equal types and Ops are stored once.
        once: dict[Any, Any] = {}
        nodes = [
            (
                _Loop.of(node.op)
                if isinstance(node.op, Scan)
                else once.setdefault(node.op, node.op),
                [numbers[x] for x in node.inputs],
                [once.setdefault(x.type, x.type) for x in node.outputs],
            )
            for node in order
        ]
        return cls(
            [x.type for x in inputs],
            [(x.type, x.data) for x in constants],
            nodes,
            [numbers[x] for x in outputs],
        )

    def rebuilt(self, inputs: Variables) -> Variables:
        values = [*inputs, *(kind.make_constant(data) for kind, data in self.constants)]
        for op, numbers, types in self.nodes:
            operands = [values[i] for i in numbers]
            if isinstance(op, _Loop):
                op = op.rebuilt().make_node(*operands).op
            values += Apply(op, operands, [*map(fresh, types)]).outputs
        return [values[i] for i in self.outputs]


class _Loop(NamedTuple):
    step: _Listing
    options: dict[str, Any]

    @classmethod
    def of(cls, op: Scan) -> "_Loop":
        options = {"info": op.info, "mode": op.mode, "name": op.name, "allow_gc": op.allow_gc}
        return cls(_Listing.of(*step_of(op)), options)

    def rebuilt(self) -> Scan:
        inputs = [*map(fresh, self.step.types)]
        return Scan(inputs, self.step.rebuilt(inputs), **self.options)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, parts: list[object]) -> None:
        super().__init__(file)
        self._ops = {x: i for i, x in enumerate(parts) if isinstance(x, Op)}
        self._arrays = {id(x): i for i, x in enumerate(parts) if isinstance(x, np.ndarray)}

    def persistent_id(self, obj: object) -> int | None:
        return self._ops.get(obj) if isinstance(obj, Op) else self._arrays.get(id(obj))


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, parts: list[object]) -> None:
        super().__init__(io.BytesIO(content))
        self._parts = parts

    def persistent_load(self, number: int) -> object:
        return self._parts[number]
