"""Ops that are written in the old style."""

import cloudpickle
import numpy as np
import pytest
import theano
from numpy.testing import assert_allclose
from theano import tensor as T

pytestmark = pytest.mark.parametrize("backend", ["numpy", "numba", "jax"], indirect=True)


class Twice(theano.Op):
    """Repeats a vector, and declares the result to be of its type, as was the custom."""

    def __eq__(self, other):
        return type(self) is type(other)

    def make_node(self, x):
        x = T.as_tensor_variable(x)
        return theano.Apply(self, [x], [x.type()])

    def perform(self, node, inputs, output_storage):
        output_storage[0][0] = np.tile(inputs[0], 2)

    def infer_shape(self, node, shapes):
        return [(2 * shapes[0][0],)]

    def grad(self, inputs, output_grads):
        return [output_grads[0].reshape((2, -1)).sum(axis=0)]

    def R_op(self, inputs, eval_points):
        return [self(eval_points[0])]

    def do_constant_folding(self, node):
        return False

    def c_code(self, node, name, inputs, outputs, sub):
        return "#error"


class Rounding(theano.scalar.UnaryScalarOp):
    def impl(self, x):
        return np.floor(x + 0.5)

    def grad(self, inputs, output_grads):
        return [output_grads[0]]

    def c_code(self, node, name, inputs, outputs, sub):
        return "#error"


def test_an_op(backend):
    x = T.vector()
    y = Twice()(x)
    outputs = [y, y.shape, T.grad((y**2).sum(), x), T.Rop(y, x, 3 * x), Twice()(T.ones((2,))).shape]
    outputs.append(Twice()(np.array([7.0])[[0, 0]]))
    found = [value.tolist() for value in theano.function([x], outputs)([1, 2])]
    assert found == [[1, 2, 1, 2], [4], [4, 8], [3, 6, 3, 6], [4], [7] * 4]
    theano.gradient.verify_grad(Twice(), [np.ones(3)], rng=np.random.RandomState(0))


def test_a_local_op_pickles_and_runs_in_a_loop(backend):
    class Total(theano.gof.Op):
        __props__ = ()
        itypes, otypes = [T.dvector], [T.dscalar]

        def perform(self, node, inputs, outputs):
            outputs[0][0] = inputs[0].sum()

        def grad(self, inputs, output_grads):
            return [T.ones_like(inputs[0]) * output_grads[0]]

    x = T.matrix()
    totals, _ = theano.map(cloudpickle.loads(cloudpickle.dumps(Total())), x)
    found = theano.function([x], [totals, T.grad((totals**2).sum(), x)])([[1, 2], [3, 4]])
    assert [value.tolist() for value in found] == [[3, 7], [[6, 6], [14, 14]]]


def test_as_op(backend):
    @theano.compile.ops.as_op([T.dvector], [T.dvector], lambda node, shapes: shapes)
    def ordered(x):
        return np.sort(x)

    x = T.vector()
    assert (ordered(x) + 1).eval({x: [2, 1]}).tolist() == [2, 3]


def test_a_scalar_op(backend):
    rounded = T.Elemwise(Rounding(theano.scalar.upgrade_to_float, name="rounded"))
    x = T.fvector()
    y = rounded(2 * x) * x
    value, slope = theano.function([x], [y, T.grad(y.sum(), x)])(np.float32([0.3, 1.1]))
    assert_allclose([value, slope], [[0.3, 2.2], [1.6, 4.2]], 1e-6)
    assert (y.dtype, rounded(T.lvector()).dtype) == ("float32", "float64")


def test_identities_with_a_gradient_of_their_own(backend):
    seen = []

    class Reversal(theano.compile.ViewOp):
        def grad(self, args, g_outs):
            return [-g_outs[0]]

    class Watched(Reversal):
        def perform(self, node, inputs, outputs):
            seen.append(inputs[0].tolist())
            outputs[0][0] = inputs[0]

    class Halving(theano.gradient.ZeroGrad):
        def grad(self, args, g_outs):
            return [g_outs[0] / 2]

    x = T.vector()
    guided = theano.OpFromGraph([x], [x + 0])
    guided.grad = lambda inputs, grads: [2 * grads[0]]
    tripled = theano.OpFromGraph([x], [x + 0], grad_overrides=lambda inputs, grads: [3 * grads[0]])
    ops = [Reversal(), Watched(), guided, tripled, theano.OpFromGraph([x], [x + 0]), Halving()]
    slopes = theano.function([x], [T.grad((op(x) ** 2).sum(), x) for op in ops])([1])
    assert (np.ravel(slopes).tolist(), seen) == ([-2, -2, 4, 6, 2, 1], [[1]])
