"""Programs under the original import names give the values that the original stack gave."""

import json
from pathlib import Path

import pytest

import brickutils.compat
from tests.conformance import run

HERE = Path(__file__).parent
GROUPS = [
    "bricks",
    "graph",
    "step_rules",
    "main_loop",
    "streams",
    "files",
    "recurrent",
    "conv",
    "sequences",
    "theano_names",
]
CASES = [
    f"{group}.{name}"
    for group in GROUPS
    for name in json.loads((HERE / "expected" / f"{group}.json").read_text())
]
# The other groups hardly depend on the back end, so the compiling ones get a sample of them.
ON_ALL_BACK_ENDS = ("bricks.", "step_rules.", "main_loop.", "recurrent.", "conv.", "graph.dropout")
RUNS = [
    (backend, case)
    for backend in ("numpy", "numba", "jax")
    for case in CASES
    if backend == "numpy" or case.startswith(ON_ALL_BACK_ENDS)
]


@pytest.mark.parametrize(("backend", "case"), RUNS, indirect=["backend"])
def test_case_gives_the_recorded_value(backend, case, monkeypatch, caplog):
    brickutils.compat.install()
    monkeypatch.syspath_prepend(HERE)
    assert list(run.check(case)) == [True]
    assert "JAX cannot compile" not in caplog.text
