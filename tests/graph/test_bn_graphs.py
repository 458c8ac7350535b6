import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import apply_dropout, find, function, get_path
from brickutils.bricks import BatchNormalization, BatchNormalizedMLP, Tanh
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.engine._loops.scanning import scan
from brickutils.graph import (
    ComputationGraph,
    apply_batch_normalization,
    batch_normalization,
    get_batch_normalization_updates,
    without_dropout,
)

DATA = np.random.default_rng(0).normal(2, 3, (6, 3))


def stdev(data):
    return np.sqrt(data.var(0) + 1e-4)


def standardized(data):
    return (data - data.mean(0)) / stdev(data)


@pytest.fixture
def brick():
    brick = BatchNormalization(3, name="bn")
    brick.initialize()
    return brick


def test_rewriting_equals_applying_in_training_mode_and_leaves_the_graph_alone():
    mlp = BatchNormalizedMLP([Tanh(), None], [3, 4, 2], weights_init=IsotropicGaussian())
    mlp.initialize()
    x = pt.matrix("x")
    inference = ComputationGraph(mlp.apply(x))
    with batch_normalization(mlp):
        direct = mlp.apply(x)
    once = apply_batch_normalization(inference)
    twice = apply_batch_normalization(once)
    plain, *trained = function([x], [*inference.outputs, direct, *once.outputs, *twice.outputs])(
        DATA
    )
    first, second = (linear.W.get_value() for linear in mlp.linear_transformations)
    np.testing.assert_allclose(plain, np.tanh(DATA @ first) @ second)
    for result in trained:
        np.testing.assert_allclose(
            result, standardized(np.tanh(standardized(DATA @ first)) @ second)
        )
    assert get_batch_normalization_updates(inference) == []
    names = [population.name for population, _ in get_batch_normalization_updates(twice)]
    assert names == ["population_mean", "population_stdev"] * 2


@pytest.mark.parametrize("dropout_first", [True, False])
def test_the_estimates_see_dropout_whichever_comes_first(brick, dropout_first):
    def drop(graph):
        return apply_dropout(graph, find(graph, "/bn/input_"), 0.5, seed=1)

    x = pt.matrix("x")
    graph = ComputationGraph(brick.apply(x))
    for step in [drop, apply_batch_normalization][:: 1 if dropout_first else -1]:
        graph = step(graph)
    (dropped,) = [v for v in graph if "DROPOUT" in repr(getattr(v.tag, "roles", ""))]
    populations, estimates = zip(*get_batch_normalization_updates(graph), strict=True)
    seen, output, mean, deviation = function([x], [dropped, *graph.outputs, *estimates])(DATA)
    assert populations == (brick.population_mean, brick.population_stdev)
    assert (seen == 0).any()
    np.testing.assert_allclose([mean, deviation], [seen.mean(0), stdev(seen)])
    np.testing.assert_allclose(output, standardized(seen))
    clean = function([x], without_dropout(graph).outputs[0])(DATA)
    np.testing.assert_allclose(clean, standardized(DATA))


def test_after_rewriting_the_estimates_are_those_of_the_training_pass(brick):
    x, later = pt.matrix("x"), BatchNormalization(3)
    rewritten = apply_batch_normalization(ComputationGraph(later.apply(brick.apply(x) ** 2)))
    with batch_normalization(brick, later):
        direct = ComputationGraph(later.apply(brick.apply(x) ** 2))
    means = [
        dict(updates)[later.population_mean]
        for updates in (
            get_batch_normalization_updates(rewritten),
            get_batch_normalization_updates(direct),
        )
    ]
    expected = [(standardized(DATA) ** 2).mean(0)] * 2
    np.testing.assert_allclose(function([x], means)(DATA), expected)


def test_one_call_that_surgery_has_doubled_is_normalized_twice(brick):
    x = pt.matrix("x")
    graph = ComputationGraph(brick.apply(x))
    both = ComputationGraph([*graph.outputs, *graph.replace({x: x**2}).outputs])
    results = function([x], apply_batch_normalization(both).outputs)(DATA)
    np.testing.assert_allclose(results, [standardized(DATA), standardized(DATA**2)])


def test_a_replaced_scale_is_kept(brick):
    x = pt.matrix("x")
    graph = ComputationGraph(brick.apply(x)).replace({brick.scale: 3 * brick.scale})
    result = function([x], apply_batch_normalization(graph).outputs[0])(DATA)
    np.testing.assert_allclose(result, 3 * standardized(DATA))


def test_duplicates_must_be_asked_for(brick):
    x = pt.matrix("x")
    graph = apply_batch_normalization(ComputationGraph([brick.apply(x), brick.apply(2 * x)]))
    with pytest.raises(ValueError, match=r"/bn is applied 2 times.*allow_duplicates=True"):
        get_batch_normalization_updates(graph)
    updates = get_batch_normalization_updates(graph, allow_duplicates=True)
    assert [get_path(p) for p, _ in updates] == ["/bn/population_mean", "/bn/population_stdev"] * 2
    values = function([x], [estimate for _, estimate in updates])(DATA)
    np.testing.assert_allclose(sum(values[::2]), 3 * DATA.mean(0))
    np.testing.assert_allclose(sum(values[1::2]), stdev(DATA) + stdev(2 * DATA))


def test_mean_only_has_one_update():
    brick, x = BatchNormalization(3, mean_only=True), pt.matrix("x")
    graph = apply_batch_normalization(ComputationGraph(brick.apply(x)))
    ((population, estimate),) = get_batch_normalization_updates(graph)
    assert population is brick.population_mean
    np.testing.assert_allclose(function([x], estimate)(DATA), DATA.mean(0))


def test_in_a_loop_each_step_is_normalized_and_the_estimates_are_averaged(brick):
    x = pt.tensor3("x")
    graph = apply_batch_normalization(ComputationGraph(scan(brick.apply, x)[0]))
    result = function([x], graph.outputs[0])(np.stack([DATA, DATA**2]))
    np.testing.assert_allclose(result, [standardized(DATA), standardized(DATA**2)])
    estimates = function([x], [estimate for _, estimate in get_batch_normalization_updates(graph)])
    steps = np.stack([DATA, DATA**2])
    expected = [steps.mean(1).mean(0), np.sqrt(steps.var(1) + brick.epsilon).mean(0)]
    np.testing.assert_allclose(estimates(steps), expected)


@pytest.mark.parametrize("use", [apply_batch_normalization, get_batch_normalization_updates])
def test_a_variable_is_no_graph(use):
    with pytest.raises(TypeError, match=r"ComputationGraph\(cost\)"):
        use(pt.scalar())
