"""Descriptions of computations and arrays that are the same in every process."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.type import Type
from pytensor.tensor.basic import tensor_copy

from brickutils.engine._traversal import nodes_of

# Besides its inner graph, these decide what an Op such as Scan computes. The rest is caches.
_LOOP_SETTINGS = ("info", "truncate_gradient", "is_while")
# Attributes of scalar Ops that the class and the type of the result already determine.
_DERIVED = frozenset({"name", "output_types_preference", "ctor", "bool"})


def hex_digest(array: ArrayLike) -> str:
    """Return the SHA-256 of an array's contents, shape and dtype, whatever its memory layout.

    Args:
        array: A NumPy array, or what converts to one. An array of objects is refused.
    """
    array = np.asarray(array)
    if array.dtype.hasobject:
        raise TypeError("An array of objects holds only addresses. Convert it with astype first.")
    return hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).hexdigest()


def program_text(
    outputs: Sequence[Variable],
    arguments: Sequence[Variable] = (),
    label: Callable[[Variable], str] = str,
) -> str:
    """Describe a graph. ``arguments`` go by their position, and other inputs by their ``label``."""
    names = {variable: f"in{position}" for position, variable in enumerate(arguments)}
    numbers: dict[Hashable, int] = {}
    statements: list[str] = []

    def define(key: Hashable, text: str) -> str:
        # Keyed by text, so that it does not matter whether equal parts were built once or twice.
        if key not in numbers:
            numbers[key] = len(statements)
            statements.append(f"v{numbers[key]} = {text}")
        return f"v{numbers[key]}"

    def name_of(x: Variable) -> str:
        if x not in names and isinstance(x, Constant):
            text = f"constant({describe(x.data)}): {x.type}"
            names[x] = define(text, text)
        elif x not in names:
            kind = "shared" if isinstance(x, SharedVariable) else "input"
            names[x] = define(x, f"{kind}({label(x)!r}): {x.type}")
        return names[x]

    for node in nodes_of(outputs):
        operands = [name_of(x) for x in node.inputs]
        if node.op == tensor_copy:
            names[node.outputs[0]] = operands[0]
            continue
        types = ", ".join(str(x.type) for x in node.outputs)
        text = f"{describe(node.op)}({', '.join(operands)}): {types}"
        name, several = define(text, text), len(node.outputs) > 1
        names.update({x: f"{name}.{i}" if several else name for i, x in enumerate(node.outputs)})
    results = ", ".join(map(name_of, outputs))
    return "; ".join([*statements, f"return {results}"])


def describe(value: Any, within: tuple[int, ...] = ()) -> str:
    """Describe an Op, or anything that one holds, by content."""
    if id(value) in within:
        return "..."
    inner = functools.partial(describe, within=(*within, id(value)))
    match value:
        case None | str() | bytes() | bool() | int() | float() | complex():
            return repr(value)
        case np.ma.MaskedArray():
            return inner([value.data, np.ma.getmaskarray(value)])
        case np.ndarray() if value.dtype.hasobject:
            return inner(value.tolist())
        case np.ndarray() | np.generic():
            return repr(value.item()) if value.ndim == 0 else hex_digest(value)
        case list() | tuple():
            return f"[{', '.join(map(inner, value))}]"
        case set() | frozenset():
            return f"{{{', '.join(sorted(map(inner, value)))}}}"
        case Mapping():
            return f"{{{', '.join(sorted(f'{inner(k)}: {inner(x)}' for k, x in value.items()))}}}"
        case type() | ModuleType():
            return value.__name__
        case Type():
            return str(value)
        case Variable():
            return f"{{{program_text([value])}}}"
        case FunctionType():
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = inner([value.__code__, value.__defaults__, value.__kwdefaults__, closure])
            return f"{value.__name__}#{hex_digest(parts)[:16]}"
        case CodeType():
            return inner([value.co_code, value.co_consts, value.co_names])
        case MethodType():
            return inner([value.__self__, value.__func__])
        case functools.partial():
            return inner([value.func, value.args, value.keywords])
        case Op():
            settings = [f"{name}={inner(x)}" for name, x in _settings(value).items()]
            settings += [inner(value.fgraph)] if hasattr(value, "fgraph") else []
            return type(value).__name__ + (f"{{{', '.join(settings)}}}" if settings else "")
    if hasattr(value, "toposort"):
        return program_text(value.outputs, value.inputs)
    if getattr(value, "__dict__", None):
        return type(value).__name__ + inner(vars(value))
    text, addresses = re.subn(r" at 0x[0-9a-fA-F]+", "", repr(value))
    if addresses:
        # Then the text tells nothing of what slots or a generator hold, but a pickle would.
        with contextlib.suppress(TypeError):
            return type(value).__name__ + inner(value.__reduce_ex__(2)[1:3])
    return " ".join(text.split())


def _settings(op: Op) -> dict[str, Any]:
    names = getattr(op, "__props__", None)
    if hasattr(op, "fgraph"):
        names = [x for x in (*(names or ()), *_LOOP_SETTINGS) if x != "fgraph" and hasattr(op, x)]
    elif names is None:
        names = sorted(x for x in vars(op) if x not in _DERIVED and not x.startswith("_"))
    return {name: getattr(op, name) for name in names}
