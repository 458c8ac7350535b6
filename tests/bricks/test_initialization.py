import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brickutils import shared_floatx
from brickutils.bricks import Linear
from brickutils.bricks.initialization import (
    Constant,
    Glorot,
    He,
    Identity,
    IsotropicGaussian,
    Orthogonal,
    Sparse,
    SparseND,
    Uniform,
)

SCHEMES = [Constant(1), IsotropicGaussian(), Uniform(width=1), Identity(), Orthogonal(), Glorot()]
SCHEMES += [He(), Sparse(2, Uniform(std=1)), SparseND(1, num_init=2, weights_init=Constant(1))]


def draw(scheme, *shape):
    return scheme.generate(np.random.RandomState(1), shape)


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: type(scheme).__name__)
def test_schemes_give_floatx_and_depend_on_the_seed_alone(float32, scheme):
    variable = shared_floatx(np.zeros((5, 7)))
    scheme.initialize(variable, np.random.RandomState(1))
    assert_array_equal(variable.get_value(), draw(scheme, 5, 7), strict=True)


def test_simple_schemes():
    rng = np.random.RandomState
    assert_array_equal(draw(Constant([1, 2]), 2, 2), [[1, 2], [1, 2]])
    assert_array_equal(draw(Identity(3), 2, 3), [[3, 0, 0], [0, 3, 0]])
    assert_array_equal(draw(IsotropicGaussian(2, 5), 3, 2), rng(1).normal(5, 2, (3, 2)))
    assert_array_equal(draw(Uniform(1, width=4), 3, 2), rng(1).uniform(-1, 3, (3, 2)))
    assert_allclose(draw(Uniform(std=2), 20_000).std(), 2, rtol=0.02)


@pytest.mark.parametrize("shape", [(4, 4), (3, 5), (5, 3), (1, 1)])
def test_orthogonal(shape):
    assert_allclose(np.linalg.svdvals(draw(Orthogonal(2), *shape)), 2)


@pytest.mark.parametrize(("num_init", "count"), [(1, 1), (100, 100), (0.255, 25), (0.29, 29)])
def test_sparse_fills_a_count_or_a_share_of_each_row(num_init, count):
    matrix = draw(Sparse(num_init, Constant(1), Constant(-1)), 6, 100)
    assert ((matrix == 1).sum(axis=1) == count).all() and (abs(matrix) == 1).all()


@pytest.mark.parametrize("num_init", [0, -1, 11, 2.5, 0.05])
def test_sparse_refuses_what_it_cannot_fill(num_init):
    with pytest.raises(ValueError, match="num_init"):
        draw(Sparse(num_init, Constant(1)), 2, 10)


@pytest.mark.parametrize(("axis", "others"), [(0, (1, 2)), (-1, (0, 1)), ((2, 0), 1)])
def test_sparse_nd(axis, others):
    array = draw(SparseND(axis, num_init=2, weights_init=Constant(1)), 3, 4, 5)
    assert array.shape == (3, 4, 5) and (array.sum(axis=others) == 2).all()


@pytest.mark.parametrize("distribution", ["normal", "uniform"])
@pytest.mark.parametrize(
    ("shape", "fan_in", "fan_out"), [((100, 300), 100, 300), ((80, 40, 3, 3), 360, 720)]
)
def test_variances_follow_the_fans(distribution, shape, fan_in, fan_out):
    for kind, variance in [(Glorot, 2 / (fan_in + fan_out)), (He, 2 / fan_in)]:
        values = draw(kind(3, distribution), *shape)
        assert_allclose((values**2).mean(), 9 * variance, rtol=0.03)
        assert (abs(values).max() <= 3 * np.sqrt(3 * variance)) == (distribution == "uniform")


def test_bad_settings():
    for make in (Uniform, lambda: Uniform(width=1, std=1)):
        with pytest.raises(ValueError, match="exactly one"):
            make()
    with pytest.raises(ValueError, match="'cauchy'"):
        He(distribution="cauchy")
    with pytest.raises(ValueError, match=r"(?s)Orthogonal makes matrices.*/linear/b"):
        Linear(2, 2, biases_init=Orthogonal()).initialize()
