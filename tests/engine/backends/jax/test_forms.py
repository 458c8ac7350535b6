"""Graphs give on JAX what they give on the NumPy back end."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor import ifelse
from pytensor.scan.utils import until

from brickutils import function, grad, scan
from brickutils.engine._ops.expressions import batched_tensordot
from brickutils.engine.convolution import convolve, convolve_transposed
from brickutils.engine.pooling import pool
from tests.engine.ops.test_windows import (
    convolution_case,
    convolved,
    pooled,
    pooling_case,
    symbols,
    with_derivatives,
)


def agree(inputs, outputs, *calls):
    options = {"on_unused_input": "ignore"}
    on_jax = function(inputs, outputs, **options)
    on_numpy = function(inputs, outputs, backend="numpy", **options)
    for arguments in calls:
        results = on_jax(*arguments)
        for got, expected in zip(results, on_numpy(*arguments), strict=True):
            assert type(got) is np.ndarray and got.flags.writeable
            rtol = 1e-5 if got.dtype == "float32" else 1e-9
            np.testing.assert_allclose(got, expected, rtol, 1e-11, strict=True)
    return results


def steps(*args, **kwargs):
    return scan(*args, **kwargs)[0]


GRAPHS = {
    "computed shapes": lambda x, n: x.reshape((x.size // 2, -1)) + pt.arange(x.shape[0] - 2),
    "size as input": lambda x, n: pt.ones((n, 3)) * x[:n].sum() + pt.eye(n, 3),
    "size from data": lambda x, n: pt.tile(x, ((x > 0).sum() % 3 + 1, 1)),
    "moving range": lambda x, n: x[pt.arange(n - 1, n + 1)],
    "slices": lambda x, n: x[n - 3 :, 1:n].sum() + x[::n].sum() + x[-n : 5 * n].sum(),
    "written slice": lambda x, n: pt.inc_subtensor(x[n : n + 2, 1], x[0, 0] ** 2),
    "written backwards": lambda x, n: pt.set_subtensor(x[-n, ::-1], x[0] ** 2)[3:0:-1, ::-2],
    "repeated indices": lambda x, n: pt.inc_subtensor(x[pt.stack([n, 0, n])], x[:3]),
    "mask": lambda x, n: pt.set_subtensor(x[x > 0], x[x > 0] ** 2),
    "nonzero": lambda x, n: x[(x > 0).nonzero()],
    "join and split": lambda x, n: pt.concatenate(pt.split(x, [n, 4 - n], n_splits=2)[::-1]),
    "repeat": lambda x, n: pt.repeat(x[0], n) * pt.repeat(x[1, :2], pt.stack([n, 2 * n])),
    "batched product": lambda x, n: batched_tensordot(x[:, :, None], x[:, None] ** 2, 1),
    "softmax": lambda x, n: pt.log(pt.special.softmax(1000 * x, axis=-1)) / 1000,
    "linear algebra": lambda x, n: pt.linalg.solve(x.T @ x, x[0]),
    "no form in JAX": lambda x, n: pt.erfcx(x),
    "ifelse": lambda x, n: ifelse(n > 2, x[n], x[0] ** 2),
    "ifelse of two shapes": lambda x, n: ifelse(n > 2, x, x[1:] ** 2),
    "taps": lambda x, n: steps(
        lambda a, b, c: pt.tanh(a + b * c), x, [{"initial": x[:3], "taps": [-3, -1]}]
    ),
    "last state": lambda x, n: steps(lambda a, h: pt.sin(a + h), x, x[0], go_backwards=True)[-1],
    "truncated": lambda x, n: steps(lambda a, h: pt.sin(a * h), x, x[0], truncate_gradient=2),
    "counted steps": lambda x, n: steps(lambda h: pt.sin(h), None, x, n_steps=n),
    "nested": lambda x, n: steps(lambda row: steps(lambda a, h: a * h, row, x[0, 0]), x),
    "size in a step": lambda x, n: steps(lambda a: pt.tile(a, n) ** 2, x),
    "stable step": lambda x, n: steps(lambda a: pt.log(pt.sigmoid(2000 * a)) / 2000, x),
    "until": lambda x, n: steps(
        lambda h: (2 * h, until(2 * h > 4**n)), None, 1 + x[0, 0] ** 2, n_steps=20
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_gradients(name):
    x, n = pt.matrix("x"), pt.lscalar("n")
    output, value = GRAPHS[name](x, n), np.random.default_rng(0).normal(size=(4, 3))
    agree([x, n], [output, grad(pt.sin(output).sum(), x)], (value, 2), (-value, 3))


def test_a_branch_that_is_not_taken_cannot_fail():
    x, n = pt.vector("x"), pt.lscalar("n")
    outputs = [ifelse(n < 2, x[n], -x[0]), ifelse(x.shape[0] > 5, x[5], x[0])]
    agree([x, n], outputs, ([1.0, 2.0], 1), ([1.0, 2.0], 7))


def test_a_loop_may_stop_at_any_step_or_never():
    x = pt.vector("x")
    totals = steps(lambda a, h: (a + h, until(a + h > 9)), x, pt.zeros_like(x[0]))
    calls = [[10.0, 1, 1]], [[5.0, 5, 1]], [[4.0, 4, 4]], [[1.0, 1, 1]]
    agree([x], [totals], *calls)
    agree([x], [totals[-1]], *calls)


def test_a_loop_updates_a_shared_variable():
    total, x = pytensor.shared(1.0), pt.vector("x")
    _, updates = scan(lambda item: {total: total * item}, x)
    function([x], updates=updates)([2.0, 3.0])
    assert total.get_value() == 6


def test_each_dtype_is_kept(float32):
    x, y, k = pt.fmatrix("x"), pt.dvector("y"), pt.bvector("k")
    outputs = [x.mean(), x * k, pt.exp(k.astype("int16")), y / 3, k + k, k.sum(), (x > 0).sum()]
    outputs += [x.argmax(), k / x.shape[0], k.astype("int64") * 2**40, pt.eq(k, 1)]
    agree([x, y, k], outputs, (np.ones((2, 2), "float32"), [1.0, 1e-200], [1, 3]))


@pytest.mark.parametrize(("seed", "ndim"), [(0, 1), (1, 2), (2, 2), (3, 3)])
def test_convolution(seed, ndim):
    arrays, settings = convolution_case(seed, ndim)
    images, filters = symbols(*arrays)
    maps = convolve(images, filters, **settings)
    back = convolve_transposed(maps, filters, tuple(images.shape)[2:], **settings)
    outputs = [maps, back, *with_derivatives(maps, [images, filters])]
    results = agree([images, filters], outputs, arrays)
    np.testing.assert_allclose(results[0], convolved(*arrays, **settings), atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_pooling(seed):
    array, settings = pooling_case(seed, 1 + seed % 3)
    (images,) = symbols(array)
    output = pool(images, **settings)
    # Rounding makes ties, of which the first must get the gradient.
    results = agree(
        [images], [output, *with_derivatives(output, [images])], [array.round()], [array]
    )
    np.testing.assert_allclose(results[0], pooled(array, **settings), atol=1e-12)


def test_a_nan_wins_a_maximum_and_padding_never_does():
    x = pt.vector("x")
    output = pool(x, [3], 2, padding=1)
    gradient = grad(None, x, known_grads={output: pt.arange(1.0, 5.0).astype(x.dtype)})
    agree([x], [output, gradient], [[-np.inf, -np.inf, 1, np.nan, np.nan, 2, 3]])


def test_a_new_shape_compiles_once(compilations):
    x = pt.matrix("x")
    run = function([x], x.mean(axis=0))
    for rows in 2, 3, 2, 3, 2:
        assert run(np.full((rows, 1), rows)) == [rows]
    assert len(compilations) == 2


def test_a_slice_that_moves_compiles_once_for_each_length(compilations):
    data, index = pytensor.shared(np.arange(11.0)), pt.lscalar("index")
    run = function([index], data[2 * index : 2 * (index + 1)].sum())
    assert [run(i) for i in range(6)] == [1, 5, 9, 13, 17, 10]
    # One more finds the length.
    assert len(compilations) == 3
