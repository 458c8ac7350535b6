import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import function
from brickutils.bricks import (
    AbsoluteError,
    BinaryCrossEntropy,
    CategoricalCrossEntropy,
    SquaredError,
)


def test_bad_targets_are_named():
    p, cost = pt.matrix("p"), CategoricalCrossEntropy(name="cost")
    with pytest.raises(TypeError, match=r"/cost got labels of float.*astype"):
        cost.apply(pt.vector("y"), p)
    for y, bad, advice in (pt.matrix(), [[-1, 1]], "negative"), (pt.lvector(), [0, 1], "one label"):
        with pytest.raises((ValueError, AssertionError), match=f"/cost.*{advice}"):
            function([y, p], cost.apply(y, p))(bad, [[0.5, 0.5]])


@pytest.mark.parametrize(
    ("kind", "each"), [(SquaredError, 0.25), (AbsoluteError, 0.5), (BinaryCrossEntropy, np.log(2))]
)
def test_a_cost_sums_over_the_features_whatever_the_batch_size(kind, each):
    def cost(*shape, **options):
        return kind(**options).apply(pt.ones(shape), pt.full(shape, 0.5))

    # 3 features, in vectors, images and signals; then in sequences, whose axis has to be named.
    costs = [cost(2, 3), cost(2, 3, 4, 5), cost(2, 3, 5)]
    costs += [cost(5, 2, 3, feature_axis=-1), cost(5, 7, 3, feature_axis=-1)]
    assert function([], costs)() == pytest.approx([3 * each] * 5)
    with pytest.raises(ValueError, match="feature_axis=2, and got rank 2"):
        cost(2, 3, feature_axis=2)
