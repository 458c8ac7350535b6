import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import ComputationGraph, find, shared_floatx, uniquify_names
from brickutils.data import IterableDataset
from brickutils.training import DatasetEvaluator, aggregation
from tests.training.problems import Regression


def stream_of(batches):
    return IterableDataset({"x": batches}).get_example_stream()


@pytest.mark.parametrize("width", [1, 3])
def test_each_scheme_agrees_with_numpy_on_two_streams(backend, width):
    x = pt.tensor("x", shape=(None, width))
    evaluator = DatasetEvaluator(
        [
            x.sum(axis=0).copy("per_batch"),
            x.mean(axis=0).copy("mean"),
            aggregation.mean(x.sum(axis=0).copy("per_example"), x.shape[0]),
            aggregation.minimum(x.min(axis=0).copy("least")),
            aggregation.maximum(x.max()).copy("most"),
            aggregation.concatenate(x.sum(axis=0).copy("all")),
            aggregation.take_last(x.copy("last")),
            aggregation.perplexity(x.sum(), x.shape[0]),
        ]
    )
    rng = np.random.default_rng(0)
    for sizes in [(4, 1, 3), (2, 5)]:
        batches = [rng.normal(size=(size, width)) for size in sizes]
        whole = np.concatenate(batches)
        expected = {
            "per_batch": np.mean([batch.sum(axis=0) for batch in batches], axis=0),
            "mean": whole.mean(axis=0),
            "per_example": whole.mean(axis=0),
            "least": whole.min(axis=0),
            "most": whole.max(),
            "all": [batch.sum(axis=0) for batch in batches],
            "last": batches[-1],
            "perplexity": np.exp(-whole.sum() / len(whole)),
        }
        for name, value in evaluator.evaluate(stream_of(batches)).items():
            np.testing.assert_allclose(value, expected.pop(name), strict=True)
        assert not expected


def test_small_integers_do_not_overflow():
    channel = pt.bscalar("x")
    assert DatasetEvaluator([channel]).evaluate(stream_of([100] * 300)) == {"x": 100}


def test_clashing_channels_are_named_by_path():
    problem = Regression()
    norms = find(problem.model, "/**/W_norm")
    expected = {
        f"/mlp/{linear.name}/W_norm": pytest.approx(np.linalg.norm(linear.W.get_value()))
        for linear in problem.mlp.linear_transformations
    }
    for channels in norms, [aggregation.mean(norm) for norm in norms]:
        assert DatasetEvaluator(channels).evaluate(problem.stream()) == expected


def test_channels_that_no_path_tells_apart_are_refused():
    x = pt.vector("x")
    channels = [x.sum().copy("value"), aggregation.maximum(x.max().copy("value"))]
    with pytest.raises(ValueError, match=r"'value'.*uniquify_names"):
        DatasetEvaluator(channels)
    result = DatasetEvaluator(uniquify_names(channels)).evaluate(stream_of([[1.0, 2.0], [5.0]]))
    assert result == {"value[0]": 4, "value[1]": 5}


def test_a_channel_needs_a_name_and_a_stream_needs_a_batch():
    with pytest.raises(ValueError, match="has no name"):
        DatasetEvaluator([pt.vector("x").sum()])
    with pytest.raises(ValueError, match="no batch"):
        DatasetEvaluator([pt.scalar("x")]).evaluate(stream_of([]))


def test_aggregation_follows_graph_surgery():
    x = pt.vector("x")
    channel = aggregation.mean(x.sum().copy("mean"), x.shape[0])
    (doubled,) = ComputationGraph(channel).replace({x: 2 * x}).outputs
    assert DatasetEvaluator([doubled]).evaluate(stream_of([[1.0, 2.0], [6.0]])) == {"mean": 6}


def test_updates_are_applied_on_each_batch():
    x, total = pt.scalar("x"), shared_floatx(0, "total")
    evaluator = DatasetEvaluator([total], updates=[(total, total + x)])
    assert evaluator.evaluate(stream_of([1.0, 2.0])) == {"total": 3}
