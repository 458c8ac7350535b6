"""Several draws of one graph: vectorized where that can be, and the same as copies."""

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.gradient import disconnected_grad

from brickutils import function, get_rng, grad, scan
from brickutils.engine._ops.expressions import in_range
from brickutils.engine._ops.replicas import replicated
from brickutils.engine._traversal import nodes_of

TABLE = pt.as_tensor(np.arange(12.0).reshape(4, 3))
VECTORIZED = {
    "broadcast": lambda x: pt.broadcast_to(x, (2, *x.shape)) * x.shape[0],
    "product": lambda x: pt.tanh(x @ TABLE.T) @ TABLE,
    "product of two": lambda x: x @ x.T,
    "vector product": lambda x: TABLE @ x[0],
    "softmax": lambda x: pt.special.log_softmax(x, axis=-1).reshape((-1,)).max(),
    "row by a number": lambda x: TABLE[x.argmax() % 4] * x[0],
    "rows by an array": lambda x: TABLE[x.argmax(axis=1)] * x,
    "own entries": lambda x: x[pt.arange(x.shape[0]), in_range(x.argmax(axis=1), 3, "class")],
    "slices": lambda x: pt.concatenate([x[:, :2], disconnected_grad(x)[:, 1:]], axis=1),
}
COPIED = {
    "loop": lambda x: scan(lambda row, total: total * row, x, pt.ones_like(x[0]))[0],
    "columns by an array": lambda x: TABLE[:, x.argmax(axis=1)] * x[0, 0],
}


@pytest.mark.parametrize("name", [*VECTORIZED, *COPIED])
def test_each_replica_is_the_graph_on_its_own_value(name):
    x, stack = pt.matrix("x"), pt.tensor3("stack")
    y = {**VECTORIZED, **COPIED}[name](x)
    (ys,) = replicated([y], 5, each={x: stack})
    values = np.random.default_rng(0).normal(size=(5, 2, 3))
    single = function([x], [y, grad((y**2).sum(), x)])
    found = function([stack], [ys, grad((ys**2).sum(), stack)])(values)
    for whole, parts in zip(found, zip(*map(single, values), strict=True), strict=True):
        np.testing.assert_allclose(whole, parts)
    grows = len(nodes_of(replicated([y], 9, each={x: stack}))) > len(nodes_of([ys]))
    assert grows == (name in COPIED)


@pytest.mark.parametrize("with_loop", [False, True])
def test_draws_are_independent_unless_shared(with_loop):
    rng = get_rng(seed=1)
    common = rng.normal((2,))
    own = rng.normal((2,), avg=common)
    own = scan(lambda x: x + rng.normal(()), own)[0] if with_loop else own
    draw = function([], replicated([common, own], 4, shared=[common]))
    (common, own), (_, later) = draw(), draw()
    assert len(np.unique(common)) == 2
    assert len(np.unique([own, later])) == 16
