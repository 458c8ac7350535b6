import subprocess
import sys

import pytest

import brickutils
from brickutils.compat._importing import MODULES


def python(code, cwd):
    return subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize("name", MODULES)
def test_each_legacy_module_imports(name):
    brickutils.compat.install()
    assert __import__(name, fromlist=["_"]).__name__ == name


def test_the_legacy_names_are_the_native_objects_or_their_subclasses():
    brickutils.compat.install()
    hooks = len(sys.meta_path)
    brickutils.compat.install()
    import blocks
    import fuel
    import theano

    assert len(sys.meta_path) == hooks
    assert blocks.main_loop.MainLoop.__base__ is brickutils.MainLoop
    assert fuel.streams.DataStream.__base__ is brickutils.data.DataStream
    assert blocks.algorithms.RMSProp is brickutils.algorithms.RMSProp
    assert blocks.algorithms.Adam.__bases__[0] is brickutils.algorithms.Adam
    assert theano.grad is brickutils.grad
    assert theano.pp is theano.pprint is theano.printing.pp is brickutils.debug.pprint
    assert theano.printing.pydotprint is brickutils.debug.pydotprint
    assert theano.printing.Print is brickutils.debug.Print


def test_importing_brickutils_changes_nothing(tmp_path):
    code = """
import importlib.util, logging, sys, pytensor
pytensor.config.floatX = "float32"
import brickutils
assert pytensor.config.floatX == "float32"
assert not any(map(importlib.util.find_spec, ["theano", "blocks", "fuel"]))
assert not logging.root.handlers
extras = "h5py PIL matplotlib pandas sklearn yaml pydot jax mpi4py networkx tensorboardX"
assert not {*extras.split(), "pytensor_distributions"} & set(sys.modules)
"""
    result = python(code, tmp_path)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_real_package_is_not_shadowed(tmp_path):
    (tmp_path / "fuel.py").write_text("")
    result = python("import fuel, brickutils; brickutils.compat.install()", tmp_path)
    assert "RuntimeError: A package named fuel is already imported" in result.stderr
    assert "fuel.py" in result.stderr
