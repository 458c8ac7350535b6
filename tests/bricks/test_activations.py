import math

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import function, grad
from brickutils.bricks import GELU


def test_gelu_matches_its_formulas():
    x, data = pt.vector(), np.array([-10, -3, -0.5, 0, 0.5, 3, 10])
    exact, approximate = function([x], [GELU().apply(x), GELU(approximate=True).apply(x)])(data)
    np.testing.assert_allclose(exact, [v * math.erfc(-v / math.sqrt(2)) / 2 for v in data])
    inner = np.sqrt(2 / np.pi) * (data + 0.044715 * data**3)
    np.testing.assert_allclose(approximate, data * (1 + np.tanh(inner)) / 2)
    np.testing.assert_allclose(approximate, exact, atol=1e-3)


@pytest.mark.parametrize("brick", [GELU(), GELU(True)])
def test_float32_stays_float32(brick, float32):
    brick.initialize()
    x = pt.matrix()
    results = function([x], [y := brick.apply(x), grad(y.sum(), x)])(np.ones((2, 3), "float32"))
    assert [result.dtype for result in results] == ["float32", "float32"]
