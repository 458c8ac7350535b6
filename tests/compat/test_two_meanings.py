"""The old names keep the original meanings, the native ones theirs, in one process."""

import collections
import importlib
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytensor.tensor as pt
import pytest

import brickutils
from brickutils import algorithms, data, extensions, graph, training
from brickutils.bricks import BatchNormalization
from brickutils.compat._importing import MODULES
from brickutils.data import transformers
from tests.training.problems import Do, Regression, writer

brickutils.compat.install()
blocks, fuel = map(importlib.import_module, ("blocks", "fuel"))


def batches(package, **sources):
    dataset = package.IndexableDataset(sources)
    scheme = data.SequentialScheme(dataset.num_examples, 4)
    return package.DataStream(dataset, iteration_scheme=scheme)


def test_fuel_passes_over_what_has_no_partner(caplog):
    stream = batches(fuel.datasets, x=np.ones(4), y=np.ones(4))
    (batch,) = fuel.transformers.Cast(stream, int, which_sources=("y", "z")).get_epoch_iterator()
    assert [x.dtype.kind for x in batch] == ["f", "i"]
    shorter = fuel.transformers.Mapping(stream, lambda batch: map(len, batch[:1]))
    assert list(shorter.get_epoch_iterator(as_dict=True)) == [{"x": 4}]
    assert ["'z'" in caplog.messages[0], "gave 1 items" in caplog.messages[1]] == [True, True]
    with pytest.raises(ValueError, match="which_sources"):
        transformers.Cast(stream, int, which_sources=("y", "z"))
    with pytest.raises(ValueError, match="gave 1 items"):
        next(transformers.Mapping(stream, lambda x: x[:1]).get_epoch_iterator(as_dict=True))


def test_fuel_merges_up_to_the_shortest():
    streams = [batches(data, x=np.ones(n)) for n in (4, 8)]
    assert len(list(fuel.transformers.Merge(streams, "ab").get_epoch_iterator())) == 1
    uneven = fuel.datasets.IterableDataset({"x": iter("abc"), "y": iter("a")})
    assert list(uneven.get_example_stream().get_epoch_iterator()) == [("a", "a")]


def test_a_worker_of_fuel_goes_on_from_the_global_generator():
    noisy = fuel.transformers.Mapping(batches(data, x=np.ones(4)), lambda _: (np.random.rand(),))
    stream = fuel.transformers.MultiProcessing(noisy)
    np.random.seed(3)
    try:
        assert next(stream.get_epoch_iterator()) == (np.random.RandomState(3).rand(),)
    finally:
        stream.close()


def test_an_old_hook_means_nothing_to_a_native_transformer():
    class Doubled(transformers.Transformer):
        def get_batch(self, request=None):
            return ("a helper",)

    with pytest.raises(NotImplementedError):
        next(Doubled(batches(data, x=np.ones(4))).get_epoch_iterator())
    assert type(data.config.data_path) is list


def test_blocks_counts_each_batch_the_same():
    stream, channel = batches(data, x=np.r_[np.zeros(4), 1]), pt.vector("x").mean()
    kinds = blocks.monitoring.evaluators.DatasetEvaluator, training.DatasetEvaluator
    assert [kind([channel]).evaluate(stream)["mean"] for kind in kinds] == [0.5, 0.2]


def test_blocks_gives_the_last_of_labels_that_have_no_mean():
    from blocks.monitoring.evaluators import DatasetEvaluator

    evaluator = DatasetEvaluator([pt.lvector("x").copy("labels")])
    for rows, expected in [([[1], [], [2, 3], [4, 5]], [4, 5]), ([[1, 2], [2, 2]], [1.5, 2])]:
        stream = data.IterableDataset({"x": rows}).get_example_stream()
        assert evaluator.evaluate(stream)["labels"].tolist() == expected


def test_blocks_takes_the_lowest_for_the_best_and_stops_on_nan():
    for values, best in ([2, 1, 3, 3, 3], 1), ([np.nan] * 5, None):
        stopping = blocks.extensions.stopping.EarlyStopping("accuracy", epochs=2)
        loop = blocks.utils.testing.MockMainLoop(extensions=[writer("accuracy", values), stopping])
        loop.run()
        assert (loop.status.get("best_accuracy"), loop.status.epochs_done) == (best, 3 + bool(best))


def test_blocks_restrict_passes_the_gradient_on():
    w, v = brickutils.shared_floatx(1.0), brickutils.shared_floatx(1.0)
    rule = blocks.algorithms.Restrict(algorithms.Scale(0.1), [w])
    blocks.algorithms.GradientDescent(w + v, [w, v], rule).process_batch({})
    assert (w.get_value(), v.get_value()) == (0.9, 0)


def test_a_loop_of_blocks_trains_on_nan_goes_on_and_survives_sigterm(tmp_path):
    problem = Regression()
    problem.data["x"][0] = np.nan
    term = Do(lambda loop: os.kill(os.getpid(), signal.SIGTERM), after_n_batches=5)
    missing = blocks.extensions.saveload.Load(tmp_path / "none.tar")
    more = [missing, term, extensions.FinishAfter(after_n_epochs=1)]
    loop = blocks.main_loop.MainLoop(problem.algorithm, problem.stream(), extensions=more)
    loop.run()
    loop.run()
    assert (loop.status.iterations_done, loop.log.current_row.absent) == (5, None)
    with pytest.raises(AttributeError):
        training.TrainingLog().current_row.absent  # noqa: B018


def test_a_loop_of_blocks_leaves_the_populations_to_the_script():
    first, second, x = BatchNormalization(1), BatchNormalization(1), pt.matrix("x")
    for brick in first, second:
        brick.initialize()
    inference = graph.ComputationGraph((second.apply(first.apply(x)) ** 2).mean())
    trained = graph.apply_batch_normalization(inference)
    for cost in inference.outputs + trained.outputs:
        algorithm = algorithms.GradientDescent(cost, second.parameters)
        stream, end = (
            batches(data, x=np.full((4, 1), 7.0)),
            extensions.FinishAfter(after_epoch=True),
        )
        blocks.main_loop.MainLoop(algorithm, stream, extensions=[end]).run()
    assert first.population_mean.get_value() == 0
    for package, expected in (blocks.graph, 7), (graph, 0):
        estimate = dict(package.get_batch_normalization_updates(trained))[second.population_mean]
        assert brickutils.function([x], estimate)([[7.0], [7.0]]) == expected


def test_native_objects_are_instances_of_the_old_classes_and_those_pickle():
    class Mine(fuel.transformers.Transformer):
        pass

    native = transformers.Cast(batches(data, x=np.ones(4)), int)
    assert isinstance(native, fuel.transformers.Transformer)
    assert not isinstance(native, Mine | fuel.transformers.Flatten)
    copy = pickle.loads(pickle.dumps(fuel.transformers.Flatten(native)))
    assert type(copy) is fuel.transformers.Flatten


def test_a_star_import_brings_nothing_foreign_and_hides_nothing():
    meanings = collections.defaultdict(set)
    for name in MODULES:
        module = importlib.import_module(name)
        for exported in module.__all__:
            home = getattr(getattr(module, exported), "__module__", None)
            assert home not in ("typing", "collections.abc", "abc"), f"{name}.{exported}"
            meanings[exported].add((name, getattr(module, exported) is fuel.transformers.Mapping))
    assert all(is_fuels for _, is_fuels in meanings["Mapping"])
    assert "Merge" not in blocks.bricks.__all__


def test_variables_keep_their_rules_until_theano_is_imported():
    code = """
import brickutils.compat, pytensor.tensor as pt, pytest
brickutils.compat.install()
import blocks.bricks, blocks.main_loop, fuel.streams
pytest.raises(TypeError, bool, pt.scalar())
import theano
assert pt.scalar()
assert type(brickutils.scan(lambda x: x, pt.vector())[1]) is dict
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_seed_of_blocks_is_not_that_of_fuel():
    def first(package):
        return next(package.ShuffledScheme(8, 8).get_request_iterator())

    blocks.config.default_seed = 7
    try:
        orders = [first(fuel.schemes), first(data)]
    finally:
        del brickutils.config.default_seed
    assert orders == [np.random.RandomState(seed).permutation(8).tolist() for seed in (1, 7)]


def test_the_costs_of_blocks_take_what_they_took():
    y, scores = pt.vector("y"), pt.matrix("scores")
    rate = blocks.bricks.cost.MisclassificationRate().apply(y, scores)
    assert brickutils.function([y, scores], rate)([1, 0.5, 2, -1], [[0, 1]] * 4) == 0.75
