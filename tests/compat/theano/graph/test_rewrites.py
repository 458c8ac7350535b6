"""A script's rewrites of its own Ops."""

import numpy as np
import pytest
import theano
from numpy.testing import assert_allclose
from theano import gof
from theano import tensor as T
from theano.tensor.opt import register_canonicalize, register_specialize


@pytest.fixture
def Twice():
    class Twice(theano.Op):
        performed = []

        def make_node(self, x):
            assert self._props() == ()
            return theano.Apply(self, [x], [x.type()])

        def perform(self, node, inputs, outputs):
            self.performed.append(True)
            outputs[0][0] = 2 * inputs[0]

        def grad(self, inputs, gradients):
            return [7 * gradients[0]]

    return Twice


def test_a_rewrite_replaces_its_op_after_the_gradient_is_taken(Twice, backend):
    @register_canonicalize
    @register_specialize("fast_compile")
    @gof.local_optimizer([Twice])
    def opened(node):
        return [node.inputs[0] + node.inputs[0]]

    x = T.vector()
    y = Twice()(Twice()(x))
    looped, _ = theano.scan(Twice(), x)
    results = theano.function([x], [y, T.grad(y.sum(), x), looped])(np.array([1, 3], x.dtype))
    assert_allclose(results, [[4, 12], [49, 49], [2, 6]])
    assert not Twice.performed


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda node: False,
        lambda node: node.outputs[0].clients,
        lambda node: [node.inputs[0].sum()],
        lambda node: [type(node.op)()(*node.inputs)],
    ],
)
def test_the_op_runs_where_a_rewrite_gives_nothing_that_fits(Twice, rewrite):
    register_specialize(gof.local_optimizer([Twice])(rewrite))
    x = T.vector()
    assert_allclose(theano.function([x], Twice()(x))(np.array([1, 3], x.dtype)), [2, 6])


def test_a_rewrite_of_one_instance_leaves_the_others(Twice):
    one, other, x = Twice(), Twice(), T.scalar()
    register_specialize(gof.local_optimizer([one])(lambda node: [-node.inputs[0]]))
    assert_allclose(theano.function([x], [one(x), other(x)])(3), [-3, 6])
