"""Loops are made leaner, and still compute what they do when written out step by step."""

import tracemalloc

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.scan.op import Scan
from pytensor.scan.utils import until
from pytensor.tensor.math import Dot

from brickutils import function, grad, scan, shared_floatx
from brickutils.engine._interpreter import Interpreter, Unrolled
from brickutils.engine._traversal import nodes_of

RNG = np.random.default_rng(0)
xs, h0, W, U = pt.tensor3("xs"), pt.matrix("h0"), pt.matrix("W"), pt.matrix("U")
VALUES = {
    x: RNG.normal(size=shape) / 2
    for x, shape in ((xs, (6, 3, 4)), (h0, (3, 4)), (W, (4, 4)), (U, (4, 4)))
}


def cell(x, h):
    return pt.sin(x @ U + h @ W)


def nested(x, h):
    return scan(lambda row, g: pt.sin(g @ W + row), x, h)[0][-1]


LOOPS = {
    "all states": lambda: scan(cell, xs, h0)[0],
    "the last state": lambda: scan(cell, xs, h0)[0][-1],
    "the last of a stack": lambda: scan(lambda x, h: (cell(x, h), h @ W), xs, [h0, None])[0][1][-1],
    "backwards": lambda: scan(cell, xs, h0, go_backwards=True)[0][2:4],
    "fewer steps": lambda: scan(cell, xs, h0, n_steps=4)[0],
    "no state": lambda: scan(lambda x: pt.sin(x @ W)[:, 1:3].sum(0) + U[0, 0], xs)[0],
    "two taps": lambda: scan(
        lambda x, a, b: cell(x, a) * b, xs, {"initial": xs[:2], "taps": [-2, -1]}
    )[0][-1],
    "taps on a sequence": lambda: scan(
        lambda a, b, h: cell(a * b, h), {"input": xs, "taps": [-1, 1]}, h0
    )[0],
    "weights used twice": lambda: scan(lambda x, h: cell(x, pt.sin(h @ W)) * W[0], xs, h0)[0],
    "a sum that is read": lambda: scan(lambda x, s: s + x.T @ pt.sin(x @ s), xs, W)[0][-1],
    "a sum of products": lambda: scan(lambda x, s: s + x.T @ (x @ U), xs, W)[0][-1],
    "growing slices": lambda: scan(lambda t, s: s + xs[:t, 0].T @ xs[:t, 1], pt.arange(1, 5), W)[0][
        -1
    ],
    "a state that stays": lambda: scan(lambda x, a, h: (a, cell(x, h) * a), xs, [h0, h0])[0][0][-1],
    "swapped states": lambda: scan(lambda x, a, b: (b, cell(x, a)), xs, [h0, 2 * h0])[0][0][-1],
    "an early end": lambda: scan(
        lambda x, h, t: ((cell(x, h), t + 1), until(t > 1)), xs, [h0, pt.zeros(())]
    )[0][0][-1],
    "nested": lambda: scan(nested, xs, h0)[0][-1],
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_and_its_gradient_equal_those_of_its_steps(name, backend):
    result = LOOPS[name]()
    interpreter = Interpreter(VALUES)
    (written_out,) = Unrolled([result], interpreter).outputs
    ours, theirs = (
        [y, *grad(pt.sin(y).sum(), VALUES, disconnected_inputs="ignore")]
        for y in (result, written_out)
    )
    found = function(list(VALUES), ours, on_unused_input="ignore")(*VALUES.values())
    for value, expected in zip(found, interpreter.results(theirs), strict=True):
        assert_allclose(value, expected, 1e-9, 1e-11)


def steps_of(compiled):
    return [node.op for node in compiled.maker.fgraph.toposort() if isinstance(node.op, Scan)]


def test_each_step_keeps_only_the_product_that_needs_the_one_before():
    cost = scan(cell, xs, h0)[0].sum()
    loops = steps_of(function(list(VALUES), grad(cost, [W, U])))
    products = [sum(isinstance(x.op, Dot) for x in op.fgraph.apply_nodes) for op in loops]
    assert products == [1, 1]


def peak_of(compiled, *arguments):
    compiled(*arguments)
    tracemalloc.start()
    try:
        compiled(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_only_the_last_state_is_kept_if_no_other_is_used(backend):
    last = scan(pt.sin, None, h0, n_steps=300)[0][-1]
    assert peak_of(function([h0], last), start := np.ones((100, 100))) < 10 * start.nbytes


def test_a_loop_that_saves_memory_stays_one(backend):
    nearest = scan(lambda row: ((W - row) ** 2).sum(1).max(), W)[0]
    assert peak_of(function([W], nearest), points := np.ones((300, 50))) < 10 * points.nbytes


def test_the_backward_step_does_not_grow_with_the_parameters_times_the_step():
    def backward_size(count):
        weights = [shared_floatx(0.5) for _ in range(count)]

        def step(h):
            for weight in weights:
                h = pt.tanh(weight * h)
            return h

        states, _ = scan(step, outputs_info=pt.vector("x"), n_steps=3)
        nodes = nodes_of(grad(states.sum(), weights))
        return max(len(nodes_of(x.op.inner_outputs)) for x in nodes if isinstance(x.op, Scan))

    assert backward_size(32) < 4.5 * backward_size(8)


@pytest.mark.parametrize("count", [1, np.int32(1), pt.constant(1), pt.ones((1, 3)).shape[0]])
def test_a_loop_of_one_step(backend, count):
    x = pt.vector("x")
    states, _ = scan(lambda h: h**2, outputs_info=x, n_steps=count)
    values, slope = function([x], [states, grad(states.sum(), x)])([3.0, 4.0])
    assert (values.tolist(), slope.tolist()) == ([[9, 16]], [6, 8])
