"""`brickutils run` is Python, with the old names and settings."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytensor
import pytest

from brickutils import load_parameters
from brickutils._cli import main
from brickutils.compat._importing import MODULES
from brickutils.compat._startup.sitecustomize.hooks import LEGACY_PACKAGES

RUN = [sys.executable, "-m", "brickutils", "run"]
LEGACY = Path(__file__).parents[2] / "examples/legacy/train_spirals.py"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Write files into an empty folder, which is also the home and the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path(pytensor.config.base_compiledir, "numba")))
    monkeypatch.setenv("PYTENSOR_FLAGS", f"base_compiledir={tmp_path / '.cache'}")

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return write


def call(*command, **variables):
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@pytest.fixture
def command(capfd):
    """Call the command in this process, which has imported the package already."""

    def called(*words, **variables):
        with mock.patch.dict(os.environ, variables):
            status = main(list(words))
        return subprocess.CompletedProcess(words, status, *capfd.readouterr())

    return called


@pytest.fixture
def printed(command):
    def output_of(code, **variables):
        result = command("run", "-c", code, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip(), result.stderr.splitlines()

    return output_of


REPORT = """
import sys, __main__
print(sys.argv, sys.path, __name__, __file__, __package__, "numpy" in sys.modules)
assert vars(__main__) is globals()
sys.exit(3)
"""


@pytest.mark.parametrize("target", [["sub/script.py"], ["-m", "package"], ["-u", "absent.py"]])
def test_it_behaves_as_python_does(project, target):
    project({"sub/script.py": REPORT, "package/__init__.py": "", "package/__main__.py": REPORT})
    words = [*target, "-h", "--", "-m", "two words"]
    ours, python = (
        call(*RUN, *words, PYTHONPATH="lib"),
        call(sys.executable, *words, PYTHONPATH="lib"),
    )
    assert ours.returncode == python.returncode != 0
    assert (ours.stdout, ours.stderr) == (python.stdout, python.stderr)


def test_called_from_python_it_returns_the_status():
    assert main(["run", "-c", "raise SystemExit(5)"]) == 5


def test_a_signal_reaches_the_script():
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(60)"
    with subprocess.Popen([*RUN, "-c", code], stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_child_processes_have_the_names_too(project, command):
    script = """
import multiprocessing, subprocess, sys
from blocks.bricks import Tanh

def name():
    return Tanh().name * len(xrange(1))

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(name), flush=True)
    subprocess.run([sys.executable, "-c", "import fuel; print(fuel.__name__)"], check=True)
"""
    project({"script.py": script})
    assert command("run", "script.py").stdout.split() == ["tanh", "fuel"]


def test_a_projects_own_modules_are_not_hidden(project, printed):
    project({"blocks.py": "mine = 1", "lib/sitecustomize.py": "print('customized')"})
    output, _ = printed("import theano, blocks; print(blocks.mine)", PYTHONPATH="lib")
    assert output.split()[-2:] == ["customized", "1"]


def test_removed_names_are_back_under_run_only(project, printed):
    # A byte string and a long, as Python 2 pickled them.
    project({"old.pkl": b"(S'caf\\xc3\\xa9'\nL7L\nt."})
    code = """
import collections, cPickle, inspect, Queue, numpy as np
from itertools import izip
from numpy import float as old_float
import scipy.stats, theano
assert old_float is float and np.int is int and np.object is object and np.NaN != np.NaN
assert np.cast["float32"](2).dtype == "float32" and np.product([2, 3]) == 6
assert np.fromstring(b"ab", "uint8").tolist() == [97, 98]
assert isinstance({}, collections.Mapping) and list(izip(xrange(1), "a")) == [(0, "a")]
assert inspect.getargspec(lambda a, b=1: 0).defaults == (1,) and Queue.Queue().empty()
assert cPickle.load(open("old.pkl")) == ("caf\\xe9", 7) and isinstance("", basestring)
assert not hasattr(np, "nonsense")
"""
    assert printed(code) == ("", [])
    plain = "import brickutils.compat as c; c.install(); import theano, numpy; numpy.float"
    assert "no attribute 'float'" in call(sys.executable, "-c", plain).stderr


SETTINGS = """
import theano, fuel
from blocks.config import config
print(theano.config.floatX, fuel.config.floatX, *fuel.config.data_path)
print(config.default_seed, fuel.config.default_seed, config.profile)
"""


def test_the_old_files_are_honoured(project, printed):
    theanorc = (
        "\ufeff[global]\r\nfloatX = float32  # half\r\ndevice=gpu0\r\n[lib]\r\ncnmem = 0.8\r\n"
    )
    fuelrc = "data_path: /data\ndefault_seed: 5\nextra_downloaders: []"
    project({".theanorc": theanorc, ".blocksrc": "default_seed: 7", ".fuelrc": fuelrc})
    output, lines = printed(SETTINGS)
    assert output.split() == ["float32", "float32", "/data", "7", "5", "False"]
    assert [line.rpartition("rc: ")[2] for line in lines] == [
        "device=gpu0, lib.cnmem=0.8 have no effect. For a GPU, set BRICKUTILS_BACKEND=jax.",
        "extra_downloaders has no effect. You can remove it.",
    ]


def test_variables_beat_the_files(project, printed):
    project(
        {
            "rc": "[global]\nfloatX=float32\ndevice=gpu\nmode='FAST_RUN'",
            "blocks.yml": "default_seed: 9",
        }
    )
    project({".fuelrc": "data_path: /data"})
    variables = {"THEANORC": "rc", "BLOCKS_CONFIG": "blocks.yml", "BLOCKS_PROFILE": "1"}
    variables |= {"FUEL_DATA_PATH": "/a:/b", "FUEL_FLOATX": "float32"}
    output, lines = printed(SETTINGS, THEANO_FLAGS="device=cpu, floatX='float64',", **variables)
    assert (output.split(), lines) == (["float64", "float32", "/a", "/b", "9", "1", "True"], [])


def test_a_script_may_set_the_flags_itself(project, printed):
    code = "import os; os.environ['THEANO_FLAGS'] = 'floatX=float32'\n" + SETTINGS
    assert printed(code)[0].startswith("float32")


@pytest.mark.parametrize(
    ("name", "text"),
    [(".theanorc", "floatX=float32"), (".theanorc", "[global]\nfloatX=half"), (".fuelrc", "a: [")],
)
def test_a_broken_file_is_named(project, command, name, text):
    project({name: text})
    result = command("run", "-c", "import fuel")
    assert result.returncode == 1
    assert f": {Path(name).resolve()}" in result.stderr


def test_the_script_of_2016_trains_saves_and_resumes(project, command):
    def train(*words):
        result = command("run", LEGACY.name, *words, THEANO_FLAGS="floatX=float32")
        assert result.returncode == 0, result.stderr
        return float(result.stdout.split()[-1])

    # In the checkout, all of its files would be read as the script's project.
    project({LEGACY.name: LEGACY.read_bytes()})
    whole = train("--epochs", "6", "--save-to", "whole.tar")
    train("--epochs", "2")
    assert train("--epochs", "6", "--resume") == whole < 0.2
    np.testing.assert_equal(*(dict(load_parameters(x)) for x in ("whole.tar", "spirals.tar")))


def test_each_legacy_package_is_served():
    assert {name.partition(".")[0] for name in MODULES} == LEGACY_PACKAGES


def test_a_copy_of_blocks_extras_adds_the_modules_that_the_facade_lacks(project, command):
    script = """
from blocks_extras.bricks import SIZE
from blocks_extras.extensions.tiles import WIDTH
from blocks_extras.extensions.plot import Plot
print(SIZE, WIDTH, Plot.__name__)
"""
    own = {"__init__": "", "bricks/__init__": "SIZE = 3", "extensions/__init__": ""}
    own |= {"extensions/tiles": "WIDTH = 4", "extensions/plot": "import bokeh"}
    project({"train.py": script, **{f"blocks_extras/{k}.py": x for k, x in own.items()}})
    assert command("run", "train.py").stdout == "3 4 Plot\n"
    assert command("check", ".").returncode == 0


def test_diagnose_is_added_to_an_old_script(project, command):
    script = """
import numpy, theano.tensor as T
from blocks.algorithms import GradientDescent
from blocks.bricks import MLP, Identity
from blocks.extensions import FinishAfter
from blocks.graph import ComputationGraph
from blocks.initialization import Constant, Uniform
from blocks.main_loop import MainLoop
from fuel.datasets import IterableDataset
mlp = MLP([Identity(), None], [2, 3, 1], weights_init=Uniform(width=1), biases_init=Constant(0))
mlp.initialize()
cost = T.sqr(mlp.apply(T.matrix("data"))).mean()
MainLoop(
    GradientDescent(cost=cost, parameters=ComputationGraph(cost).parameters),
    IterableDataset([numpy.tri(2)]).get_example_stream(),
    extensions=[FinishAfter(after_n_epochs=1)],
).run()
"""
    project({"old.py": script})
    result = command("run", "--diagnose", "--python", "2", "old.py")
    assert result.returncode == 0, result.stderr
    assert "Diagnosis: no_nonlinearity at /mlp/linear_1" in result.stderr
    assert 'old.py:12: cost = T.sqr(mlp.apply(T.matrix("data"))).mean()' in result.stderr
