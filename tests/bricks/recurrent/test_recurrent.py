import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.special import expit

from brickutils import (
    ComputationGraph,
    FinishAfter,
    GradientDescent,
    Model,
    VariableFilter,
    apply_dropout,
    find,
    function,
    get_dropout_mask,
    get_path,
    grad,
    the,
    without_dropout,
)
from brickutils.algorithms import Adam
from brickutils.bricks import Identity, Initializable, Tanh, initialization
from brickutils.bricks.recurrent import (
    LSTM,
    BaseRecurrent,
    Bidirectional,
    GatedRecurrent,
    RecurrentStack,
    SimpleRecurrent,
    recurrent,
)
from brickutils.data import IterableDataset
from brickutils.debug import find_nonfinite, probe, summary
from brickutils.extensions import Checkpoint
from brickutils.graph.roles import INPUT, OUTPUT
from brickutils.training import DatasetEvaluator, MainLoop
from brickutils.training.checkpoints import continue_training
from tests.training.problems import INIT

RNG = np.random.default_rng(0)
MASK = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 0], [0, 1, 0]], float)


def ready(brick):
    brick.initialize()
    return brick


def simple_step(p, x, h):
    return [np.tanh(x["inputs"] + h[0] @ p["W"])]


def lstm_step(p, x, h):
    i, f, g, o = np.split(x["inputs"] + h[0] @ p["W_state"], 4, axis=1)
    c = expit(f + h[1] * p["W_cell_to_forget"]) * h[1]
    c += expit(i + h[1] * p["W_cell_to_in"]) * np.tanh(g)
    return [expit(o + c * p["W_cell_to_out"]) * np.tanh(c), c]


def gated_step(p, x, h):
    z, r = np.split(expit(x["gate_inputs"] + h[0] @ p["state_to_gates"]), 2, axis=1)
    return [z * np.tanh(x["inputs"] + (r * h[0]) @ p["state_to_state"]) + (1 - z) * h[0]]


KINDS = [
    (lambda: SimpleRecurrent(2, Tanh(), **INIT), simple_step),
    (lambda: LSTM(2, **INIT), lstm_step),
    (lambda: GatedRecurrent(2, **INIT), gated_step),
]


@pytest.mark.parametrize(("make", "step"), KINDS)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_transition_follows_its_equations(make, step, reverse):
    brick = ready(make())
    for parameter in brick.parameters:
        parameter.set_value(RNG.normal(size=parameter.get_value().shape))
    p = {parameter.name: parameter.get_value() for parameter in brick.parameters}
    names = [name for name in brick.apply.sequences if name != "mask"]
    x = {name: RNG.normal(size=(4, 3, brick.get_dim(name))) for name in names}
    states = [np.tile(value, (3, 1)) for name, value in p.items() if name.startswith("initial")]
    expected = [states]
    for t in range(4)[:: -1 if reverse else 1]:
        new = step(p, {name: x[name][t] for name in x}, expected[-1])
        expected.append(
            [np.where(MASK[t, :, None], *both) for both in zip(new, expected[-1], strict=True)]
        )
    outputs = brick.apply(mask=MASK, reverse=reverse, return_initial_states=True, as_list=True, **x)
    np.testing.assert_allclose(function([], outputs)(), np.swapaxes(expected, 0, 1))


@pytest.mark.parametrize("make", [make for make, _ in KINDS])
def test_float32_with_an_integer_mask_and_a_batch_of_one(make, float32):
    brick = ready(make())
    names = [name for name in brick.apply.sequences if name != "mask"]
    x = {name: np.ones((3, 1, brick.get_dim(name)), "float32") for name in names}
    states = brick.apply(mask=np.ones((3, 1), int), as_list=True, **x)[0]
    values = function([], [states, *grad(states.sum(), brick.parameters)])()
    assert {value.dtype.name for value in values} == {"float32"}
    assert values[0].shape == (3, 1, 2)


def test_the_backward_direction_sees_only_the_future():
    brick, x = ready(Bidirectional(SimpleRecurrent(2, Tanh()), **INIT)), pt.tensor3("x")
    run, values = function([x], brick.apply(x)), RNG.normal(size=(3, 1, 2))
    changed = run(values) != run(values + np.array([0, 1, 0])[:, None, None])
    assert changed[:, 0, ::2].tolist() == [[False, True], [True, True], [True, False]]
    assert brick.get_dim("states") == 4


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("options", [{}, {"reverse": True, "return_initial_states": True}])
def test_a_stack_gives_the_same_level_by_level_and_step_by_step(skip, options):
    stack = ready(RecurrentStack([GatedRecurrent(2), LSTM(3)], skip_connections=skip, **INIT))
    x = {name: RNG.normal(size=(4, 3, stack.get_dim(name))) for name in stack.apply.sequences[:-1]}
    both = [stack.apply(mask=MASK, low_memory=low, **x, **options) for low in (False, True)]
    assert stack.apply.outputs == ["states", "states#1", "cells#1"]
    assert ("inputs#1" in x) == skip
    for levelwise, stepwise in zip(*(function([], outputs)() for outputs in both), strict=True):
        np.testing.assert_allclose(levelwise, stepwise)


def adder():
    """Return a graph whose state is the sum of the inputs so far."""
    brick = ready(SimpleRecurrent(200, Identity(), weights_init=initialization.Identity()))
    x = pt.tensor3("x")
    return x, ComputationGraph(brick.apply(x))


@pytest.mark.parametrize("per_sequence", [False, True])
def test_dropout_on_the_state(per_sequence):
    x, graph = adder()
    states = find(graph, "/simplerecurrent/states", roles=[INPUT])
    dropped = apply_dropout(graph, states, 0.5, per_sequence=per_sequence)
    run, ones = dropped.get_theano_function(), np.ones((3, 1, 200))
    (first,), (second,) = run(ones), run(ones)
    # A kept state is doubled, so the third is 1, 3 or 7; 3 needs a mask that has changed.
    assert set(first[2].ravel()) == ({1, 7} if per_sequence else {1, 3, 7})
    assert (first != second).any()
    np.testing.assert_equal(function([x], without_dropout(dropped).outputs[0])(ones)[2], 3)


class Noisy(BaseRecurrent):
    @recurrent(sequences=["item"], states=["total"], contexts=[], outputs=["total", "mask"])
    def apply(self, item, total):
        mask = get_dropout_mask(item.shape, 0.5)
        return total + item * mask, mask

    def get_dim(self, name):
        return 20


def test_the_backward_pass_sees_the_draws_of_the_forward_pass():
    x = pt.tensor3("x")
    totals, masks = Noisy().apply(x)
    drawn, slopes = function([x], [masks, grad(totals[-1].sum(), x)])(np.ones((3, 2, 20)))
    np.testing.assert_equal(slopes, drawn)
    assert (drawn[0] != drawn[1]).any()


class Outer(BaseRecurrent, Initializable):
    """Runs a whole inner loop at each of its own steps."""

    def __init__(self, **kwargs):
        self.inner = SimpleRecurrent(2, Tanh(), name="inner")
        super().__init__(children=[self.inner], **kwargs)

    @recurrent(sequences=["words"], states=[], contexts=[], outputs=["last"])
    def apply(self, words):
        return self.inner.apply(words)[-1]


def test_tools_reach_a_variable_two_loops_deep():
    x = pt.tensor4("x")
    model = Model(ready(Outer(**INIT)).apply(x))
    deep = the(find(model, "/outer/inner/tanh/output"))
    assert VariableFilter(bricks=[Tanh], roles=[OUTPUT])(model) == [deep]
    assert deep in model.scan_variables
    assert get_path(deep) == "/outer/inner/tanh/output"
    batch = {"x": RNG.normal(size=(3, 4, 5, 2))}
    seen = probe(model, batch, get_path(deep))[get_path(deep)]
    np.testing.assert_allclose(seen[:, -1], model.get_theano_function()(**batch)[0])
    assert "(5, 2)" in str(summary(model, batch))
    broken = model.replace({deep: pt.log(deep + 1)})
    batch["x"][1, 2] = -1e3
    # With some signs, the next step would make a number of the infinity again.
    model.get_parameter_dict()["/outer/inner.W"].set_value([[0.1, 0.1], [-0.1, -0.1]])
    finding = find_nonfinite(broken, batch)
    assert (finding.operation, finding.steps) == ("Log", (1, 2))
    with pytest.raises(ValueError, match="inside a loop"):
        DatasetEvaluator([deep])


def test_a_recurrent_run_with_dropout_goes_on_from_its_pickle(tmp_path):
    x = pt.tensor3("x")
    graph = Model((ready(LSTM(2, **INIT)).apply(x)[0] ** 2).sum())
    (cost,) = apply_dropout(graph, find(graph, "/lstm/cells", [INPUT]), 0.3).outputs
    stream = IterableDataset({"x": RNG.normal(size=(4, 3, 2, 8))}).get_example_stream()
    saver = Checkpoint(
        tmp_path / "run.tar", after_n_batches=2, after_training=False, save_main_loop=True
    )
    extensions = [saver, FinishAfter(after_n_epochs=1)]
    MainLoop(
        GradientDescent(cost, graph.parameters, Adam()), stream, graph, None, None, extensions
    ).run()
    resumed = continue_training(tmp_path / "run.tar")
    np.testing.assert_equal(resumed.model.get_parameter_values(), graph.get_parameter_values())


def test_what_a_loop_lacks_is_named():
    with pytest.raises(KeyError, match="needs n_steps"):
        Noisy().apply()
    with pytest.raises(ValueError, match=r"item to have the axes \(time, batch"):
        Noisy().apply(pt.vector())


def test_a_state_of_size_one_has_a_gradient():
    brick = SimpleRecurrent(1, Identity(), weights_init=initialization.Constant(2))
    brick.initialize()
    x = pt.tensor3("x")
    last = brick.apply(x)[-1].sum()
    # With inputs of 1, three steps give 1 + W + W² for each example.
    value, slope = function([x], [last, grad(last, brick.W)])(np.ones((3, 2, 1)))
    assert (value, slope.item()) == (2 * 7, 2 * 5)


def test_a_sequence_may_hold_one_number_a_step():
    class Weighted(BaseRecurrent):
        @recurrent(sequences=["weight", "item"], states=["total"], contexts=[], outputs=["total"])
        def apply(self, weight, item, total):
            return total + weight * item

        def get_dim(self, name):
            return 0

    totals = Weighted().apply(np.array([1.0, 10.0]), np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]))
    assert function([], totals)().tolist() == [[1, 2, 3], [41, 52, 63]]


def test_bidirectional_lines_its_halves_up_in_either_order():
    brick, x = ready(Bidirectional(SimpleRecurrent(2, Tanh()), **INIT)), pt.tensor3("x")
    first = [np.array(pair, x.dtype) for pair in ([1, 2], [3, 4])]
    for child, state in zip(brick.children, first, strict=True):
        child.parameters[1].set_value(state)
    outputs = [brick.apply(x), brick.apply(x, return_initial_states=True)]
    outputs += [brick.apply(x[::-1], reverse=True), brick.apply(x, reverse=False)]
    plain, longer, *others = function([x], outputs)(np.linspace(-1, 1, 8).reshape(4, 1, 2).tolist())
    assert np.allclose(longer, [[[1, 2, 3, 4]], *plain])
    assert np.allclose(others, [plain, plain])
    with pytest.raises(ValueError, match="cannot take a single step"):
        brick.apply(x[0], iterate=False)
