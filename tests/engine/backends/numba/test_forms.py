import pickle

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.special
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from brickutils import function, grad
from brickutils.engine.convolution import convolve
from brickutils.engine.pooling import pool

rng = np.random.default_rng(0)


def test_views_and_shapes(agree):
    x, i, row = pt.tensor3(), pt.lscalar(), pt.row()
    outputs = [x[i], x[:, i:], x[::-1, -1, i], x[i, i, i], x.dimshuffle(2, "x", 0, 1), row[0]]
    outputs += [row.dimshuffle(1), row.dimshuffle(1, "x", "x"), x.reshape((i, -1)), x.shape[0] * i]
    outputs += [pt.arange(i, 9, 3), pt.alloc(i, i, 3), pt.stack([i, i + 1]), x, i]
    outputs += [pt.specify_shape(x, (None, 4, i + 3)), pytensor.ifelse(i > 1, x * 2, x)]
    agree({x: rng.random((3, 4, 5)), i: 2, row: rng.random((1, 3))}, outputs)


@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 0, 5), (1, 1, 1), (60, 70, 80)])
def test_reductions(agree, two_threads, shape):
    x = pt.tensor3()
    outputs = [x.sum(axes) for axes in (None, 0, 1, 2, (0, 1), (0, 2), (1, 2))]
    outputs += [
        x.T.sum(0),
        x.max(0),
        x.min((0, 2)),
        (x > 0.1).all(),
        (x > 0).all(),
        (x > 0.5).sum(),
    ]
    agree({x: rng.random(shape)}, outputs)


def test_softmax_agrees_with_scipy_on_extreme_rows(two_threads):
    x = pt.ftensor3()
    values = rng.normal(size=(40, 50, 30)).astype("float32")
    values[0, :4, 0] = 1e4, -np.inf, np.nan, -1e4
    values[1] += 1e4
    forms = [pt.special.softmax(x, -1), pt.special.log_softmax(x, -1), pt.special.softmax(x, 1)]
    exact = values.astype("float64")
    expected = [scipy.special.softmax(exact, -1), scipy.special.log_softmax(exact, -1)]
    expected.append(scipy.special.softmax(exact, 1))
    for ours, theirs in zip(function([x], forms, backend="numba")(values), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 2e-6, 1e-30)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_of_every_size_agree_with_numpy(two_threads, dtype):
    a, b, c, d = (pt.tensor(dtype=dtype, shape=(None,) * rank) for rank in (2, 2, 3, 3))
    plain, stacked = (
        function([a, b], a @ b, backend="numba"),
        function([c, d], c @ d, backend="numba"),
    )
    sizes = [(0, 3, 2), (3, 0, 20), (2, 3, 0), (1, 1, 1), (5, 7, 3), (7, 9, 16), (13, 40, 37)]
    sizes += [(51, 700, 101), (999, 300, 3), (1, 999, 333), (301, 200, 203), (101, 200, 503)]
    sizes += [(9, 33, 49), (70, 4000, 17), (333, 1100, 24)]
    for rows, depth, columns in sizes:
        left = rng.integers(-4, 5, (3, rows, depth)).astype(dtype)
        right = rng.integers(-4, 5, (3, depth, columns)).astype(dtype)
        for order in ("C", "F"):
            first = np.array(left[0], order=order)
            np.testing.assert_array_equal(plain(first, right[0]), first @ right[0])
            second = np.array(right, order=order)
            np.testing.assert_array_equal(plain(left[0], second[0]), left[0] @ right[0])
            np.testing.assert_array_equal(stacked(left, second), left @ right)


def test_operands_that_do_not_multiply_are_refused():
    c, d = pt.tensor3("c"), pt.tensor3("d")
    stacked = function([c, d], c @ d, backend="numba")
    for shape in ((2, 5, 20), (3, 4, 20), (1, 4, 20)):
        with pytest.raises(ValueError):
            stacked(np.ones((2, 3, 4)), np.ones(shape))


def test_increments_by_index(agree):
    table, rows, columns = pt.matrix(), pt.lmatrix(), pt.lvector()
    cost = (table[rows] ** 2).sum() + (table[rows[0], columns] ** 3).sum() + table[columns].sum()
    given = {table: rng.random((4, 3)), rows: [[0, -1, 0], [3, 1, 1]], columns: [2, 2, -3]}
    agree(given, [grad(cost, table), table[columns].inc(1.0), table[:, columns].inc(table)])
    with pytest.raises(IndexError):
        function([table, columns], table[columns].inc(1.0), backend="numba")(np.ones((4, 3)), [4])


@pytest.mark.parametrize("count", [0, 5, 3000])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_table_is_read_and_updated_by_rows(two_threads, count, order):
    expected = rng.normal(size=(50, 8, 9))
    table = pytensor.shared(np.array(expected, order=order), borrow=True)
    rows, terms = pt.imatrix(), pt.tensor(shape=(None, None, 1, None))
    step = function(
        [rows, terms], table[rows], updates={table: table[rows].inc(terms)}, backend="numba"
    )
    for _ in range(2):
        chosen = rng.integers(-50, 50, (2, count), "int32").T
        added = rng.normal(size=(count, 2, 1, 9))
        np.testing.assert_array_equal(step(chosen, added), expected[chosen], strict=True)
        np.add.at(expected, chosen, added)
    for wrong in (50, -51):
        with pytest.raises(IndexError, match=str(wrong)):
            step([[0, wrong]], np.ones((1, 2, 1, 9)))
    with pytest.raises(ValueError):
        step([[0, 1]], np.ones((1, 3, 1, 9)))
    np.testing.assert_array_equal(table.get_value(), expected)


def test_rows_are_added_from_the_old_values_of_other_tables(two_threads):
    a, b = (pytensor.shared(np.full((2, 3), value)) for value in (1.0, 10.0))
    rows = pt.lvector()
    function([rows], [], updates={a: a[rows].inc(b), b: b[rows].inc(a)}, backend="numba")([0, 0])
    np.testing.assert_array_equal([a.get_value()[:, 0], b.get_value()[:, 0]], [[21, 1], [12, 10]])


@pytest.mark.parametrize(
    ("images", "filters", "border_mode", "step"),
    [
        ((21, 3, 12, 12), (7, 3, 5, 5), "valid", 1),
        ((3, 30, 41, 70), (4, 30, 3, 3), "half", 1),
        ((37, 2, 30, 31), (5, 2, 3, 4), "full", (2, 3)),
    ],
)
def test_windows_in_several_blocks_and_threads(
    agree, two_threads, images, filters, border_mode, step
):
    x, w = pt.tensor4(), pt.tensor4()
    maps = convolve(x, w, border_mode, step)
    pooled = [pool(maps, (3, 2), 2, mode=mode) for mode in ("max", "average_exc_pad")]
    gradients = grad(sum((part**2).sum() for part in pooled), [x, w])
    given = {x: rng.normal(size=images), w: rng.normal(size=filters)}
    agree(given, [maps, *pooled, *gradients], atol=1e-8)


class Doubled(Op):
    """A user's Op, which is careless about its dtype."""

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = 2 * inputs[0].astype("float64")


def test_an_op_with_only_perform_runs_without_a_warning():
    x = pt.fvector()
    result = function([x], pt.tanh(Doubled()(x) + 1), backend="numba")([1, 2])
    np.testing.assert_allclose(result, np.tanh([3, 5], dtype="float32"), 1e-6, strict=True)


def test_a_function_survives_pickling():
    x = pt.vector()
    compiled = function([x], pt.tanh(x + 1).cumsum(), backend="numba")
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(compiled))([0, 1]), np.tanh([1, 2]).cumsum()
    )
