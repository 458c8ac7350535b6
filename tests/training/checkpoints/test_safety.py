"""What a checkpoint holds, what it costs, and what protects it."""

import os
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from uuid import UUID

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import GradientDescent, MainLoop, load_parameters, shared_floatx
from brickutils import data as d
from brickutils import extensions as e
from brickutils._state import digests
from brickutils.algorithms import Adam, CompositeRule, RemoveNotFinite
from brickutils.compat._blocks.testing import MockMainLoop
from brickutils.data import transformers as t
from brickutils.debug import NonFiniteError
from brickutils.training import SQLiteLog
from brickutils.training._log import encoded_rows
from brickutils.training.checkpoints import CheckpointError, load
from brickutils.training.checkpoints._archive import opened
from tests.training.checkpoints import own_loops
from tests.training.problems import Do, Regression, column

DATA = np.random.default_rng(0).normal(size=(12, 2))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(data, *extensions, batches=4):
    w = shared_floatx(np.zeros(2), "w")
    algorithm = GradientDescent(((w - pt.sin(pt.matrix("x"))) ** 2).mean(), [w], Adam())
    MainLoop(
        algorithm, data, extensions=[*extensions, e.FinishAfter(after_n_batches=batches)]
    ).run()


def plain(x=DATA):
    return own_loops.indexed(d.IndexableDataset({"x": x}))


@pytest.mark.parametrize(
    "make",
    [
        plain,
        lambda: t.Cache(plain(), d.ConstantScheme(2)),
        lambda: t.Batch(t.Unpack(plain()), d.ConstantScheme(2)),
        lambda: t.MultiProcessing(t.Cache(plain(), d.ConstantScheme(2))),
        lambda: own_loops.Mixing(plain()),
        lambda: own_loops.indexed(own_loops.Caching(DATA, lambda: 0)),
        lambda: own_loops.indexed(own_loops.ShuffledInPlace(DATA, np.random)),
    ],
)
@pytest.mark.parametrize("trigger", ["before_batch", "after_batch"])
def test_no_example_and_no_pickle_is_in_the_file(make, trigger):
    saver = e.Checkpoint("run.tar", after_training=False, **{trigger: True})
    fit(stream := make(), saver, Do(lambda loop: None, **{trigger: True}))
    stream.close()
    content = Path("run.tar").read_bytes()
    assert not any(x.tobytes() in content or repr(float(x)).encode() in content for x in DATA.flat)
    with tarfile.open("run.tar") as tar:
        assert "_pkl" not in tar.getnames()
    with pytest.raises(CheckpointError, match="save_main_loop=True"):
        load("run.tar")


def test_a_memory_map_is_never_read_for_a_save_and_is_pickled_by_reference(monkeypatch):
    np.save("data.npy", np.tile(DATA, (50_000, 1)))
    mapped = np.load("data.npy", mmap_mode="r+")[12:][::2]
    sizes, checksum = [], digests.zlib.crc32
    monkeypatch.setattr(
        digests.zlib, "crc32", lambda x, *more: sizes.append(len(x)) or checksum(x, *more)
    )
    stream = t.Mapping(plain(mapped), lambda batch: (batch[0] + mapped[0],))
    fit(stream, e.Checkpoint("run.tar", save_main_loop=True))
    assert max(sizes) < os.path.getsize("run.tar") < mapped.nbytes / 10
    np.testing.assert_array_equal(load("run.tar").data_stream.data_stream.dataset.x, mapped)


def test_damage_to_any_member_is_refused_by_its_name():
    fit(
        plain(),
        Do(lambda loop: loop.log.current_row.update(x=1), after_batch=True),
        e.Checkpoint("run.tar", save_main_loop=True),
    )
    content = Path("run.tar").read_bytes()
    with tarfile.open("run.tar") as tar:
        members = tar.getmembers()
    assert len(members) == 8
    for member in members:
        for share in 0.1, 0.5, 0.9:
            damaged = bytearray(content)
            place = member.offset_data + int(member.size * share)
            while damaged[place] in b" \n":
                place += 1
            damaged[place] ^= 1
            Path("bad.tar").write_bytes(damaged)
            with pytest.raises(CheckpointError, match=rf"bad\.tar is .*damaged.*{member.name}"):
                load_parameters("bad.tar")


def test_buffers_that_are_not_finite_replace_no_good_file():
    problem = Regression(CompositeRule([Adam(), RemoveNotFinite()]))
    poison = Do(lambda loop: problem.data["x"].fill(np.nan), after_n_epochs=1)
    saver = e.Checkpoint("run.tar", after_epoch=True, on_error=True)
    with (
        pytest.warns(UserWarning, match="keeps the last good.*mean of"),
        pytest.raises(NonFiniteError),
    ):
        problem.run(saver, poison, e.FinishAfter(after_n_epochs=2))
    with opened("run.tar") as checkpoint:
        assert checkpoint.manifest["iterations_done"] == 3


def test_a_path_in_use_is_refused_until_its_process_is_gone():
    script = """
import os, sys, time
from brickutils._util.locks import locked
with locked("run.tar", "the other run"):
    if not os.fork():
        sys.stdin.read()
        os._exit(0)
    print(flush=True)
    time.sleep(600)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", script], **pipes) as other:
        other.stdout.readline()
        loop = MockMainLoop(extensions=[e.Resume("run.tar"), e.FinishAfter(after_epoch=True)])
        try:
            with pytest.raises(BlockingIOError, match=r"run\.tar is in use by another run"):
                loop.run()
        finally:
            other.kill()
        other.wait()
        # Its child is still there.
        loop.run()
    assert os.listdir() == ["run.tar"]


def test_so_is_one_that_another_loop_of_the_process_uses():
    inner = Do(lambda loop: fit(plain(), e.SaveBest("cost", "run.tar")), after_batch=True)
    with pytest.raises(BlockingIOError):
        fit(plain(), inner, e.Checkpoint("run.tar"))
    fit(plain(), e.Checkpoint("run.tar"), e.Resume("./run.tar"))


@pytest.mark.parametrize(
    ("triggers", "saves"), [({}, [10, 40]), ({"after_epoch": True}, [10, 20, 30, 40])]
)
def test_resume_leaves_out_a_save_that_comes_too_soon(triggers, saves, monkeypatch):
    monkeypatch.setattr("brickutils.extensions._saving.loading._SECONDS_BETWEEN_SAVES", 1e6)
    loop = MockMainLoop(
        extensions=[e.Resume("run.tar", **triggers), e.FinishAfter(after_n_epochs=4)]
    )
    loop.run()
    assert list(column(loop.log, "saved_to")) == saves


@pytest.mark.parametrize("kind", ["python", "sqlite"])
def test_a_row_is_encoded_once_and_again_only_if_it_changes(kind, monkeypatch):
    monkeypatch.setattr(encoded_rows, "_PIECE", 8)
    encoded, lines = [], encoded_rows.EncodedRows._lines
    spy = lambda self, rows: lines(self, (encoded.append(x[0]) or x for x in rows))  # noqa: E731
    monkeypatch.setattr(encoded_rows.EncodedRows, "_lines", spy)

    def write(loop):
        done = loop.status["iterations_done"]
        loop.log.current_row.update(x=np.float32(done), wide=np.arange(40.0) * done)
        if done == 57:
            loop.log[42]["late"] = (1, np.nan)
            del loop.log[43]["x"]

    extensions = [Do(write, after_batch=True), e.Checkpoint("run.tar", after_epoch=True)]
    loop = MockMainLoop(log_backend=kind, extensions=[*extensions, e.FinishAfter(after_n_epochs=6)])
    loop.run()
    assert (encoded.count(5), encoded.count(42)) == (1, 2)
    with opened("run.tar") as checkpoint:
        saved = checkpoint.state("log")["log"]
    np.testing.assert_equal(saved["rows"], loop.log.state_dict()["rows"])
    assert saved["status"] == dict(loop.status)


def test_an_sqlite_log_writes_the_same_for_each_epoch():
    def written(epochs):
        log, statements = SQLiteLog(":memory:"), []
        log.conn.set_trace_callback(statements.append)
        MockMainLoop(log=log, extensions=[e.FinishAfter(after_n_epochs=epochs)]).run()
        assert log.status["_epoch_ends"] == list(range(10, 10 * epochs + 1, 10))
        return sum(map(len, statements))

    assert written(400) < 4.1 * written(100)


def test_an_sqlite_log_of_the_first_release_opens_and_goes_on():
    run = UUID(int=7)
    with closing(sqlite3.connect("old.sqlite")) as conn, conn:
        conn.execute(
            "CREATE TABLE entries "
            "(uuid TEXT, time INT, key TEXT, value, PRIMARY KEY (uuid, time, key))"
        )
        conn.execute("CREATE TABLE status (uuid TEXT, key TEXT, value, PRIMARY KEY (uuid, key))")
        conn.execute("INSERT INTO entries VALUES (?, 10, 'cost', 0.5)", [run.hex])
        status = {"iterations_done": 20, "epochs_done": 2, "_epoch_ends": b"[10, 20]"}
        conn.executemany(
            "INSERT INTO status VALUES (?, ?, ?)", [(run.hex, *x) for x in status.items()]
        )
    log = SQLiteLog("old.sqlite", uuid=run)
    MockMainLoop(log=log, extensions=[e.FinishAfter(after_n_epochs=3)]).run()
    again = SQLiteLog("old.sqlite", uuid=run)
    assert (again.status["_epoch_ends"], again[10]["cost"]) == ([10, 20, 30], 0.5)
