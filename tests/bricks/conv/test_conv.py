import inspect
import pickle

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import signal

from brickutils import Model, find, function, get_conv_activation, get_convolution_classes, grad
from brickutils.bricks import Linear, Rectifier, SpatialBatchNormalization, Tanh, conv, conv3d
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.graph.roles import BIAS, FILTER, has_roles

both = pytest.mark.parametrize(("module", "ndim"), [(conv, 2), (conv3d, 3)], ids=["2d", "3d"])
INIT = {"weights_init": IsotropicGaussian(), "biases_init": IsotropicGaussian(), "seed": 1}


def values(*shape):
    return np.random.default_rng(0).normal(size=shape)


def applied(brick, array):
    if not brick.initialized:
        brick.initialize()
    x = pt.tensor("x", shape=(None,) * array.ndim)
    return function([x], brick.apply(x))(array)


def by_scipy(brick, images, mode="valid"):
    filters = brick.W.get_value()
    planes = np.vectorize(lambda n, f, c: signal.convolve(images[n, c], filters[f, c], mode), "O")
    grid = np.indices((len(images), *filters.shape[:2]))
    maps = np.array(planes(*grid).tolist()).sum(axis=2)
    biases = brick.b.get_value()
    return maps + biases.reshape(biases.shape + (1,) * (maps.ndim - 1 - biases.ndim))


@both
@pytest.mark.parametrize(("mode", "tied"), [("valid", True), ("full", False)])
def test_a_convolution_agrees_with_scipy(module, ndim, mode, tied):
    size, window = (5, 4, 3)[:ndim], (3, 2, 2)[:ndim]
    brick = module.Convolutional(
        window, 3, 2, image_size=size, border_mode=mode, tied_biases=tied, **INIT
    )
    images = values(2, 2, *size)
    output = applied(brick, images)
    np.testing.assert_allclose(output, by_scipy(brick, images, mode))
    assert brick.get_dims(["input_", "output"]) == [images.shape[1:], output.shape[1:]]
    assert brick.b.get_value().shape == ((3,) if tied else output.shape[1:])
    assert has_roles(brick.W, [FILTER]) and has_roles(brick.b, [BIAS])


@both
@pytest.mark.parametrize("told", ["nothing", "image_size", "original_image_size"])
def test_the_transpose_is_the_input_gradient(module, ndim, told):
    size, window, small = (8, 7, 5)[:ndim], (3, 2, 3)[:ndim], (4, 3, 3)[:ndim]
    settings = {"step": (2, 3, 2)[:ndim], "border_mode": "half", "use_bias": False, **INIT}
    edge = {"unused_edge": (1, 1, 0)[:ndim]}
    sizes = {"nothing": edge, "image_size": {told: small, **edge}}.get(told, {told: size})
    transpose = module.ConvolutionalTranspose(window, 2, 3, **sizes, **settings)
    maps = values(2, 3, *small)
    output = applied(transpose, maps)

    forward = module.Convolutional(window, 3, 2, **settings)
    forward.allocate()
    forward.W.set_value(transpose.W.get_value().swapaxes(0, 1))
    x = pt.tensor(shape=(None,) * (ndim + 2))
    gradient = function([x], grad((forward.apply(x) * maps).sum(), x))
    np.testing.assert_allclose(output, gradient(values(2, 2, *size)), strict=True)
    assert transpose.get_dim("output") == (2, *((None,) * ndim if told == "nothing" else size))


def test_an_unknown_size_is_none():
    assert conv.MaxPooling((2, 2)).get_dim("output") == (None, None, None)
    assert conv3d.AveragePooling((2, 2, 2)).get_dim("output") == (None, None, None, None)
    assert conv.MaxPooling((2, 2), input_dim=(3, None, 8)).get_dim("output") == (3, None, 4)
    assert conv.Convolutional((2, 2), 5, 1).get_dim("output") == (5, None, None)
    layers = [conv.Convolutional((2, 2), 5), conv.MaxPooling((2, 2))]
    assert conv.ConvolutionalSequence(layers, 1).get_dim("output") == (5, None, None)


def test_pooling_leaves_all_leading_axes_alone():
    brick, frames = conv.MaxPooling((2, 4), input_dim=(3, 5, 2, 4)), values(2, 3, 5, 2, 4)
    np.testing.assert_array_equal(applied(brick, frames), frames.max((3, 4), keepdims=True))
    assert (brick.image_size, brick.get_dim("output")) == ((2, 4), (3, 5, 1, 1))
    with pytest.raises(ValueError, match=r"/maxpooling: input_dim is \(8, 8\)"):
        conv.MaxPooling((2, 2), input_dim=(8, 8)).get_dim("output")


def test_the_defaults_for_volumes_have_three_entries():
    brick = conv3d.ConvolutionalTranspose((3, 3, 3), 2, 1)
    assert (brick.image_size, brick.step, brick.unused_edge) == ((None,) * 3, (1, 1, 1), (0, 0, 0))
    assert conv3d.MaxPooling(2, None, None, True, 1).padding == 1
    assert inspect.signature(conv3d.AveragePooling).parameters["padding"].default == (0, 0, 0)


def test_pooling_of_volumes():
    volumes = values(2, 3, 4, 2, 6)
    blocks = volumes.reshape(2, 3, 2, 2, 1, 2, 2, 3)
    for kind, reduce in [(conv3d.MaxPooling, np.max), (conv3d.AveragePooling, np.mean)]:
        brick = kind((2, 2, 3), input_dim=(3, 4, 2, 6))
        np.testing.assert_allclose(applied(brick, volumes), reduce(blocks, axis=(3, 5, 7)))
        assert brick.get_dim("output") == (3, 2, 1, 2)


@both
def test_a_sequence_hands_down_sizes_and_settings(module, ndim):
    first, last = module.Convolutional(3, 4, name="a"), module.Convolutional(2, 5, name="b")
    inner = module.ConvolutionalSequence([module.MaxPooling(2), last, Tanh()], name="inner")
    layers = [first, Rectifier().apply, inner, module.ConvolutionalTranspose(3, 2, step=2)]
    sequence = module.ConvolutionalSequence(layers, 1, border_mode="half", use_bias=False, **INIT)
    assert sequence.get_dim("output") == (2, *(None,) * ndim)
    sequence.image_size = (6,) * ndim
    output = applied(sequence, values(2, 1, *sequence.image_size))
    assert output.shape[1:] == sequence.get_dim("output") == (2, *(7,) * ndim)
    assert last.get_dim("input_") == (4, *(3,) * ndim)
    assert [p.name for p in (*first.parameters, *last.parameters)] == ["W", "W"]


def test_batch_normalization_takes_its_size_from_a_sequence():
    norm = SpatialBatchNormalization()
    layers = [conv.Convolutional((3, 3), 4), norm, Rectifier(), conv.MaxPooling((2, 2))]
    sequence = conv.ConvolutionalSequence(layers, 1, image_size=(6, 8), **INIT)
    assert (
        applied(sequence, values(2, 1, 6, 8)).shape[1:] == sequence.get_dim("output") == (4, 2, 3)
    )
    assert norm.scale.get_value().shape == (4, 1, 1)


@both
def test_a_layer_convolves_activates_and_pools(module, ndim):
    tanh, size = Tanh(), (6,) * ndim
    layer = module.ConvolutionalLayer(
        tanh.apply, (3,) * ndim, 3, (2,) * ndim, 2, image_size=size, name="layer", **INIT
    )
    images = values(2, 2, *size)
    output = applied(layer, images)
    activations = np.tanh(by_scipy(layer.convolution.convolution, images))
    blocks = activations.reshape(2, 3, *(2, 2) * ndim)
    np.testing.assert_allclose(output, blocks.max(axis=(3, 5, 7)[:ndim]))
    assert layer.get_dim("output") == output.shape[1:]
    assert type(layer.convolution) is module.ConvolutionalActivation
    assert get_conv_activation(layer) is get_conv_activation(layer.convolution, module) is tanh
    np.testing.assert_array_equal(applied(pickle.loads(pickle.dumps(layer)), images), output)

    model = Model(layer.apply(pt.tensor(shape=images.shape)))
    assert set(model.get_parameter_dict()) == {
        "/layer/layer_convolution/convolutional.W",
        "/layer/layer_convolution/convolutional.b",
    }
    assert [x.type.shape for x in find(model, "/layer/layer_pooling/output")] == [output.shape]


def test_a_layer_hands_down_its_steps():
    layer = conv.ConvolutionalLayer(Tanh(), 3, 4, 3, conv_step=(2, 1), pooling_step=(1, 2))
    sequence = conv.ConvolutionalSequence([layer], 1, image_size=(9, 9), **INIT)
    assert applied(sequence, values(1, 1, 9, 9)).shape[1:] == layer.get_dim("output") == (4, 2, 3)


def test_the_helpers():
    assert get_convolution_classes() == (conv.Convolutional, conv3d.Convolutional)
    with pytest.raises(TypeError, match=r"/linear is a Linear.*Pass a ConvolutionalActivation"):
        get_conv_activation(Linear())


@pytest.mark.parametrize("batch_size", [0, 2])
def test_the_flattener_keeps_the_batch_axis(batch_size):
    volumes = values(batch_size, 3, 2, 2, 2)
    expected = volumes.reshape(batch_size, 24)
    np.testing.assert_array_equal(applied(conv.Flattener(), volumes), expected, strict=True)


def test_float32_stays(float32):
    layers = [conv.Convolutional(2, 1), conv.AveragePooling(2), conv.ConvolutionalTranspose(2, 1)]
    output = conv.ConvolutionalSequence(layers, 1).apply(pt.tensor4())
    gradients = grad(output.sum(), Model(output).parameters)
    assert [x.dtype for x in (output, *gradients)] == ["float32"] * 5


@pytest.mark.parametrize(
    ("brick", "message"),
    [
        (conv.Convolutional((2, 2), 1, 3, tied_biases=False), "Give image_size"),
        (conv.Convolutional((2, 2), 1, 2), "set num_channels"),
        (conv.Convolutional((5, 5), 1, 3, image_size=(4, 4)), "does not fit"),
        (conv.Convolutional((2, 2, 2), 1, 3), r"filter_size is \(2, 2, 2\)"),
        (conv.Convolutional((2, 2), 1, 3, image_size=(3, 4, 4)), r"image_size is \(3, 4, 4\)"),
        (conv.Convolutional((2, 2), 1, 3, step=(0, 1)), r"step is \(0, 1\)"),
        (conv.Convolutional((2, 2), 1, 3, border_mode="same"), "Choose 'valid'"),
        (conv3d.Convolutional((2, 2, 2), 1, 3), "takes 5 axes"),
        (conv.ConvolutionalTranspose((2, 2), 1, 3, unused_edge=(1, 1)), "smaller than the step"),
        (conv.ConvolutionalTranspose((2, 2), 1, 3, (9, 9)), "make the channels and the sizes"),
        (conv.ConvolutionalTranspose((2, 2), 1, 3, border_mode=3), "Use less padding"),
        (conv.MaxPooling((2, 2), padding=(1, 1), ignore_border=False), "ignore_border=True"),
        (conv.MaxPooling(), "without pooling_size"),
    ],
)
def test_an_error_names_the_brick_and_the_way_out(brick, message):
    with pytest.raises(ValueError, match=f"^/{brick.name}[: ].*{message}"):
        brick.apply(pt.tensor(shape=(None, 3, 4, 4)))


def test_a_layer_of_unknown_output_is_refused():
    with pytest.raises(TypeError, match="/convolutionalsequence/flattener has no num_output"):
        conv.ConvolutionalSequence([conv.Flattener()], 1).allocate()
