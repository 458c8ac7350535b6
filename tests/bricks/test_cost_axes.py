import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import function
from brickutils.bricks import CategoricalCrossEntropy, SquaredError


def test_the_cost_of_sequences_does_not_grow_with_the_batch():
    y, y_hat = pt.tensor3("y"), pt.tensor3("y_hat")
    cost = function([y, y_hat], SquaredError().apply(y, y_hat))
    assert [cost(np.ones((5, n, 3)), np.zeros((5, n, 3))) for n in (1, 4)] == [3, 3]


def test_bad_targets_are_named():
    p, cost = pt.matrix("p"), CategoricalCrossEntropy(name="cost")
    with pytest.raises(TypeError, match=r"/cost got labels of float.*astype"):
        cost.apply(pt.vector("y"), p)
    for y, bad, advice in (pt.matrix(), [[-1, 1]], "negative"), (pt.lvector(), [0, 1], "one label"):
        with pytest.raises((ValueError, AssertionError), match=f"/cost.*{advice}"):
            function([y, p], cost.apply(y, p))(bad, [[0.5, 0.5]])
