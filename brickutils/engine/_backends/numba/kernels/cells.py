"""The kernels of the recurrent cells. Each takes some rows of the batch through all of time.

Sequences are (time, batch, gate, unit), and states (time + 1, batch, unit), the initial one first.
A backward kernel leaves the gradient of each gate's input, and carries that of the states back.
``P`` has the peepholes, and ``xg`` the gates' input. Weights come cut into panels; ``WT`` is cut
from the transpose of ``W``.
"""

import numba
import numpy as np

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._backends.numba.kernels.functions import sigmoid, tanh
from brickutils.engine._backends.numba.kernels.tiles import multiply
from brickutils.engine._types import Array

_forward = cached_kernel(error_model="numpy")
# The gradient of the mask is a sum, which would keep a loop from using SIMD in the order written.
_backward = cached_kernel(error_model="numpy", fastmath={"reassoc"})
_inline = numba.njit(forceinline=True, fastmath=False)

TANH, SIGMOID, RECTIFY, IDENTITY = range(4)
ACTIVATIONS = {"tanh": TANH, "sigmoid": SIGMOID, "rectify": RECTIFY, "identity": IDENTITY}


@_inline
def _rest(x: np.floating) -> np.floating:
    """Return ``1 - x`` in the dtype of ``x``."""
    return np.float32(1) - x


@_inline
def _masked(mask: np.floating, new: np.floating, old: np.floating) -> np.floating:
    return mask * new + _rest(mask) * old


@_inline
def _rows(array: Array, t: int, start: int, stop: int) -> Array:
    return array[t, start:stop].reshape(stop - start, array.shape[2] * array.shape[3])


@_forward
def simple_forward(
    kind: int, x: Array, mask: Array, h: Array, W: Array, y: Array, start: int, stop: int
) -> None:
    for t in range(len(y)):
        multiply(h[t, start:stop], W, _rows(y, t, start, stop))
        for b in range(start, stop):
            for j in range(h.shape[2]):
                z = y[t, b, 0, j] + x[t, b, 0, j]
                if kind == TANH:
                    z = tanh(z)
                elif kind == SIGMOID:
                    z = sigmoid(z)
                elif kind == RECTIFY:
                    z = np.float32(0) if z <= 0 else z
                y[t, b, 0, j] = z
                h[t + 1, b, j] = _masked(mask[t, b], z, h[t, b, j])


@_backward
def simple_backward(
    kind: int,
    mask: Array,
    h: Array,
    WT: Array,
    y: Array,
    dh: Array,
    dx: Array,
    dmask: Array,
    start: int,
    stop: int,
) -> None:
    through = np.empty((stop - start, h.shape[2]), h.dtype)
    for t in range(len(y) - 1, -1, -1):
        for b in range(start, stop):
            m, dm = mask[t, b], h.dtype.type(0)
            for j in range(h.shape[2]):
                g, z = dh[t + 1, b, j], y[t, b, 0, j]
                dm += g * (z - h[t, b, j])
                dz = g * m
                if kind == TANH:
                    dz *= _rest(z * z)
                elif kind == SIGMOID:
                    dz *= z * _rest(z)
                elif kind == RECTIFY:
                    dz = np.float32(0) if z <= 0 else dz
                dx[t, b, 0, j] = dz
                dh[t, b, j] += g * _rest(m)
            dmask[t, b] = dm
        _add_product(_rows(dx, t, start, stop), WT, through, dh[t, start:stop])


@_inline
def _add_product(a: Array, b: Array, scratch: Array, total: Array) -> None:
    multiply(a, b, scratch)
    for i in range(len(total)):
        for j in range(total.shape[1]):
            total[i, j] += scratch[i, j]


@_forward
def lstm_forward(
    x: Array, mask: Array, h: Array, c: Array, W: Array, P: Array, y: Array, start: int, stop: int
) -> None:
    for t in range(len(y)):
        multiply(h[t, start:stop], W, _rows(y, t, start, stop))
        for b in range(start, stop):
            m, units = mask[t, b], range(h.shape[2])
            # A loop for each gate: the compiler gives up on one that touches too many arrays.
            for k in range(2):
                for j in units:
                    y[t, b, k, j] = sigmoid(y[t, b, k, j] + x[t, b, k, j] + c[t, b, j] * P[k, j])
            for j in units:
                y[t, b, 2, j] = tanh(y[t, b, 2, j] + x[t, b, 2, j])
            for j in units:
                c[t + 1, b, j] = y[t, b, 1, j] * c[t, b, j] + y[t, b, 0, j] * y[t, b, 2, j]
            for j in units:
                y[t, b, 3, j] = sigmoid(y[t, b, 3, j] + x[t, b, 3, j] + c[t + 1, b, j] * P[2, j])
            for j in units:
                h[t + 1, b, j] = _masked(m, y[t, b, 3, j] * tanh(c[t + 1, b, j]), h[t, b, j])
            for j in units:
                c[t + 1, b, j] = _masked(m, c[t + 1, b, j], c[t, b, j])


@_backward
def lstm_backward(
    mask: Array,
    h: Array,
    c: Array,
    WT: Array,
    P: Array,
    y: Array,
    dh: Array,
    dc: Array,
    dx: Array,
    dmask: Array,
    dP: Array,
    start: int,
    stop: int,
) -> None:
    through = np.empty((stop - start, h.shape[2]), h.dtype)
    # The new cells before the mask, their tanh, and their gradient.
    new = np.empty((3, h.shape[2]), h.dtype)
    for t in range(len(y) - 1, -1, -1):
        for b in range(start, stop):
            m, dm, units = mask[t, b], h.dtype.type(0), range(h.shape[2])
            for j in units:
                new[0, j] = y[t, b, 1, j] * c[t, b, j] + y[t, b, 0, j] * y[t, b, 2, j]
            for j in units:
                new[1, j] = tanh(new[0, j])
            for j in units:
                dm += dh[t + 1, b, j] * (y[t, b, 3, j] * new[1, j] - h[t, b, j])
                dm += dc[t + 1, b, j] * (new[0, j] - c[t, b, j])
            dmask[t, b] = dm
            for j in units:
                g, out, squashed = m * dh[t + 1, b, j], y[t, b, 3, j], new[1, j]
                dx[t, b, 3, j] = dout = g * squashed * out * _rest(out)
                through_h = g * out * _rest(squashed * squashed) + dout * P[2, j]
                new[2, j] = m * dc[t + 1, b, j] + through_h
            for j in units:
                admit, candidate = y[t, b, 0, j], y[t, b, 2, j]
                dx[t, b, 0, j] = new[2, j] * candidate * admit * _rest(admit)
                dx[t, b, 2, j] = new[2, j] * admit * _rest(candidate * candidate)
            for j in units:
                forget = y[t, b, 1, j]
                dx[t, b, 1, j] = new[2, j] * c[t, b, j] * forget * _rest(forget)
            for j in units:
                peeped = dx[t, b, 0, j] * P[0, j] + dx[t, b, 1, j] * P[1, j]
                dc[t, b, j] += _rest(m) * dc[t + 1, b, j] + new[2, j] * y[t, b, 1, j] + peeped
            for k in range(2):
                for j in units:
                    dP[b, k, j] += dx[t, b, k, j] * c[t, b, j]
            for j in units:
                dP[b, 2, j] += dx[t, b, 3, j] * new[0, j]
            for j in units:
                dh[t, b, j] += _rest(m) * dh[t + 1, b, j]
        _add_product(_rows(dx, t, start, stop), WT, through, dh[t, start:stop])


@_forward
def gru_forward(
    x: Array, xg: Array, mask: Array, h: Array, W: Array, U: Array, y: Array, start: int, stop: int
) -> None:
    """``y`` gets the update gate, the reset gate and the candidate."""
    gates = np.empty((stop - start, 2, h.shape[2]), h.dtype)
    reset, product = np.empty_like(h[0, start:stop]), np.empty_like(h[0, start:stop])
    for t in range(len(y)):
        multiply(h[t, start:stop], U, gates.reshape(stop - start, 2 * h.shape[2]))
        for b in range(start, stop):
            for k in range(2):
                for j in range(h.shape[2]):
                    y[t, b, k, j] = sigmoid(gates[b - start, k, j] + xg[t, b, k, j])
            for j in range(h.shape[2]):
                reset[b - start, j] = y[t, b, 1, j] * h[t, b, j]
        multiply(reset, W, product)
        for b in range(start, stop):
            for j in range(h.shape[2]):
                y[t, b, 2, j] = tanh(product[b - start, j] + x[t, b, 0, j])
            for j in range(h.shape[2]):
                new = _masked(y[t, b, 0, j], y[t, b, 2, j], h[t, b, j])
                h[t + 1, b, j] = _masked(mask[t, b], new, h[t, b, j])


@_backward
def gru_backward(
    mask: Array,
    h: Array,
    WT: Array,
    UT: Array,
    y: Array,
    dh: Array,
    dx: Array,
    dgates: Array,
    dmask: Array,
    start: int,
    stop: int,
) -> None:
    through = np.empty((stop - start, h.shape[2]), h.dtype)
    for t in range(len(y) - 1, -1, -1):
        for b in range(start, stop):
            m, dm = mask[t, b], h.dtype.type(0)
            for j in range(h.shape[2]):
                g, update, candidate = dh[t + 1, b, j], y[t, b, 0, j], y[t, b, 2, j]
                moved = g * update * (candidate - h[t, b, j])
                dm += moved
                dgates[t, b, 0, j] = m * moved * _rest(update)
                dx[t, b, 0, j] = m * g * update * _rest(candidate * candidate)
            dmask[t, b] = dm
        multiply(_rows(dx, t, start, stop), WT, through)
        for b in range(start, stop):
            for j in range(h.shape[2]):
                reset = y[t, b, 1, j]
                dgates[t, b, 1, j] = through[b - start, j] * h[t, b, j] * reset * _rest(reset)
            for j in range(h.shape[2]):
                kept = dh[t + 1, b, j] * _rest(mask[t, b] * y[t, b, 0, j])
                dh[t, b, j] += kept + through[b - start, j] * y[t, b, 1, j]
        _add_product(_rows(dgates, t, start, stop), UT, through, dh[t, start:stop])
