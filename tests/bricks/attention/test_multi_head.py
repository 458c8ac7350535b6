import math

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import find, function, grad
from brickutils.bricks import MultiHeadAttention
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.graph import ComputationGraph

MASK = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 0], [1, 0, 0]])


def sample(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def attention(*args, **kwargs):
    schemes = {"weights_init": IsotropicGaussian(0.5), "biases_init": IsotropicGaussian()}
    brick = MultiHeadAttention(*args, name="heads", seed=1, **schemes, **kwargs)
    brick.initialize()
    return brick


def attend(brick, input_, attended, mask):
    """One example, head and step at a time."""

    def affine(linear, x):
        return x @ linear.W.get_value() + (linear.b.get_value() if linear.use_bias else 0)

    q, k, v = (
        affine(brick.query, input_),
        affine(brick.key, attended),
        affine(brick.value, attended),
    )
    (steps, batch, dim), length = q.shape, len(k)
    size = dim // brick.num_heads
    joined, weights = np.zeros_like(q), np.zeros((batch, brick.num_heads, steps, length))
    for b, h, t in np.ndindex(weights.shape[:3]):
        part = slice(h * size, (h + 1) * size)
        last = t + length - steps if brick.causal else length
        seen = [s for s in range(length) if mask[s, b] and s <= last]
        odds = np.exp(k[seen, b, part] @ q[t, b, part] / math.sqrt(size))
        weights[b, h, t, seen] = odds / odds.sum()
        joined[t, b, part] = weights[b, h, t] @ v[:, b, part]
    return affine(brick.projection, joined), weights


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("steps", [None, 2, 5], ids=["self", "fewer", "more"])
def test_attention_matches_numpy(causal, masked, steps):
    brick = attention(6, 2, steps and 5, causal, use_bias=masked)
    x, other, mask = pt.tensor3(), pt.tensor3(), pt.lmatrix()
    output = brick.apply(x, other if steps else None, mask if masked else None)
    (weights,) = find(ComputationGraph(output), "/heads/weights")
    input_ = sample(steps or 4, 3, 6)
    attended = sample(4, 3, 5) if steps else input_
    compute = function([x, other, mask], [output, weights], on_unused_input="ignore")
    expected = attend(brick, input_, attended, MASK if masked else np.ones_like(MASK))
    for found, wanted in zip(compute(input_, attended, MASK), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12)


def test_the_gradient_of_attention_is_right_where_everything_is_masked():
    x, data = pt.tensor3(), sample(4, 3, 2)
    cost = pt.sin(attention(2, 2, causal=True).apply(x, mask=pt.constant(MASK))).sum()
    compute = function([x], [cost, grad(cost, x)])
    nudges = 1e-6 * np.eye(data.size).reshape(-1, *data.shape)
    slopes = [(compute(data + d)[0] - compute(data - d)[0]) / 2e-6 for d in nudges]
    gradient = compute(data)[1]
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-7, equal_nan=False)
    assert not gradient[:, 2].any()


def test_attention_in_float32(float32):
    brick, x, mask = attention(4, 2, causal=True), pt.tensor3(), pt.dmatrix()
    data = sample(4, 3, 4).astype("float32")
    output = brick.apply(x, mask=mask)
    assert output.dtype == grad(output.sum(), x).dtype == "float32"
    found = function([x, mask], output)(data, MASK.astype(float))
    np.testing.assert_allclose(found, attend(brick, data, data, MASK)[0], atol=1e-5)


def test_attention_explains_bad_input():
    with pytest.raises(ValueError, match="/heads cannot split dim=6 among 4 heads"):
        attention(6, 4)
    with pytest.raises(ValueError, match=r"/heads needs input_ with the axes \(time, batch, f"):
        attention(6, 2).apply(pt.matrix())
    with pytest.raises(ValueError, match="Pass a mask as mask="):
        attention(6, 2).apply(pt.tensor3(), pt.matrix())
    with pytest.raises(ValueError, match=r"/heads has attended_dim=5 .* Pass attended="):
        attention(6, 2, 5).apply(pt.tensor3())
