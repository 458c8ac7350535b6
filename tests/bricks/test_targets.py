import pytensor.tensor as pt
import pytest

from brickutils import function
from brickutils.bricks import CategoricalCrossEntropy


def test_bad_targets_are_named():
    p, cost = pt.matrix("p"), CategoricalCrossEntropy(name="cost")
    with pytest.raises(TypeError, match=r"/cost got labels of float.*astype"):
        cost.apply(pt.vector("y"), p)
    for y, bad, advice in (pt.matrix(), [[-1, 1]], "negative"), (pt.lvector(), [0, 1], "one label"):
        with pytest.raises((ValueError, AssertionError), match=f"/cost.*{advice}"):
            function([y, p], cost.apply(y, p))(bad, [[0.5, 0.5]])
