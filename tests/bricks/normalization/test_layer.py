import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import function, grad
from brickutils.bricks import MLP, LayerNormalization
from brickutils.bricks.initialization import Constant, IsotropicGaussian


@pytest.mark.parametrize("use_bias", [True, False])
@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5)])
def test_layer_normalization_matches_numpy(shape, use_bias):
    brick = LayerNormalization(5, 0.1, IsotropicGaussian(), Constant(2), use_bias=use_bias)
    brick.initialize()
    x, data = (
        pt.tensor(shape=(None,) * len(shape)),
        np.random.default_rng(sum(shape)).normal(size=shape),
    )
    plain = (data - data.mean(-1, keepdims=True)) / np.sqrt(data.var(-1, keepdims=True) + 0.1)
    expected = plain * brick.scale.get_value() + 2 * use_bias
    np.testing.assert_allclose(function([x], brick.apply(x))(data), expected)


def test_layer_normalization_ignores_the_schemes_of_its_parent():
    brick = LayerNormalization(2)
    MLP([brick], [3, 2], weights_init=Constant(5), biases_init=Constant(7)).initialize()
    assert [p.get_value().tolist() for p in brick.parameters] == [[1, 1], [0, 0]]


def test_float32_stays_float32(float32):
    brick = LayerNormalization(3)
    brick.initialize()
    x = pt.matrix()
    results = function([x], [y := brick.apply(x), grad(y.sum(), x)])(np.ones((2, 3), "float32"))
    assert [result.dtype for result in results] == ["float32", "float32"]
