"""A project's date, from its history and its names."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from brickutils.compat._vintages.evidence import period_of

PLAIN = "from blocks.algorithms import Adam, GradientDescent\nrule = Adam(0.1, beta1=0.8)\n"
OLD, NEW = (f"{PLAIN}GradientDescent(cost=c, {x}=p)\n" for x in ("params", "parameters"))


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir()

    def git(self, *words, day="2026-01-01"):
        when = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], f"{day}T12:00:00Z")
        who = "-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"
        command = ["git", *who, *words]
        subprocess.run(command, cwd=self.root, env=os.environ | when, check=True, stderr=-3)

    def write(self, day=None, **files):
        for name, text in files.items():
            (self.root / (name if name.isupper() else f"{name}.py")).write_text(text)
        if day:
            self.git("init", "-q")
            self.git("add", "-A")
            self.git("commit", "-qm", "Work", day=day)
        return self

    def dates(self):
        """Return the first and last day while train.py runs, each None where it is open."""
        with pytest.MonkeyPatch.context() as patch:
            script = SimpleNamespace(__file__=str(self.root / "train.py"))
            patch.setitem(sys.modules, "a_script", script)
            *days, self.reason = period_of(self.root)
        return tuple(str(x) if 1 < x.year < 9999 else None for x in days)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_only_work_on_the_libraries_moves_the_date(project):
    project.write("2015-03-01", train="import blocks\n")
    project.write("2015-05-28", train=f"{PLAIN}print 'rate', Adam(0.1).learning_rate\n")
    project.write("2016-07-01", README="Made with blocks and Adam")
    ported = f'# blocks\n{PLAIN}print("Adam", Adam(\n    0.1).learning_rate)\nx = 1\n'
    project.write("2017-08-01", train=ported)
    project.git("mv", "train.py", "main.py")
    project.write("2021-01-01", train="import main\n")
    assert project.dates() == ("2015-05-28", "2015-05-28")
    project.write("2017-09-01", main=ported.replace("0.8", "0.2"))
    assert project.dates() == ("2017-09-01", "2017-09-01")
    project.write("2022-01-01", main=PLAIN.replace("0.8", "0.3"))
    assert project.dates() == ("2017-09-01", None)


def test_a_name_counts_whichever_file_imports_it(project):
    model = "from blocks.bricks import (Tanh,  # x\n  Linear as L)\nimport theano.tensor as T\n"
    project.write("2015-01-01", train="", model=model)
    for day, line in ("2015-02-01", "L(2, 3)"), ("2015-03-01", "T.exp(1)"):
        model += f"{line}\n"
        assert project.write(day, model=model).dates() == (day, day)
    assert project.write("2016-01-01", model=f"{model}x = 1\n").dates() == (day, day)


def test_histories_that_date_nothing(project, monkeypatch):
    assert project.write(train=PLAIN).dates() == (None, None)
    assert project.write("2019-01-01").dates() == (None, None)
    assert "begins after 2018" in project.reason
    monkeypatch.setenv("PATH", "")
    assert project.dates() == (None, None)
    assert "no git program" in project.reason


def test_a_shallow_clone_gives_only_a_last_day(project, tmp_path):
    project.write("2015-05-01", train=PLAIN).write("2016-07-01", README="Cite us")
    clone = Project(tmp_path / "clone")
    clone.git("clone", "-q", "--depth=1", project.root.as_uri(), ".")
    assert clone.dates() == (None, "2016-07-01")
    assert "--unshallow" in clone.reason


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        (OLD, None, "2015-06-29"),
        (NEW, "2015-06-30", None),
        (f"{OLD}from blocks.bricks import Logistic", "2015-06-01", "2015-06-29"),
        ("from blocks import bricks\nbricks.Sigmoid()", None, "2015-05-31"),
        ("from blocks.bricks.conv import *\nConvolutionalLayer()", None, "2015-11-25"),
        ("from blocks.model import Model\nm = Model(c)\nm.get_params()", None, "2015-06-29"),
        ("import helper", None, "2016-02-07"),
        (f"{NEW}from blocks.select import Selector\nSelector(x).get_params()", "2015-06-30", None),
        ("from torch import nn\nnn.Sigmoid()\nmodel.get_params()\nget(params=1)", None, None),
        ("from blocks.bricks import *\nclass Sigmoid: pass\nSigmoid()  # params=", None, None),
        ("try:\n from blocks.bricks import Sigmoid\nexcept ImportError:\n pass", None, None),
    ],
)
def test_names(project, text, first, last):
    helper = "from blocks.bricks.conv import ConvolutionalActivation" * ("helper" in text)
    assert project.write(train=text, helper=helper, broken="Sigmoid(").dates() == (first, last)


def test_a_retired_name_outweighs_a_date(project):
    project.write("2015-04-01", attic=OLD).write("2016-08-01", train=PLAIN + "Adam()")
    assert project.dates() == ("2016-08-01", "2016-08-01")
    assert project.write("2016-09-01", attic=OLD + "Adam(1)").dates() == ("2015-06-29",) * 2
    assert project.write(train=NEW).dates() == ("2016-09-01",) * 2
    assert project.write(train=OLD, attic=NEW).dates() == ("2015-06-29",) * 2
    assert "params= in train.py:3" in project.reason


def test_a_name_that_is_newer_than_the_history_leaves_the_date_open(project):
    assert project.write("2015-05-01", train=OLD).write(train=NEW).dates() == ("2015-06-30", None)


SCRIPT = """
import subprocess, sys, theano.tensor as T
count = (T.scalar() > 0) + (T.scalar() > 0)
print count.dtype
sys.stdout.flush()
if not sys.argv[1:]:
    subprocess.check_call([sys.executable, __file__, "child"])
"""


def test_under_run_with_a_child(project):
    project.write("2016-01-01", train=SCRIPT, other="from blocks.bricks import Sigmoid\nprint 1")
    command = [sys.executable, "-m", "brickutils", "run", "train.py"]
    result = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    assert result.stdout.split() == ["int8", "int8"], result.stderr
    assert result.stderr.count("The date is 2015-05-31") == 1
    assert "Sigmoid in other.py:1" in result.stderr
