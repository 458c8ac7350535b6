"""Scalar expressions as source code, which means the same to Numba and to NumPy's scalars."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor.elemwise import Elemwise

from brickutils.engine._backends.numba.kernels.functions import erfc, exp, sigmoid, softplus, tanh
from brickutils.engine._types import Storage, Variables

_DTYPES = {"bool", "float32", "float64", *(f"{u}int{8 << i}" for u in ("", "u") for i in range(4))}
NAMES: dict[str, Any] = {
    "np": np,
    "math": math,
    "nan": math.nan,
    "inf": math.inf,
    **{function.__name__: function for function in (erfc, exp, tanh, sigmoid, softplus)},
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
    ps.Erfc: "{real}(erfc({0}))",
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
_TEMPLATES = _ARITHMETIC | _REAL | _TRANSCENDENTAL | _TESTS


class Literal(NamedTuple):
    """A number in a formula. As text, it tells -0.0 from 0.0, and NaN equals itself."""

    dtype: str
    text: str


class Step(NamedTuple):
    """One scalar operation. A number stands for an input, and after those for an earlier step."""

    kind: type[ps.ScalarOp]
    dtype: str
    operands: tuple[int | Literal, ...]


class Formula(NamedTuple):
    """What some elementwise operations compute for one entry.

    Attributes:
        dtypes: Those of the inputs.
        results: The numbers of the values that it gives.
    """

    dtypes: tuple[str, ...]
    steps: tuple[Step, ...]
    results: tuple[int, ...]

    @classmethod
    def of(cls, nodes: Sequence[Apply], inputs: Variables, outputs: Variables) -> Self:
        """Describe sorted ``Elemwise`` nodes. A constant that is no input has a single entry."""
        numbers = {x: i for i, x in enumerate([*inputs, *(node.outputs[0] for node in nodes)])}
        steps = [
            Step(
                type(node.op.scalar_op),
                node.outputs[0].dtype,
                tuple(
                    numbers[x] if x in numbers else Literal(x.dtype, repr(x.data.item()))
                    for x in node.inputs
                ),
            )
            for node in nodes
        ]
        return cls(tuple(x.dtype for x in inputs), tuple(steps), tuple(numbers[x] for x in outputs))

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one entry takes."""
        steps = sum(15 if step.kind in _TRANSCENDENTAL else 1 for step in self.steps)
        return 0.05 * steps + 0.1 * (len(self.dtypes) + len(self.results))

    def source(self, operands: Sequence[str], prefix: str = "t") -> tuple[list[str], list[str]]:
        """Return assignments that compute the outputs from ``operands``, and the outputs' names."""
        names = [*operands, *(f"{prefix}{i}" for i in range(len(self.steps)))]
        dtypes = [*self.dtypes, *(step.dtype for step in self.steps)]

        def cast(x: int | Literal, dtype: str) -> str:
            if isinstance(x, Literal):
                value = x.text == "True" if x.dtype == "bool" else x.text
                return f"{dtype}({np.dtype(x.dtype).type(value).astype(dtype).item()!r})"
            return names[x] if dtypes[x] == dtype else f"{dtype}({names[x]})"

        lines = []
        for name, (kind, dtype, given) in zip(names[len(operands) :], self.steps, strict=True):
            own = (x.dtype if isinstance(x, Literal) else dtypes[x] for x in given)
            common = ps.upcast(*own) if kind in _TESTS else dtype
            terms = [cast(x, common) for x in given]
            if kind is ps.Switch:
                value = f"{terms[1]} if {cast(given[0], 'bool')} else {terms[2]}"
            elif kind in _JOINED:
                value = _JOINED[kind].join(terms)
            else:
                value = _TEMPLATES[kind].format(*terms, real=dtype)
            # Numba widens small integers.
            lines.append(f"{name} = {value if dtype.startswith('float') else f'{dtype}({value})'}")
        return lines, [names[x] for x in self.results]


class Fused(Op):
    """Elementwise operations that one kernel computes. All results have the same shape."""

    __props__ = ("formula",)

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    def __str__(self) -> str:
        return f"Fused{{{', '.join(step.kind.__name__ for step in self.formula.steps)}}}"

    def make_node(self, *inputs: Variable) -> Apply:
        ones = map(all, zip(*(x.broadcastable for x in inputs), strict=True))
        shape, (_, steps, results) = [1 if one else None for one in ones], self.formula
        dtypes = [steps[i - len(inputs)].dtype for i in results]
        return Apply(self, list(inputs), [pt.tensor(dtype=x, shape=shape) for x in dtypes])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[Storage]) -> None:
        raise NotImplementedError("Only the Numba back end runs a graph that it has optimized.")


def formula_of(node: Apply) -> Formula | None:
    """Return the formula of an elementwise node, if a kernel can compute that."""
    if type(node.op) is Fused:
        return node.op.formula
    return Formula.of([node], node.inputs, node.outputs) if is_supported(node) else None


def is_supported(node: Apply) -> bool:
    """Whether ``node`` is an ``Elemwise`` that a formula can hold."""
    if type(node.op) is not Elemwise or node.op.destroy_map:
        return False
    kind = type(node.op.scalar_op)
    if not _DTYPES.issuperset(x.dtype for x in (*node.inputs, *node.outputs)):
        return False
    if kind in _REAL or kind in _TRANSCENDENTAL:
        return node.outputs[0].dtype.startswith("float")
    return kind is ps.Switch or kind in _JOINED or kind in _TEMPLATES
