import re
from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.scan.utils import until
from pytensor.tensor.rewriting.shape import ShapeFeature
from pytensor.tensor.special import log_softmax, softmax

import brickutils
from brickutils import function, grad, scan
from brickutils.engine import _versions


@pytest.mark.parametrize("normalize", [softmax, log_softmax])
def test_the_shape_of_a_softmax_copies_no_graph(normalize):
    rows = pt.exp(pt.scalar("x")).astype("int64")
    output = normalize(pt.ones((rows, 3)), axis=-1)
    graph = FunctionGraph(outputs=[output], clone=False, features=[ShapeFeature()])
    assert rows in ancestors([graph.shape_feature.get_shape(output, 0)])


@pytest.mark.parametrize("backend", ["numpy", "numba", "jax"], indirect=True)
@pytest.mark.parametrize("taps", [[-1], [-2, -1]], ids=str)
def test_the_gradient_of_a_loop_that_may_stop_early(backend, taps):
    x, first, w = pt.vector("x"), pt.vector("first"), pt.scalar("w")

    def step(item, *past):
        state = w * past[0] + past[-1] + item**2
        return [state, item * state], until(state > 100)

    initial = {"initial": first if len(taps) > 1 else first[0], "taps": taps}
    (states, products), _ = scan(step, x, [initial, None])
    cost = pt.sqrt(states).sum() + products[-1]
    run = function([x, first, w], [cost, *grad(cost, [x, first, w])])
    for items in ([1, 2, 3, 1], [1, 20, 2, 3], [20, 2, 3, 4], [1, 2, 3, 20]):
        point = np.array([*items, 0.5, 1.5, 0.3])
        costs = [
            [run(p[:4], p[4:6], p[6])[0] for p in (point + h, point - h)] for h in 1e-5 * np.eye(7)
        ]
        found = np.hstack(run(point[:4], point[4:6], point[6])[1:])
        np.testing.assert_allclose(found, np.subtract(*np.transpose(costs)) / 2e-5, 1e-5, 1e-6)


SIGNS_OF_A_VERSION = [
    r"PyTensor (after )?\d",
    r"pytensor\.__version__|version\(.pytensor",
    r"try:\n\s+(from|import) pytensor",
    r"(hasattr|getattr)\((pytensor|pt|ps|subtensor|[\w.]*fgraph), \"|vars\(subtensor\)",
    r"(hasattr|getattr)\([\w.]*op, \"(axis|idx_list)\"",
    r"Subtensor1|unfreeze|_frozen_fgraph|pytensor\.(ifelse import|conditional)",
    r"def infer_shape\(self, \*|signature\([\w.]*infer",
]


@pytest.mark.parametrize("sign", SIGNS_OF_A_VERSION)
def test_one_module_alone_knows_the_versions_of_pytensor(sign):
    files = set(Path(brickutils.__file__).parent.rglob("*.py")) - {Path(_versions.__file__)}
    assert not [path for path in files if re.search(sign, path.read_text("utf-8"))]
