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
]
CASES = [
    f"{group}.{name}"
    for group in GROUPS
    for name in json.loads((HERE / "expected" / f"{group}.json").read_text())
]
# Numba compiles for seconds where NumPy starts at once, so it gets a sample.
ON_NUMBA = [
    "bricks.mlp",
    "graph.dropout_and_noise",
    "main_loop.monitoring",
    "step_rules.adam",
    "recurrent.gated",
    "conv.sequence",
]


@pytest.mark.parametrize(
    ("backend", "case"),
    [*(("numpy", case) for case in CASES), *(("numba", case) for case in ON_NUMBA)],
    indirect=["backend"],
)
def test_case_gives_the_recorded_value(backend, case, monkeypatch):
    brickutils.compat.install()
    monkeypatch.syspath_prepend(HERE)
    assert list(run.check(case)) == [True]
