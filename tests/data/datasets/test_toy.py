"""The synthetic datasets, against their points worked out one by one."""

import cmath

import numpy as np
import pytest

from brickutils.data import Spiral, SwissRoll


@pytest.mark.parametrize("seed", [None, 0, 7])
def test_the_points_of_a_spiral(seed):
    rng = np.random.RandomState(1 if seed is None else seed)
    positions, labels, noise = 2.5 * rng.rand(20), rng.randint(0, 3, 20), rng.randn(20, 2)
    points = [
        cmath.rect((2 * position + 1) / 3, cmath.tau * (position + label / 3))
        for position, label in zip(positions, labels, strict=True)
    ]
    features, position, label = Spiral(20, 3, 2.5, 0.1, seed=seed).get_data(None, slice(None))
    assert features.dtype == "float32"
    np.testing.assert_allclose(features, [[z.imag, z.real] for z in points] + 0.1 * noise, 1e-6)
    np.testing.assert_allclose(position, positions)
    np.testing.assert_array_equal(label, labels)


@pytest.mark.parametrize("seed", [None, 0, 7])
def test_the_points_of_a_swiss_roll(seed):
    rng = np.random.RandomState(1 if seed is None else seed)
    along, across, noise = rng.rand(20), 2 * rng.rand(20) - 1, rng.randn(20, 3)
    points = np.array([cmath.rect((1 + 2 * p) / 3, 1.5 * np.pi * (1 + 2 * p)) for p in along])
    features, position = SwissRoll(20, 0.1, seed=seed).get_data(None, slice(None))
    assert features.dtype == position.dtype == "float32"
    np.testing.assert_allclose(
        features, np.c_[points.real, points.imag, across] + 0.1 * noise, 1e-6
    )
    np.testing.assert_allclose(position, np.c_[along, across], 1e-6)
