"""Tensor expressions, loops and branches in ONNX Runtime, where it and NumPy could differ."""

import itertools

import numpy as np
import pytensor.tensor as pt
import pytest
import scipy.special
from pytensor import ifelse
from pytensor.scan.utils import until

from brickutils import grad, scan
from tests.engine.passes.random_graphs import RandomGraph, agrees
from tests.interchange.onnx_export.runtime import assert_same, exported

rng = np.random.default_rng(0)
NUMPY = "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh arcsin arccos arctan "
NUMPY += "arcsinh arccosh arctanh sign trunc floor ceil deg2rad"
FUNCTIONS = {name: getattr(np, name) for name in NUMPY.split()}
FUNCTIONS |= {name: getattr(scipy.special, name) for name in ("erf", "erfc", "erfcx", "gammaln")}
FUNCTIONS |= {"sigmoid": scipy.special.expit, "softplus": lambda x: np.logaddexp(0, x)}


def test_random_graphs(tmp_path):
    graph = RandomGraph(0, count=15)
    session = exported([term.variable for term in graph.terms], tmp_path)
    values = {x.name: value for x, value in graph.given.items()}
    results = session.run(None, {x.name: values[x.name] for x in session.get_inputs()})
    assert [x.text for y, x in zip(results, graph.terms, strict=True) if not agrees(y, x)] == []


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
def test_functions_keep_their_relative_precision(tmp_path, dtype, tolerance):
    x = pt.vector("x", dtype=dtype)
    sizes = np.array([0, 1e-20, 1e-9, 1e-4, 0.1, 0.49, 0.51, 0.999, 1, 1.001, 2, 5, 8.5, 30, 1e4])
    values = np.array([*sizes, *-sizes, 1e20, np.inf, -np.inf, np.nan], dtype)
    session = exported([getattr(pt, name)(x) for name in FUNCTIONS], tmp_path)
    results = session.run(None, {"x": values})
    for (name, oracle), found in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = oracle(values.astype("float64")).astype(dtype)
        floor = 1e-13 if name == "gammaln" else np.finfo(dtype).tiny
        np.testing.assert_allclose(found, expected, tolerance, floor, err_msg=name)


@pytest.mark.parametrize("dtype", ["int8", "int64", "float64"])
def test_division_rounds_down(tmp_path, dtype):
    a, b = pt.vector("a", dtype=dtype), pt.vector("b", dtype=dtype)
    above, below = np.array(list(itertools.product([-128, -7, -2, -1, 0, 3, 7], repeat=2))).T
    outputs = [a // b, a % b, a**3, pt.maximum(a, b), pt.arctan2(a.astype("float64"), b)]
    assert_same(outputs, tmp_path, {a: above, b: below})


def test_slices_with_any_bounds(tmp_path):
    x, start, stop, step = pt.vector("x"), *pt.lscalars("start", "stop", "step")
    outputs = [x[start:stop:step], x[start::-1], x[:stop:-2], x[::step], x[start:stop:step].set(0)]
    bounds = [-9, -4, -1, 0, 2, 9]
    cases = itertools.product([0, 4], bounds, bounds, [-2, -1, 1, 3])
    batches = [{x: np.arange(n), start: i, stop: j, step: k} for n, i, j, k in cases]
    assert_same(outputs, tmp_path, *batches)


def test_ties_nans_and_empty_axes(tmp_path):
    x = pt.matrix("x")
    outputs = [x.max(1), x.min(1), x.argmax(1), x.sort(1), x.argsort(1, kind="stable"), x.sum(0)]
    outputs += [pt.maximum(x, 0), x.T @ x, x.prod(0), x.cumprod(1), x[x > 1], x.all(0)]
    outputs += [pt.special.softmax(x, axis=1), pt.special.log_softmax(x, axis=1)]
    outputs += [pt.repeat(x, [2, 0, 1, 1], 1), pt.tril(x), x.diagonal(1)]
    values = [
        [1, 3, 3, 1],
        [2, np.nan, np.inf, np.nan],
        [-np.inf, 0, 0, -np.inf],
        [np.nan, 1, 2, 0],
    ]
    assert_same(outputs, tmp_path, {x: values}, {x: np.zeros((0, 4))})


def test_loops(tmp_path):
    x, count = pt.matrix("x"), pt.lscalar("count")
    delayed, _ = scan(
        lambda a, b: a + b / 2, None, {"initial": x[:2], "taps": [-2, -1]}, None, count
    )
    (halves, squares), _ = scan(
        lambda h: ([h / 2, h**2], until(abs(h).sum() < 1)), None, [x[0], None], n_steps=9
    )
    nested, _ = scan(
        lambda row: scan(lambda v, t: t * v + 1, row, x[0, 0])[0], x, go_backwards=True
    )
    states, _ = scan(lambda row, h: pt.tanh(row + h), x, x[0], truncate_gradient=3)
    outputs = [delayed, halves, squares[-1], nested, grad(states.sum(), x)]
    batches = [{x: rng.normal(size=(n + 2, n + 1)), count: n} for n in (0, 1, 4)]
    assert_same(outputs, tmp_path, *batches)


def test_only_the_branch_that_is_taken_runs(tmp_path):
    x, i = pt.vector("x"), pt.lscalar("i")
    y = ifelse(i < x.shape[0], x[i], x.sum())
    # Each link is needed by both branches of the next.
    for _ in range(40):
        y = ifelse(y > 1, y / 2, y + 1)
    assert_same([y], tmp_path, {x: [1, 2], i: 1}, {x: [1, 2], i: 5})
