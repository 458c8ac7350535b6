"""Diagnosing leaves a run as it would have been."""

import contextlib
import itertools
import pickle
import queue
import random

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from brickutils import Resume, config, fit
from brickutils import bricks as b
from brickutils.algorithms import Scale
from brickutils.data import IterableDataset, as_stream
from brickutils.data.transformers import Mapping, MultiProcessing
from brickutils.debug import diagnose
from brickutils.debug._diagnosis.examination import Examination
from brickutils.debug._findings import recorded_findings
from brickutils.extensions import Diagnosis, Printing, SimpleExtension
from brickutils.graph import for_inference


class Looking(SimpleExtension):
    def do(self, *args):
        self.unchecked = diagnose(self.main_loop).unchecked


def noisy_loop(kit, more, with_op):
    """Each part of it draws or counts: the scheme, a user's function and Op, and dropout."""
    np.random.seed(0)
    random.seed(0)
    rng, of_the_op, calls = np.random.default_rng(0), np.random.default_rng(1), itertools.count(1)

    def jitter(batch):
        noise = rng.spawn(1)[0].random() + np.random.rand() + random.random() / next(calls)
        return batch[0] + noise, batch[1]

    shaken = pytensor.wrap_py([pt.dmatrix], [pt.dmatrix])(lambda x: x + of_the_op.random())
    x = shaken(pt.matrix("x")) if with_op else pt.matrix("x")
    h = kit.ready(b.MLP([b.Tanh()], [20, 8], seed=1)).apply(x)
    cost = kit.cost(kit.ready(b.Linear(8, 4, seed=1)).apply(b.Dropout(0.3, theano_seed=1).apply(h)))
    train, valid = (Mapping(as_stream(kit.data(96, i), 32, shuffle=True), jitter) for i in (0, 1))
    return kit.loop(cost, train, valid, epochs=3, more=more, validated=for_inference(cost))


def outcome(loop):
    loop.run()
    records = [
        (time, row.get("train_cost"), row.get("valid_cost")) for time, row in loop.log.rows()
    ]
    return records, [x.get_value().tobytes() for x in loop.algorithm.parameters]


def told(loop):
    return [(time, x.kind, x.path) for time, x in recorded_findings(loop.log.rows())]


@pytest.mark.parametrize("with_op", [False, True])
def test_the_run_has_the_same_numbers(kit, with_op):
    expected, looking = outcome(noisy_loop(kit, [], with_op)), Looking(every_n_batches=4)
    watched = noisy_loop(kit, [Diagnosis(), looking], with_op)
    diagnose(watched)
    assert outcome(watched) == expected
    assert ["an Op of yours" in x for x in looking.unchecked] == [True] * with_op


def test_an_open_file_keeps_its_place(kit, tmp_path):
    data, seen = kit.data(64), []
    (tmp_path / "rows").write_bytes(data["x"].tobytes())
    with open(tmp_path / "rows", "rb", buffering=0) as file:
        rows = (
            seen.append(x) or np.frombuffer(x).reshape(32, 20) * 255
            for x in iter(lambda: file.read(5120), b"")
        )
        loop = kit.loop(
            data=IterableDataset({"x": rows, "y": np.split(data["y"], 2)}).get_example_stream()
        )
        assert [x.kind for x in diagnose(loop)] == ["input_scale"]
        loop.run()
    assert b"".join(seen) == data["x"].tobytes()


def test_a_queue_loses_nothing_and_the_result_says_what_was_not_checked(kit, monkeypatch):
    monkeypatch.setattr("brickutils.debug._sampling._PATIENCE", 0.2)
    waiting = queue.Queue()
    waiting.put(kit.data(32))
    stream = as_stream(lambda: iter(waiting.get, None), sources=("x", "y"))
    assert "Not checked: the training data" in str(diagnose(kit.loop(data=stream)))
    assert waiting.qsize() == 1


def test_a_stream_that_reads_ahead_keeps_its_worker(kit):
    def run(more):
        data = MultiProcessing(Mapping(as_stream(kit.data(96), 32, shuffle=True), tuple))
        mlp = kit.ready(b.MLP([None], [20, 4], seed=1))
        with contextlib.closing(data):
            return outcome(kit.loop(kit.cost(mlp.apply(pt.matrix("x"))), data, more=more))

    assert run([looking := Looking(after_n_batches=1)]) == run([])
    assert looking.unchecked == []


def test_data_that_a_transformer_changes_in_place_is_safe(kit):
    def halved(batch):
        batch[0][:] /= 2
        return batch

    large = np.ones((2, 10_000, 20))
    for columns in large, [x.copy() for x in large[:, :8]] * 600:
        data = {"x": columns, "y": [np.arange(len(columns[0])) % 4] * len(columns)}
        diagnose(kit.loop(data=Mapping(IterableDataset(data).get_example_stream(), halved)))
        assert all((x == 1).all() for x in columns)


def test_each_finding_is_said_and_recorded_once_across_a_resume(kit, tmp_path, capsys):
    def run(epochs):
        cost = kit.cost(kit.logits(b.Rectifier(), bias=-50))
        more = [Diagnosis(), Resume(tmp_path / "run.tar"), Printing()]
        loop = kit.loop(cost, valid=kit.data(), epochs=epochs, more=more)
        loop.run()
        return loop

    run(2)
    loop = run(14)
    assert told(loop) == [(0, "dead_units", "/mlp/rectifier"), (8, "leak", "x")]
    out, err = capsys.readouterr()
    assert err.count("Diagnosis: ") == 2
    assert "dead_units" not in out


def test_fit_has_it_and_a_checkpoint_does_not_need_it(kit, tmp_path, caplog):
    def run(epochs, **options):
        data, path = kit.data(x=lambda x: 255 * x), tmp_path / "run.tar"
        return fit(kit.cost(), data, epochs=epochs, checkpoint=path, progress=False, **options)

    assert told(run(1, diagnose=False)) == []
    assert told(run(2, extensions=[Diagnosis(ignore=["x", "/mlp"])])) == []
    assert told(run(3)) == [(16, "input_scale", "x")]
    assert run(4, diagnose=False).status["epochs_done"] == 4
    assert caplog.text == ""


def test_the_setting_adds_it_to_any_loop(kit, monkeypatch):
    monkeypatch.setenv("BRICKUTILS_DIAGNOSE", "1")
    assert config.diagnose
    loop = kit.loop(kit.cost(kit.logits(None)))
    given = loop.extensions
    loop.run()
    assert told(loop) == [(0, "no_nonlinearity", "/mlp/linear_1")]
    assert len(loop.extensions) == len(given) + 1


def test_a_pickle_made_during_the_run_holds_no_more_examples(kit):
    sizes = []

    class Measure(SimpleExtension):
        def do(self, *args):
            monitor, diagnosis = self.main_loop.extensions[1:3]
            assert pickle.loads(pickle.dumps(monitor._evaluator.onlooker)) is None
            sizes.append(diagnosis.__getstate__()["_watch"])

    kit.loop(valid=kit.data(seed=1), more=[Diagnosis(), Measure(after_n_batches=3)]).run()
    assert sizes == [None]


def test_a_check_that_fails_does_not_end_the_run(kit, monkeypatch, caplog):
    monkeypatch.setattr(Examination, "of_the_graph", lambda *args: 1 / 0)
    loop = kit.loop(more=[Diagnosis()], epochs=2)
    loop.run()
    assert loop.status["epochs_done"] == 2
    assert caplog.text.count("Diagnosis has stopped") == 1


def test_only_a_loop_is_taken(kit):
    with pytest.raises(TypeError, match="takes a MainLoop"):
        diagnose(kit.cost())


def test_a_loop_is_not_charged_with_what_a_later_one_did(kit):
    cost = kit.cost(kit.logits(b.Rectifier()))
    (first := kit.loop(cost)).run()
    kit.loop(cost, rule=Scale(1000)).run()
    findings = diagnose(first)
    assert findings == []
    assert "Another loop has since trained" in str(findings)


def test_a_stream_is_not_forked_beside_workers(kit, monkeypatch):
    monkeypatch.setattr("multiprocessing.active_children", lambda: ["a worker"])
    loop = kit.loop(data=Mapping(as_stream(kit.data(), 32), lambda batch: batch))
    assert "worker processes are at work" in str(diagnose(loop))
