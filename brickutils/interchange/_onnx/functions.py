"""Real functions that ONNX lacks, or that ONNX Runtime has in float32 alone, from those it has.

Each but `gammaln` keeps its relative precision in both dtypes.
"""

import functools
import math
import operator
from collections.abc import Iterable

import numpy as np
import scipy  # It loads scipy.special, which is slow to import, on first use.
from numpy.polynomial import Chebyshev, Polynomial

from brickutils.interchange._onnx.writer import Value

# `erfcx` is a polynomial in (x - _CENTER) / (x + _CENTER), as by Shepherd and Laframboise.
_CENTER = 3.75


def exp(x: Value) -> Value:
    return x.then("Exp")


def log(x: Value) -> Value:
    return x.then("Log")


def sqrt(x: Value) -> Value:
    return x.then("Sqrt")


def signed(like: Value, size: Value) -> Value:
    return (like < 0).where(-size, size)


def log1p(x: Value) -> Value:
    # The quotient undoes the rounding of the sum.
    u = x + 1
    kept = (x < 1).where(x / (u - 1), 1)
    return u.equals(1).where(x, log(u) * kept)


def expm1(x: Value) -> Value:
    u = exp(x)
    near = u.equals(1).where(x, (u - 1) * (x / log(u)))
    return (abs(x) < 1).where(near, u - 1)


def sigmoid(x: Value) -> Value:
    # ONNX Runtime's own rounds small probabilities to 0.
    return (exp(-x) + 1).then("Reciprocal")


def softplus(x: Value) -> Value:
    return (x > 0).where(x, 0) + log1p(exp(-abs(x)))


def log1mexp(x: Value) -> Value:
    return (x < -math.log(2)).where(log1p(-exp(x)), log(-expm1(x)))


def cosh(x: Value) -> Value:
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root + exp(-abs(x)) * 0.5


def sinh(x: Value) -> Value:
    return x.then("Tanh") * cosh(x)


def arcsinh(x: Value) -> Value:
    size = abs(x)
    near = log1p(size + size * size / (sqrt(size * size + 1) + 1))
    return signed(x, (size > 1e9).where(log(size) + math.log(2), near))


def arccosh(x: Value) -> Value:
    near = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))
    return (x > 1e9).where(log(x) + math.log(2), near)


def arctanh(x: Value) -> Value:
    return (log1p(x) - log1p(-x)) * 0.5


def arctan(x: Value) -> Value:
    rough = x.cast("float32").then("Atan").cast(x.dtype)
    if x.dtype == "float32":
        return rough
    # The tangent of what is missing is so small that it is that angle.
    sin, cos = rough.then("Sin"), rough.then("Cos")
    x = (abs(x) > 1e300).where(x.then("Sign") * 1e300, x)
    return rough + (x * cos - sin) / (cos + x * sin)


def arctan2(y: Value, x: Value) -> Value:
    angle = (x.equals(0) & y.equals(0)).where(y, arctan(y / abs(x)))
    # The reciprocal tells the sign of a zero too.
    half_turn = ((y < 0) | (y.then("Reciprocal") < 0)).where(
        -math.pi, x.writer.value(math.pi, x.dtype)
    )
    return ((x < 0) | (x.then("Reciprocal") < 0)).where(half_turn - angle, angle)


def arcsin(x: Value) -> Value:
    return arctan(x / sqrt((1 - x) * (1 + x)))


def arccos(x: Value) -> Value:
    return arctan(sqrt((1 - x) / (1 + x))) * 2


def _polynomial(x: Value, coefficients: Iterable[float]) -> Value:
    *rest, last = coefficients
    total = x.writer.value(last, x.dtype)
    for coefficient in reversed(rest):
        total = total * x + coefficient
    return total


@functools.cache
def _erfcx_coefficients(degree: int) -> Iterable[float]:
    def scaled(t: np.ndarray) -> np.ndarray:
        x = _CENTER * (1 + t) / (1 - t)
        return (1 + 2 * x) * scipy.special.erfcx(x)

    return Chebyshev.interpolate(scaled, degree).convert(kind=Polynomial).coef.astype(float)


def _erfcx_above_zero(x: Value) -> Value:
    coefficients = _erfcx_coefficients(11 if x.dtype == "float32" else 23)
    return _polynomial(1 - 2 * _CENTER / (x + _CENTER), coefficients) / (x * 2 + 1)


def erfcx(x: Value) -> Value:
    above = _erfcx_above_zero(abs(x))
    return (x < 0).where(exp(x * x) * 2 - above, above)


def erfc(x: Value) -> Value:
    tail = exp(-(x * x)) * _erfcx_above_zero(abs(x))
    return (x < 0).where(2 - tail, tail)


def erf(x: Value) -> Value:
    if x.dtype == "float32":
        return x.then("Erf")
    series = [
        2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(12)
    ]
    return (abs(x) < 0.5).where(x * _polynomial(x * x, series), signed(x, 1 - erfc(abs(x))))


def gammaln(x: Value) -> Value:
    """Stirling's series, ten further on. Near the zeros it cancels, so it is taken in float64."""
    x = x.cast("float64")
    size = (x < 0).where(1 - x, x)
    far, steps = size + 10, functools.reduce(operator.add, (log(size + n) for n in range(10)))
    series = [scipy.special.bernoulli(n)[n] / (n * (n - 1)) for n in range(2, 16, 2)]
    found = (far - 0.5) * log(far) - far + math.log(2 * math.pi) / 2 - steps
    found = found + _polynomial(1 / (far * far), series) / far
    mirrored = math.log(math.pi) - log(abs(((x - x.then("Round")) * math.pi).then("Sin"))) - found
    return x.then("IsInf").where(x, (x < 0).where(mirrored, found))
