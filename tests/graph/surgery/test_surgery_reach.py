"""Surgery reaches a gradient through a loop, and a beam search, or else refuses."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from brickutils import apply_dropout, find, function, grad, scan, without_dropout
from brickutils import bricks as b
from brickutils.bricks import generation as g
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.graph import ComputationGraph

INIT = {"weights_init": IsotropicGaussian(0.8), "biases_init": Constant(0), "seed": 1}
x = pt.tensor3("x")
LOOPS = {
    "fused": lambda: b.SimpleRecurrent(2, b.Tanh(), **INIT).apply(x),
    "plain": lambda: scan(b.Tanh().apply, x)[0],
    "nested": lambda: scan(lambda rows: scan(b.Tanh().apply, rows)[0], x)[0],
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_step_is_not_changed_under_its_gradient(loop):
    cost = LOOPS[loop]().sum()
    graph = ComputationGraph([cost, grad(cost, x)])
    for candidate in graph, graph.replace({x: x + 1}):
        with pytest.raises(ValueError, match=r"gradient that was taken through .*/tanh/output"):
            apply_dropout(candidate, find(candidate, "**/tanh/output"), 0.5)
    alone = ComputationGraph(cost)
    (dropped,) = apply_dropout(alone, find(alone, "**/tanh/output"), 0.5).outputs
    with pytest.raises(ValueError, match="gradient"):
        without_dropout(grad(dropped, x))


def test_the_weights_of_a_loop_may_be_replaced_under_its_gradient():
    rnn = b.SimpleRecurrent(2, b.Softplus(), **INIT)
    rnn.initialize()
    cost = rnn.apply(x).sum()
    graph = ComputationGraph([cost, grad(cost, rnn.W)]).replace({rnn.W: rnn.W + 1})
    cost, carried = graph.outputs
    assert_allclose(*function([x], [carried, grad(cost, rnn.W)])(np.ones((3, 1, 2))))


@pytest.fixture(scope="module")
def sampling():
    readout = g.Readout(
        source_names=["states"],
        readout_dim=3,
        emitter=g.SoftmaxEmitter(),
        feedback_brick=g.LookupFeedback(3, 2),
    )
    generator = g.SequenceGenerator(readout, b.SimpleRecurrent(2, b.Tanh()), name="g", **INIT)
    generator.initialize()
    return ComputationGraph(generator.generate(n_steps=2, batch_size=1, as_dict=True)["outputs"])


def searched(graph, inputs=None):
    sequences, costs = g.BeamSearch(graph.outputs[0]).search(inputs or {}, 0, 2)
    return sequences[0], costs[0]


def test_beam_search_sees_surgery_in_the_step(sampling):
    (readouts,) = find(sampling, "/g/readout/bias/output")
    logits = pt.vector("logits")
    fed = sampling.replace({readouts: pt.zeros_like(readouts) + logits})
    sequence, cost = searched(fed, {logits: [0.0, 1.0, 2.0]})
    assert sequence == [2, 2]
    assert_allclose(cost, -2 * log_softmax([0, 1, 2])[2])


def emitted(graph, application):
    return [v for v in graph.all_variables if v.name == f"softmaxemitter_{application}_output_0"]


def test_beam_search_sees_surgery_on_the_probabilities(sampling):
    (p,) = emitted(sampling, "probs")
    assert searched(sampling.replace({p: p * np.array([0.0, 1.0, 0.0])})) == ([1, 1], 0)


def test_beam_search_refuses_what_it_cannot_follow(sampling):
    (drawn,) = emitted(sampling, "emit")
    with pytest.raises(ValueError, match=r"/g: what its emitter draws is changed"):
        searched(sampling.replace({drawn: 2 - drawn}))
    readouts = find(sampling, "/g/readout/bias/output")
    with pytest.raises(ValueError, match="one dropout mask"):
        searched(apply_dropout(sampling, readouts, 0.5, per_sequence=True))
