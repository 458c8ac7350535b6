"""Digests of what has no name to record it by: a graph's operations, and users' code.

They hold no address, file name or line number, so equal scripts give equal digests.
"""

import functools
import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from hashlib import sha256
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import NamedTuple

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.scalar.basic import Cast
from pytensor.tensor.basic import tensor_copy

from brickutils._state.digests import digest
from brickutils._state.holders import Closure
from brickutils._state.kinds import is_library, is_users
from brickutils._util.settings import as_setting, spelt
from brickutils.engine._descriptions import describe
from brickutils.engine._traversal import nodes_of
from brickutils.graph._annotations import CallAnnotation, get_application_call
from brickutils.graph._paths import path_of
from brickutils.graph.roles import INPUT, OUTPUT, PARAMETER, PERSISTENT, has_roles

_MOST_WORDS, _MOST_ITEMS, _DEEPEST, _SAMPLED_OVER = 10, 128, 4, 2**20


def _short(*parts: object) -> str:
    return "#" + sha256(repr(parts).encode()).hexdigest()[:8]


def is_by_a_user(call: CallAnnotation) -> bool:
    """Whether a script or a user's brick made ``call``, as opposed to one of our bricks."""
    return call.caller is None or is_users(type(call.caller.brick))


class _Trace(NamedTuple):
    """A variable's digests: back to the inputs, and back to the nearest bricks.

    ``words`` names some operations and numbers since those bricks, or is ``None`` without any.
    """

    whole: str
    near: str
    words: tuple[str, ...] | None = None


def graph_digests(cost: Variable, trained: set[Variable]) -> Iterator[tuple[str, str]]:
    """Yield a digest of each stretch of operations that a user wrote, and one of the whole."""
    traces: dict[Variable, _Trace] = {}
    places: defaultdict[str, dict[str, None]] = defaultdict(dict)
    ops: dict[int, str] = {}

    def trace_of(x: Variable) -> _Trace:
        if x not in traces:
            traces[x] = _of_a_leaf(x, x in trained)
        return traces[x]

    def note(place: str, trace: _Trace) -> None:
        if trace.words is not None:
            places[place][f"{', '.join(trace.words)} {trace.near}".lstrip()] = None

    for node in nodes_of([cost]):
        if id(node.op) not in ops:
            ops[id(node.op)] = _short(describe(node.op))
        operands = [*map(trace_of, node.inputs)]
        for position, x in enumerate(node.outputs):
            trace = _of_a_result(node, (ops[id(node.op)], position), operands)
            if (call := get_application_call(x)) and has_roles(x, [INPUT, OUTPUT]):
                if is_by_a_user(call) if has_roles(x, [INPUT]) else is_users(type(call.brick)):
                    note(path_of(x).removesuffix("/args_0"), trace)
                trace = _Trace(trace.whole, path_of(call.brick))
            traces[x] = trace
    note("the cost", trace_of(cost))
    yield from ((f"operations before {place}", "; ".join(x)) for place, x in places.items())
    yield "graph", traces[cost].whole


def _of_a_leaf(x: Variable, is_trained: bool) -> _Trace:
    value = x.data if isinstance(x, Constant) else None
    if isinstance(x, SharedVariable) and not (is_trained or has_roles(x, [PARAMETER, PERSISTENT])):
        value = x.get_value(borrow=True)
    if not isinstance(value, np.ndarray | np.generic):
        text = _short(describe(value) if isinstance(x, Constant) else x.name and path_of(x))
        return _Trace(text, text)
    if value.size != 1:
        return _Trace(text := _short(digest(np.asarray(value), _SAMPLED_OVER)), text, ())
    number = spelt(as_setting(value.reshape(())))
    return _Trace(_short(number), _short(number), (number,))


def _of_a_result(node: Apply, op: object, operands: list[_Trace]) -> _Trace:
    if node.op == tensor_copy:
        return operands[0]
    scalar_op = getattr(node.op, "scalar_op", None)
    # The numbers that other operations take are axes and indices, which would say little.
    is_arithmetic = scalar_op is not None or len(operands) == 1
    pairs = zip(node.inputs, operands, strict=True)
    words = [word for x, each in pairs if x.owner or is_arithmetic for word in each.words or ()]
    if scalar_op is not None and not isinstance(scalar_op, Cast):
        words.append(str(node.op).partition("{")[0].lower())
    whole, near = (_short(op, [x[i] for x in operands]) for i in (0, 1))
    return _Trace(whole, near, tuple(dict.fromkeys(words))[-_MOST_WORDS:])


def function_text(function: object) -> str | None:
    """Return a function's name, with a digest if it is the script's. Of other things, ``None``."""
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    if not (inspect.isroutine(inner) or isinstance(inner, np.ufunc) or _is_callers_own(inner)):
        return None
    name = getattr(inner, "__name__", type(inner).__name__)
    is_known = inner is function and is_library(getattr(inner, "__module__", None) or "builtins")
    return name if is_known and not getattr(inner, "__closure__", ()) else _named(name, function)


def _is_callers_own(value: object) -> bool:
    kind = type(value)
    return callable(value) and not is_library(kind.__module__) and is_users(kind)


def _named(name: str, function: object) -> str:
    return f"{name} {_short(_gist(function, frozenset(), _DEEPEST))}"


def class_digest(kind: type) -> str | None:
    """Return a digest of the methods that the script has given ``kind``, if it has any."""
    own = [x for x in kind.__mro__ if is_users(x) and not is_library(x.__module__)]
    members = [item for x in own for item in sorted(vars(x).items())]
    codes = [(name, describe(x.__code__)) for name, x in members if isinstance(x, FunctionType)]
    return _short(codes) if codes else None


def _words_in(code: CodeType) -> set[str]:
    inner = [_words_in(x) for x in code.co_consts if isinstance(x, CodeType)]
    return {*code.co_names, *(x for x in code.co_consts if isinstance(x, str))}.union(*inner)


def _gist(value: object, words: frozenset[str], depth: int) -> object:
    """Return the code and the numbers in ``value``, of whose members only ``words`` are used.

    Text outside the code is left out, as it is mostly a path of this run's, or a secret.
    """
    if isinstance(value, int | float | np.number | np.bool_):
        return spelt(as_setting(value))
    if isinstance(value, np.ndarray):
        return digest(value, _SAMPLED_OVER) if value.dtype.kind in "biuf" else None
    if not depth or isinstance(value, ModuleType | type | Variable):
        return None
    inner = functools.partial(_gist, words=words, depth=depth - 1)
    if isinstance(value, FunctionType):
        held = dict(Closure(value, "").slots())
        if is_library(value.__module__):
            return value.__qualname__, [*map(inner, held.values())]
        words = frozenset(_words_in(value.__code__))
        held |= {x: value.__globals__[x] for x in value.__globals__.keys() & words}
        held["__kwdefaults__"] = list((value.__kwdefaults__ or {}).values())
        return describe(value.__code__), [
            _gist(held[x], words, depth - 1) for x in sorted(held, key=str)
        ]
    if isinstance(value, functools.partial):
        return inner(value.func), inner(value.args), inner(sorted(value.keywords.items()))
    if isinstance(value, MethodType):
        code = getattr(value.__func__, "__code__", None)
        used = frozenset(_words_in(code) if code else ())
        return inner(value.__func__), _gist(value.__self__, used, depth - 1)
    if isinstance(value, list | tuple):
        return [*map(inner, value)] if len(value) <= _MOST_ITEMS else None
    if _is_callers_own(value):
        return inner(value.__call__)  # type: ignore[operator]
    members = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    if not isinstance(members, Mapping) or not is_users(type(value)):
        return None
    # A small table is used whole, by keys that the code does not spell.
    keys = [x for x in members if isinstance(x, int | float)] if len(members) <= _MOST_ITEMS else []
    return [(x, inner(members[x])) for x in (*sorted(keys), *sorted(words)) if x in members]
