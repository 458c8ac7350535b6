"""Shared variables of NumPy's ``RandomState``."""

import copy
import pickle

import numpy as np
import pytest
import theano
from theano import tensor as T
from theano.tensor.shared_randomstreams import RandomStateSharedVariable, RandomStreams

from brickutils.engine._variables import is_shared_variable
from brickutils.training._values import set_value, value_of


class Gaussian(theano.Op):
    def make_node(self, rng):
        return theano.Apply(self, [rng], [rng.type(), T.dscalar()])

    def perform(self, node, inputs, outputs):
        rng = outputs[0][0] = copy.deepcopy(inputs[0])
        outputs[1][0] = np.asarray(rng.randn())


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_an_op_draws_the_numbers_of_numpy(backend):
    given, expected = np.random.RandomState(3), np.random.RandomState(3).randn(5).tolist()
    given.randn()
    rng = theano.shared(given, name="rng")
    assert isinstance(rng, RandomStateSharedVariable) and not is_shared_variable(rng)
    after, value = Gaussian()(rng)
    draw = theano.function([], value, updates={rng: after}, backend=backend)
    assert [draw(), draw()] == expected[1:3]
    saved = value_of(rng)
    assert rng.get_value().randn() == pickle.loads(pickle.dumps(draw))() == draw() == expected[3]
    set_value(rng, saved)
    assert [draw(), given.randn()] == [expected[3], expected[1]]
    rng.set_value(np.random.RandomState(3), True)
    assert draw() == expected[0]


def test_a_draw_can_be_given_a_random_state():
    value = RandomStreams(1).uniform((3,))
    draw = theano.function([], value)
    value.rng.set_value(np.random.RandomState(5))
    np.testing.assert_equal(draw(), np.random.RandomState(5).rand(3))
