import numpy as np
import pytest

from brickutils import FinishAfter, find, get_path
from brickutils.compat._blocks.testing import MockMainLoop
from brickutils.debug import NanGuard
from brickutils.extensions import (
    DataStreamMonitoring,
    FinishIfNoImprovementAfter,
    Timestamp,
    Timing,
    TrackTheBest,
    TrainingDataMonitoring,
)
from brickutils.training.aggregation import MonitoredQuantity
from tests.training.problems import Regression, column, writer


def test_the_weight_norms_of_three_layers():
    problem = Regression()
    norms = sorted(find(problem.model, "/**/W_norm"), key=get_path)
    training = TrainingDataMonitoring(norms, prefix="train", after_batch=True)
    valid = DataStreamMonitoring(norms, problem.stream(), suffix="valid")
    first = [np.linalg.norm(x.W.get_value()) for x in problem.mlp.linear_transformations]
    loop = problem.run(training, valid, FinishAfter(after_n_epochs=1))
    for i, norm in enumerate(norms):
        assert training.record_name(norm) == f"train_/mlp/linear_{i}/W_norm"
        assert loop.log[1][training.record_name(norm)] == pytest.approx(first[i])
        assert loop.log[0][f"/mlp/linear_{i}/W_norm_valid"] == pytest.approx(first[i])


def test_two_monitors_without_prefixes_are_refused():
    problem = Regression()
    with pytest.raises(ValueError, match=r"both write the records \['cost'\].*prefix"):
        problem.run(
            TrainingDataMonitoring([problem.cost], after_epoch=True),
            DataStreamMonitoring([problem.cost], problem.stream()),
            FinishAfter(after_n_epochs=1),
        )


def test_a_monitored_quantity_in_training_with_triggers_that_coincide():
    class Total(MonitoredQuantity):
        def initialize(self):
            self.total = 0

        def aggregate(self, x):
            self.total += x.sum()

        def get_aggregated_value(self):
            return self.total

    problem = Regression()
    total = Total([problem.x], "total")
    monitor = TrainingDataMonitoring([total], after_epoch=True, every_n_batches=3)
    loop = problem.run(monitor, FinishAfter(after_n_epochs=2))
    expected = pytest.approx(problem.data["x"].sum())
    assert column(loop.log, "total") == {3: expected, 6: expected}


def test_neither_a_tie_nor_a_nan_is_a_best():
    loop = MockMainLoop(
        extensions=[
            writer("score", [np.nan, 1, 3, 3, np.nan, 2, 9]),
            TrackTheBest("score", choose_best=max),
            FinishIfNoImprovementAfter("score_best_so_far", iterations=25),
        ]
    )
    loop.run()
    assert list(column(loop.log, "score_best_so_far")) == [20, 30]
    assert (loop.status["best_score"], loop.status["epochs_done"]) == (3, 6)


@pytest.mark.parametrize(
    ("record", "advice"), [("cost", "Put it after what writes it"), ("csot", "['cost'")]
)
def test_a_record_that_is_out_of_sight_is_refused(record, advice):
    tracker = TrackTheBest(record, choose_best=min)
    with pytest.raises(ValueError) as error:
        MockMainLoop(
            extensions=[tracker, writer("cost", [2, 1]), FinishAfter(after_n_epochs=2)]
        ).run()
    assert advice in str(error.value)


def test_times_add_up():
    loop = MockMainLoop(extensions=[Timing("a"), Timestamp(), FinishAfter(after_n_epochs=2)])
    loop.run()
    for action in "train", "read_data":
        epochs = column(loop.log, f"a_time_{action}_this_epoch").values()
        assert sum(epochs) == pytest.approx(loop.log[20][f"a_time_{action}_total"])
    assert set(loop.log[0]) == {"a_time_initialization", "timestamp"}


def test_a_quantity_that_training_shares_with_another_monitor_keeps_them_apart():
    class Count(MonitoredQuantity):
        def initialize(self):
            self.count = 0

        def aggregate(self):
            self.count += 1

        def get_aggregated_value(self):
            return self.count

    def run(first, second):
        problem = Regression()
        return problem.run(
            TrainingDataMonitoring([first], prefix="train", after_epoch=True),
            DataStreamMonitoring([second], problem.stream()),
            FinishAfter(after_n_epochs=2),
        )

    count = Count(name="count")
    assert column(run(count, Count(name="count")).log, "train_count") == {3: 3, 6: 3}
    log = run(count, count).log
    assert (column(log, "train_count"), column(log, "count")) == ({3: 3, 6: 3}, {0: 3, 3: 3, 6: 3})


def test_a_quantity_passes_over_a_batch_that_was_skipped():
    class Total(MonitoredQuantity):
        def initialize(self):
            self.total = 0.0

        def aggregate(self, x):
            self.total += x.sum()

        def get_aggregated_value(self):
            return self.total

    problem = Regression()
    problem.data["x"][4:8] = np.nan
    monitor = TrainingDataMonitoring([Total([problem.x], "total")], after_epoch=True)
    loop = problem.run(monitor, NanGuard("skip"), FinishAfter(after_n_epochs=1))
    assert loop.log[3]["total"] == pytest.approx(np.nansum(problem.data["x"]))
