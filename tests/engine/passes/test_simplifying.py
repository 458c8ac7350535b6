"""What the passes promise beyond the values, which `test_fidelity` holds."""

import tracemalloc

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import GradientDescent, function, get_rng, grad, shared_floatx
from brickutils.algorithms import Scale
from brickutils.bricks import Linear, LookupTable
from brickutils.bricks.initialization import Constant


def test_a_chain_of_any_depth_stays_stable_on_its_own_back_end(any_backend):
    x = h = pt.matrix("x")
    for _ in range(1300):
        h = h + 1
    cost = -pt.log(pt.special.softmax(h, axis=1))[0, 0]
    compiled = function([x], [cost, grad(cost, x)])
    assert type(compiled.maker.mode.linker) is type(function([x], -x).maker.mode.linker)
    value, slope = compiled([[-1000.0, 1000.0]])
    assert value == 2000 and slope.tolist() == [[-1, 1]]


def test_the_gradient_of_a_squared_norm_is_zero_at_zero(backend):
    x = pt.vector("x")
    assert not function([x], grad(pt.sqrt((x**2).sum()) ** 2, x))(np.zeros(2)).any()


def test_a_switch_keeps_a_nan_out_of_its_gradient(backend):
    x = pt.vector("x")
    slope = function([x], grad(pt.switch(x > 0, pt.sqrt(x) + pt.log(x), 0).sum(), x))([0.0, 4.0])
    assert slope.tolist() == [0, 0.5]


def test_zeros_of_the_wrong_shape_are_not_passed_over(backend):
    x, n = pt.vector("x"), pt.lscalar("n")
    for total in pt.zeros([n]) + x, x + pt.zeros([n])[:1].inc(1.0):
        with pytest.raises(ValueError, match="shape"):
            function([x, n], total)(np.ones(3), 4)


def test_an_array_is_not_computed_for_its_shape(backend):
    a, b = pt.matrices("a", "b")
    compiled = function([a, b], pt.concatenate([pt.exp(a @ b)[::2], b]).shape)
    assert compiled(np.ones((5, 2)), np.ones((2, 3))).tolist() == [5, 3]
    assert all(x.ndim < 2 for node in compiled.maker.fgraph.apply_nodes for x in node.outputs)


def test_a_step_writes_only_the_rows_that_were_looked_up():
    table, rows = LookupTable(100_000, 3, weights_init=Constant(1)), pt.lmatrix("rows")
    table.initialize()
    algorithm = GradientDescent((table.apply(rows) ** 2).sum(), [table.W], Scale(0.25))
    step = function([rows], [], updates=algorithm.updates, backend="numba")
    held = table.W.get_value(borrow=True)
    step([[5, 7], [5, 9]])
    assert table.W.get_value(borrow=True) is held
    assert held[[5, 7, 9, 0], 0].tolist() == [0, 0.5, 0.5, 1]
    tracemalloc.start()
    step([[1, 2]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < held.nbytes / 10


def test_shapes_that_the_types_know_stay_known():
    x = pt.tensor("x", shape=(None, 1, 4))
    assert pt.zeros(x.shape).type.shape == (None, 1, 4)
    assert pt.zeros((x.shape[2] * 2 + 1, x.shape[0] * 2, x.shape[1:].prod())).type.shape == (
        9,
        None,
        4,
    )
    assert pt.zeros(pt.concatenate([x.shape[::-1] - 0, [1]])).type.shape == (4, 1, None, 1)
    assert get_rng().normal(pt.exp(x).shape).type.shape == (None, 1, 4)


@pytest.mark.parametrize("seed", range(6))
def test_updates_that_read_each_other_see_the_old_values(seed):
    """Each kernel may write over an operand, so the order and the sharing are what is tried."""
    rng = np.random.default_rng(seed)
    shared = [shared_floatx(rng.normal(size=(3, 3))) for _ in range(4)]
    pool = [*shared]
    forms = [
        pt.add,
        pt.mul,
        lambda a, b: a.T,
        lambda a, b: a[::-1],
        pt.dot,
        lambda a, b: a[0].inc(b[1]),
        lambda a, b: a[[2, 2]].inc(b[:2]),
    ]
    for _ in range(12):
        pool.append(
            forms[rng.integers(len(forms))](*(pool[i] for i in rng.integers(len(pool), size=2)))
        )
    picks = [pool[i] for i in rng.integers(len(pool), size=6)]
    updates = [
        (x, new if rng.random() < 0.5 else x + new) for x, new in zip(shared, picks, strict=False)
    ]
    first, results = [x.get_value() for x in shared], []
    for backend in "numpy", "numba":
        for x, value in zip(shared, first, strict=True):
            x.set_value(value)
        step = function([], picks[4:], updates=updates, backend=backend)
        results.append([*step(), *step(), *(x.get_value() for x in shared)])
    assert_allclose(*results, 1e-9)


def test_weights_that_are_tied_as_a_transpose_get_a_contiguous_gradient():
    table, linear = shared_floatx(np.ones((5, 3))), Linear(3, 5, use_bias=False)
    linear.allocate()
    linear.parameters[0] = table.T
    x, (inputs, slope) = pt.tensor3(), (np.arange(8.0 * n).reshape(2, 4, n) for n in (3, 5))
    found = function([x], grad((linear.apply(x) * slope).sum(), table), backend="numba")(inputs)
    assert_allclose(found, np.einsum("tbi,tbo->oi", inputs, slope))
    assert found.flags.c_contiguous
