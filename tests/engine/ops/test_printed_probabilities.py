import numpy as np
import pytensor.tensor as pt

from brickutils import function, grad
from brickutils.bricks import CategoricalCrossEntropy, Softmax
from brickutils.debug import Print


def test_printing_a_saturated_softmax_leaves_its_cost_as_it_is(backend):
    x, y, seen = pt.matrix("x"), pt.lvector("y"), []
    cost = CategoricalCrossEntropy().apply(
        y, Print(global_fn=lambda _, p: seen.append(p.tolist()))(Softmax().apply(x))
    )
    value, slope = function([x, y], [cost, grad(cost, x)])([[0.0, 2000]], [0])
    np.testing.assert_allclose([value, *slope[0]], [2000, -1, 1])
    assert seen == [[[0, 1]]]
