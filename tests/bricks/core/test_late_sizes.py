"""Sizes that a parent pushes reach the bricks that need them, whenever they become known."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import function
from brickutils.bricks import Tanh, conv
from brickutils.bricks import generation as g
from brickutils.bricks.initialization import Constant
from brickutils.bricks.recurrent import BaseRecurrent, SimpleRecurrent, recurrent

INIT = {"weights_init": Constant(1), "biases_init": Constant(0)}


class Reading(BaseRecurrent):
    @recurrent(sequences=["inputs"], states=["states"], outputs=["states"], contexts=["text", "on"])
    def apply(self, inputs, states, text=None, on=None):
        return states + inputs

    def get_dim(self, name):
        return {"inputs": 2, "states": 2, "text": 7, "attended": 7}[name]


def generator(transition, **kwargs):
    sources = ["states", "weighted_averages"]
    readout = g.Readout(g.SoftmaxEmitter(), g.LookupFeedback(3, 2), source_names=sources)
    readout.readout_dim = readout.post_merge.dim = 3
    attention = g.SequenceContentAttention(4, state_names=["states"])
    return g.SequenceGenerator(readout, transition, attention, **kwargs, **INIT)


@pytest.mark.parametrize(("add_contexts", "name"), [(False, "text"), (True, "attended")])
def test_an_attention_learns_its_size_from_the_transition(add_contexts, name):
    brick = generator(Reading(), add_contexts=add_contexts)
    brick.initialize()
    assert brick.readout.merge.children[1].W.get_value().shape == (7, 3)
    costs = brick.cost_matrix(pt.zeros((2, 1), "int64"), **{name: pt.ones((5, 1, 7))})
    np.testing.assert_allclose(function([], costs)(), np.log(3))


def test_a_size_that_nobody_knows_is_missed():
    with pytest.raises(ValueError, match="cannot be allocated without"):
        generator(SimpleRecurrent(2, Tanh())).allocate()


@pytest.mark.parametrize(
    ("make", "late"),
    [
        (lambda: conv.Convolutional(num_filters=4, step=2), {"filter_size": (2, 2)}),
        (lambda: conv.Convolutional(step=2), {"filter_size": (2, 2), "num_filters": 4}),
        (lambda: conv.MaxPooling(), {"pooling_size": (2, 2)}),
        (
            lambda: conv.ConvolutionalLayer(Tanh(), num_filters=4, pooling_size=(2, 2)),
            {"filter_size": (1, 1)},
        ),
    ],
)
def test_a_sequence_pushes_before_its_windows_have_a_size(make, late):
    first, last = make(), conv.Convolutional((3, 3), 5, tied_biases=False)
    layers = [first, conv.MaxPooling((1, 1)), last]
    brick = conv.ConvolutionalSequence(layers, 4, image_size=(8, 10), border_mode="valid", **INIT)
    brick.push_allocation_config()
    assert first.num_channels == 4
    with pytest.raises(ValueError, match=f"without {next(iter(late))}"):
        brick.allocate()
    vars(first).update(late)
    last.border_mode = "half"
    brick.initialize()
    assert (last.W.get_value().shape, last.b.get_value().shape) == ((5, 4, 3, 3), (5, 4, 5))
    output = function([], brick.apply(pt.ones((1, 4, 8, 10))))()
    assert output.shape[1:] == brick.get_dim("output") == (5, 4, 5)
