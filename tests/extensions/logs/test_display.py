import re

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import FinishAfter, GradientDescent, StdoutLines, shared_floatx
from brickutils.compat._blocks.testing import MockMainLoop
from brickutils.data import (
    ConstantScheme,
    DataStream,
    IndexableDataset,
    IterableDataset,
    SequentialScheme,
    transformers,
)
from brickutils.extensions import Printing, ProgressBar
from tests.training.problems import Do, writer


def batches():
    return DataStream(IndexableDataset(np.arange(500)), iteration_scheme=SequentialScheme(500, 2))


class Twice(transformers.Transformer):
    """Gives twice as many batches as the stream below it expects."""

    def get_epoch_iterator(self, as_dict=False):
        return iter([{"data": 0}] * 500)


STREAMS = {
    "plain": (batches, 250, 250),
    "mapped": (lambda: transformers.Mapping(transformers.Flatten(batches()), tuple), 250, 250),
    "batched": (
        lambda: transformers.Batch(
            IterableDataset(range(333)).get_example_stream(), ConstantScheme(2)
        ),
        167,
        167,
    ),
    "filtered": (lambda: transformers.Filter(batches(), lambda x: x[0][0] < 300), None, 150),
    "misjudged": (lambda: Twice(batches()), 250, 500),
}


@pytest.fixture(params=["pipe", "terminal"])
def terminal(request, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1" if request.param == "terminal" else "0")
    monkeypatch.setenv("TERM", "xterm")
    return request.param == "terminal"


@pytest.mark.parametrize(("make", "expected", "actual"), STREAMS.values(), ids=STREAMS)
def test_the_bar_copes_with_any_length(make, expected, actual, terminal, capsys):
    bar, lengths = ProgressBar(), []
    ask = Do(lambda loop: lengths.append(bar.get_iter_per_epoch()), before_epoch=True)
    MockMainLoop(data_stream=make(), extensions=[bar, ask, FinishAfter(after_n_epochs=2)]).run()
    printed = capsys.readouterr().out
    assert lengths == [expected, actual]
    assert f"{actual}/{actual}" in printed
    assert ("\x1b" in printed) == terminal


def test_the_bar_goes_on_inside_an_epoch():
    finish = FinishAfter(after_n_batches=4)
    loop = MockMainLoop(extensions=[ProgressBar(), finish])
    with StdoutLines() as lines:
        loop.run()
        finish.set_conditions(after_n_epochs=1)
        loop.run()
    assert [line.partition(" in ")[0] for line in lines] == [
        "Epoch 1: 4/10 batches",
        "Epoch 1: 10/10 batches",
    ]


def test_printing_keeps_names_as_text_and_hides_private_ones(terminal, capsys):
    records = [writer("[bold]x[/bold] :smile:", [1 / 3]), writer("_private", [2])]
    MockMainLoop(extensions=[*records, Printing(), FinishAfter(after_n_epochs=1)]).run()
    printed = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    assert re.search(r"\[bold\]x\[/bold\] :smile::? +0\.333333", printed)
    assert "After an epoch (epochs_done: 1, iterations_done: 10)" in printed
    assert "_private" not in printed


@pytest.mark.parametrize("patience", [0, 3600])
def test_a_terminal_is_told_of_a_long_compilation(terminal, patience, capsys, monkeypatch):
    monkeypatch.setattr("brickutils.engine._progress._PATIENCE", patience)
    weight = shared_floatx(1.0)
    algorithm = GradientDescent(weight * pt.scalar("data"), [weight])
    MockMainLoop(
        algorithm=algorithm, extensions=[ProgressBar(), FinishAfter(after_epoch=True)]
    ).run()
    assert ("Compiling" in capsys.readouterr().out) == (terminal and not patience)
    assert weight.get_value() == 1 - sum(range(10))
