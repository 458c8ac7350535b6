"""Convolution by tiles, against plain loops and the definition of an adjoint."""

import numpy as np
import pytest

from brickutils.engine._backends.numba.kernels import convolution, sliding
from brickutils.engine.convolution import convolve
from tests.engine.ops.test_windows import convolved, draw


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("seed", range(16))
def test_all_three_kernels(monkeypatch, two_threads, seed, ndim):
    monkeypatch.setattr(sliding, "_USEFUL", 0)
    rng = np.random.default_rng([seed, ndim])
    window, (batch, channels, count) = draw(rng, 1, 3, ndim), draw(rng, 1, 35, 3)
    size = np.add(window, draw(rng, 0, [300, 18, 4][ndim - 1] // (1 + 3 * (seed % 2)), ndim))
    settings = {
        "border_mode": ["valid", "half", "full", draw(rng, 0, 3, ndim)][seed % 4],
        "subsample": draw(rng, 1, 3 if seed < 4 else 1, ndim),
        "filter_flip": seed % 3 != 1,
    }
    # Small whole numbers, so that every sum is exact.
    images, filters = (
        rng.integers(-3, 4, shape).astype("fd"[seed % 5 == 0])
        for shape in [(batch, channels, *size), (count, channels, *window)]
    )
    op, maps = (
        convolve(images, filters, **settings).owner.op,
        convolved(images, filters, **settings),
    )
    np.testing.assert_array_equal(convolution.convolve(op, images, filters), maps)
    slope = rng.integers(-3, 4, maps.shape).astype(images.dtype)
    of_images = convolution.input_gradient(op, slope, filters, size)
    of_filters = convolution.filter_gradient(op, images, slope, np.array(window))
    for gradient, operand in [(of_images, images), (of_filters, filters)]:
        assert (gradient.shape, gradient.dtype) == (operand.shape, operand.dtype)
        assert (gradient * operand).sum(dtype="float64") == (maps * slope).sum()


def test_empty_operands():
    op = convolve(np.ones((1, 8, 3, 3)), np.ones((8, 8, 3, 3)), "half").owner.op
    for batch, channels, count in [(0, 8, 8), (2, 0, 8), (2, 8, 0)]:
        images, filters = np.ones((batch, channels, 3, 3)), np.ones((count, channels, 3, 3))
        maps, size = convolution.convolve(op, images, filters), np.array([3, 3])
        np.testing.assert_array_equal(maps, np.zeros((batch, count, 3, 3)))
        np.testing.assert_array_equal(
            convolution.input_gradient(op, maps, filters, size), 0 * images
        )
        np.testing.assert_array_equal(
            convolution.filter_gradient(op, images, maps, size), 0 * filters
        )
