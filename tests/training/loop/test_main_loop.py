import os
import signal
import threading

import numpy as np
import pytest

from brickutils import FinishAfter, MainLoop
from brickutils.algorithms import Adam
from brickutils.compat._blocks.testing import MockAlgorithm, MockMainLoop
from brickutils.data import IterableDataset
from brickutils.extensions import (
    CompositeExtension,
    DataStreamMonitoring,
    TrainingDataMonitoring,
    TrainingExtension,
)
from brickutils.training import TrainingLog
from tests.training.problems import Do, Regression, writer


class Witness(TrainingExtension):
    def __init__(self):
        self.calls = []

    def dispatch(self, callback_name, *args):
        self.calls.append(str(callback_name))


def sender(number, at):
    return Do(lambda loop: os.kill(os.getpid(), number), after_n_batches=at)


@pytest.mark.parametrize(
    ("signals", "iterations"),
    [
        ([(signal.SIGINT, 13)], 20),
        ([(signal.SIGINT, 13), (signal.SIGINT, 15)], 15),
        ([(signal.SIGTERM, 13)], 13),
    ],
)
def test_signals_end_the_run_gracefully(signals, iterations):
    witness, before = Witness(), signal.getsignal(signal.SIGINT)
    finish = FinishAfter(after_n_epochs=4)
    loop = MockMainLoop(extensions=[*(sender(*entry) for entry in signals), witness, finish])
    if signals[0][0] == signal.SIGTERM:
        with pytest.raises(SystemExit, match="143"):
            loop.run()
    else:
        loop.run()
    assert loop.status["iterations_done"] == iterations
    assert witness.calls[-2:] == ["on_interrupt", "after_training"]
    assert signal.getsignal(signal.SIGINT) is before
    loop.run()
    assert loop.status["iterations_done"] == 40


def test_a_third_ctrl_c_stops_at_once():
    with pytest.raises(KeyboardInterrupt):
        MockMainLoop(extensions=[sender(signal.SIGINT, 2) for _ in range(3)]).run()


def test_runs_outside_the_main_thread():
    loop = MockMainLoop(extensions=[FinishAfter(after_n_epochs=1)])
    thread = threading.Thread(target=loop.run)
    thread.start()
    thread.join()
    assert loop.status["iterations_done"] == 10


def test_an_error_is_recorded_and_outlives_a_failing_handler(caplog):
    witness, broken = Witness(), Do(lambda loop: [][0], on_error=True)
    loop = MockMainLoop(extensions=[broken, witness, Do(lambda loop: 1 / 0, after_n_batches=3)])
    with pytest.raises(ZeroDivisionError):
        loop.run()
    assert "ZeroDivisionError" in loop.log[3]["got_exception"]
    assert witness.calls[-1] == "on_error"
    assert "after_training" not in witness.calls
    assert "IndexError" in caplog.text


def test_an_epoch_without_a_batch_names_the_likely_cause():
    stream = IterableDataset(x for x in range(3)).get_example_stream()
    with pytest.raises(ValueError, match=r"no batch in epoch 2.*generator"):
        MainLoop(MockAlgorithm(), stream).run()


def test_unset_parameters_are_named_before_training():
    problem = Regression(initialize=False)
    problem.mlp.push_initialization_config()
    problem.mlp.children[0].initialize()
    with pytest.raises(ValueError, match="never initialized") as error:
        MainLoop(problem.algorithm, problem.stream()).run()
    assert [word for word in str(error.value).split() if word.startswith("/")] == [
        f"/mlp/linear_{i}/{name}" for i in (1, 2) for name in "Wb"
    ]


def test_an_extension_may_still_initialize_the_parameters():
    problem = Regression(initialize=False)
    late = Do(lambda loop: problem.mlp.initialize(), before_training=True)
    assert problem.run(late, FinishAfter(after_n_batches=1)).status["iterations_done"] == 1


def test_a_float32_model_stays_float32(float32, backend):
    problem = Regression(Adam())
    loop = problem.run(
        TrainingDataMonitoring([problem.cost, problem.algorithm.total_step_norm], after_epoch=True),
        DataStreamMonitoring([problem.cost], problem.stream(), prefix="valid"),
        FinishAfter(after_n_epochs=1),
    )
    values = [loop.log[3][name] for name in ("cost", "total_step_norm", "valid_cost")]
    trained = [x for x, _ in problem.algorithm.updates if not hasattr(x.tag, "is_accumulator")]
    values += [variable.get_value() for variable in trained]
    assert {np.asarray(value).dtype.name for value in values} == {"float32"}


def test_replacing_another_extensions_record_warns():
    first, second = writer("cost", [1], name="first"), writer("cost", [2], name="second")
    extensions = [CompositeExtension([first, second]), FinishAfter(after_n_epochs=1)]
    with pytest.warns(UserWarning, match="second replaces the record 'cost' that first wrote"):
        MockMainLoop(extensions=extensions).run()


def test_an_extension_may_rewrite_its_own_record():
    twice = writer("cost", [1], after_training=True)
    loop = MockMainLoop(extensions=[twice, *(FinishAfter(after_n_epochs=1) for _ in range(2))])
    loop.run()
    assert loop.log[10]["cost"] == 1


def test_iterations_without_records_take_no_room():
    loop = MockMainLoop(extensions=[FinishAfter(after_n_epochs=3)])
    loop.run()
    assert list(loop.log) == [30]


@pytest.mark.parametrize("time", [-1, 1.5, "cost"])
def test_rows_are_numbered_by_iteration(time):
    with pytest.raises(ValueError, match="numbered by iteration"):
        TrainingLog()[time]


def test_misspelt_triggers_and_callbacks_are_refused():
    with pytest.raises(TypeError, match="after_n_epoch"):
        FinishAfter(after_n_epoch=1)
    with pytest.raises(KeyError, match="after_n_epochs"):
        FinishAfter().set_conditions(after_n_epoch=1)
    with pytest.raises(ValueError, match="list of names"):
        FinishAfter().add_condition("after_epoch")

    class Careless(FinishAfter):
        def do(self, which_callback, *args):
            return which_callback == "after_epochs"

    with pytest.raises(TypeError, match="no callback 'after_epochs'"):
        MockMainLoop(extensions=[Careless(after_epoch=True)]).run()


def test_finds_an_extension_and_reports_its_time(capsys):
    finish = FinishAfter(after_n_epochs=1, name="stop")
    loop = MockMainLoop(extensions=[finish])
    loop.run()
    loop.profile.report()
    assert loop.find_extension("stop") is finish
    assert {"read_data", "train", "stop"} <= set(capsys.readouterr().err.split())
    assert not hasattr(loop, "model")
