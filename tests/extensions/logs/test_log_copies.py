import csv
import io
import json
import os
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

from brickutils import FinishAfter, Resume, load_parameters
from brickutils import extensions as e
from brickutils.compat._blocks.testing import MockMainLoop
from brickutils.extensions import CSVWriter, JSONLinesWriter, Plot, TensorBoardWriter
from brickutils.training import SQLiteLog
from tests.training.problems import Do, Regression, writer


def run(*extensions, epochs=3, **kwargs):
    """Records come after the writers, so that each must catch up on a row that it has seen."""
    records = [writer("cost", [np.float32(0.5), -1.5, np.nan]), writer("_hidden", [1, 2, 3])]
    late = Do(lambda loop: loop.log.current_row.update({"=SUM(A1)": "@x,é"}), after_n_batches=25)
    finish = FinishAfter(after_n_epochs=epochs)
    loop = MockMainLoop(extensions=[*extensions, *records, late, finish], **kwargs)
    loop.run()
    return loop


def test_csv_gains_columns_and_keeps_formulas_as_text(tmp_path):
    run(CSVWriter(tmp_path / "log.csv", every_n_batches=4))
    with open(tmp_path / "log.csv", newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [
            ["iterations_done", "epochs_done", "cost", "'=SUM(A1)"],
            ["10", "1", "0.5", ""],
            ["20", "2", "-1.5", ""],
            ["25", "2", "", "'@x,é"],
            ["30", "3", "nan", ""],
        ]


def test_json_lines_across_a_resume(tmp_path):
    for epochs in 2, 3:
        run(JSONLinesWriter(tmp_path / "log.jsonl"), Resume(tmp_path / "run.tar"), epochs=epochs)
    assert list(map(json.loads, (tmp_path / "log.jsonl").read_bytes().splitlines())) == [
        {"iterations_done": 10, "epochs_done": 1, "cost": 0.5},
        {"iterations_done": 20, "epochs_done": 2, "cost": -1.5},
        {"iterations_done": 25, "epochs_done": 2, "=SUM(A1)": "@x,é"},
        {"iterations_done": 30, "epochs_done": 3, "cost": "nan"},
    ]


def test_a_run_that_fails_to_start_leaves_the_copy_alone(tmp_path):
    (tmp_path / "log.csv").write_text("earlier")
    with pytest.raises(ZeroDivisionError):
        run(CSVWriter(tmp_path / "log.csv"), Do(lambda loop: 1 / 0, before_training=True))
    assert (tmp_path / "log.csv").read_text() == "earlier"


def test_tensorboard_events_across_a_resume(tmp_path):
    for epochs in 2, 3:
        run(TensorBoardWriter(tmp_path / "events"), Resume(tmp_path / "run.tar"), epochs=epochs)
    (path,) = (tmp_path / "events").iterdir()
    content, found = path.read_bytes(), []
    while content:
        (size,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        found += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
    np.testing.assert_equal(found, [(10, "cost", 0.5), (20, "cost", -1.5), (30, "cost", np.nan)])


@pytest.mark.parametrize("database", [None, ":memory:", "log.sqlite"])
def test_each_log_gives_the_same_table(database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = pickle.loads(pickle.dumps(run(log=database and SQLiteLog(database)).log))
    table = log.to_dataframe()
    assert list(table.index) == [10, 20, 25, 30]
    np.testing.assert_equal(table["cost"].to_numpy(), [0.5, -1.5, np.nan, np.nan])
    assert log[30]["training_finished"] is True


def test_an_sqlite_log_opens_again_by_its_uuid(tmp_path):
    log = SQLiteLog(tmp_path / "log.sqlite")
    log[2]["weights"], log.status["best"] = np.eye(2, dtype="float32"), (1, np.inf)
    again = SQLiteLog(tmp_path / "log.sqlite", uuid=log.uuid)
    np.testing.assert_array_equal(again[2]["weights"], np.eye(2, dtype="float32"), strict=True)
    assert (again.status["best"], list(again)) == ((1, np.inf), [2])
    assert list(SQLiteLog(tmp_path / "log.sqlite")) == []


def test_plot_draws_names_as_text_and_tells_of_absent_ones(tmp_path, caplog):
    odd = writer("$\\broken{$", [1, 2, 3])
    run(odd, Plot(tmp_path / "curves.png", [["c*", "$\\broken{$"], "csot"]))
    with Image.open(tmp_path / "curves.png") as image:
        colours = {colour[:3] for _, colour in image.getcolors(10**6)}
    assert {(31, 119, 180), (255, 127, 14)} <= colours
    assert "lacks ['csot']" in caplog.text


@pytest.mark.parametrize("kind", [e.CSVWriter, e.JSONLinesWriter])
def test_a_pipe_gets_what_a_file_would(kind, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(pipe.read_bytes)
        copies = [kind(path, after_batch=True) for path in (pipe, tmp_path / "file")]
        note = Do(lambda loop: loop.log.current_row.update(x=1), after_batch=True)
        MockMainLoop(extensions=[note, *copies, e.FinishAfter(after_n_epochs=2)]).run()
        assert read.result() == (tmp_path / "file").read_bytes() != b""
    assert pipe.is_fifo()


def test_a_checkpoint_goes_into_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(pipe.read_bytes)
        Regression().run(e.Checkpoint(pipe, keep_last=2), e.FinishAfter(after_n_epochs=1))
        assert len(load_parameters(io.BytesIO(read.result()))) == 6
    assert pipe.is_fifo()
