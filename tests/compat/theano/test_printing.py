import shutil
from importlib.util import find_spec

import theano.tensor as tt
from blocks.algorithms import GradientDescent
from theano import printing


def test_the_tables_are_those_that_the_printers_read(monkeypatch):
    assert printing.use_ascii
    assert printing.special["middle_dot"] in printing.pp(tt.dot(tt.matrix("a"), tt.matrix("b")))
    assert printing.pp(tt.scalar("alpha")) == printing.greek["alpha"] == r"\alpha"
    monkeypatch.setitem(printing.greek, "mu", r"\mu")
    assert printing.pp(tt.scalar("mu")) == r"\mu"


def test_pydot_imported_tells_whether_a_picture_can_be_drawn():
    assert printing.pydot_imported is bool(find_spec("pydot") and shutil.which("dot"))


def test_the_function_of_a_training_step_prints_its_updates():
    weight = tt.shared(1.0, "weight")
    algorithm = GradientDescent(cost=tt.sin(weight), parameters=[weight])
    algorithm.initialize()
    running, written = printing.debugprint(algorithm._function, file="str").split("As written")
    assert "weight" in running and "Cos" in written
    assert algorithm._function.maker.fgraph.toposort()
