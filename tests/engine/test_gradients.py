"""`grad` and `function` reach the probabilities that a stable cost bypasses."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from brickutils import apply_dropout, function, grad
from brickutils.bricks import CategoricalCrossEntropy, Softmax, Tanh
from brickutils.graph import ComputationGraph, apply_noise

x, y = pt.matrix("x"), pt.lvector("y")
p = Softmax().apply(x)
cost = CategoricalCrossEntropy().apply(y, p[::-1])


def test_a_gradient_for_the_probabilities_leaves_that_for_the_logits_stable():
    compute = function([x, y], grad(cost, [p, x]))
    assert_allclose(compute([[0, 1]], [0])[0], [[-1 / softmax([0, 1])[0], 0]])
    assert_allclose(compute([[0, 2000]], [0])[1], [[-1, 1]])


def test_a_gradient_stops_at_probabilities_that_are_considered_constant():
    slope = grad(cost + x.sum(), x, consider_constant=[p])
    assert_allclose(function([x, y], slope, on_unused_input="ignore")([[0, 1]], [0]), [[1, 1]])


def test_the_probabilities_may_be_fed():
    q = pt.matrix("q")
    for compute in function([p, y], cost), function([q, y], cost, givens={p: q}):
        assert_allclose(compute([[0.25, 0.75]], [0]), np.log(4))


def test_surgery_is_refused_where_a_gradient_has_passed():
    hidden = Tanh().apply(x)
    graph = ComputationGraph(grad((hidden**2).sum(), x)).replace({x: x + 1})
    assert_allclose(graph.get_theano_function()([[-1]])[0], 0)
    (hidden,) = [v for v in graph if v.name == "tanh_apply_output"]
    with pytest.raises(ValueError, match="gradient that was taken through /tanh/output"):
        apply_dropout(graph, [hidden], 0.5)


def test_a_gradient_follows_noise_on_its_variable_and_refuses_a_mask():
    graph = ComputationGraph(grad((x**3).sum(), x))
    for change in (lambda: graph.replace({x: 2 * x})), (lambda: apply_dropout(graph, [x], 0.5)):
        with pytest.raises(ValueError, match="take the gradient after it"):
            change()
    assert_allclose(apply_noise(graph, [x], 1e-9).get_theano_function()([[2]])[0], 12, rtol=1e-6)
