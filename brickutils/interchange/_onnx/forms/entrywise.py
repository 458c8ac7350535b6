"""The forms of operations on each entry, with NumPy's meaning where ONNX has another."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from brickutils.engine._ops.layers.gelu import Gelu
from brickutils.engine._passes.matching import number_of, operands
from brickutils.interchange._onnx import functions
from brickutils.interchange._onnx.functions import exp, log, signed
from brickutils.interchange._onnx.writer import Unsupported, Value, Writer, lower, working_dtype

Form = Callable[..., Value]


def _node(kind: str) -> Form:
    return lambda x, *others: x.then(kind, *others)


def _folded(pairwise: Form) -> Form:
    return lambda *terms: functools.reduce(pairwise, terms)


def _rounding(form: Form) -> Form:
    return lambda x: form(x) if x.dtype.kind == "f" else x


def _bitwise(kind: str) -> Form:
    return _folded(lambda a, b: a.then(kind if a.dtype == bool else f"Bitwise{kind}", b))


def _extreme(kind: str, wins: Form) -> Form:
    def pairwise(a: Value, b: Value) -> Value:
        return a.then(kind, b) if a.dtype.kind == "f" else wins(a, b).where(a, b)

    return _folded(pairwise)


def _divisor(b: Value) -> Value:
    """Return 1 for an integer 0, which would stop a runtime. NumPy's result is 0 then."""
    return b if b.data is not None and b.data.all() else b.equals(0).where(1, b)


def _modulo(a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        return a.then("Mod", _divisor(b))
    rest = a.then("Mod", b, fmod=1)
    return (((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))).where(rest + b, rest)


def _floor_divide(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":
        rest = a.then("Mod", b, fmod=1)
        whole = ((a - rest) / b).then("Round")
        is_over = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))
        return b.equals(0).where(a / b, whole - is_over.cast(a.dtype))
    safe = _divisor(b)
    # ONNX rounds toward zero.
    quotient = a / safe
    quotient = quotient - (~(quotient * safe).equals(a) & ((a < 0) ^ (b < 0))).cast(a.dtype)
    return quotient if safe is b else b.equals(0).where(0, quotient)


def _power(base: Value, exponent: Value) -> Value:
    if base.dtype.kind == "f":
        return base.then("Pow", exponent)
    # Bit by bit, since a runtime would round a large power as a float.
    largest = np.iinfo(base.dtype).max if exponent.data is None else exponent.data.max(initial=0)
    result = base.writer.value(1, base.dtype)
    for _ in range(max(1, int(largest).bit_length())):
        result = result * (_modulo(exponent, base.writer.value(2, base.dtype)) > 0).where(base, 1)
        base, exponent = base * base, exponent / 2
    return result


def _half_away(x: Value) -> Value:
    whole = abs(x).then("Floor")
    return signed(x, whole + (abs(x) - whole >= 0.5).cast(x.dtype))


def _sign(x: Value) -> Value:
    return x.then("IsNaN").where(x, x.then("Sign")) if x.dtype.kind == "f" else x.then("Sign")


def _test(kind: str) -> Form:
    return lambda x: x.then(kind) if x.dtype.kind == "f" else x < x


# These compute in the dtype of their result.
_FORMS: dict[type, Form] = {
    ps.Add: _folded(operator.add),
    ps.Mul: _folded(operator.mul),
    ps.Sub: operator.sub,
    ps.TrueDiv: operator.truediv,
    ps.IntDiv: _floor_divide,
    ps.Mod: _modulo,
    ps.Pow: _power,
    ps.Neg: operator.neg,
    ps.Abs: lambda x: x if x.dtype.kind in "bu" else abs(x),
    ps.Sign: _sign,
    ps.Sqr: lambda x: x * x,
    ps.Maximum: _extreme("Max", operator.gt),
    ps.Minimum: _extreme("Min", operator.lt),
    ps.Clip: lambda x, low, high: (x < low).where(low, (x > high).where(high, x)),
    ps.Identity: lambda x: x,
    ps.Conj: lambda x: x,
    ps.AND: _bitwise("And"),
    ps.OR: _bitwise("Or"),
    ps.XOR: _bitwise("Xor"),
    ps.Invert: lambda x: ~x if x.dtype == bool else x.then("BitwiseNot"),
    ps.Floor: _rounding(_node("Floor")),
    ps.Ceil: _rounding(_node("Ceil")),
    ps.Trunc: _rounding(lambda x: (x < 0).where(x.then("Ceil"), x.then("Floor"))),
    ps.RoundHalfToEven: _rounding(_node("Round")),
    ps.RoundHalfAwayFromZero: _rounding(_half_away),
    ps.Exp2: lambda x: x.writer.value(2, x.dtype).then("Pow", x),
    ps.Log2: lambda x: log(x) / math.log(2),
    ps.Log10: lambda x: log(x) / math.log(10),
    ps.Tan: lambda x: x.then("Sin") / x.then("Cos"),
    ps.Exp: exp,
    ps.Log: log,
    **{getattr(ps, kind): _node(kind) for kind in ("Reciprocal", "Sqrt", "Sin", "Cos", "Tanh")},
    **{
        getattr(ps, kind): getattr(functions, kind.lower())
        for kind in (
            "Log1p", "Expm1", "Sigmoid", "Softplus", "Log1mexp", "Sinh", "Cosh", "ArcSinh",
            "ArcCosh", "ArcTanh", "ArcSin", "ArcCos", "ArcTan", "ArcTan2", "Erf", "Erfc", "Erfcx",
            "GammaLn",
        )
    },
}  # fmt: skip
# Later versions of PyTensor write these as products.
if "Deg2Rad" in vars(ps):
    _FORMS |= {ps.Deg2Rad: lambda x: x * (math.pi / 180), ps.Rad2Deg: lambda x: x * (180 / math.pi)}
# These compute in the dtype that holds all of their operands.
_TESTS: dict[type, Form] = {
    ps.LT: operator.lt,
    ps.LE: operator.le,
    ps.GT: operator.gt,
    ps.GE: operator.ge,
    ps.EQ: Value.equals,
    ps.NEQ: lambda a, b: ~a.equals(b),
    ps.IsNan: _test("IsNaN"),
    ps.IsInf: _test("IsInf"),
}


@lower.register(Elemwise)
@lower.register(ps.ScalarOp)
def _entrywise(op: Op, node: Apply, writer: Writer, *inputs: Value) -> Value:
    scalar_op = op.scalar_op if isinstance(op, Elemwise) else op
    kind, dtype = type(scalar_op), np.dtype(node.outputs[0].type.dtype)
    if kind is ps.Cast:
        return inputs[0]
    if kind is ps.Second:
        return inputs[1].then("Expand", inputs[0].then("Shape"))
    if kind is ps.Switch:
        if _is_rectifier(node):
            return inputs[2].then("Relu")
        return inputs[0].cast("bool").where(inputs[1].cast(dtype), inputs[2].cast(dtype))
    if kind in (ps.Sub, ps.TrueDiv) and _is_by_channel(node):
        # A runtime folds sums and products into the convolution before them, but not these.
        x, stored = inputs
        return x + -stored if kind is ps.Sub else x * stored.then("Reciprocal")
    if kind in _TESTS:
        dtype = np.result_type(*(x.dtype for x in inputs))
    if (form := _TESTS.get(kind) or _FORMS.get(kind)) is None:
        raise Unsupported(f"the function {kind.__name__} has no form in ONNX")
    dtype = working_dtype(dtype) if dtype.kind == "f" else dtype
    return form(*(x.cast(dtype) for x in inputs))


def _is_rectifier(node: Apply) -> bool:
    test, zero, x = node.inputs
    compared = operands(test, ps.LE)
    is_real = x.type.dtype == node.outputs[0].type.dtype and x.type.dtype in ("float32", "float64")
    return is_real and compared[:1] == [x] and number_of(compared[1]) == number_of(zero) == 0


def _is_by_channel(node: Apply) -> bool:
    """Whether the second operand is a stored number for each channel, as a population's mean is."""
    x = node.inputs[1]
    (source,) = operands(x, DimShuffle) or [x]
    is_single = all(y.type.dtype == "float32" for y in node.inputs)
    return is_single and isinstance(source, SharedVariable) and _is_one_but_for_channels(x)


def _is_one_but_for_channels(x: Variable) -> bool:
    return x.ndim > 2 and all(x.broadcastable[:1] + x.broadcastable[2:])


def is_plain_gelu(node: Apply) -> bool:
    """Whether it is the exact GELU in float32, which runtimes know as written with ``Erf``."""
    op = node.op
    return isinstance(op, Gelu) and not op.approximate and node.inputs[0].dtype == "float32"


@lower.register(Gelu)
def _gelu(op: Gelu, node: Apply, writer: Writer, x: Value) -> Value | list[Value]:
    if not is_plain_gelu(node):
        return writer.compute(op.definition(node.inputs))
    return x * ((x / math.sqrt(2)).then("Erf") + 1) * 0.5
