import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import find, function, get_path, grad
from brickutils.bricks import (
    BatchNormalization,
    BatchNormalizedMLP,
    SpatialBatchNormalization,
    Tanh,
)
from brickutils.bricks.conv import Convolutional, ConvolutionalSequence
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.graph import ComputationGraph, batch_normalization


def ready(kind, *args, **kwargs):
    brick = kind(*args, scale_init=IsotropicGaussian(), shift_init=IsotropicGaussian(), **kwargs)
    brick.initialize()
    return brick


def trained_on(brick, data):
    x = pt.tensor(shape=(None,) * data.ndim, dtype=data.dtype)
    with batch_normalization(brick):
        return function([x], brick.apply(x))(data)


def sample(*shape):
    return np.random.default_rng(0).normal(2, 3, shape)


@pytest.mark.parametrize(
    ("kind", "arguments", "shape", "axes", "kept"),
    [
        (BatchNormalization, [3], (5, 3), (0,), (3,)),
        (BatchNormalization, [3], (4, 5, 3), (0, 1), (3,)),
        (BatchNormalization, [(2, 3)], (5, 2, 3), (0,), (2, 3)),
        (BatchNormalization, [(2, 3), (True, False)], (5, 2, 3), (0, 1), (1, 3)),
        (SpatialBatchNormalization, [(2, None, None)], (5, 2, 3, 4), (0, 2, 3), (2, 1, 1)),
        (SpatialBatchNormalization, [(1, 3, 4, 2)], (5, 1, 3, 4, 2), (0, 2, 3, 4), (1, 1, 1, 1)),
    ],
)
def test_training_mode_uses_the_batch(kind, arguments, shape, axes, kept):
    brick, data = ready(kind, *arguments, epsilon=0.1), sample(*shape)
    mean, variance = data.mean(axes, keepdims=True), data.var(axes, keepdims=True)
    scale, shift = brick.scale.get_value(), brick.shift.get_value()
    assert scale.shape == brick.population_stdev.get_value().shape == kept
    expected = scale * (data - mean) / np.sqrt(variance + 0.1) + shift
    np.testing.assert_allclose(trained_on(brick, data), expected)


def test_inference_mode_uses_the_population_even_after_an_error_in_training_mode():
    brick, x, data = ready(BatchNormalization, 2), pt.matrix(), sample(3, 2)
    brick.population_mean.set_value([1.0, -1.0])
    brick.population_stdev.set_value([2.0, 4.0])
    with pytest.raises(KeyError), batch_normalization(brick):
        raise KeyError
    expected = (data - [1, -1]) / [2, 4] * brick.scale.get_value() + brick.shift.get_value()
    np.testing.assert_allclose(function([x], brick.apply(x))(data), expected)


def test_mean_only_neither_divides_nor_scales():
    brick, data = ready(BatchNormalization, 2, mean_only=True), sample(4, 2)
    assert list(brick.parameters) == [brick.shift]
    expected = data - data.mean(0) + brick.shift.get_value()
    np.testing.assert_allclose(trained_on(brick, data), expected)


def test_without_learned_parameters_it_standardizes():
    brick = ready(BatchNormalization, 2, learn_scale=False, learn_shift=False, epsilon=0)
    data = sample(4, 2)
    assert not brick.parameters
    np.testing.assert_allclose(trained_on(brick, data), (data - data.mean(0)) / data.std(0))


def test_the_gradient_goes_through_the_statistics():
    brick, x, data = ready(BatchNormalization, 2), pt.matrix(), sample(3, 2)
    with batch_normalization(brick):
        cost = pt.sin(brick.apply(x)).sum()
    compute = function([x], [cost, grad(cost, x)])
    nudges = 1e-6 * np.eye(6).reshape(6, 3, 2)
    slopes = [(compute(data + d)[0] - compute(data - d)[0]) / 2e-6 for d in nudges]
    np.testing.assert_allclose(compute(data)[1].ravel(), slopes, atol=1e-7)


def test_float32_stays_float32(float32):
    brick, x = ready(SpatialBatchNormalization, (2, 3, 3)), pt.tensor4()
    with batch_normalization(brick):
        training = brick.apply(x)
    results = [brick.apply(x), training, grad(training.sum(), x)]
    assert {result.dtype for result in results} == {"float32"}


def test_a_parent_sets_the_channels_and_the_image_size_in_either_order():
    first, second = SpatialBatchNormalization(), SpatialBatchNormalization()
    first.num_channels, first.image_size = 3, (5, 4)
    second.image_size, second.num_channels = (5, 4), 3
    for brick in first, second:
        assert brick.get_dim("output") == brick.output_dim == (3, 5, 4)
        assert (brick.num_output_channels, brick.normalization_axes) == (3, (0, 2, 3))


def test_it_takes_its_shape_from_a_convolutional_sequence():
    brick, x, data = SpatialBatchNormalization(), pt.tensor4(), sample(4, 2, 5, 5)
    layers = [Convolutional((2, 2), 3, name="first"), brick, Convolutional((1, 1), 1, name="last")]
    network = ConvolutionalSequence(layers, 2, weights_init=IsotropicGaussian(), use_bias=False)
    network.initialize()
    with batch_normalization(network):
        graph = ComputationGraph(network.apply(x))
    ends = [*find(graph, "**/first/output"), *find(graph, "**/last/input_")]
    before, after = function([x], ends)(data)
    axes = {"axis": (0, 2, 3), "keepdims": True}
    assert layers[2].W.get_value().shape == (1, 3, 1, 1)
    expected = (before - before.mean(**axes)) / np.sqrt(before.var(**axes) + 1e-4)
    np.testing.assert_allclose(after, expected)


def test_the_mlp_has_no_biases_and_hands_down_its_options():
    mlp = BatchNormalizedMLP([Tanh(), None], [4, 3, 2], learn_scale=False, name="mlp")
    mlp.weights_init = Constant(1)
    mlp.initialize()
    parameters = ComputationGraph(mlp.apply(pt.matrix())).parameters
    assert {get_path(p): p.get_value().shape for p in parameters} == {
        "/mlp/linear_0/W": (4, 3),
        "/mlp/batch_norm_activation_0/batchnormalization/batch_norm_shift": (3,),
        "/mlp/linear_1/W": (3, 2),
        "/mlp/batch_norm_activation_1/batchnormalization/batch_norm_shift": (2,),
    }


@pytest.mark.parametrize(
    ("brick", "message"),
    [
        (BatchNormalization(), "/batchnormalization cannot be allocated without input_dim"),
        (BatchNormalization((2, 3), [True]), "/batchnormalization .* one flag for each axis"),
        (BatchNormalization((2, None)), "/batchnormalization .* Give a whole number"),
        (BatchNormalization((2, 3)), "/batchnormalization .* rank 2. Give it a batch"),
        (SpatialBatchNormalization(3), "/spatialbatchnormalization .* use BatchNormalization"),
    ],
)
def test_bad_dimensions_are_explained(brick, message):
    with pytest.raises(ValueError, match=message):
        brick.apply(pt.matrix())
