"""Convolution and pooling, against plain loops and finite differences."""

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import function, grad, scan
from brickutils.engine.convolution import (
    ConvolutionFilterGradient,
    ConvolutionOp,
    convolve,
    convolve_transposed,
)
from brickutils.engine.pooling import MODES, Pool, PoolingOp, Unpool, pool


def symbols(*arrays):
    return [pt.tensor(dtype=array.dtype, shape=(None,) * array.ndim) for array in arrays]


def draw(rng, low, high, ndim):
    return tuple(rng.integers(low, high, size=ndim, endpoint=True).tolist())


def convolved(images, filters, border_mode, subsample, filter_flip):
    window = np.array(filters.shape[2:])
    named = {"valid": 0 * window, "half": window // 2, "full": window - 1}
    padding = named.get(border_mode, border_mode)
    padded = np.pad(images, [(0, 0), (0, 0), *((pad, pad) for pad in padding)])
    counts = (padded.shape[2:] - window) // subsample + 1
    maps = np.zeros((len(images), len(filters), *counts))
    for place in np.ndindex(*counts):
        for offset in np.ndindex(*window):
            pixel = np.multiply(place, subsample) + offset
            tap = window - 1 - offset if filter_flip else offset
            maps[..., *place] += padded[..., *pixel] @ filters[..., *tap].T
    return maps


def pooled(images, window, step, padding, mode, ignore_border):
    ndim, spans = len(window), []
    for n, k, stride, pad in zip(images.shape[-ndim:], window, step, padding, strict=True):
        starts = list(range(-pad, n + pad - k + 1, stride))
        following = starts[-1] + stride if starts else 0
        if not ignore_border and following < n and (not starts or starts[-1] + k < n):
            starts.append(following)
        spans.append([slice(max(start, 0), start + k) for start in starts])
    result = np.zeros((*images.shape[:-ndim], *map(len, spans)))
    for place in np.ndindex(result.shape[-ndim:]):
        patch = images[..., *(span[i] for span, i in zip(spans, place, strict=True))]
        if mode == "average_inc_pad" and ignore_border:
            patch, reduce = patch / np.prod(window), np.sum
        else:
            reduce = {"max": np.max, "sum": np.sum}.get(mode, np.mean)
        result[..., *place] = reduce(patch, axis=tuple(range(-ndim, 0)))
    return result


def convolution_case(seed, ndim):
    rng = np.random.default_rng([seed, ndim])
    window = draw(rng, 1, 3, ndim)
    batch, channels, filters = draw(rng, 1, 3, 3)
    size = np.add(window, draw(rng, 0, 4, ndim))
    settings = {
        "border_mode": ["valid", "half", "full", draw(rng, 0, 3, ndim)][seed % 4],
        "subsample": draw(rng, 1, 3, ndim),
        "filter_flip": seed % 3 != 1,
    }
    arrays = (
        rng.normal(size=(batch, channels, *size)),
        rng.normal(size=(filters, channels, *window)),
    )
    return arrays, settings


def pooling_case(seed, ndim):
    rng = np.random.default_rng([seed, ndim])
    window, whole = draw(rng, 1, 3, ndim), seed % 8 < 4
    size = np.add(window, draw(rng, 0, 4, ndim)) if whole else draw(rng, 1, 7, ndim)
    settings = {
        "window": window,
        "step": draw(rng, 1, 3, ndim),
        "padding": tuple(int(rng.integers(k)) * whole for k in window),
        "mode": MODES[seed % 4],
        "ignore_border": whole,
    }
    return rng.normal(size=(*draw(rng, 1, 3, 2), *size)), settings


def with_derivatives(output, inputs):
    """Return a cost and its gradients, and then a cost of those and its gradients."""
    cost = pt.sin(output).sum()
    first = grad(cost, inputs)
    penalty = sum(pt.sin(gradient).sum() for gradient in first)
    return [cost, *first, penalty, *grad(penalty, inputs)]


def check(build, arrays, expected):
    """Hold the values to ``expected``, and two orders of gradients to finite differences."""
    inputs = symbols(*arrays)
    output = build(*inputs)
    run = function(inputs, [output, *with_derivatives(output, inputs)])
    results = run(*arrays)
    np.testing.assert_allclose(results[0], expected, atol=1e-12, strict=True)
    for i, array in enumerate(arrays):
        direction = np.random.default_rng(i).normal(size=array.shape)
        up, down = (
            run(*arrays[:i], array + epsilon * direction, *arrays[i + 1 :])
            for epsilon in (1e-6, -1e-6)
        )
        for cost in (1, 2 + len(arrays)):
            slope = (results[cost + 1 + i] * direction).sum()
            assert slope == pytest.approx((up[cost] - down[cost]) / 2e-6, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_convolution(seed, ndim):
    arrays, settings = convolution_case(seed, ndim)
    check(lambda x, w: convolve(x, w, **settings), arrays, convolved(*arrays, **settings))


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("seed", range(4, 16))
def test_both_gradients_are_adjoints_of_the_convolution(seed, ndim):
    (images, filters), settings = convolution_case(seed, ndim)
    maps = convolved(images, filters, **settings)
    weights = np.random.default_rng(seed).normal(size=maps.shape)
    output = convolve(images, filters, **settings)
    op = output.owner.op
    filter_gradient = ConvolutionFilterGradient(op.step, op.border_mode, op.flip)
    results = [
        performed(output),
        performed(convolve_transposed(weights, filters, images.shape[2:], **settings)),
        performed(filter_gradient(images, weights, filters.shape[2:])),
    ]
    np.testing.assert_allclose(results[0], maps, atol=1e-12, strict=True)
    total = pytest.approx((maps * weights).sum())
    assert (results[1] * images).sum() == total
    assert (results[2] * filters).sum() == total


def performed(variable):
    """Evaluate a graph of constants without compiling it, and check its static shape."""
    if variable.owner is None:
        return variable.data
    node, storage = variable.owner, [[None]]
    node.op.perform(node, [performed(x) for x in node.inputs], storage)
    assert storage[0][0].shape == variable.type.shape
    return storage[0][0]


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("seed", [0, 2, 3, 4])
def test_pooling(seed, ndim):
    images, settings = pooling_case(seed, ndim)
    check(lambda x: pool(x, **settings), [images], pooled(images, **settings))


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("seed", range(8, 24))
def test_unpooling_is_the_adjoint_of_pooling(seed, ndim):
    images, settings = pooling_case(seed, ndim)
    expected = pooled(images, **settings)
    np.testing.assert_allclose(performed(pool(images, **settings)), expected, strict=True)
    weights = np.random.default_rng(seed).normal(size=expected.shape)
    spread = performed(Unpool(**settings)(images, weights))
    assert (spread * images).sum() == pytest.approx((expected * weights).sum())


def test_a_large_batch_is_unfolded_in_parts(monkeypatch):
    monkeypatch.setattr("brickutils.engine._ops.unfolding._MAX_UNFOLDED", 500)
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(5, 2, 5, 6)), rng.normal(size=(3, 2, 3, 3))
    check(convolve, arrays, convolved(*arrays, "valid", (1, 1), True))


def test_shapes_are_inferred_without_computing():
    images, filters = np.zeros((2, 3, 9, 8)), np.zeros((4, 3, 4, 3))
    x, w = symbols(images, filters)
    maps = convolve(x, w, "half", (2, 1))
    partial = pool(maps, (2, 3), ignore_border=False)
    outputs = [maps, partial, pool(maps, (2, 2), padding=1), *grad(partial.sum(), [x, w])]
    run = function([x, w], [output.shape for output in outputs])
    assert not any(
        isinstance(node.op, ConvolutionOp | PoolingOp) for node in run.maker.fgraph.apply_nodes
    )
    shapes = [tuple(shape) for shape in run(images, filters)]
    assert shapes == [(2, 4, 5, 8), (2, 4, 3, 3), (2, 4, 3, 5), images.shape, filters.shape]


def test_static_shapes_and_dtypes_carry_over():
    x = pt.tensor(dtype="float32", shape=(None, 1, 9, None))
    w = pt.tensor(dtype="float32", shape=(4, 1, 2, 2))
    output = pool(convolve(x, w), (2, 2), mode="average_exc_pad")
    assert output.type == pt.TensorType("float32", (None, 4, 4, None))
    gradients = grad(output.sum(), [x, w])
    assert [gradient.type for gradient in gradients] == [x.type, w.type]
    feed = np.ones((2, 1, 9, 5), "float32"), np.ones((4, 1, 2, 2), "float32")
    assert {a.dtype.name for a in function([x, w], [output, *gradients])(*feed)} == {"float32"}
    assert convolve(pt.ltensor4(), w).dtype == "float32"
    assert convolve(pt.dtensor4(), w).dtype == "float64"


def test_gradients_pass_through_a_loop():
    rng = np.random.default_rng(0)
    frames, filters = rng.normal(size=(3, 2, 1, 5, 5)), rng.normal(size=(2, 1, 2, 2))
    x, w = symbols(frames, filters)
    looped, _ = scan(lambda frame, w: pool(convolve(frame, w), (2, 2)), [x], non_sequences=[w])
    folded = pool(convolve(x.reshape((6, 1, 5, 5)), w), (2, 2))
    gradients = [grad((output**2).sum(), w) for output in (looped, folded)]
    np.testing.assert_allclose(*function([x, w], gradients)(frames, filters))


class TestOnEachBackEnd:
    """Each graph takes seconds for Numba to compile, so each is put to several uses."""

    def test_convolution(self, backend):
        settings = {"border_mode": "half", "subsample": (2, 1), "filter_flip": True}
        x, w, g = pt.dtensor4s("x", "w", "g")
        maps = convolve(x, w, **settings)
        outputs = [maps, *grad(None, [x, w], known_grads={maps: g})]
        run, reference = (function([x, w, g], outputs, backend=b) for b in (backend, "numpy"))
        rng = np.random.default_rng(0)
        for batch in (0, 1, 3, 40):
            images = rng.normal(size=(batch, 2, *draw(rng, 1, 9, 2)))[..., ::-1]
            filters = rng.normal(size=(3, 2, *draw(rng, 1, 4, 2)))
            expected = convolved(images, filters, **settings)
            feed = images, filters, rng.normal(size=expected.shape)
            for got, wanted in zip(run(*feed), [expected, *reference(*feed)[1:]], strict=True):
                np.testing.assert_allclose(got, wanted, atol=1e-11, strict=True)

        images, filters, maps = np.ones((2, 2, 5, 5)), np.ones((3, 2, 3, 3)), np.ones((2, 3, 3, 5))
        for feed, message in [
            ((images[:, :1], filters, maps), "number of channels"),
            ((images, filters, maps[..., :4]), "feature maps do not have the shape"),
            ((images, filters, maps[:1]), "feature maps do not have the shape"),
            ((images, filters, maps[:, :2]), "feature maps do not have the shape"),
            ((images, filters[..., :0], maps), "at least one entry"),
        ]:
            with pytest.raises(ValueError, match=message):
                run(*feed)

    def test_pooling(self, backend):
        x, g = pt.dtensor3s("x", "g")
        settings = ("max", (2, 3), (1, 2), (1, 1), True)
        run = function([x, g], [Pool(*settings)(x, x), Unpool(*settings)(x, g)])
        ones = np.ones((1, 3, 2))

        # The padding never wins, and of tied entries only the first gets the gradient.
        maxima, spread = run(np.full((1, 2, 3), -np.inf), ones)
        assert (maxima == -np.inf).all()
        assert spread.tolist() == [[[2, 2, 0], [1, 1, 0]]]

        maxima, _ = run([[[1, np.nan, 3], [6, 5, 4]]], ones)
        np.testing.assert_array_equal(maxima, [[[np.nan] * 2, [np.nan] * 2, [6, 5]]])
        assert run(np.ones((0, 2, 3)), ones[:0])[0].shape == (0, 3, 2)
        with pytest.raises(ValueError, match="do not have the shape that the images call for"):
            run(np.ones((1, 2, 5)), ones)
        with pytest.raises(ValueError, match="does not fit"):
            run(np.ones((1, 2, 0)), ones)

    def test_volumes(self, backend):
        rng = np.random.default_rng(0)
        volumes, filters = rng.normal(size=(2, 2, 5, 6, 7)), rng.normal(size=(3, 2, 2, 3, 2))
        x, w = symbols(volumes, filters)
        settings = {"border_mode": (1, 0, 2), "subsample": (1, 1, 2), "filter_flip": False}
        averaging = ((3, 2, 2), (2, 3, 2), (0, 0, 0), "average_exc_pad", False)
        maps = convolve(x, w, **settings)
        output = pool(maps, *averaging)
        outputs = [output, Unpool(averaging[3], *averaging[:3], False)(maps, output)]
        run = function([x, w], outputs)
        expected = pooled(convolved(volumes, filters, **settings), *averaging)
        got, spread = run(volumes, filters)
        np.testing.assert_allclose(got, expected, strict=True)
        reference = function([x, w], outputs[1], backend="numpy")
        np.testing.assert_allclose(spread, reference(volumes, filters), strict=True)
        with pytest.raises(ValueError, match="does not fit"):
            run(volumes[:, :, :, :2], filters)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: convolve(x, x, "same"), "Choose 'valid', 'half' or 'full'"),
        (lambda x: convolve(x, x, (1, -1)), "at least 0"),
        (lambda x: convolve(x, x, subsample=(1, 1, 1)), "each of the 2 spatial axes"),
        (lambda x: convolve(x, x[0]), "operands of 4 axes"),
        (lambda x: convolve(x[0, 0], x), "at least 3 axes"),
        (lambda x: convolve(x, np.ones((1, 2, 2, 2))), "number of channels"),
        (lambda x: convolve_transposed(x, np.ones((3, 1, 2, 2)), (9, 9)), r"gives \(None, 3, 8, 8"),
        (lambda x: pool(x, (5, 5)), "does not fit"),
        (lambda x: pool(x, 2), "a size for each axis"),
        (lambda x: pool(x, (2, 2), mode="mean"), "Choose from max"),
        (lambda x: pool(x, (2, 2), padding=2), "smaller than the window"),
        (lambda x: pool(x, (2, 2), padding=1, ignore_border=False), "ignore_border=True"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(pt.tensor(shape=(None, 3, 4, 4)))
