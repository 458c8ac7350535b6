"""The methods of the two random streams, against their distributions."""

import numpy as np
import pytest
import scipy.stats
import theano
from numpy.testing import assert_allclose
from theano import tensor as T
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams

from brickutils.bricks import Random

N, P = 20000, np.array([0.2, 0.0, 0.8])
SHARES = {
    "integers": (lambda s: s.random_integers((N,), 1, 2), [0, 0.5, 0.5]),
    "choice": (lambda s: s.choice((N,), 3), [1 / 3] * 3),
    "weighted": (lambda s: s.choice((N,), np.array([2, 1, 0]), p=P), P[::-1]),
    "permutation": (lambda s: s.permutation((N,), 3)[:, 0], [1 / 3] * 3),
    "shuffle": (
        lambda s: s.shuffle_row_elements(np.tile([0, 2, 2], (N, 1)))[:, 0],
        [1 / 3, 0, 2 / 3],
    ),
    "multinomial": (lambda s: s.multinomial((N,), pvals=P).argmax(1), P),
    "binomial": (lambda s: s.binomial((N,), n=2, prob=0.5), [0.25, 0.5, 0.25]),
}


@pytest.mark.parametrize("name", SHARES)
def test_frequencies(name):
    draw, expected = SHARES[name]
    assert_allclose(np.bincount(draw(RandomStreams(1)).eval()) / N, expected, atol=0.015)


@pytest.mark.parametrize("backend", ["numpy", "jax"], indirect=True)
def test_draws_without_replacement(backend):
    assert sorted(RandomStreams(1).choice((5,), 5, replace=False).eval()) == list(range(5))
    stream = MRG_RandomStreams(seed=1, use_cuda=True)
    pairs = stream.multinomial_wo_replacement(pvals=np.tile(P, (N, 1)), n=2).eval()
    assert (np.sort(pairs) == [0, 2]).all()
    assert_allclose((pairs[:, 0] == 2).mean(), 0.8, atol=0.015)
    with pytest.raises(ValueError):
        RandomStreams(1).choice((6,), 5, replace=False).eval()


def test_truncated_normal():
    draws = MRG_RandomStreams().truncated_normal((N,), 1, 3).eval()
    law = scipy.stats.truncnorm(-2, 2, 1, 3 / scipy.stats.truncnorm(-2, 2).std())
    assert scipy.stats.kstest(draws, law.cdf).pvalue > 0.001


@pytest.mark.parametrize("kind", [RandomStreams, MRG_RandomStreams])
def test_states_can_be_copied_and_seeded(kind):
    first, second, size = kind(1), kind(2), T.lvector()
    f, g = (
        theano.function([size], x.normal(size, ndim=1), updates=x.updates())
        for x in (first, second)
    )
    start = f([3])
    for (source, _), (target, _) in zip(first.state_updates, second.state_updates, strict=True):
        target.set_value(source.get_value())
    assert f([3]).tolist() == g([3]).tolist() != start.tolist()
    second.seed(first.default_instance_seed)
    assert g([3]).tolist() == start.tolist()


def test_a_bricks_stream_has_the_same_methods():
    drawn = Random().theano_rng.multinomial_wo_replacement(pvals=P[None], n=2).eval()
    assert sorted(drawn[0]) == [0, 2]


def test_eval_draws_anew():
    draw = RandomStreams(1).uniform()
    assert draw.eval() != draw.eval() and draw.update[0] is draw.rng


def test_bad_arguments():
    for call in lambda: MRG_RandomStreams(0), lambda: MRG_RandomStreams().uniform((0, 2)):
        with pytest.raises(ValueError):
            call()


@pytest.mark.parametrize("name", ["uniform", "normal", "binomial"])
def test_ndim_tells_the_length_of_a_symbolic_size(name):
    size, draw = theano.tensor.lvector(), getattr(MRG_RandomStreams(), name)
    for drawn in draw(size, 1, 1, 2), draw(ndim=2, size=size, nstreams=4):
        assert drawn.eval({size: [2, 3]}).shape == (2, 3)
