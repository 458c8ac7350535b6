"""Fused elementwise expressions, each as one pass over its arrays."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.typing import Signature
from pytensor.graph.basic import Apply
from pytensor.tensor.elemwise import Elemwise

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.scalars import NAMES, Formula, formula_of
from brickutils.engine._backends.numba.kernels.threads import MIN_PART, in_parallel, parallel_calls
from brickutils.engine._backends.numba.source import defined, indented


def elementwise(node: Apply, pairs: Mapping[int, int]) -> Callable[..., Any] | None:
    """Return a function that computes an elementwise node, unless that is left to PyTensor.

    It takes an operand that has a single entry as a scalar. ``pairs`` has the input that each of
    some outputs is written over.
    """
    if type(node.op) is Elemwise and (ufunc := _ufunc_for(node)):
        return _function(node, _ufunc_call(node, pairs), ufunc=ufunc)
    if (formula := formula_of(node)) is None:
        return None
    loops = _Loops(node, formula, pairs)
    return _function(node, loops.call(), kernel=_kernel(*loops.source()), in_parallel=in_parallel)


def postponed_elementwise(
    node: Apply, formula: Formula, pairs: Mapping[int, int]
) -> Callable[..., Any]:
    """Like `elementwise`, but the function adds the kernel's calls to a list, its last argument."""
    loops = _Loops(node, formula, pairs)
    names = {"kernel": _kernel(*loops.source()), "parallel_calls": parallel_calls, "cold": [True]}
    return _function(node, loops.postponed_call(), "calls", **names)


def _function(node: Apply, body: list[str], *more: str, **names: object) -> Callable[..., Any]:
    arguments = [*(f"x{i}" for i in range(len(node.inputs))), *more]
    return defined("elementwise", arguments, body, {**NAMES, "refuse": _refuse, **names})


def _refuse(*operands: np.ndarray) -> None:
    raise ValueError(
        f"An elementwise operation got the shapes {[x.shape for x in operands]}. They must be "
        "equal, but for axes whose type has the size 1; see pytensor.tensor.specify_broadcastable."
    )


def _checked_shape(node: Apply) -> list[str]:
    """Return lines that set ``shape`` to that of the result, and check the operands against it."""
    result, patterns = node.outputs[0].broadcastable, [x.broadcastable for x in node.inputs]
    if result in patterns:
        first = patterns.index(result)
        lines = [f"shape = x{first}.shape"]
    else:
        first, columns = None, enumerate(zip(*patterns, strict=True))
        sizes = ("1" if all(c) else f"x{c.index(False)}.shape[{axis}]" for axis, c in columns)
        lines = [f"shape = {', '.join(sizes)},"]
    tests = []
    for i, pattern in enumerate(patterns):
        if i != first and not all(pattern):
            own = "".join("1, " if one else f"shape[{axis}], " for axis, one in enumerate(pattern))
            tests.append(f"x{i}.shape != {'shape' if pattern == result else f'({own})'}")
    operands = ", ".join(f"x{i}" for i in range(len(patterns)))
    return [*lines, f"if {' or '.join(tests)}: refuse({operands})"] if tests else lines


def _ufunc_for(node: Apply) -> np.ufunc | None:
    """Return the ufunc for a lone operation, which NumPy does as fast and without compiling."""
    name, inputs, _ = getattr(node.op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
    ufunc = getattr(np, name, None)
    if not isinstance(ufunc, np.ufunc) or inputs != len(node.inputs):
        return None
    # NumPy is slow to broadcast along some of the axes.
    if len({x.broadcastable for x in node.inputs if not all(x.broadcastable)}) > 1:
        return None
    dtypes = "".join(np.dtype(x.dtype).char for x in node.inputs)
    return ufunc if f"{dtypes}->{np.dtype(node.outputs[0].dtype).char}" in ufunc.types else None


def _ufunc_call(node: Apply, pairs: Mapping[int, int]) -> list[str]:
    arguments = [f"x{i}" for i in range(len(node.inputs))]
    arguments += [f"out=x{i} if x{i}.flags.writeable else None" for i in pairs.values()]
    return [*_checked_shape(node), f"return ufunc({', '.join(arguments)})"]


class _Loops:
    """Nested loops over flat arrays, one for each run of axes that broadcast alike.

    So the kernel does not depend on the rank: one serves the update of weights and biases.
    """

    def __init__(self, node: Apply, formula: Formula, pairs: Mapping[int, int]) -> None:
        self.node, self.formula = node, formula
        columns = enumerate(zip(*(x.broadcastable for x in node.inputs), strict=True))
        varying = [(axis, column) for axis, column in columns if not all(column)]
        runs = [(key, list(run)) for key, run in itertools.groupby(varying, lambda x: x[1])]
        self.axes = [[axis for axis, _ in run] for _, run in runs]
        # The loops along which each operand varies.
        self.levels = [
            [level for level, (column, _) in enumerate(runs) if not column[i]]
            for i in range(len(node.inputs))
        ]
        # A kernel has to name an overwritten operand once, or its loop would not be vectorized.
        self.overwritten = pairs
        self.fresh = [j for j in range(len(node.outputs)) if j not in self.overwritten]
        self.targets = [
            f"x{self.overwritten[j]}" if j in self.overwritten else f"y{j}"
            for j in range(len(node.outputs))
        ]

    def source(self) -> tuple[tuple[str, ...], tuple[str, ...], Any]:
        """Return the kernel's arguments, its lines and its signature."""
        node, depth = self.node, len(self.axes)
        types = dict.fromkeys((f"n{k}" for k in range(1, depth)), numba.uintp)
        for i, x in enumerate(node.inputs):
            dtype, kept = numba.from_dtype(np.dtype(x.dtype)), i not in self.overwritten.values()
            array = numba.types.Array(dtype, 1, "C", readonly=kept)
            types[f"x{i}"] = array if self.levels[i] else dtype
        types |= {
            f"y{j}": numba.from_dtype(np.dtype(node.outputs[j].dtype))[::1] for j in self.fresh
        }
        types |= dict.fromkeys(["start", "stop"], numba.uintp)
        lines, results = self.formula.source(
            [f"a{i}" if levels else f"x{i}" for i, levels in enumerate(self.levels)]
        )
        everywhere = _position(list(range(depth)))
        lines += [f"{y}[{everywhere}] = {t}" for y, t in zip(self.targets, results, strict=True)]
        for level in reversed(range(depth)):
            reads = [
                f"a{i} = x{i}[{_position(levels)}]"
                for i, levels in enumerate(self.levels)
                if levels[-1:] == [level]
            ]
            extent = f"n{level}" if level else "start, stop"
            lines = [f"for i{level} in range({extent}):", *indented([*reads, *lines])]
        return tuple(types), tuple(lines), numba.void(*types.values())

    def call(self) -> list[str]:
        """Return the lines that prepare the arrays, and call the kernel."""
        return self._lines(
            ["kernel({arguments}, 0, {count})"],
            ["in_parallel(kernel, {count}, {cost}, ({arguments},))"],
        )

    def postponed_call(self) -> list[str]:
        """Return the lines that prepare the arrays, and add the kernel's calls to ``calls``."""
        # Numba runs Python code to learn the types that it has not seen.
        warm = "if cold: kernel({arguments}, 0, 0); cold.clear()"
        return self._lines(
            [warm, "calls.append((kernel, {arguments}, 0, {count}))"],
            [warm, "calls += parallel_calls(kernel, {count}, {cost}, ({arguments},))"],
        )

    def _lines(self, small: list[str], large: list[str]) -> list[str]:
        lines = _checked_shape(self.node)
        lines += [
            f"if not x{i}.flags.carray: x{i} = x{i}.copy()" for i in self.overwritten.values()
        ]
        lines += [f"y{j} = np.empty(shape, {self.node.outputs[j].dtype})" for j in self.fresh]
        count, *sizes = (" * ".join(f"shape[{axis}]" for axis in axes) for axes in self.axes)
        operands = [f"x{i}.ravel()" if loops else f"x{i}" for i, loops in enumerate(self.levels)]
        arguments = ", ".join([*sizes, *operands, *(f"y{j}.ravel()" for j in self.fresh)])
        size, cost = f"{self.targets[0]}.size", self.formula.cost
        fields = {"arguments": arguments, "count": count, "cost": f"{size} * {cost}"}
        return [
            *lines,
            f"if {size} < {round(2 * MIN_PART / cost)}:",
            *indented(line.format(**fields) for line in small),
            "else:",
            *indented(line.format(**fields) for line in large),
            f"return {', '.join(self.targets)}",
        ]


def _position(levels: list[int]) -> str:
    return functools.reduce(lambda at, k: f"({at}) * n{k} + i{k}", levels[1:], f"i{levels[0]}")


@functools.cache
def _kernel(arguments: tuple[str, ...], body: tuple[str, ...], signature: Signature) -> Dispatcher:
    options = {"error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = cached_kernel(signature, f"{arguments}{body}", **options)
    return compiled(defined("kernel", arguments, body, NAMES))
