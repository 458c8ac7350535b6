import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.special
from pytensor.tensor.elemwise import Elemwise

from brickutils import GradientDescent, function, shared_floatx
from brickutils.algorithms import AdaDelta, Adam, Momentum, RMSProp
from brickutils.engine._backends.numba.kernels.scalars import Fused
from brickutils.engine._backends.numba.program import is_single

rng = np.random.default_rng(0)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-30, 800.0, -800.0, np.inf, -np.inf, np.nan]


def passes(compiled):
    nodes = compiled.maker.fgraph.toposort()
    return [x for x in nodes if isinstance(x.op, Elemwise | Fused) and not is_single(x.outputs[0])]


def real_expressions(x, y):
    z = x + y
    unary = [abs, pt.sqr, pt.sign, pt.sqrt, pt.ceil, pt.floor, pt.round, pt.exp, pt.tanh, pt.log]
    unary += [pt.sigmoid, pt.softplus, pt.log1p, pt.expm1, pt.sin, pt.cos, pt.erf, pt.erfc]
    unary += [pt.isnan, pt.isinf, pt.reciprocal, pt.neg]
    binary = [pt.maximum, pt.minimum, pt.lt, pt.le, pt.gt, pt.ge, pt.eq, pt.neq]
    binary += [pt.true_div, pt.sub, pt.mod]
    others = [pt.clip(z, -1, 1), pt.switch(z, x, y), pt.switch(z > 0, 1, x), abs(z) ** y]
    return [*(f(z) for f in unary), *(f(z, y) for f in binary), *others]


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 2e-6), ("float64", 1e-13)])
def test_each_real_operation_agrees_with_numpy_in_one_pass(agree, dtype, rtol):
    x, y = pt.vector(dtype=dtype), pt.vector(dtype=dtype)
    first, second = (grid.ravel().astype(dtype) for grid in np.meshgrid(SPECIAL, SPECIAL))
    fast = agree({x: first, y: second}, real_expressions(x, y), rtol, atol=1e-37)
    assert len(passes(fast)) <= 2


def test_single_entries_agree_with_numpy():
    x, y = pt.scalar(), pt.scalar()
    fast, plain = (function([x, y], real_expressions(x, y), backend=b) for b in ("numba", "numpy"))
    for first in SPECIAL:
        for second in SPECIAL:
            np.testing.assert_allclose(fast(first, second), plain(first, second), 1e-13)


def test_integers_wrap_and_divide_as_in_numpy(agree):
    x, y = pt.bvector(), pt.bvector()
    z = x + y
    outputs = [z // y, z % y, z * y, z & y, z | y, z ^ y, ~z, ~(z > 0), z / y, abs(z)]
    outputs += [z.astype("uint8"), z.astype("bool"), pt.maximum(z, y), z * np.float32(0.5)]
    agree({x: np.int8([100, -100, 7, -7, 0, 5]), y: np.int8([100, -29, -2, 2, 3, 0])}, outputs)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exp_tanh_and_sigmoid_are_right_to_a_few_units_in_the_last_place(dtype):
    x = pt.vector(dtype=dtype)
    reach = 1.1 * np.log(np.finfo(dtype).max)
    tiny = np.geomspace(1e-30, 1, 2000)
    values = np.r_[np.linspace(-reach, reach, 50001), rng.normal(size=50000), tiny, -tiny]
    values = values.astype(dtype)
    compiled = function([x], [pt.exp(2 * x), pt.tanh(2 * x), pt.sigmoid(2 * x)], backend="numba")
    exact = values.astype(np.longdouble)
    with np.errstate(over="ignore", invalid="ignore"):
        expected = [f(exact).astype(dtype) for f in (np.exp, np.tanh, scipy.special.expit)]
        for ours, theirs in zip(compiled(values / 2), expected, strict=True):
            assert ((ours == theirs) | (abs(ours - theirs) <= 4 * np.spacing(abs(theirs)))).all()


@pytest.mark.parametrize("size", [(2, 3, 4, 5), (0, 3, 4, 5), (3, 0, 1, 1), (9, 20, 40, 50)])
def test_operands_broadcast_and_may_be_any_view(agree, two_threads, size):
    patterns = [(0, 0, 0, 0), (1, 0, 1, 1), (0, 1, 0, 0), (1, 1, 1, 1), (1, 1, 1, 0)]
    given = {}
    for pattern in patterns:
        variable = pt.tensor(shape=[1 if one else None for one in pattern])
        given[variable] = rng.normal(size=np.where(pattern, 1, size)[::-1]).T[::-1]
        given[variable].flags.writeable = False
    a, b, c, d, e = given
    agree(given, [pt.tanh(a * b + c) * d - e, (b + c).sum(axis=1)])


@pytest.mark.parametrize("expression", [lambda x, y: x + y, lambda x, y: pt.tanh(x + y) * 2])
@pytest.mark.parametrize("length", [1, 2])
def test_sizes_that_differ_are_refused(expression, length):
    x, y = pt.vector("x"), pt.vector("y")
    with pytest.raises(ValueError, match=rf"(?s)\(3,\).*\({length},\)"):
        function([x, y], expression(x, y), backend="numba")(np.ones(3), np.ones(length))


def test_an_operation_without_a_kernel_is_left_to_numpy(agree):
    x, z = pt.vector(), pt.zvector()
    outputs = [pt.gammaln(x * 2 + 1) * 3 + x, abs(z * 2 + 1) + x]
    agree({x: rng.random(5), z: rng.random(5) + 1j}, outputs)


def test_many_operands_are_fused_without_a_warning(agree):
    given = {pt.vector(): rng.random(3) for _ in range(40)}
    assert len(passes(agree(given, [pt.tanh(sum(given))]))) == 1


@pytest.mark.parametrize("rule", [Adam, AdaDelta, RMSProp, lambda: Momentum(0.1, 0.9)])
def test_a_step_rule_is_one_pass_in_place(rule):
    values = {}
    for backend in ("numpy", "numba"):
        w, x = shared_floatx(np.arange(6.0).reshape(2, 3)), pt.matrix("x", shape=(2, 3))
        algorithm = GradientDescent(parameters=[w], gradients={w: x}, step_rule=rule())
        step = function([x], updates=algorithm.updates, backend=backend)
        arrays = [variable for variable, _ in algorithm.updates if variable.ndim]
        before = [variable.get_value(borrow=True) for variable in arrays]
        for _ in range(3):
            step(np.full((2, 3), 0.5))
        values[backend] = w.get_value()
    np.testing.assert_allclose(values["numba"], values["numpy"], 1e-12)
    assert len(passes(step)) == 1
    after = {id(variable.get_value(borrow=True)) for variable in arrays}
    assert after == set(map(id, before))


def test_a_read_only_shared_value_is_left_alone():
    value = np.ones(3)
    value.flags.writeable = False
    a, b = pytensor.shared(value, borrow=True), pytensor.shared(value, borrow=True)
    function([], updates={a: a * 2 + 1, b: b + 1}, backend="numba")()
    assert (a.get_value().tolist(), b.get_value().tolist()) == ([3] * 3, [2] * 3)
    assert value.tolist() == [1] * 3
