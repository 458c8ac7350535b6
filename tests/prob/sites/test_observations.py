"""Observations that would be counted wrongly, or not at all, are refused by name."""

import contextlib

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import stats

from brickutils import function, prob
from brickutils.data import DataStream, IndexableDataset, SequentialScheme

VECTOR = np.array([0.0, 1.0, 1.0, 0.0])
COLUMN = VECTOR[:, None]
TABLE = np.arange(12.0).reshape(4, 3)


def observe(fn, obs, size=None, **options):
    with prob.plate("data", size) if size else contextlib.nullcontext():
        prob.sample("y", fn, obs=obs, **options)


def assert_refused(call):
    with pytest.raises(ValueError, match=r"(?s)site 'y'.*\[:, 0\]") as caught:
        call()
    for hiding in ("to_event", "Open a plate", "specify_broadcastable"):
        assert hiding not in str(caught.value)


@pytest.mark.parametrize("size", [None, 4])
@pytest.mark.parametrize(
    ("fn", "obs", "options"),
    [
        (prob.Normal(VECTOR, 1), COLUMN, {}),
        (prob.Normal(COLUMN, 1), VECTOR, {}),
        (prob.Normal(COLUMN, 1 + VECTOR), VECTOR, {}),
        (prob.Normal(VECTOR, 1).to_event(1), COLUMN, {}),
        (prob.Normal(COLUMN, 1).to_event(1), VECTOR, {}),
        (prob.Categorical(logits=TABLE), COLUMN, {}),
        (prob.Normal(VECTOR, 1), VECTOR, {"mask": COLUMN > 0}),
        (prob.Normal(VECTOR, 1), None, {"mask": COLUMN > 0}),
        (prob.Normal(VECTOR, 1), None, {"guide": prob.Normal(COLUMN, 1)}),
    ],
    ids=["obs", "loc", "scale", "event", "events", "labels", "mask", "latent", "guide"],
)
def test_a_column_is_not_stretched_against_a_vector(fn, obs, options, size):
    guided = "guide" in options
    assert_refused(
        lambda: prob.trace(observe, fn, obs, size, guided=guided, **options).log_prob_sum()
    )


def test_nor_against_a_plate():
    def reward():
        with prob.plate("data", 4):
            prob.factor("y", COLUMN)

    assert_refused(lambda: prob.trace(observe, prob.Normal(0, 1), COLUMN, 4))
    assert_refused(lambda: prob.trace(reward))


@pytest.mark.parametrize("size", [None, 4])
@pytest.mark.parametrize(("x", "y"), [(VECTOR, COLUMN), (COLUMN, VECTOR)], ids=["obs", "loc"])
def test_nor_when_a_stream_tells_the_shapes(x, y, size, backend):
    def model(x, y):
        observe(prob.Normal(prob.param("slope", 1.0) * x, 1), y, size)

    stream = DataStream(IndexableDataset({"x": x, "y": y}), iteration_scheme=SequentialScheme(4, 4))
    assert_refused(lambda: prob.optimize(model, data_stream=stream))


@pytest.mark.parametrize(
    ("loc", "obs"),
    [(0.5, TABLE), (TABLE[0], TABLE), (COLUMN, TABLE), (TABLE, 1.0), (TABLE[0], TABLE[:1])],
)
@pytest.mark.parametrize("known", [True, False])
def test_parameters_still_broadcast(loc, obs, known):
    def model(value):
        with prob.plate("columns", 3), prob.plate("rows", len(obs) if np.ndim(obs) else 4):
            prob.sample("y", prob.Normal(loc, [1, 2, 3]), obs=value)

    value = pt.tensor("value", shape=np.shape(obs) if known else (None,) * np.ndim(obs))
    total = function([value], prob.trace(model, value).log_prob_sum())(obs)
    assert total == pytest.approx(stats.norm(loc, [1, 2, 3]).logpdf(obs).sum())


@pytest.mark.parametrize(
    ("fn", "bad"),
    [
        (prob.Categorical([0.2, 0.8]), -1),
        (prob.Categorical([0.2, 0.8]), 2),
        (prob.Categorical(np.ones(40)), -1),
        (prob.Bernoulli(0.8), -1),
        (prob.Bernoulli([0.8, 0.8]).to_event(1), 0.3),
        (prob.Poisson(2), 1.5),
    ],
    ids=str,
)
def test_a_class_or_count_out_of_range_is_an_error_unless_it_is_masked(fn, bad):
    obs = np.array([1, bad])
    y = pt.vector("y", dtype=obs.dtype.name)
    with pytest.raises(ValueError, match="observation of 'y' is not in"):
        prob.trace(observe, fn, obs)
    with pytest.raises(ValueError, match="observation of 'y' is not in"):
        function([y], prob.trace(observe, fn, y).log_prob_sum())(obs)
    if not fn.event_shape:
        hidden = prob.trace(observe, fn, y, mask=[True, False]).log_prob_sum()
        assert np.subtract(*function([y], [hidden, fn.log_prob(1)])(obs)) == 0


@pytest.mark.parametrize("backend", ["numpy", "numba", "jax"], indirect=True)
def test_so_it_is_in_training(backend):
    def model(y):
        with prob.plate("data", y.shape[0]):
            prob.sample("y", prob.Categorical(logits=prob.param("logits", np.zeros(3))), obs=y)

    labels = IndexableDataset({"y": np.array([0, 1, 2, -1])})
    stream = DataStream(labels, iteration_scheme=SequentialScheme(4, 2))
    with pytest.raises(ValueError, match="observation of 'y' is not in"):
        prob.optimize(model, steps=2, data_stream=stream)
