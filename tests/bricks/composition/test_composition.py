"""Bricks that arrange others. Their values are held to NumPy's in test_library.py."""

import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import bricks
from tests.bricks.test_library import INIT, X, Y, parameters_of, run


def test_children_and_their_names():
    made = [
        bricks.LinearMaxout(),
        bricks.Parallel(["x"], prototype=bricks.Tanh()),
        bricks.Merge(["x", "y"]),
        bricks.Fork(["p"]),
        bricks.Distribute(["p"]),
    ]
    names = [" ".join(child.name for child in brick.children) for brick in made]
    assert names == ["linear maxout", "transform_x", "transform_x transform_y", "fork_p", "fork_p"]


def test_dimensions_can_come_late():
    table, mlp = bricks.LookupTable(5), bricks.MLP([None])
    sequence = bricks.FeedforwardSequence([bricks.Bias(), mlp])
    table.output_dim, sequence.input_dim, mlp.input_dim, sequence.output_dim = 2, 3, 3, 4
    top = bricks.Brick(children=[table, sequence])
    top.allocate()
    assert [p.get_value().shape for p in parameters_of(top)] == [(5, 2), (3,), (3, 4), (4,)]
    assert table.get_dims(["indices", "output"]) == [0, 2]


def test_distribute_adds_to_its_targets():
    brick = bricks.Distribute(["target"], "source", [4], 4, **INIT)
    brick.initialize()
    (weights,) = parameters_of(brick)
    result = run(lambda x, y: brick.apply(source=x, target=y), X, Y)
    assert_allclose(result, Y + X @ weights.get_value())
    with pytest.raises(ValueError, match=r"takes \['source', 'target'\]"):
        brick.apply(source=pt.matrix())
