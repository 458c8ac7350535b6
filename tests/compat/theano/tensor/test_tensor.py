"""``theano.tensor`` and the methods of its variables, against NumPy."""

import numpy as np
import pytest
import theano
from numpy.testing import assert_allclose
from theano import tensor as T

A = np.random.default_rng(0).normal(size=(2, 3, 3))
SPD = A[0] @ A[0].T + np.eye(3)
CASES = {
    "stack of arguments": (lambda x: T.stack(x[0], x[1]), A),
    "stack on an axis": (lambda x: T.stack([x[0], x[1]], 2), np.stack(A, 2)),
    "flatten": (lambda x: T.flatten(x, outdim=2), A.reshape(2, 9)),
    "reshape": (lambda x: x.reshape(x.shape[::-1], 3), A.reshape(3, 3, 2)),
    "mean": (lambda x: T.mean(x, 1, None, False, True), A.mean(1, keepdims=True)),
    "tile": (lambda x: T.tile(x[0], T.as_tensor([2]), ndim=3), np.tile(A[0], (1, 1, 2))),
    "split": (lambda x: T.split(x, [1, 2], 2, 1)[1], A[:, 1:]),
    "batched vectors": (lambda x: T.batched_dot(x[0], x[1]), (A[0] * A[1]).sum(1)),
    "batched scalars": (lambda x: T.batched_dot(x[:, 0, 0], x), A[:, :1, :1] * A),
    "batched matrices": (lambda x: T.batched_dot(x, x[:, 0]), np.einsum("bij,bj->bi", A, A[:, 0])),
    "dot": (lambda x: theano.dot(x, x), np.dot(A, A)),
    "variance": (lambda x: T.var(x, axis=[0, 1]), A.var((0, 1))),
    "inverse": (lambda x: T.nlinalg.matrix_inverse(x[0]), np.linalg.inv(A[0])),
    "qr": (lambda x: T.nlinalg.qr(x[0, :, :2])[0], np.linalg.qr(A[0, :, :2])[0]),
    "cholesky": (
        lambda x: T.slinalg.cholesky(x[0].dot(x[0].T) + T.eye(3)),
        np.linalg.cholesky(SPD),
    ),
    "assertion": (lambda x: T.opt.Assert("unreal")(x, T.all(T.eq(x, x))), A),
    "transfer": (lambda x: x.transfer("gpu"), A),
}


@pytest.mark.parametrize("name", CASES)
def test_function(name):
    x, (build, expected) = T.tensor3(), CASES[name]
    assert_allclose(build(x).eval({x: A}), expected, strict=True)


def test_variables_are_true_but_for_comparisons():
    x = T.matrix()
    assert x and x.sum() and T.lt(x, 0) and T.constant(0) and theano.shared(0)
    with pytest.raises(TypeError):
        bool(x < 0)


def test_pytensor_itself_still_gets_no_truth_value():
    with pytest.raises(TypeError):
        eval("bool(x)", {"__name__": "pytensor.tensor.rewriting", "x": T.matrix()})


def test_types_take_patterns():
    x = T.TensorType("int8", [0, 1])()
    assert (x.broadcastable, x.type.shape) == ((False, True), (None, 1))
    assert isinstance(T.matrix().type, T.TensorType) and not isinstance(x, T.TensorType)
    assert T.tensor("int8", (False, True)).type == x.type == T.col("x", "int8").type
    assert T.TensorType(dtype="float32", broadcastable=(False,) * 5) == T.ftensor5
    assert isinstance(theano.shared(np.ones(1), borrow=True), T.sharedvar.TensorSharedVariable)


def test_broadcast_patterns_and_their_gradients():
    row = theano.shared(np.ones((1, 2)), broadcastable=(True, False))
    free = T.unbroadcast(row, 0)
    slope = T.grad((T.addbroadcast(free, 0) * np.ones((3, 2))).sum(), row)
    assert (free.broadcastable, slope.broadcastable) == ((False, False), (True, False))
    assert slope.eval().tolist() == [[3, 3]]
    with pytest.raises(ValueError):
        T.addbroadcast(row, 2)


def test_sparse_product():
    import scipy.sparse

    x = theano.sparse.csr_matrix("x")
    product = theano.sparse.structured_dot(x, T.constant(A[0])).eval(
        {x: scipy.sparse.csr_matrix(A[1])}
    )
    assert_allclose(product, A[1] @ A[0])


def test_numbers_take_the_narrowest_dtype(float32):
    x, pixels = T.vector(), T.TensorType("uint8", [False])()
    results = [(1 - (x > 0)) * x, x * T.sqrt(2), T.constant(1) * x, T.alloc(0, 2) + x]
    assert {result.dtype for result in results} == {"float32"}
    assert (pixels - 128).eval({pixels: np.uint8([0])}).tolist() == [-128]
    with pytest.raises(TypeError):
        T.as_tensor_variable(None)


def test_comparisons_can_be_negated_and_subtracted():
    x = theano.shared(np.array([-2.0, 0.0, 2.0]))
    assert T.stack((x > 0) - (x < 0), -(x > 0)).eval().tolist() == [[-1, 0, 1], [0, 0, -1]]


@pytest.mark.parametrize("backend", ["numpy", "jax"], indirect=True)
def test_sorting(backend):
    x = T.tensor3()
    found = theano.function([x], [T.sort(x, 1), x.argsort()])(A)
    assert_allclose(found, [np.sort(A, 1), A.argsort()])


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_the_axis_of_an_extremum_may_be_symbolic(name):
    value = np.random.default_rng(0).random((2, 3, 4))
    x, axis, expected = T.tensor3(), T.iscalar(), getattr(np, name)
    results = [getattr(T, name)(x, axis), getattr(x, name)(axis=axis, keepdims=True)]
    results += [getattr(x[0, 0], name)(axis * 0), getattr(x, name)(T.constant(1), keepdims=True)]
    assert results[-1].broadcastable == (False, True, False)
    compute = theano.function([x, axis], results)
    for i in range(-3, 3):
        wanted = [expected(value, i), expected(value, i, keepdims=True), expected(value[0, 0])]
        np.testing.assert_equal(compute(value, i), [*wanted, expected(value, 1, keepdims=True)])
    with pytest.raises(ValueError, match="out of range"):
        compute(value, 3)


def test_several_axes_of_a_maximum_must_be_constant():
    x = T.constant(np.arange(8.0).reshape(2, 2, 2))
    for axes in T.constant([0, 2]), (T.constant(0), 2):
        assert [y.eval().tolist() for y in T.max_and_argmax(x, axes)] == [[5, 7], [3, 3]]
    for axes in T.ivector(), [T.iscalar(), 1], T.scalar():
        with pytest.raises(TypeError, match="constant"):
            x.max(axes)


@pytest.mark.parametrize(
    ("axes", "formula"),
    [
        (1, "nijk,nkJl->nijJl"),
        ([[2], [2]], "nijk,nKjl->nikKl"),
        ([[3, -2], [1, 2]], "nijk,nkjl->nil"),
    ],
)
def test_a_tensordot_is_made_of_any_dot(axes, formula):
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 3, 4, 5)), rng.random((2, 5, 4, 1))
    expected, contract = np.einsum(formula, a, b), T.basic._tensordot_as_dot
    batched_dot = theano.sandbox.cuda.blas.batched_dot
    lower = axes if axes == 1 else [[i - (i > 0) for i in group] for group in axes]
    results = [
        contract(a, b, axes, dot=batched_dot, batched=True),
        contract(a, b, axes, dot=lambda x, y: -batched_dot(x, y), batched=True),
        contract(a[0], b[0], lower, dot=T.dot, batched=False),
        contract(a[0], b[0], lower, dot=lambda x, y: -T.dot(x, y), batched=False),
    ]
    wanted = [expected, -expected, expected[0], -expected[0]]
    for found, value in zip(theano.function([], results)(), wanted, strict=True):
        np.testing.assert_allclose(found, value, strict=True)


def test_tensor_shows_the_packages_that_it_imported():
    assert isinstance(theano.shared(1.0), T.compile.sharedvalue.SharedVariable)
    assert T.gof is theano.gof
