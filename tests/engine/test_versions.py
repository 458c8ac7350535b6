import pytensor.tensor as pt
import pytest
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.rewriting.shape import ShapeFeature
from pytensor.tensor.special import log_softmax, softmax

import brickutils  # noqa: F401


@pytest.mark.parametrize("normalize", [softmax, log_softmax])
def test_the_shape_of_a_softmax_copies_no_graph(normalize):
    rows = pt.exp(pt.scalar("x")).astype("int64")
    output = normalize(pt.ones((rows, 3)), axis=-1)
    graph = FunctionGraph(outputs=[output], clone=False, features=[ShapeFeature()])
    assert rows in ancestors([graph.shape_feature.get_shape(output, 0)])
