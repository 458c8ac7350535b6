"""Dilated and grouped convolution, against a plain one whose filters are filled up with zeros."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import function, grad
from brickutils.bricks import Tanh, conv, conv3d
from brickutils.bricks.initialization import Constant, Glorot, He
from brickutils.engine.convolution import convolve
from tests.engine.ops.test_windows import check, convolved, symbols
from tests.interchange.onnx_export.runtime import assert_same

# Images, filters, border mode, step, flip, dilation and groups. Sixteen filters or channels are
# enough for Numba's tiles; in the last case, a filter reaches further than the images.
CASES = [
    ((2, 4, 7, 6), (6, 2, 3, 2), "half", (2, 1), True, (2, 3), 2),
    ((2, 16, 6, 7), (16, 16, 2, 3), "half", (1, 1), False, (3, 2), 1),
    ((3, 3, 3, 4), (6, 1, 3, 2), (2, 1), (1, 2), True, (2, 4), 3),
    ((2, 4, 9), (2, 2, 3), "full", (2,), False, (2,), 2),
    ((1, 2, 4, 5, 3), (2, 1, 2, 2, 1), "valid", (1, 2, 1), True, (2, 1, 3), 2),
]


def filled_up(filters, dilation, groups):
    count, channels, *window = filters.shape
    result = np.zeros((count, channels * groups, *((np.array(window) - 1) * dilation + 1)))
    for f in range(count):
        first = f // (count // groups) * channels
        result[f, first : first + channels, *(slice(None, None, d) for d in dilation)] = filters[f]
    return result


def arrays_and_maps(case):
    *shapes, border_mode, step, flip, dilation, groups = case
    images, filters = (np.random.default_rng(x).normal(size=x) / 3 for x in shapes)
    maps = convolved(images, filled_up(filters, dilation, groups), border_mode, step, flip)
    return (images, filters), maps


@pytest.mark.parametrize("case", [CASES[0], *CASES[3:]])
def test_values_and_two_orders_of_gradients(case):
    check(lambda x, w: convolve(x, w, *case[2:]), *arrays_and_maps(case))


@pytest.mark.parametrize("name", ["numba", "jax"])
def test_the_back_ends_agree(name, monkeypatch):
    inputs, outputs, values = [], [], []
    for case in CASES[:3]:
        values += arrays_and_maps(case)[0]
        inputs += (pair := symbols(*values[-2:]))
        maps = convolve(*pair, *case[2:])
        outputs += [maps, *grad(None, pair, known_grads={maps: maps})]
    expected = function(inputs, outputs)(*values)
    monkeypatch.setenv("BRICKUTILS_BACKEND", name)
    for result, wanted in zip(function(inputs, outputs)(*values), expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-10)


@pytest.mark.parametrize("module", [conv, conv3d])
def test_a_layer_hands_both_down_and_knows_its_size(module):
    ndim = module.Convolutional.spatial_ndim
    settings = {"dilation": 2, "groups": 2, "weights_init": He(), "biases_init": Constant(0)}
    layer = module.ConvolutionalLayer(Tanh(), 3, 6, 2, 4, image_size=(9,) * ndim, **settings)
    layer.initialize()
    assert layer.convolution.convolution.W.get_value().shape == (6, 2, *[3] * ndim)
    output = layer.apply(pt.tensor(shape=(1, 4, *[9] * ndim)))
    assert output.type.shape[1:] == layer.get_dim("output") == (6, *[2] * ndim)


def test_fans_are_counted_within_a_group():
    brick = conv.Convolutional(5, 256, 256, groups=128, weights_init=Glorot(), use_bias=False)
    brick.initialize()
    assert brick.W.get_value().var() == pytest.approx(2 / (2 * 25 + 2 * 25), rel=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": 4}, "cannot cut 4 channels and 6 filters into 4 groups"),
        ({"groups": 0}, "groups is 0"),
        ({"dilation": (1, 0)}, "dilation is"),
        ({"dilation": 3, "image_size": (6, 6)}, "does not fit"),
    ],
)
def test_bad_settings_name_the_brick(settings, message):
    with pytest.raises(ValueError, match=f"/convolutional.*{message}"):
        conv.Convolutional(3, 6, 4, **settings).allocate()


def test_channels_that_the_groups_do_not_cover_are_refused():
    images = pt.tensor3()
    with pytest.raises(ValueError, match="in 2 groups"):
        function([images], convolve(images, np.ones((2, 2, 1)), groups=2))(np.ones((1, 5, 3)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_onnx_runtime_agrees(dtype, tmp_path):
    arrays = [x.astype(dtype) for x in arrays_and_maps(CASES[0])[0]]
    images, filters = pt.tensor4("images", dtype=dtype), pt.as_tensor(arrays[1])
    maps = convolve(images, filters, *CASES[0][2:])
    outputs = [maps, *grad(None, [images, filters], known_grads={maps: maps})]
    assert_same(outputs, tmp_path, {images: arrays[0]})
