"""The names in an exported file, and what is on disk after a failure."""

import sys

import numpy as np
import onnx
import pytensor.tensor as pt
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from pytensor import ifelse

from brickutils import bricks, export_onnx, get_rng, scan
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.interchange._onnx import files
from tests.interchange.onnx_export.runtime import exported, session_of

INIT = {"weights_init": IsotropicGaussian(), "biases_init": Constant(1)}


def initialized(brick):
    brick.initialize()
    return brick


def contents(folder):
    return {x.name: x.read_bytes() for x in folder.iterdir()}


def test_names_and_free_axes(tmp_path):
    mlp = initialized(bricks.MLP([bricks.Tanh(), bricks.Rectifier()], [3, 4, 2], **INIT))
    x = pt.matrix("x", shape=(None, 3))
    y = mlp.apply(x)
    session = exported([y, y, x, x.sum()], tmp_path)
    assert [(x.name, x.shape) for x in session.get_inputs()] == [("x", ["x_axis_0", 3])]
    names = [y.name, f"{y.name}_1", "x_1", "output"]
    assert [x.name for x in session.get_outputs()] == names
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert [n.dim_param or n.dim_value for n in graph.output[0].type.tensor_type.shape.dim] == [
        "x_axis_0",
        2,
    ]
    nodes = {node.name for node in graph.node}
    assert {"/mlp/linear_0/MatMul", "/mlp/tanh/Tanh", "/mlp/rectifier/Relu"} < nodes
    stored = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
    assert set(stored) < {name for node in graph.node for name in node.input}
    np.testing.assert_array_equal(stored["/mlp/linear_1/W"], mlp.children[2].W.get_value())
    assert [x.name for x in exported({"scores": y}, tmp_path).get_outputs()] == ["scores"]


def test_an_index_that_we_refuse_stops_the_runtime(tmp_path):
    table = initialized(bricks.LookupTable(3, 2, weights_init=Constant(1)))
    session = exported(table.apply(pt.lvector("words")), tmp_path)
    with pytest.raises(InvalidArgument, match="/lookuptable/Check"):
        session.run(None, {"words": np.array([1, -1])})


class Odd(bricks.Brick):
    @bricks.application
    def apply(self, x):
        return pt.erfinv(x) + get_rng().normal(size=x.shape)


def test_all_that_cannot_be_exported_is_listed_by_path(tmp_path):
    x, path = pt.matrix("x"), tmp_path / "model.onnx"
    export_onnx(x + 1, path)
    before = contents(tmp_path)
    inside, _ = scan(Odd(name="inside").apply, x)
    outputs = [inside, (2 * pt.linalg.det(x)).copy("volume"), bricks.Bias(2).apply(x)]
    with pytest.raises(ValueError, match=r"model\.onnx") as caught:
        export_onnx(outputs, path)
    for line in (
        "/inside: the function Erfinv",
        "/inside: a random draw",
        "before volume: the Op Det",
        "/bias/b: it is all NaN",
    ):
        assert line in str(caught.value)
    assert len(str(caught.value).splitlines()) == 6
    assert contents(tmp_path) == before


def test_branches_nest_as_deep_as_a_file_can(tmp_path):
    levels = [x := pt.scalar("x")]
    for i in range(31):
        levels.append(ifelse(x > i, x, levels[-1]))
    export_onnx(levels[30], tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="more than 30 branches"):
        export_onnx(levels[31], tmp_path / "model.onnx")


def test_a_cache_is_refused(tmp_path):
    attention = bricks.MultiHeadAttention(4, 2, causal=True, name="attention")
    with pytest.raises(ValueError, match=r"/attention.*keeps nothing"):
        export_onnx(attention.apply(pt.tensor3("x"), cache=bricks.KeyValueCache(8)), tmp_path / "a")


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (pt.vector() + 1, "has no name"),
        (pt.vector("x") + pt.vector("x"), "Two inputs are named 'x'"),
        ({"x": pt.vector("x") + 1}, "cannot be named 'x'"),
        ([], "nothing to export"),
    ],
)
def test_bad_names(tmp_path, outputs, message):
    with pytest.raises(ValueError, match=message):
        export_onnx(outputs, tmp_path / "model.onnx")
    assert not contents(tmp_path)


def test_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[onnx\]"'):
        export_onnx(pt.vector("x"), tmp_path / "model.onnx")


def test_a_large_model_and_its_arrays_are_replaced_together(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_INLINE", 1000)
    linear, path = initialized(bricks.Linear(20, 30, **INIT)), tmp_path / "model.onnx"
    y = linear.apply(pt.matrix("x"))
    export_onnx(y, path)
    before = contents(tmp_path)
    linear.W.set_value(np.asfortranarray(2 * linear.W.get_value()))

    def fail(path):
        raise OSError("No space left")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(onnx.checker, "check_model", fail)
        export_onnx(y, path)
    assert contents(tmp_path) == before
    export_onnx(y, path)
    assert len(before) == len(contents(tmp_path)) == 2
    (found,) = session_of(path).run(None, {"x": np.eye(20)})
    np.testing.assert_allclose(found, linear.W.get_value() + 1)
    # A model that was put aside keeps its arrays.
    path.rename(tmp_path / "kept.onnx")
    export_onnx(y, path)
    np.testing.assert_array_equal(
        session_of(tmp_path / "kept.onnx").run(None, {"x": np.eye(20)}), [found]
    )
