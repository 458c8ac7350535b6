"""``theano.tensor.nnet`` and ``signal``, against SciPy and plain loops."""

import numpy as np
import pytest
import scipy.signal
import scipy.special
import theano
from numpy.testing import assert_allclose
from theano import tensor as T
from theano.sandbox.cuda import basic_ops, dnn
from theano.tensor import nnet
from theano.tensor.nnet import abstract_conv, bn, neighbours
from theano.tensor.signal import downsample, pool

from brickutils.bricks import Logistic, Softmax


def values(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def convolved(images, filters, pads=((0, 0), (0, 0)), step=1, dilation=1, groups=1):
    images = np.pad(images, [(0, 0), (0, 0), *pads])
    spread = np.zeros((*filters.shape[:2], *((np.array(filters.shape[2:]) - 1) * dilation + 1)))
    spread[..., ::dilation, ::dilation] = filters
    maps = [
        [
            scipy.signal.convolve(
                np.split(image, groups)[i * groups // len(spread)], w[::-1], "valid"
            )[0]
            for i, w in enumerate(spread)
        ]
        for image in images
    ]
    return np.array(maps)[..., ::step, ::step]


CONVOLUTIONS = {
    "full": ({"border_mode": "full"}, {"pads": [(2, 2), (1, 1)]}),
    "uneven": ({"border_mode": ((2, 0), 1)}, {"pads": [(2, 0), (1, 1)]}),
    "dilated": (
        {"border_mode": "half", "filter_dilation": (2, 2)},
        {"pads": [(2, 2), (1, 1)], "dilation": 2},
    ),
    "grouped": ({"num_groups": 2, "subsample": (2, 2)}, {"groups": 2, "step": 2}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution_and_its_gradients(name):
    settings, plain = CONVOLUTIONS[name]
    x, w = values(2, 2 * plain.get("groups", 1), 6, 5), values(4, 2, 3, 2)
    expected = convolved(x, w, **plain)
    g = values(*expected.shape)
    maps = nnet.conv2d(theano.shared(x), theano.shared(w), x.shape, w.shape, **settings)
    assert_allclose(maps.eval(), expected)
    # Each gradient is the adjoint of a linear map.
    of_x = abstract_conv.conv2d_grad_wrt_inputs(theano.shared(g), w, x.shape, **settings)
    of_w = abstract_conv.conv2d_grad_wrt_weights(theano.shared(x), g, w.shape, **settings)
    assert_allclose([(of_x.eval() * x).sum(), (of_w.eval() * w).sum()], (expected * g).sum())
    shape = abstract_conv.get_conv_output_shape(
        x.shape,
        w.shape,
        settings.get("border_mode", 0),
        settings.get("subsample", (1, 1)),
        settings.get("filter_dilation"),
    )
    assert shape == expected.shape


def test_other_convolutions():
    x, w = values(2, 5, 6), values(3, 2)
    expected = [scipy.signal.convolve2d(image, w, "full") for image in x]
    assert_allclose(T.signal.conv.conv2d(x, w, border_mode="full").eval(), expected)
    x, w = values(1, 1, 6), values(1, 1, 3)
    causal = abstract_conv.causal_conv1d(x, w, w.shape).eval()
    assert_allclose(causal[0, 0], np.convolve(x[0, 0], w[0, 0])[:6])
    x, w = values(1, 4, 1, 4, 4), values(1, 2, 1, 2, 3)
    assert_allclose(nnet.conv3d2d.conv3d(x, w).eval(), scipy.signal.convolve(x, w, "valid"))


def test_the_deconvolution_of_cudnn(backend):
    maps, w, step = T.tensor4(), theano.shared(values(3, 2, 5, 5)), (2, 2)
    sizes = maps.shape[0], w.shape[1], 2 * maps.shape[2], 2 * maps.shape[3]
    empty = basic_ops.gpu_alloc_empty(*sizes)
    desc = dnn.GpuDnnConvDesc(border_mode=(2, 2), subsample=step)(empty.shape, w.shape)
    images = dnn.GpuDnnConvGradI()(w, basic_ops.gpu_contiguous(maps), empty, desc)
    g, x = values(1, 3, 2, 2), values(1, 2, 4, 4)
    expected = convolved(x, w.get_value(), [(2, 2)] * 2, 2)
    assert_allclose(dnn.dnn_conv(x, w, (2, 2), step).eval(), expected)
    assert_allclose((images.eval({maps: g}) * x).sum(), (expected * g).sum())
    assert not dnn.dnn_available() and not theano.sandbox.cuda.cuda_available


def test_bilinear_upsampling_interpolates():
    x = values(1, 1, 1, 3)
    expected = np.interp((np.arange(9) - 1) / 3, np.arange(3), x.ravel())
    assert_allclose(abstract_conv.bilinear_upsampling(x, 3).eval()[0, 0], [expected] * 3)


def test_pooling_in_each_spelling():
    x = np.arange(20).reshape(4, 5)
    kept = [[6, 8, 9], [16, 18, 19]]
    for result in (
        pool.pool_2d(x, ws=(2, 2)),
        downsample.max_pool_2d(x, ds=(2, 2), st=(2, 2)),
        downsample.DownsampleFactorMax((2, 2))(x),
        pool.Pool(ignore_border=False, ndim=2)(x, T.as_tensor([2, 2])),
    ):
        assert result.dtype == "int64" and result.eval().tolist() == kept
    assert pool.Pool.out_shape((7, 4, 5), (2, 2)) == [7, 2, 3]
    assert_allclose(dnn.dnn_pool(x, (4, 4), mode="average_exc_pad").eval(), [[9, 10]])
    sparse = pool.max_pool_2d_same_size(x, (2, 2)).eval()
    assert_allclose(sparse, x * np.isin(x, [6, 8, 16, 18]))


def test_patches():
    x, images = values(2, 2, 4, 6), T.tensor4()
    rows = neighbours.images2neibs(images, (2, 3))
    expected = x.reshape(4, 2, 2, 2, 3).transpose(0, 1, 3, 2, 4).reshape(-1, 6)
    assert_allclose(rows.eval({images: x}), expected)
    assert_allclose(neighbours.neibs2images(rows, (2, 3), images.shape).eval({images: x}), x)
    with pytest.raises(TypeError, match="cover"):
        rows.eval({images: x[..., :5]})


def test_batch_normalization():
    x, gamma, beta, axes = values(4, 2, 3, 3), values(2), np.ones(2), (0, 2, 3)
    outputs = bn.batch_normalization_train(x, gamma, beta, "spatial", 1e-4, 0.5, beta, beta)
    result, mean, inverse, _, running_var = theano.function([], outputs)()
    assert_allclose(inverse, 1 / np.sqrt(x.var(axes) + 1e-4))
    assert_allclose(running_var, 0.5 + 0.5 * x.var(axes, ddof=1))
    assert_allclose(
        result.T.swapaxes(2, 3), (x.T.swapaxes(2, 3) - x.mean(axes)) * inverse * gamma + 1
    )
    assert_allclose(
        bn.batch_normalization_test(x, gamma, beta, mean, x.var(axes), axes).eval(), result
    )


def test_hierarchical_softmax():
    x, w1, b1, w2, b2 = values(2, 4), values(4, 3), values(3), values(3, 4, 2), values(3, 2)
    within = scipy.special.softmax(np.einsum("bi,cio->bco", x, w2) + b2, -1)
    expected = (scipy.special.softmax(x @ w1 + b1, -1)[..., None] * within).reshape(2, 6)
    arguments = x, 2, 5, 3, 2, w1, b1, w2, b2
    assert_allclose(nnet.h_softmax(*arguments).eval(), expected[:, :5])
    assert_allclose(nnet.h_softmax(*arguments, np.array([4, 1])).eval(), expected[[0, 1], [4, 1]])


COSTS = {
    "indices": lambda x: nnet.categorical_crossentropy(nnet.softmax(x), np.array([1])),
    "rows": lambda x: nnet.categorical_crossentropy(nnet.softmax(x), theano.shared(np.eye(2)[1:])),
    "brick": lambda x: nnet.categorical_crossentropy(Softmax().apply(x), np.array([1])),
    "by hand": lambda x: (
        -T.log(nnet.softmax(x))[T.arange(x.shape[0]), theano.shared(np.array([1]))]
    ),
    "binary": lambda x: nnet.binary_crossentropy(nnet.sigmoid(x), theano.shared(np.eye(2)[1:])),
    "binary brick": lambda x: nnet.binary_crossentropy(Logistic().apply(x), np.eye(2)[1:]),
}


@pytest.mark.parametrize("name", COSTS)
def test_saturated_costs_stay_finite(name, backend):
    x = T.matrix()
    cost = COSTS[name](x).sum()
    value, slope = theano.function([x], [cost, T.grad(cost, x)])([[1000, -1000]])
    assert_allclose(value, 2000)
    assert_allclose(slope, [[1, -1]])


def test_float32_stays_float32():
    x = T.fmatrix()
    functions = [nnet.relu, nnet.elu, nnet.selu, nnet.hard_sigmoid, nnet.softsign, nnet.softmax]
    results = [f(x) for f in functions] + [nnet.relu(x, 0.1), nnet.binary_crossentropy(x, x > 0)]
    assert {result.dtype for result in results} == {"float32"}


ERRORS = {
    "softmax rank": (ValueError, lambda x: nnet.softmax(x)),
    "target rank": (TypeError, lambda x: nnet.categorical_crossentropy(x[0, 0], x)),
    "convolution rank": (TypeError, lambda x: nnet.conv2d(x[0], x)),
    "border": (ValueError, lambda x: nnet.conv2d(x, x, border_mode="same")),
    "pooling rank": (NotImplementedError, lambda x: pool.pool_2d(x[0, 0, 0], (2, 2))),
    "padding": (NotImplementedError, lambda x: pool.pool_2d(x, (2, 2), False, pad=(1, 1))),
    "pooling mode": (ValueError, lambda x: pool.pool_2d(x, (2, 2), mode="median")),
    "two windows": (ValueError, lambda x: pool.pool_2d(x, (2, 2), ds=(2, 2))),
    "memory mode": (ValueError, lambda x: bn.batch_normalization(x, 1, 0, 0, 1, "other")),
}


@pytest.mark.parametrize("name", ERRORS)
def test_bad_arguments(name):
    error, call = ERRORS[name]
    with pytest.raises(error):
        call(T.tensor4())


@pytest.mark.parametrize("mode", ["valid", "full"])
def test_the_oldest_convolution_tells_its_shapes(mode):
    from scipy.signal import convolve2d
    from theano.tensor.nnet.conv import ConvOp

    maps = convolve2d(np.ones((8, 7)), np.ones((3, 2)), mode)
    assert ConvOp.getOutputShape((8, 7), (3, 2), (2, 3), mode) == maps[::2, ::3].shape


def test_a_correlation_of_volumes():
    rng = np.random.default_rng(0)
    volume, kernel = rng.random((4, 5, 3)), rng.random((2, 3, 2))
    correlate = theano.sandbox.cuda.blas.GpuCorr3dMM(subsample=(2, 1, 1), pad=(1, 0, 0))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(volume, [(1, 1), (0, 0), (0, 0)]), kernel.shape
    )
    expected = np.tensordot(windows, kernel, 3)[::2]
    assert_allclose(correlate(volume[None, None], kernel[None, None]).eval()[0, 0], expected)
