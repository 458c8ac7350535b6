"""An optimized graph is read from the disk just when nothing that it depends on has changed."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from brickutils import ComputationGraph, config, function, grad, scan, shared_floatx
from brickutils._cli import main
from brickutils._util.disk_cache import DiskCache
from brickutils.engine._backends import programs
from brickutils.engine._backends.registry import backend_named
from brickutils.engine._passes import pipeline

VALUES = np.arange(6.0).reshape(3, 2)
# The default differs between versions of PyTensor.
OTHER_POLICY = "numpy+floatX" if pytensor.config.cast_policy == "custom" else "custom"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    cache = DiskCache(tmp_path / "programs")
    monkeypatch.setattr(programs, "program_cache", lambda: cache)
    monkeypatch.setattr(programs, "MIN_NODES", 0)
    return cache


@pytest.fixture
def compile_anew(monkeypatch):
    """Compile and call a model as a new job would, and say whether its passes had to run."""
    calls, optimized = [], pipeline.optimized
    monkeypatch.setattr(pipeline, "optimized", lambda *args: calls.append(1) or optimized(*args))

    def run(backend="numpy", **changes):
        x, outputs = model(**changes)
        calls.clear()
        compiled = function([x], outputs, backend=backend)
        return bool(calls), compiled(VALUES.astype(x.dtype))

    return run


class Scaling(Op):
    def __init__(self, factor=2):
        self.factor = factor

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = self.factor * inputs[0]


def rewritten_op():
    class Scaling(Op):
        __init__, make_node = globals()["Scaling"].__init__, globals()["Scaling"].make_node
        __qualname__ = "Scaling"

        def perform(self, node, inputs, outputs):
            outputs[0][0] = self.factor + inputs[0]

    return Scaling()


def model(
    weight=0.5,
    inner=pt.sin,
    constant=3.0,
    table=0,
    dtype="float64",
    shape=(None, None),
    axis=0,
    swap=False,
    op=Scaling,
):
    x, w = pt.tensor("x", dtype=dtype, shape=shape), shared_floatx(weight)
    a, b = (pt.cos(x), x) if swap else (x, pt.cos(x))
    large = np.zeros(5000)
    large[-1] = table
    states, _ = scan(
        lambda row, h: inner(h * w + row * constant), a - b, pt.zeros_like(x[0], "float64")
    )
    cost = (states.sum(axis) ** 2).sum() + (large * w).sum()
    return x, [op()(cost), grad(cost, w)]


def test_a_second_run_reads_the_program_and_has_its_own_values(
    compile_anew, any_backend, monkeypatch
):
    options = {"backend": any_backend, "op": lambda: pt.exp}
    assert compile_anew(**options)[0]
    was_optimized, found = compile_anew(weight=0.1, **options)
    monkeypatch.setenv("BRICKUTILS_CACHE_SIZE", "0")
    again, expected = compile_anew(weight=0.1, **options)
    assert not was_optimized and again
    np.testing.assert_equal(found, expected)


CHANGES = {
    "an Op in a loop": {"inner": pt.cos},
    "a constant in a loop": {"constant": 4.0},
    "the end of a large constant": {"table": 1},
    "a dtype": {"dtype": "float32"},
    "a known shape": {"shape": (None, 2)},
    "the setting of an Op": {"axis": 1},
    "the order of two inputs": {"swap": True},
    "the setting of a user's Op": {"op": lambda: Scaling(3)},
    "the code of a user's Op": {"op": rewritten_op},
    "the back end": {"backend": "numba"},
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_the_graph_changes_the_key(name, compile_anew):
    assert compile_anew()[0] and not compile_anew()[0]
    assert compile_anew(**CHANGES[name])[0]


@pytest.mark.parametrize(
    ("holder", "name", "value"),
    [
        (programs, "VERSION", "4.0"),
        (np, "__version__", "3.0"),
        (programs.sys, "version", "4.0"),
        (programs, "_code_of_the_engine", lambda: "another release"),
        (pytensor.config, "floatX", "float32"),
        (pytensor.config, "cast_policy", OTHER_POLICY),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_so_does_a_version_or_a_setting(holder, name, value, monkeypatch):
    x, outputs = model()
    inputs = [x, *ComputationGraph(outputs).shared_variables]
    before = programs.Source(object, inputs, outputs).key
    assert programs.Source(object, inputs, outputs).key == before
    monkeypatch.setattr(holder, name, value)
    assert programs.Source(object, inputs, outputs).key != before


def test_a_damaged_entry_is_replaced(compile_anew, cache):
    _, expected = compile_anew()
    for path in cache.sizes():
        path.write_bytes(path.read_bytes()[:-9])
    was_optimized, found = compile_anew()
    assert was_optimized and not compile_anew()[0]
    assert_allclose(found, expected)


def test_what_was_used_longest_ago_goes_first(cache, monkeypatch):
    monkeypatch.setenv("BRICKUTILS_CACHE_SIZE", "1")
    for age, key in enumerate("abc"):
        cache.put(key, bytes(300_000))
        os.utime(cache._path(key), (age, age))
    assert cache.get("a")
    cache.put("d", bytes(300_000))
    assert [key for key in "abcd" if cache.get(key)] == ["a", "c", "d"]


def test_jobs_that_write_trim_and_read_at_once_never_see_a_part(cache, monkeypatch):
    monkeypatch.setenv("BRICKUTILS_CACHE_SIZE", "0.5")

    def job(i):
        key = str(i % 7)
        cache.put(key, key.encode() * 100_000)
        return cache.get(key) in (None, key.encode() * 100_000)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(job, range(200)))
    assert 0 < sum(cache.sizes().values()) <= config.cache_size * 2**20


def test_the_command_clears_both_caches_and_nothing_else(cache, tmp_path, monkeypatch, capsys):
    kernels = DiskCache(tmp_path / "kernels")
    monkeypatch.setattr(
        backend_named("numba"), "caches", lambda: {"programs": cache, "kernels": kernels}
    )
    cache.put("a", b"1")
    kernels.put("a", b"1")
    (cache.folder / "notes.txt").write_text("mine")
    assert main(["cache"]) == 0 and cache.get("a")
    assert main(["cache", "--clear"]) == 0
    assert "Deleted 1 programs (33 bytes)" in capsys.readouterr().out
    assert [x.name for x in tmp_path.glob("*/*")] == ["notes.txt"]
