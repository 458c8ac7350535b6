"""`brickutils check` finds what is lacking, and nothing else."""

from pathlib import Path

import pytest

from brickutils._cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(source):
        Path("a.py").write_bytes(source if isinstance(source, bytes) else source.encode())
        status = main(["check", "."])
        *lines, _ = capsys.readouterr().out.splitlines()
        assert status == bool(lines)
        return lines

    return run


def subjects(lines):
    return [line.removeprefix("a.py:").partition(". ")[0] for line in lines]


def test_names_are_followed_through_imports(check):
    source = """raise SystemExit("never run")
import theano, theano.tensor as T
from fuel.streams import (
    DataStream,
    ServerDataStream as Server,
)
import blocks.absent.deeper
def f(x):
    return nnet.sofmax(T.absent(x).sum()) + theano.tensor.tanh(x).absent
nnet = T.nnet
from blocks.bricks import ComputationGraph
from fuel.datasets.hdf5 import *
PytablesDataset("a")
"""
    lines = check(source)
    assert subjects(lines) == [
        "5: fuel.streams.ServerDataStream",
        "7: blocks.absent.deeper",
        "9: theano.tensor.absent",
        "9: theano.tensor.nnet.sofmax",
        "11: blocks.bricks.ComputationGraph",
        "13: fuel.datasets.hdf5.PytablesDataset",
    ]
    for line, advice in {0: "MultiProcessing", 3: "softmax", 4: "blocks.graph.", 5: "H5PY"}.items():
        assert advice in lines[line].partition(". ")[2]


def test_other_things_of_the_same_name_are_left_alone(check):
    source = """
import six, theano
from theano import tensor
from . import blocks
theano.config.compute_test_value = "warn"  # tensor.absent
theano.mine = "tensor.absent"
def f(tensor): return tensor.absent, blocks.absent, six.iteritems({})
def g():
    tensor = 1
    return tensor.absent
sizes = [tensor.absent for tensor in ()], lambda tensor: tensor.absent
"""
    assert check(source) == []


@pytest.mark.parametrize(
    "line",
    [
        'print "a", 1',
        "if 1: print'a'",
        "exec 'a' in {}",
        "try: pass\nexcept (A, B), e: pass",
        "raise ValueError, 'a'",
        "a = 0755 + 10L + 1.05 + 100",
        "a = `1` <> ur'a'",
        "f = lambda (a, b): a",
        "def f(x, (a, b)): pass",
        "f(async=True)",
        "if 1:\n\tpass\n        pass",
    ],
)
def test_python_2_is_read_and_is_no_problem(check, line):
    (name,) = check(f"import theano\n{line}\ntheano.absent\n")
    assert subjects([name]) == [f"{3 + line.count(chr(10))}: theano.absent"]


def test_a_division_is_reported_only_where_run_would_ask(check):
    assert subjects(check("n = 7\nn / 2, n / 2.")) == ["2: a division of integers"]
    assert main(["check", "--python", "2", "."]) == 0


def test_what_run_translates_or_the_script_does_without_is_not_reported(check):
    source = "{}.has_key(7 / 2)\ntry:\n    import blocks.absent\nexcept ImportError:\n    pass"
    assert check(source) == []


def test_a_module_that_is_gone_is_reported_unless_the_project_has_it(check):
    Path("new.py").touch()
    assert subjects(check("import cPickle, new\nfrom md5 import new")) == ["2: md5"]


def test_a_script_needs_no_extension(check):
    Path("train").write_text("#!/usr/bin/env python\nimport theano.absent")
    Path("notes").write_text("import theano.absent")
    assert subjects(check("")) == ["train:2: theano.absent"]


@pytest.mark.parametrize(
    "source",
    [
        b"\xef\xbb\xbf#\r\nimport theano.absent\r\n",
        b"# coding: latin-1\nimport theano.absent; '\\d \xe9'",
    ],
    ids=["windows", "latin-1"],
)
def test_files_are_read_as_python_reads_them(check, source):
    assert subjects(check(source)) == ["2: theano.absent"]


@pytest.mark.parametrize("source", [b"\n\n'\xe9'", b"def (", b"\0"], ids=["bytes", "syntax", "nul"])
def test_a_file_that_cannot_be_read_is_named_and_the_rest_is_read(check, source):
    Path("b.py").write_text("import fuel.absent")
    first, second = check(source)
    assert first.startswith("a.py:1: not read")
    assert second.startswith("b.py:1: fuel.absent")


def test_environments_and_hidden_folders_are_skipped(check):
    for folder in ("env/lib", ".git"):
        Path(folder).mkdir(parents=True)
        Path(folder, "b.py").write_text("import theano.absent")
    Path("env/pyvenv.cfg").touch()
    assert check("") == []


def test_a_path_without_scripts_is_an_error(tmp_path, capsys):
    assert main(["check", str(tmp_path)]) == main(["check", str(tmp_path / "absent")]) == 1
    assert capsys.readouterr().err.count(str(tmp_path)) == 2


def test_programs_that_run_are_clean():
    assert main(["check", str(ROOT / "examples/legacy"), str(ROOT / "tests/conformance")]) == 0


def test_asking_whether_an_op_is_of_a_left_out_class_is_no_problem(check):
    source = """import theano
isinstance(op, (theano.sandbox.rng_mrg.GPU_mrg_uniform, theano.sandbox.cuda.GpuOp))
isinstance(theano.sandbox.cuda.GpuOp(), theano.Absent)
"""
    assert subjects(check(source)) == ["3: theano.Absent", "3: theano.sandbox.cuda.GpuOp"]
