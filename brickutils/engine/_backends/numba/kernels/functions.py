"""``exp``, ``tanh``, ``sigmoid``, ``softplus`` and ``erfc`` as plain arithmetic for kernels.

A loop that calls the C library cannot use SIMD instructions, and is some ten times slower.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable
from numpy.polynomial import chebyshev

# Inside a kernel, the float is a float32 or a float64.
Form = Callable[[float], float]

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True}
# ln 2 in two parts. The first has so few digits that its multiples are exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058e-4


def _scaled_erfc(u: float) -> float:
    t = (u + 1) / 2
    x = 2 / t - 2
    # Far out, the first terms of the asymptotic series have all the digits of a float32.
    scaled = (
        math.erfc(x) * math.exp(x * x)
        if x < 25
        else (1 - 0.5 / x**2 + 0.75 / x**4) / (x * math.sqrt(math.pi))
    )
    return scaled / t


_SCALED_ERFC = chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(_scaled_erfc), 11))[::-1]


def _forms(real: Any, integer: Any, degree: int) -> dict[str, Form]:
    """Return the functions for one dtype, with a Taylor polynomial of ``degree``."""
    info = np.finfo(real)
    one, two, half = real(1), real(2), real(0.5)
    high, low, per_ln2 = real(_LN2_HIGH), real(_LN2_LOW), real(1 / math.log(2))
    coefficients = tuple(real(1 / math.factorial(k)) for k in range(degree, 1, -1))
    odd_reciprocals = tuple(real(1 / (2 * k + 1)) for k in range(info.nmant // 3, -1, -1))
    bias, digits = integer(info.maxexp - 1), integer(info.nmant)
    scaled_erfc = tuple(map(real, _SCALED_ERFC))
    # Beyond these, exp is 0 or infinite, and tanh is 1.
    limit, saturated = real(1.2 * math.log(info.max)), real(20)

    @register_jitable(**_OPTIONS)
    def reduced(x: float) -> tuple[np.int32, float]:
        """Return ``n`` and ``p`` such that ``exp(x) = 2ⁿ · (1 + p)``."""
        n = np.floor(x * per_ln2 + half)
        r = (x - n * high) - n * low
        p = real(0)
        for coefficient in coefficients:
            p = p * r + coefficient
        # The NaN lives on in p; converting one to an integer is undefined.
        return np.int32(n if n == n else one), r + r * r * p

    @register_jitable(**_OPTIONS)
    def power_of_two(n: np.int32) -> float:
        return integer(integer(n + bias) << digits).view(real)

    @register_jitable(**_OPTIONS)
    def exponential(x: float) -> float:
        n, p = reduced(limit if x > limit else -limit if x < -limit else x)
        # In two factors, as 2ⁿ can be out of range where the result is not.
        first = np.int32(n >> 1)
        return (one + p) * power_of_two(first) * power_of_two(np.int32(n - first))

    def hyperbolic_tangent(x: float) -> float:
        n, p = reduced(two * (saturated if abs(x) > saturated else abs(x)))
        scale = power_of_two(n)
        less_one = scale * p + (scale - one)
        return math.copysign(less_one / (less_one + two), x)

    def logistic(x: float) -> float:
        small = exponential(-abs(x))
        return (small if x < 0 else one) / (one + small)

    def soft_plus(x: float) -> float:
        # log(1 + e) = 2 · artanh(s), whose series gains three bits a term as s ≤ 1/3.
        small = exponential(-abs(x))
        doubled = small / (one + half * small)
        square, p = (half * doubled) * (half * doubled), real(0)
        for coefficient in odd_reciprocals:
            p = p * square + coefficient
        return doubled * p + (x if x > 0 else real(0))

    def complementary_error(x: float) -> float:
        # erfc(x) = t · exp(-x²) · (a smooth function of t), where t = 2 / (2 + x).
        t, p = two / (two + abs(x)), real(0)
        for coefficient in scaled_erfc:
            p = p * (two * t - one) + coefficient
        small = t * p * exponential(-x * x)
        return two - small if x < 0 else small

    def exact_complementary_error(x: float) -> float:
        return math.erfc(x)

    return {
        "erfc": complementary_error if real is np.float32 else exact_complementary_error,
        "exp": exponential,
        "tanh": hyperbolic_tangent,
        "sigmoid": logistic,
        "softplus": soft_plus,
    }


_FORMS = {"float32": _forms(np.float32, np.int32, 7), "float64": _forms(np.float64, np.int64, 13)}


def _with_kernel_form(function: Form) -> Form:
    # Numba passes the type of ``x``, yet demands the same annotation as on the forms.
    def choose(x: float) -> Form:
        return _FORMS[str(x)][function.__name__]

    overload(function, jit_options=_OPTIONS)(choose)
    return function


@_with_kernel_form
def exp(x: float) -> float:
    return np.exp(x)


@_with_kernel_form
def tanh(x: float) -> float:
    return np.tanh(x)


@_with_kernel_form
def sigmoid(x: float) -> float:
    small = np.exp(-abs(x))
    return (small if x < 0 else 1) / (1 + small)


@_with_kernel_form
def softplus(x: float) -> float:
    return np.log1p(np.exp(-abs(x))) + (x if x > 0 else 0)


@_with_kernel_form
def erfc(x: float) -> float:
    return math.erfc(x)
