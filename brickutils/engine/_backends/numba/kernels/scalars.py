"""Scalar expressions as source code, which means the same to Numba and to NumPy's scalars."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort

from brickutils.engine._backends.numba.kernels.functions import exp, sigmoid, softplus, tanh

_DTYPES = {"bool", "float32", "float64", *(f"{u}int{8 << i}" for u in ("", "u") for i in range(4))}
NAMES: dict[str, Any] = {
    "np": np,
    "math": math,
    "nan": math.nan,
    "inf": math.inf,
    **{function.__name__: function for function in (exp, tanh, sigmoid, softplus)},
    **{dtype: np.dtype(dtype).type for dtype in _DTYPES},
}

# These take their operands in the dtype of the result.
_ARITHMETIC = {
    ps.Sub: "{0} - {1}",
    ps.Neg: "-{0}",
    ps.Abs: "abs({0})",
    ps.Sqr: "{0} * {0}",
    ps.Sign: "np.sign({0})",
    ps.IntDiv: "{0} // {1}",
    ps.Mod: "{0} % {1}",
    ps.Maximum: "{0} if ({0} >= {1}) | ({0} != {0}) else {1}",
    ps.Minimum: "{0} if ({0} <= {1}) | ({0} != {0}) else {1}",
    ps.Clip: "{1} if {0} < {1} else {2} if {0} > {2} else {0}",
    ps.AND: "{0} & {1}",
    ps.OR: "{0} | {1}",
    ps.XOR: "{0} ^ {1}",
    ps.Invert: "~{0}",
    ps.Cast: "{0}",
    ps.Identity: "{0}",
    ps.Second: "{1}",
}
_REAL = {
    ps.TrueDiv: "{0} / {1}",
    ps.Reciprocal: "{real}(1) / {0}",
    ps.Sqrt: "np.sqrt({0})",
    ps.Ceil: "np.ceil({0})",
    ps.Floor: "np.floor({0})",
    ps.RoundHalfToEven: "np.rint({0})",
}
_TRANSCENDENTAL = {
    ps.Exp: "exp({0})",
    ps.Tanh: "tanh({0})",
    ps.Sigmoid: "sigmoid({0})",
    ps.Softplus: "softplus({0})",
    ps.Pow: "{0} ** {1}",
    ps.Log: "np.log({0})",
    ps.Log1p: "np.log1p({0})",
    ps.Expm1: "np.expm1({0})",
    ps.Sin: "np.sin({0})",
    ps.Cos: "np.cos({0})",
    ps.Erf: "{real}(math.erf({0}))",
    ps.Erfc: "{real}(math.erfc({0}))",
}
_JOINED = {ps.Add: " + ", ps.Mul: " * "}
# These take their operands in the dtype that holds them all.
_TESTS = {
    ps.LT: "{0} < {1}",
    ps.GT: "{0} > {1}",
    ps.LE: "{0} <= {1}",
    ps.GE: "{0} >= {1}",
    ps.EQ: "{0} == {1}",
    ps.NEQ: "{0} != {1}",
    ps.IsNan: "{0} != {0}",
    ps.IsInf: "abs({0}) == inf",
}


class Formula:
    """What an ``Elemwise`` computes for one entry, as scalar nodes in order."""

    def __init__(self, node: Apply) -> None:
        self.inputs = [ps.get_scalar_type(x.dtype)() for x in node.inputs]
        self.outputs = _expanded(node.op.scalar_op, self.inputs)
        self.nodes = list(toposort(self.outputs))

    @property
    def is_supported(self) -> bool:
        return all(map(_is_supported, self.nodes))

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one entry takes."""
        steps = sum(15 if type(node.op) in _TRANSCENDENTAL else 1 for node in self.nodes)
        return 0.05 * steps + 0.1 * (len(self.inputs) + len(self.outputs))

    def source(self, operands: Sequence[str], prefix: str = "t") -> tuple[list[str], list[str]]:
        """Return assignments that compute the outputs from ``operands``, and the outputs' names."""
        names = dict(zip(self.inputs, operands, strict=True))

        def cast(x: Variable, dtype: str) -> str:
            if isinstance(x, Constant):
                return f"{dtype}({np.asarray(x.data).astype(dtype).item()!r})"
            return names[x] if x.dtype == dtype else f"{dtype}({names[x]})"

        lines = []
        for i, node in enumerate(self.nodes):
            kind, dtype = type(node.op), node.outputs[0].dtype
            common = ps.upcast(*(x.dtype for x in node.inputs)) if kind in _TESTS else dtype
            terms = [cast(x, common) for x in node.inputs]
            if kind is ps.Switch:
                value = f"{terms[1]} if {cast(node.inputs[0], 'bool')} else {terms[2]}"
            elif kind in _JOINED:
                value = _JOINED[kind].join(terms)
            else:
                templates = _ARITHMETIC | _REAL | _TRANSCENDENTAL | _TESTS
                value = templates[kind].format(*terms, real=dtype)
            # Numba widens small integers.
            lines.append(
                f"{prefix}{i} = {value if dtype.startswith('float') else f'{dtype}({value})'}"
            )
            names[node.outputs[0]] = f"{prefix}{i}"
        return lines, [cast(x, x.dtype) for x in self.outputs]


def _expanded(op: ps.ScalarOp, inputs: list[Variable]) -> list[Variable]:
    if not isinstance(op, ps.Composite):
        return op(*inputs, return_list=True)
    values = dict(zip(op.fgraph.inputs, inputs, strict=True))
    for node in op.fgraph.toposort():
        results = _expanded(node.op, [values.get(x, x) for x in node.inputs])
        values.update(zip(node.outputs, results, strict=True))
    return [values.get(x, x) for x in op.fgraph.outputs]


def _is_supported(node: Apply) -> bool:
    kind = type(node.op)
    if not _DTYPES.issuperset(x.dtype for x in (*node.inputs, *node.outputs)):
        return False
    if kind in _REAL or kind in _TRANSCENDENTAL:
        return node.outputs[0].dtype.startswith("float")
    return kind is ps.Switch or kind in _ARITHMETIC or kind in _JOINED or kind in _TESTS
