"""PyTorch's weights, against the outputs that record_pytorch.py has recorded."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytensor.tensor as pt
import pytest
from safetensors.numpy import load_file, save_file

from brickutils import Model, bricks, function, shared_floatx
from brickutils.bricks import MLP, Linear, conv3d
from brickutils.interchange import load_pytorch

RECORDED = load_file(Path(__file__).with_name("recorded.safetensors"))
BRICKS = {
    "linear": lambda: Linear(3, 3),
    "embedding": lambda: bricks.LookupTable(5, 3),
    "layer_norm": lambda: bricks.LayerNormalization(3),
    "batch_norm": lambda: bricks.BatchNormalization(3),
    "spatial_norm": lambda: bricks.SpatialBatchNormalization((3, None, None), epsilon=1e-4),
    "conv": lambda: bricks.Convolutional(
        (3, 2), 6, 4, step=(2, 1), border_mode=(1, 2), dilation=(2, 3), groups=2
    ),
    "conv3d": lambda: conv3d.Convolutional(2, 2, 2),
    "transposed": lambda: bricks.ConvolutionalTranspose(3, 2, 2),
    "grouped_transposed": lambda: bricks.ConvolutionalTranspose(
        (3, 2), 6, 4, unused_edge=1, step=2, border_mode=1, dilation=2, groups=2
    ),
    "attention": lambda: bricks.MultiHeadAttention(6, 2),
}


def state_of(name):
    state = {k.partition(":")[2]: x for k, x in RECORDED.items() if k.startswith(f"{name}:")}
    return {key: x for key, x in state.items() if key not in ("input", "output")}


def check(name, apply):
    value = RECORDED[f"{name}:input"]
    x = pt.tensor(dtype=value.dtype, shape=(None,) * value.ndim)
    result = function([x], apply(x))(value)
    np.testing.assert_allclose(result, RECORDED[f"{name}:output"], rtol=1e-9, atol=1e-12)


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("name", BRICKS)
def test_a_brick_computes_what_the_module_did(name):
    load_pytorch(brick := BRICKS[name](), state_of(name))
    check(name, brick.apply)


def test_attention_whose_maps_are_not_packed():
    brick = bricks.MultiHeadAttention(6, 2, attended_dim=4)
    load_pytorch(brick, state_of("cross_attention"))
    check("cross_attention", lambda x: brick.apply(x, x[..., :4]))


def test_a_simple_recurrent_network():
    linear, rnn = Linear(6, 3), bricks.SimpleRecurrent(3, bricks.Tanh(), name="rnn")
    rename = {"weight_hh_l0": "/rnn/weight_hh", "*_l0": "/linear/*"}
    load_pytorch([linear, rnn], state_of("rnn"), rename)
    check("rnn", lambda x: rnn.apply(linear.apply(x)))


def test_two_layers_of_lstm():
    linear = Linear(6, 12)
    stack = bricks.RecurrentStack([bricks.LSTM(3), bricks.LSTM(3)], name="stack")
    rename = {
        "weight_hh_l*": "/stack/lstm#*/weight_hh",
        "*_l0": "/linear/*",
        "*_l1": "/stack/fork_1/fork_inputs/*",
    }
    load_pytorch([linear, stack], state_of("lstm"), rename)
    check("lstm", lambda x: stack.apply(linear.apply(x), as_dict=True)["states#1"])


def test_a_gru_is_refused_with_the_reason():
    with pytest.raises(ValueError, match=r"/gru/state_to_state: no weights make .* resets"):
        load_pytorch(bricks.GatedRecurrent(3, name="gru"), state_of("gru"))


def test_transposed_and_packed_entries_with_a_buffer():
    attention = bricks.MultiHeadAttention(2, 1, name="attn")
    state = {"h.c_attn.weight": random(2, 6), "h.c_attn.bias": random(6), "h.mask": random(4)}
    state |= {"h.c_proj.weight": random(2, 2), "h.c_proj.bias": random(2)}
    rename = {"*.c_attn": ["query", "key", "/attn/value"], "*.c_proj": "projection"}
    load_pytorch(attention, state, rename, skip=["**.mask", "absent"], transposed="*.c_*")
    np.testing.assert_array_equal(attention.key.W.get_value(), random(2, 6)[:, 2:4])
    np.testing.assert_array_equal(attention.value.b.get_value(), random(6)[4:])
    np.testing.assert_array_equal(attention.projection.W.get_value(), random(2, 2))
    with pytest.raises(ValueError, match="transposed='c_proj' matches nothing"):
        load_pytorch(attention, state, rename, skip="**.mask", transposed=["*.c_attn", "c_proj"])


def test_a_tied_head_takes_either_entry_and_refuses_two_that_differ():
    table, head = bricks.LookupTable(5, 3, name="table"), Linear(3, 5, use_bias=False, name="head")
    table.allocate(), head.allocate()
    head.parameters[0] = table.W.T
    output = head.apply(table.apply(pt.lvector()))
    for i, names in enumerate([["table"], ["head"], ["table", "head"]]):
        load_pytorch(output, {f"{name}.weight": random(5, 3) + i for name in names})
        np.testing.assert_array_equal(table.W.get_value(), random(5, 3) + i)
    with pytest.raises(ValueError, match="differs from"):
        load_pytorch(output, {"table.weight": random(5, 3), "head.weight": -random(5, 3)})


def test_every_mismatch_is_listed_and_nothing_changes():
    mlp = MLP([None] * 3, [2, 3, 4, 5])
    state = {"0.weight": random(3, 2), "0.bias": random(3), "1.weight": random(3, 4)}
    state |= {"1.bias": random(4), "2.weight": random(5, 4), "extra.weight": random(1)}
    with pytest.raises(ValueError) as caught:
        load_pytorch(mlp, state, {"typo": "a", "extra": "extra", "*.*": "linear_*/*"}, skip="/no")
    for line in [
        "/mlp/linear_1/W: 1.weight, of shape (3, 4), gives (4, 3), and the model needs (3, 4).",
        "/mlp/linear_2/b: no entry is at /mlp/linear_2/bias.",
        "extra.weight: the model has no use for it",
        "rename='typo' matches no entry",
        "skip='/no' matches nothing",
    ]:
        assert line in str(caught.value)
    assert np.isnan(mlp.children[0].W.get_value()).all()


def test_two_entries_for_one_place_are_refused():
    state = {"a.weight": random(2, 2), "b.weight": random(2, 2)}
    with pytest.raises(ValueError, match=r"both a\.weight and b\.weight"):
        load_pytorch(Linear(2, 2, use_bias=False), state, {"a": "/linear", "b": "/linear"})


def test_a_skipped_path_stays_as_it_is_and_the_source_is_copied():
    mlp = MLP([None] * 2, [2, 3, 4], use_bias=False)
    state = {"linear_0.weight": np.ones((3, 2)), "linear_1.weight": random(9, 3)}
    load_pytorch(Model(mlp.apply(pt.matrix())), state, skip="**/linear_1")
    state["linear_0.weight"][:] = 0
    assert mlp.children[0].W.get_value().all()
    assert np.isnan(mlp.children[1].W.get_value()).all()


def test_a_users_brick_declares_its_layout_or_has_the_same_names():
    class Scaled(bricks.Brick):
        def _allocate(self):
            self.parameters = [shared_floatx(np.zeros(2), name) for name in ("gain", "offset")]

        def from_pytorch(self, module):
            module.fill(self.parameters[0], "log_gain", convert=np.exp)

    load_pytorch(brick := Scaled(), {"log_gain": np.zeros(2), "offset": [2.0, 3.0]})
    assert [x.get_value().tolist() for x in brick.parameters] == [[1, 1], [2, 3]]


def test_a_new_parent_cannot_lose_what_was_loaded():
    load_pytorch(body := Linear(3, 3), state_of("linear"))
    with pytest.raises(ValueError, match="would lose the weights"):
        MLP([None], [3, 3], prototype=body).allocate()
    (parent := bricks.Sequence([body])).initialize()
    check("linear", parent.apply)
    whole = bricks.Sequence([body := Linear(3, 3)])
    load_pytorch(body, state_of("linear"))
    check("linear", whole.apply)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_file_of_narrow_floats_is_widened_before_any_arithmetic(dtype, tmp_path):
    state = {"running_mean": np.zeros(1, dtype), "running_var": np.full(1, 2, dtype)}
    save_file(state, tmp_path / "model")
    brick = bricks.BatchNormalization(1, learn_scale=False, learn_shift=False)
    load_pytorch(brick, tmp_path / "model")
    assert brick.population_stdev.get_value() == pytest.approx((2 + 1e-5) ** 0.5, rel=2e-7)


def test_what_is_no_state_dictionary_says_what_to_give():
    with pytest.raises(TypeError, match=r"source\['model'\]"):
        load_pytorch(Linear(2, 2), {"epoch": 3, "model": {}})
    with pytest.raises(TypeError, match="state_dict"):
        load_pytorch(Linear(2, 2), object())
    with pytest.raises(TypeError, match="first argument is the model"):
        load_pytorch("model.safetensors", Linear(2, 2))
