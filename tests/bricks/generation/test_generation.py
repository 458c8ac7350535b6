import itertools

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.special import softmax

from brickutils import ComputationGraph, function, grad
from brickutils.bricks import LSTM, GatedRecurrent, RecurrentStack, SimpleRecurrent, Tanh
from brickutils.bricks.generation import (
    BeamSearch,
    LookupFeedback,
    Readout,
    SequenceContentAttention,
    SequenceGenerator,
    SoftmaxEmitter,
)
from tests.training.problems import INIT

RNG = np.random.default_rng(0)
END = 2


def attention(**kwargs):
    return SequenceContentAttention(2, state_names=["states"], attended_dim=3, **kwargs)


def generator(transition, attends=True):
    sources = ["states", "feedback", *["weighted_averages"] * attends]
    readout = Readout(SoftmaxEmitter(), LookupFeedback(3, 2), source_names=sources, readout_dim=3)
    brick = SequenceGenerator(readout, transition, attention() if attends else None, seed=1, **INIT)
    brick.initialize()
    return brick


def test_attention_weights_are_a_masked_softmax_even_at_extremes():
    brick, energies = attention(state_dims=[2]), pt.matrix("energies")
    mask = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 0]])
    weights = brick.compute_weights(energies, mask)
    values = np.array([[1.0, -2000, 3], [2, 5000, 1], [9000, -2001, 0]])
    found, slopes = function([energies], [weights, grad((weights**2).sum(), energies)])(values)
    np.testing.assert_allclose(
        found[:, :2], softmax(np.where(mask, values, -np.inf)[:, :2], axis=0)
    )
    np.testing.assert_equal(found[:, 2], 0)
    assert np.isfinite(slopes).all()


@pytest.mark.parametrize(
    ("make", "attends"),
    [
        (lambda: LSTM(2), True),
        (lambda: GatedRecurrent(2), False),
        (lambda: RecurrentStack([GatedRecurrent(2), LSTM(2)]), True),
    ],
)
def test_generated_outputs_cost_what_generate_says(make, attends, float32):
    brick = generator(make(), attends)
    contexts = (
        {"attended": pt.constant(RNG.normal(size=(4, 50, 3)), dtype="float32")} if attends else {}
    )
    generated = brick.generate(n_steps=3, batch_size=50, as_dict=True, **contexts)
    costs = brick.cost_matrix(generated["outputs"], **contexts)
    run = function([], [generated["outputs"], generated["costs"], costs])
    outputs, said, found = run()
    np.testing.assert_allclose(said, found, rtol=1e-4, strict=True)
    assert found.dtype == "float32"
    assert (outputs != run()[0]).any()


def test_cost_offers_the_mean_per_element():
    mask = np.array([[1, 1], [1, 0], [1, 0]])
    cost = generator(GatedRecurrent(2), False).cost(
        pt.constant(np.ones((3, 2), int)), pt.constant(mask)
    )
    (mean,) = [x for x in ComputationGraph(cost).auxiliary_variables if "per_sequence" in x.name]
    total, per_element = function([], [cost, mean])()
    assert per_element == pytest.approx(total * 2 / 4)


@pytest.mark.parametrize("width", [1, 40])
def test_beam_search_against_all_sequences(width):
    brick, source, words = generator(SimpleRecurrent(2, Tanh())), pt.tensor3("source"), pt.lmatrix()
    one = RNG.normal(size=(4, 1, 3))
    score = function([source, words], brick.cost_matrix(words, attended=source).sum())
    costs = {
        sequence: float(score(one, np.array([sequence]).T))
        for length in (1, 2, 3)
        for sequence in itertools.product(range(3), repeat=length)
    }
    samples = brick.generate(n_steps=3, batch_size=source.shape[1], attended=source)[1]
    sequences, found = BeamSearch(samples).search({source: one.repeat(width, axis=1)}, END, 3)
    if width == 1:
        expected = [()]
        while len(expected[0]) < 3 and END not in expected[0]:
            expected = [min(((*expected[0], symbol) for symbol in range(3)), key=costs.get)]
    else:
        whole = [s for s in costs if END not in s[:-1] and (len(s) == 3 or s[-1] == END)]
        expected = sorted(whole, key=costs.get)
    assert list(map(tuple, sequences)) == expected
    assert found == pytest.approx([costs[sequence] for sequence in expected])


def test_beam_search_without_inputs_ignoring_a_first_end():
    samples = generator(GatedRecurrent(2), False).generate(n_steps=3, batch_size=30)[1]
    outputs, masks, costs = BeamSearch(samples).search({}, END, 3, True, as_arrays=True)
    assert outputs.shape == masks.shape == costs.shape == (3, 3 * (1 + 2 * 3))
    np.testing.assert_equal(masks[:2], 1)
    assert np.exp(-costs.sum(axis=0)).sum() == pytest.approx(1)


def test_beam_search_needs_generated_outputs():
    with pytest.raises(ValueError, match=r"generate\(\); got words"):
        BeamSearch(pt.lmatrix("words"))
