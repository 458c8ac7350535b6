"""What holds for every back end."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.graph.basic import Apply

import brickutils
from brickutils import function
from brickutils.engine._backends import registry
from brickutils.engine._backends.numpy import NumPy
from brickutils.engine._ops.shortcuts import Shortcut

UNTOUCHED = """
import sys
import numpy as np, pytensor, pytensor.tensor as pt
from pytensor.compile.executor import Function

def classes():
    modules = [x for name, x in list(sys.modules.items()) if name.startswith("pytensor")]
    found = {x for module in modules for x in vars(module).values() if isinstance(x, type)}
    return {x: dict(vars(x)) for x in found if x.__module__.startswith("pytensor")}

def plain():
    count = pytensor.shared(1.0)
    return pytensor.function([x], x * count, updates={count: count + 1}, mode="FAST_COMPILE")

import brickutils
assert not {"jax", "brickutils.engine._backends.numba"} & set(sys.modules)
x, value = pt.vector("x"), pytensor.shared(np.ones(2))
early, before = plain(), classes()
for backend in "numpy", "numba", "jax":
    step = brickutils.function([x], x + value, updates={value: value + x}, backend=backend)
    step([1.0, 2.0]), step([1.0, 2.0])
    for kind, old in before.items():
        new = {name: y for name, y in vars(kind).items() if callable(y) or name in old}
        changed = [name for name in {*old, *new} if old.get(name) is not new.get(name)]
        assert not changed, (backend, kind, changed)
    late = plain()
    assert type(early) is type(late) is Function
    assert [late([2.0])[0] for _ in range(2)] == [2, 4]
assert early([2.0]) == 2 and value.get_value().tolist() == [7, 13]
"""


def test_no_back_end_changes_a_class_of_pytensor_or_a_plain_function():
    subprocess.run([sys.executable, "-c", UNTOUCHED], check=True)


def test_the_setting_offers_the_back_ends_that_there_are(monkeypatch):
    for name in registry.MODULES:
        monkeypatch.setenv("BRICKUTILS_BACKEND", name)
        assert brickutils.config.backend == name
    with pytest.raises(ValueError, match="no back end 'c'; choose jax, numba or numpy"):
        function([], [], backend="c")


def test_no_code_asks_for_a_back_end_by_name():
    names = "|".join(registry.MODULES)
    asking = re.compile(rf'backend\w* (==|!=|in|not in) [(\[{{]?"({names})"')
    files = Path(brickutils.__file__).parent.rglob("*.py")
    assert not [path for path in files if asking.search(path.read_text("utf-8"))]


class Doubling(Shortcut):
    __props__ = ()

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def definition(self, inputs):
        return [2 * inputs[0]]


class Quadrupling(Doubling):
    def definition(self, inputs):
        return [Doubling()(Doubling()(inputs[0]))]


def shortcuts_in(compiled):
    return [type(x.op) for x in compiled.maker.fgraph.toposort() if isinstance(x.op, Shortcut)]


def test_a_shortcut_without_a_form_runs_as_its_definition(any_backend):
    x = pt.vector("x")
    run = function([x], Quadrupling()(x))
    assert run([1.0]) == 4 and not shortcuts_in(run)
    assert Quadrupling()(x).eval({x: np.ones(1)}, mode="FAST_COMPILE") == 4


class Doubler(NumPy):
    def has_form(self, node):
        return type(node.op) is Doubling


def test_a_new_back_end_keeps_the_shortcuts_that_it_has_forms_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "doubler", type(sys)("doubler"))
    sys.modules["doubler"].BACKEND = Doubler()
    monkeypatch.setitem(registry.MODULES, "doubler", "doubler")
    x = pt.vector("x")
    run = function([x], Quadrupling()(x), backend="doubler")
    assert run([1.0]) == 4 and shortcuts_in(run) == [Doubling, Doubling]
