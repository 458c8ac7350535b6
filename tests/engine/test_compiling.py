import os
import pickle
import subprocess
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import (
    ComputationGraph,
    equal_computations,
    find,
    function,
    get_rng,
    grad,
    scan,
    toposort,
)
from brickutils.engine import _variables as variables
from brickutils.engine._interpreter import Interpreter


def test_a_graph_5000_deep_is_walked_rebuilt_and_differentiated():
    x, other = pt.scalar("x"), pt.scalar("other")
    chain, value, slope = [x], 1.0, 1.0
    with pytensor.config.change_flags(traceback__limit=0):
        for _ in range(5000):
            chain.append(pt.sin(chain[-1]))
            value, slope = np.sin(value), slope * np.cos(value)
    graph = ComputationGraph(chain[-1])
    assert graph.variables == toposort(reversed(chain)) == chain
    assert find(graph, "x") == [x]
    back = graph.replace({x: other}).replace({other: x}).outputs[0]
    assert back is not chain[-1] and equal_computations(back, chain[-1])
    assert_allclose(function([x], [chain[-1], grad(chain[-1], x)])(1.0), [value, slope])


def test_a_sum_of_many_terms():
    terms = [pt.vector() for _ in range(70)]
    assert function(terms, sum(terms))(*np.arange(70.0)[:, None]) == [sum(range(70))]


def test_the_numpy_backend_builds_neither_c_nor_numba_code(tmp_path):
    script = (
        "import brickutils, pytensor.tensor as pt\n"
        "x = pt.vector()\n"
        "y = brickutils.scan(pt.exp, pt.special.softmax(x * pt.log(3.0)))[0]\n"
        "print(brickutils.function([x], pt.log(y))([0, 1]).round(2))"
    )
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "[0.25 0.75]\n"
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".cpp", ".nbi")]


def test_an_unknown_backend_is_refused():
    with pytest.raises(ValueError, match="numba or numpy"):
        function([], pt.ones(()), backend="cuda")


def test_generators_can_be_held_still():
    draw = get_rng(seed=1).uniform((3,))
    still = function([], draw, no_default_updates=True)
    assert_array_equal(still(), still())


def test_draws_advance_in_updates_and_givens():
    x, state = pt.scalar(), variables.shared_floatx(0)
    rng = get_rng(seed=1)
    step = function([], x + 1, updates={state: rng.normal(())}, givens={x: rng.normal(())})
    assert len({float(value) for _ in range(3) for value in (step(), state.get_value())}) == 6


def test_a_function_may_start_behind_a_draw():
    x = pt.vector("x")
    noisy = x + get_rng(seed=1).normal(x.shape)
    assert function([noisy], 2 * noisy)([1.0]) == [2]


def test_grad_takes_any_iterable_constants_and_known_gradients():
    x, y = pt.scalar(), pt.scalar()
    square = x * x
    both = grad(square * y, iter([x, y]))
    held = grad(square * x, x, consider_constant=iter([square]))
    known = grad(None, x, known_grads={square: y})
    assert function([x, y], [*both, held, known])(3, 5) == [30, 9, 9, 30]


def test_shared_variables_follow_floatx(float32):
    row = variables.shared_floatx([[1, 2]], broadcastable=(True, False))
    zeros = variables.shared_floatx_zeros_matching(row, "zeros")
    assert_array_equal(zeros.get_value(), np.zeros((1, 2), "float32"), strict=True)
    assert (zeros.name, zeros.broadcastable, row.dtype) == ("zeros", (True, False), "float32")
    nans = variables.shared_floatx_nans(2).get_value()
    assert_array_equal(nans, np.full(2, np.nan, "float32"), strict=True)
    like = variables.shared_like(pt.lmatrix("y"))
    assert (like.name, like.dtype, like.ndim) == ("shared_y", "int64", 2)


def test_kinds_of_variable():
    kinds = [pt.scalar(), variables.shared_floatx(1), pt.constant(1), -pt.scalar()]
    assert list(map(variables.is_graph_input, kinds)) == [True, False, False, False]
    assert list(map(variables.is_shared_variable, kinds)) == [False, True, False, False]


def test_a_function_with_batched_operations_pickles_after_a_call():
    x, value = pt.tensor3("x"), np.arange(8.0).reshape(2, 2, 2)
    in_a_loop, _ = scan(lambda last: last @ x, None, x, n_steps=2)
    compute = function([x], [x @ x, pt.linalg.inv(x), in_a_loop[-1]])
    expected = value @ value, np.linalg.inv(value), value @ value @ value
    for _ in range(3):
        np.testing.assert_allclose(compute(value), expected)
        compute = pickle.loads(pickle.dumps(compute))


def test_the_numpy_back_end_gives_the_bits_and_the_checks_of_pytensors_own_code():
    x, row, small = pt.fmatrix(), pt.frow(), pt.bmatrix()
    outputs = [x * row, pt.switch(small, x, row), pt.exp(small), pt.add(x, x, row) > 1]
    given = np.float32([[0.1, -2], [3, 4]]), np.float32([[5, 0.7]]), np.int8([[0, 9], [1, 12]])
    compute = function([x, row, small], outputs)
    expected = Interpreter(dict(zip([x, row, small], given, strict=True))).results(outputs)
    for found, value in zip(compute(*given), expected, strict=True):
        assert_array_equal(found, value, strict=True)
    with pytest.raises(ValueError, match="would stretch"):
        compute(given[0][:1], *given[1:])
