"""The block, its normalizations and rotary positions, against what record_pytorch.py recorded."""

from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import Model, function, grad
from brickutils.bricks import (
    MultiHeadAttention,
    Rectifier,
    RMSNorm,
    RotaryPositions,
    TransformerBlock,
)
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.graph import for_inference
from brickutils.interchange import load_pytorch

with np.load(Path(__file__).with_name("pytorch.npz")) as archive:
    RECORDED = dict(archive)
X, MASK = RECORDED["x"], RECORDED["mask"]
INIT = {"weights_init": IsotropicGaussian(0.5), "biases_init": IsotropicGaussian(), "seed": 1}
KINDS = {
    "pre": {"causal": True},
    "post": {"pre_norm": False, "activation": Rectifier()},
    "rms": {"causal": True, "norm": RMSNorm()},
}


def fill(block, kind):
    own = {key.removeprefix(f"{kind}."): x for key, x in RECORDED.items() if f"{kind}." in key}
    load_pytorch(block, own, skip=["output", "gradient"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_block_and_its_gradient_are_pytorchs(kind):
    block, x, mask = TransformerBlock(8, 2, 6, **KINDS[kind]), pt.tensor3(), pt.lmatrix()
    y = block.apply(x, mask)
    fill(block, kind)
    output, gradient = function([x, mask], [y, grad(pt.sin(y).sum(), x)])(X, MASK)
    assert_allclose(output, RECORDED[f"{kind}.output"], atol=1e-10)
    assert_allclose(gradient, RECORDED[f"{kind}.gradient"], atol=1e-10)


def test_dropout_is_for_training_alone():
    x = pt.tensor3()
    y = (block := TransformerBlock(8, 2, 6, causal=True, dropout=0.5)).apply(x, pt.constant(MASK))
    fill(block, "pre")
    noisy, plain = function([x], [y, for_inference(y)])(X)
    assert_allclose(plain, RECORDED["pre.output"], atol=1e-10)
    # Where both branches are dropped, the input comes through.
    assert 0.1 < (noisy == X).mean() < 0.4


def test_blocks_share_no_prototype_and_stay_in_float32(float32):
    parts = {"norm": RMSNorm(), "rotary": RotaryPositions(), "use_bias": False, **INIT}
    first = TransformerBlock(8, 2, name="first", **parts)
    second = TransformerBlock(name="second", **parts)
    second.input_dim, second.num_heads = 8, 4
    first.initialize()
    second.initialize()
    y = second.apply(first.apply(pt.tensor3()))
    values = Model(y).get_parameter_values()
    assert y.dtype == "float32"
    assert len(values) == 16
    assert values["/second/mlp/linear_0.W"].shape == (8, 32)
    assert (values["/first/mlp_norm.scale"] == 1).all()


@pytest.mark.parametrize("model", ["llama", "gptj"])
def test_rotary_positions_are_those_of_transformers(model):
    x = pt.tensor3()
    turned = function([x], RotaryPositions(4, interleaved=model == "gptj").apply(x))(X)
    assert_allclose(turned, RECORDED[model], atol=1e-6)


def test_late_positions_keep_their_digits(float32):
    x, positions = pt.tensor3(), np.arange(10).reshape(5, 2) + 10**7
    y = RotaryPositions(8, base=500, interleaved=True).apply(x, positions)
    turns = np.exp(1j * positions[..., None] / 500 ** (np.arange(4) / 4))
    expected = (X[..., ::2] + 1j * X[..., 1::2]) * turns
    assert_allclose(function([x], y)(X.astype("float32")), expected.view(float), atol=1e-5)


def test_attention_turns_its_queries_and_keys():
    brick, x = MultiHeadAttention(8, 4, causal=True, rotary=RotaryPositions(), **INIT), pt.tensor3()
    brick.initialize()
    whole, newest = function([x], [brick.apply(x), brick.apply(x[3:], x)])(X)

    def affine(linear, x):
        return x @ linear.W.get_value() + linear.b.get_value()

    # A head of two features is one complex number, which turns by its position.
    turns = np.exp(1j * np.arange(5))[:, None, None]
    q, k = (affine(linear, X).view(complex) * turns for linear in (brick.query, brick.key))
    odds = np.tril(np.exp(np.einsum("tbh,sbh->bhts", q, k.conj()).real / 2**0.5))
    values = affine(brick.value, X).reshape(5, 2, 4, 2)
    joined = np.einsum("bhts,sbhw->tbhw", odds / odds.sum(-1, keepdims=True), values)
    assert_allclose(whole, affine(brick.projection, joined.reshape(X.shape)), atol=1e-10)
    assert_allclose(newest, whole[3:], atol=1e-10)


def test_bad_input_is_explained():
    x = pt.tensor3()
    with pytest.raises(TypeError, match=r"norm of a TransformerBlock is a brick.*RMSNorm\(\)"):
        TransformerBlock(8, 2, norm=RMSNorm)
    with pytest.raises(TypeError, match=r"Pass rotary=RotaryPositions\(\)"):
        MultiHeadAttention(8, 2, rotary=True)
    with pytest.raises(ValueError, match=r"attention/rotarypositions turns pairs.* dim=3"):
        TransformerBlock(6, 2, rotary=RotaryPositions()).allocate()
    with pytest.raises(ValueError, match="heads of 4 features, and rotary positions with dim=8"):
        MultiHeadAttention(8, 2, rotary=RotaryPositions(8)).allocate()
    with pytest.raises(ValueError, match="no whole number of heads"):
        function([x], RotaryPositions(6).apply(x))(X)
    with pytest.raises(ValueError, match="a position for each step"):
        function([x], RotaryPositions(4).apply(x, np.array([3])))(X)
