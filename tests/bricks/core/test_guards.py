"""Labels, targets and masks that do not fit are errors which name the brick."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import bricks as b
from brickutils import function, grad
from brickutils.bricks import generation as g
from brickutils.bricks.initialization import Constant

INIT = {"weights_init": Constant(0.1), "biases_init": Constant(0)}
# PyTensor's own check on a shape may come first. The error is then explained by the brick's.
MISFIT = (ValueError, AssertionError)
LABELLED = {
    "/categoricalcrossentropy": lambda y, x: b.CategoricalCrossEntropy().apply(y, x),
    "/misclassificationrate": lambda y, x: b.MisclassificationRate().apply(y, x),
    "/softmax": lambda y, x: b.Softmax().categorical_cross_entropy(y, x),
    "/ndimensionalsoftmax": lambda y, x: b.NDimensionalSoftmax().categorical_cross_entropy(
        y, x, extra_ndim=1
    ),
    "/softmaxemitter/ndimensionalsoftmax": lambda y, x: g.SoftmaxEmitter().cost(x, y),
}


@pytest.mark.parametrize("path", LABELLED)
def test_labels_count_from_zero_and_have_the_axes_of_the_scores(path):
    x, y = pt.tensor3("x"), pt.lmatrix("y")
    compute, scores = function([y, x], LABELLED[path](y, x)), np.ones((1, 2, 3))
    compute([[0, 2]], scores)
    with pytest.raises(IndexError, match=f"^{path}: a class index is negative"):
        compute([[0, -1]], scores)
    with pytest.raises(MISFIT, match=f"^{path}: the sizes"):
        compute([[0], [2]], scores)


@pytest.mark.parametrize("backend", ["numpy", "numba", "jax"])
def test_the_checks_are_made_on_each_back_end_where_only_the_gradient_is_computed(backend):
    table, rnn = b.LookupTable(3, 2, **INIT), b.SimpleRecurrent(2, b.Tanh(), **INIT)
    words, labels, mask, y = pt.lmatrix("words"), pt.lvector("labels"), pt.matrix(), pt.col()
    last = rnn.apply(table.apply(words), mask=mask)[-1]
    cost = b.Softmax().categorical_cross_entropy(labels, last).sum()
    cost += b.SquaredError().apply(y, last[:, : labels[0] + 1])
    compute = function([words, labels, mask, y], grad(cost, table.W), backend=backend)
    right = {0: [[0], [2]], 1: [0], 2: [[1], [1]], 3: [[1]]}
    compute(*right.values())
    for change, path in (
        ({0: [[0], [-1]]}, "/lookuptable"),
        ({1: [-1]}, "/softmax|/squarederror"),
        ({2: [[1]]}, "/simplerecurrent"),
        ({1: [1]}, "/squarederror"),
    ):
        with pytest.raises((IndexError, ValueError), match=path):
            compute(*(right | change).values())


@pytest.mark.parametrize("brick", [b.SquaredError, b.AbsoluteError, b.BinaryCrossEntropy])
def test_a_cost_stretches_nothing_but_one_number(brick):
    y, y_hat = pt.matrix("y"), pt.matrix("y_hat")
    for pair in (y, pt.vector()), (pt.vector(), y_hat):
        with pytest.raises(ValueError, match=r"stretches neither.*y\[:, None\]"):
            brick().apply(*pair)
    with pytest.raises(ValueError, match=r"(?s)shape \(4, 1\)") as error:
        function([y, y_hat], brick().apply(y, y_hat))(np.ones((4, 1)), np.ones((4, 3)))
    assert "(4, 3)" in str(error.value) and "broadcastable" not in str(error.value)
    assert function([y_hat], brick().apply(1, y_hat))(np.ones((4, 3))) == 0


def test_a_column_of_labels_is_no_distribution():
    y, p = pt.lmatrix("y"), pt.matrix("p")
    with pytest.raises(ValueError, match="lvector"):
        function([y, p], b.CategoricalCrossEntropy().apply(y, p))([[1]], [[0.5, 0.5]])


@pytest.mark.parametrize("target", [-1, 255])
def test_binary_targets_lie_from_zero_to_one(target):
    y, p = pt.matrix("y"), pt.matrix("p")
    with pytest.raises(ValueError, match="/binarycrossentropy: a target is out of range"):
        function([y, p], b.BinaryCrossEntropy().apply(y, p))([[target]], [[0.5]])


class Squared(g.TrivialEmitter):
    def cost(self, readouts, outputs):
        return ((readouts - outputs) ** 2).sum(axis=-1)


def generator(attention=None):
    readout = g.Readout(Squared(2), readout_dim=2, source_names=["states"])
    return g.SequenceGenerator(readout, b.SimpleRecurrent(2, b.Tanh()), attention)


def attention():
    return g.SequenceContentAttention(2, state_names=["states"], state_dims=[2], attended_dim=2)


def stack():
    return b.RecurrentStack([b.SimpleRecurrent(2, b.Tanh()) for _ in range(2)])


MASKED = {
    "bidirectional": lambda x, m: b.Bidirectional(b.SimpleRecurrent(2, b.Tanh())).apply(x, mask=m),
    "stack": lambda x, m: stack().apply(x, mask=m, low_memory=True),
    "two sequences": lambda x, m: b.GatedRecurrent(2).apply(x, pt.tile(m[..., None], 4)),
    "heads": lambda x, m: b.MultiHeadAttention(2, 1).apply(x, mask=m),
    "attention": lambda x, m: attention().take_glimpses(x, attended_mask=m, states=x[0]),
    "attending": lambda x, m: generator(attention()).cost(x, attended=x, attended_mask=m),
    "cost_matrix": lambda x, m: generator().cost_matrix(x, m),
}


@pytest.mark.parametrize("name", MASKED)
def test_a_mask_is_as_long_as_its_sequence(name):
    x, mask = pt.tensor3("x"), pt.matrix("mask")
    compute = function([x, mask], MASKED[name](x, mask))
    compute(np.ones((3, 2, 2)), np.ones((3, 2)))
    for shape in (1, 2), (2, 2), (4, 2), (3, 1):
        with pytest.raises(MISFIT, match=r"^/.*(the sizes of|would stretch)"):
            compute(np.ones((3, 2, 2)), np.ones(shape))


def test_a_misspelt_mask_is_not_passed_over():
    x, attending = pt.tensor3("x"), generator(attention())
    contexts = {"attended": x, "attention_mask": pt.matrix()}
    with pytest.raises(TypeError, match=r"no use for \['attention_mask'\]"):
        attending.generate(n_steps=1, batch_size=1, **contexts)
    with pytest.raises(TypeError, match=r"no use for \['attention_mask'\]"):
        attending.transition.apply(inputs=x, **contexts)


def test_a_beam_holds_copies_of_one_example():
    emitting = {"emitter": g.SoftmaxEmitter(), "feedback_brick": g.LookupFeedback(2, 2)}
    readout, x = g.Readout(readout_dim=2, source_names=["states"], **emitting), pt.tensor3("x")
    speaker = g.SequenceGenerator(readout, b.SimpleRecurrent(2, b.Tanh()), attention(), **INIT)
    speaker.initialize()
    samples = speaker.generate(n_steps=2, batch_size=x.shape[1], attended=x, as_dict=True)
    search, examples = g.BeamSearch(samples["outputs"]), np.arange(8.0).reshape(2, 2, 2)
    search.search({x: examples[:, [0, 0]]}, 0, 2)
    with pytest.raises(ValueError, match="/attended differs within the batch"):
        search.search({x: examples}, 0, 2)
