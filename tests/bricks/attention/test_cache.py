"""Steps through a cache give what the pass over all steps gives."""

import tracemalloc

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import ComputationGraph, find, function, scan
from brickutils.bricks import KeyValueCache, MultiHeadAttention, RotaryPositions, TransformerBlock
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.debug import probe

RNG = np.random.default_rng(0)
X, MASK = RNG.normal(size=(40, 2, 8)), RNG.random((40, 2)) < 0.7
MASK[:2, 1] = False
x, mask = pt.tensor3("x"), pt.matrix("mask", dtype="bool")


def made(kind=MultiHeadAttention, dim=8, **kwargs):
    schemes = {"weights_init": IsotropicGaussian(0.3), "biases_init": IsotropicGaussian()}
    brick = kind(dim, 2, **{"causal": True, "name": "heads", **schemes, **kwargs})
    brick.initialize()
    return brick


@pytest.mark.parametrize("name", ["numpy", "numba", "jax"])
def test_steps_equal_the_full_pass(name):
    # The compiled back ends get less to compile.
    bricks = [made(rotary=None if name == "numba" else RotaryPositions())]
    bricks += [made(TransformerBlock, name="top")] if name == "numpy" else []

    def output(cache):
        hidden = x
        for brick in bricks:
            hidden = brick.apply(hidden, mask=mask, cache=cache)
        return hidden

    cache = KeyValueCache(40, batch_size=2)
    step = function([x, mask], output(cache), backend=name)
    spans = [slice(0, 30), *(slice(t, t + 1) for t in range(30, 40))]
    spans = [slice(0, 8), slice(8, 16)] if name == "jax" else spans
    found = np.concatenate([step(X[span], MASK[span]) for span in spans])
    assert cache.steps == spans[-1].stop
    assert_allclose(found, function([x, mask], output(None))(X, MASK)[: cache.steps], atol=1e-10)


def test_a_failed_call_stores_nothing_and_a_reset_forgets(backend):
    brick, cache = made(), KeyValueCache(6, batch_size=2)
    step = function([x], brick.apply(x, cache=cache))
    whole = function([x], brick.apply(x), backend="numpy")(X)
    step(X[:4])
    with pytest.raises(ValueError, match="no room for more than 6 steps"):
        step(X[:3])
    with pytest.raises(ValueError, match="/heads got a batch of another size"):
        step(X[4:5, :1])
    assert_allclose(step(X[4:5]), whole[4:5], atol=1e-10)
    cache.select([1, 1, 0])
    assert_allclose(step(X[5:6, [1, 1, 0]]), whole[5:6, [1, 1, 0]], atol=1e-10)
    cache.reset()
    step(np.full((6, 3, 8), np.nan))
    cache.reset(batch_size=1)
    assert_allclose(step(X[:2, :1]), whole[:2, :1], atol=1e-10)


def test_two_functions_share_a_cache_and_probe_leaves_it_alone():
    brick, cache = made(), KeyValueCache(9, batch_size=2)
    function([x, mask], brick.apply(x, mask=mask, cache=cache))(X[:4], MASK[:4])
    y = brick.apply(x, cache=cache)
    weights = probe(y, {"x": X[4:6]}, "/heads/weights")["/heads/weights"]
    assert weights.shape == (2, 2, 2, 6)
    found, positions = function([x], [y, cache.positions(x)])(X[4:6])
    full_mask = np.concatenate([MASK[:4], np.ones((2, 2), bool)])
    whole = function([x, mask], brick.apply(x, mask=mask))(X[:6], full_mask)
    assert_allclose(found, whole[4:], atol=1e-10)
    assert positions.tolist() == [4, 5]


def test_the_cache_follows_surgery():
    brick, cache = made(), KeyValueCache(9, batch_size=2)

    def altered(cache):
        graph = ComputationGraph(brick.apply(x, cache=cache))
        (keys,) = find(graph, "/heads/key/output")
        return function([x], graph.replace({keys: pt.tanh(keys)}).outputs[0])

    step = altered(cache)
    assert_allclose([step(X[t : t + 1])[0] for t in range(4)], altered(None)(X[:4]), atol=1e-10)


def test_a_token_copies_none_of_the_cache():
    brick, cache, token = made(dim=256), KeyValueCache(400), np.ones((1, 1, 256))
    step = function([x], brick.apply(x, cache=cache), backend="numba")
    step(np.ones((397, 1, 256)))
    step(token)
    tracemalloc.start()
    try:
        step(token)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400 * token.nbytes / 10


def test_what_would_give_wrong_steps_is_refused():
    brick, other, cache = made(), made(name="other"), KeyValueCache(9, batch_size=2)
    with pytest.raises(ValueError, match="only for causal self-attention"):
        made(causal=False).apply(x, cache=cache)
    with pytest.raises(ValueError, match="only for causal self-attention"):
        brick.apply(x, x + 1, cache=cache)
    with pytest.raises(ValueError, match="not inside a scan"):
        scan(lambda item: brick.apply(item[None], cache=cache), x)
    with pytest.raises(ValueError, match="length of a KeyValueCache is a whole number"):
        KeyValueCache(0)
    hidden = brick.apply(x, cache=cache)
    with pytest.raises(ValueError, match="/heads is applied twice with one KeyValueCache"):
        function([x], brick.apply(hidden, cache=cache))
    function([x], hidden)(X[:2])
    with pytest.raises(ValueError, match="/other has missed steps"):
        function([x], other.apply(hidden, cache=cache))(X[2:3])
