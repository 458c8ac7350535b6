import pickle

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.scan.utils import until

from brickutils import (
    ComputationGraph,
    GradientDescent,
    MainLoop,
    apply_dropout,
    find,
    function,
    get_dropout_mask,
    scan,
)
from brickutils.bricks import MLP, Identity, Tanh
from brickutils.debug import probe, summary
from tests.training.problems import Regression


def test_probe_agrees_with_numpy():
    problem = Regression()
    found = probe(problem.model, problem.data, gradients=True)
    first, second, _ = (linear.W.get_value() for linear in problem.mlp.linear_transformations)
    hidden = np.tanh(problem.data["x"] @ first + 0.1)
    np.testing.assert_allclose(found["/mlp/tanh/output[0]"], hidden)
    np.testing.assert_allclose(found["/mlp/tanh/output[1]"], np.tanh(hidden @ second + 0.1))
    slope = 2 * (found["/mlp/output"] - problem.data["y"]) / 12
    np.testing.assert_allclose(found.gradients["/mlp/output"], slope)
    np.testing.assert_allclose(found.gradients["/mlp/linear_2/b"], slope.sum(axis=0))
    assert list(probe(problem.cost, problem.data, "/mlp/tanh/output[1]")) == ["/mlp/tanh/output[1]"]


def test_probe_leaves_the_random_state_alone():
    problem = Regression()
    graph = apply_dropout(problem.model, find(problem.model, "/mlp/tanh/output"), 0.5)
    seen = [probe(graph, problem.data, "cost")["cost"] for _ in range(2)]
    step = function([problem.x, problem.y], graph.outputs[0])
    assert seen == [pytest.approx(step(**problem.data))] * 2


@pytest.mark.parametrize("backwards", [False, True])
def test_probe_inside_a_loop_sees_what_the_loop_computes(backwards):
    x, brick = pt.matrix("x"), Identity()

    def step(before, now, older, old):
        new = brick.apply((before - now) * get_dropout_mask(now.shape, 0.5) + older + 2 * old)
        return new, until(abs(new).sum() > 60)

    sequence, start = {"input": x, "taps": [-1, 0]}, {"initial": x[:2], "taps": [-2, -1]}
    states, _ = scan(step, sequence, start, go_backwards=backwards)
    batch = {"x": np.arange(24.0).reshape(8, 3) ** 0.5}
    found = probe(states, batch)["/identity/output"]
    assert 2 < len(found) < 7
    np.testing.assert_allclose(found, function([x], states)(**batch))


def test_the_table_has_the_statistics_and_keeps_names_as_text():
    found = probe(Identity(name="[b]<i>").apply(pt.vector("x")), {"x": [0, 2, 4, np.inf]})
    assert str(found).splitlines()[-1].split() == [
        *["/[b]<i>/output", "(4,)", "2", "1.63", "0", "4", "25%", "25%"]
    ]
    assert "/[b]&lt;i&gt;/output" in found._repr_html_()


def test_summary_counts_parameters_and_shows_shapes():
    problem = Regression()
    table = summary(problem.model, problem.data)
    rows = [line.split() for line in str(table).splitlines()]
    assert (table.count, table.nbytes) == (16 + 20 + 10, 8 * 46)
    assert ["/mlp/linear_0", "Linear", "16", "128", "bytes", "(12,", "4)"] in rows
    assert ["/mlp/linear_2/W", "(4,", "2)", "8", "64", "bytes"] in rows
    assert "output shape" not in str(summary(problem.mlp))


def test_a_function_pickles_with_its_graph():
    x = pt.matrix("x")
    run = pickle.loads(pickle.dumps(function([x], MLP([Tanh()], [3, 2]).apply(x))))
    assert summary(run).count == 8
    with pytest.raises(ValueError, match=r"^/mlp/linear_0: Dot"):
        run(np.ones((1, 5)))


def test_the_summary_of_a_loop_counts_plain_shared_variables_that_it_trains():
    weights = pytensor.shared(np.ones((3, 2)), "weights")
    algorithm = GradientDescent((pt.matrix("x") @ weights).sum(), [weights])
    assert summary(MainLoop(algorithm, None)).count == 6


def test_summary_says_when_bricks_have_no_parameters_yet():
    caption = summary(MLP([Tanh()], [3, 2])).caption
    assert caption == "0 parameters, 0 bytes; call allocate() to count all of /mlp"


def test_probe_inside_a_loop_is_as_stable_as_the_compiled_loop():
    x, brick = pt.vector("x"), Identity()
    states, _ = scan(lambda item: brick.apply(pt.log(1 + pt.exp(item))), x)
    found = probe(states.sum(), {"x": [0.0, 1000.0]}, "/identity/output", gradients=True)
    np.testing.assert_allclose(found["/identity/output"], [np.log(2), 1000])
    np.testing.assert_allclose(found.gradients["/identity/output"], [1, 1])


def test_probe_does_not_join_a_loop_and_its_copy():
    x, y = pt.matrix("x"), pt.matrix("y")
    total = scan(Tanh().apply, x)[0].sum()
    (other,) = ComputationGraph(total).replace({x: y}).outputs
    batch = {"x": np.ones((2, 3)), "y": np.zeros((2, 3))}
    with pytest.raises(ValueError, match="/tanh/output lies in a loop and in a copy"):
        probe(total + other, batch, "/tanh/output")
    np.testing.assert_array_equal(probe(other, batch)["/tanh/output"], np.zeros((2, 3)))
