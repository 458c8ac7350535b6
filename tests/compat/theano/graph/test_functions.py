"""Settings, modes, compiling, loops and graphs."""

import pickle
import subprocess
import sys

import numpy as np
import pytensor
import pytest
import theano
from numpy.testing import assert_allclose
from theano import tensor as T
from theano.compile.nanguardmode import NanGuardMode
from theano.gof import graph
from theano.ifelse import ifelse


def test_settings_are_remembered_and_restored():
    flags = {"compute_test_value": "raise", "scan.allow_gc": True, "device": "gpu0"}
    with theano.change_flags(flags, floatX="float32", profile=True, optimizer="None"):
        assert theano.config.scan.allow_gc and theano.config.device == "gpu0"
        assert pytensor.config.floatX == "float32" and not pytensor.config.profile
        x = T.vector()
        x.tag.test_value = np.ones(2, "float32")
        assert theano.gof.op.get_test_value(2 * x).tolist() == [2, 2]
    assert (theano.config.compute_test_value, theano.config.floatX) == ("off", "float64")
    assert theano.config.dnn.conv.algo_fwd == "small"
    with pytest.raises(ValueError, match="compute_test_value"):
        theano.config.compute_test_value = "sometimes"
    assert not hasattr(theano.config, "no_such_setting")


MODES = {
    "run": "FAST_RUN",
    "compile": "FAST_COMPILE",
    "debug": "DebugMode",
    "guard": "NanGuardMode",
    "default": theano.compile.get_default_mode().excluding("fusion").including("gpu"),
    "python": theano.Mode(linker="py", optimizer=None),
    "monitor": theano.compile.MonitorMode(),
}


@pytest.mark.parametrize("name", MODES)
def test_each_mode_computes(name):
    x = T.vector()
    totals, _ = theano.scan(lambda item, total: total + item, x, T.zeros(()))
    f = theano.function([x], T.grad(totals.sum(), x), mode=MODES[name])
    assert f([5, 6, 7]).tolist() == [3, 2, 1]


def test_nan_guard_mode_checks_what_it_is_asked_to():
    x = T.vector()
    f = theano.function([x], T.log(x), mode=NanGuardMode(True, False, False))
    assert f([0])[0] == -np.inf
    with pytest.raises(AssertionError, match="NaN"):
        f([-1])


def test_monitor_mode_sees_results():
    x, seen = T.vector(), []
    mode = theano.compile.MonitorMode(post_func=lambda i, node, fn: seen.append(fn.outputs[0][0]))
    theano.function([x], T.exp(x), mode=mode)([0])
    assert_allclose(seen, [[1]])


def test_default_values_and_dictionaries(backend):
    x, y = T.fscalar("x"), T.fscalar("y")
    inputs, outputs = [x, theano.Param(y, default=2)], {"sum": x + y, "product": x * y}
    f = theano.function(inputs, outputs, allow_input_downcast=True)
    assert f(np.float64(3)) == {"sum": 5, "product": 6}
    assert f(3, y=4) == {"sum": 7, "product": 12}
    with pytest.raises(TypeError, match="list"):
        theano.function(x, x)


def test_default_updates():
    count, noise = theano.shared(0), theano.shared(0.0)
    count.default_update = count + 1
    noise.default_update = T.shared_randomstreams.RandomStreams(1).uniform()
    step = theano.function([], [count, noise])
    counts, draws = zip(step(), step(), step(), strict=True)
    assert counts == (0, 1, 2) and len(set(map(float, draws))) == 3
    for held in True, [count]:
        theano.function([], count, no_default_updates=held)()
        assert count.get_value(return_internal_type=True) == 3


def test_short_forms_of_scan():
    x = T.vector()
    results = [
        theano.map(lambda item: item**2, x, go_backwards=True),
        theano.foldl(lambda item, total: 10 * total + item, x, T.zeros(())),
        theano.foldr(lambda item, total: 10 * total + item, x, T.zeros(())),
        theano.scan(lambda item: (item, theano.scan_module.until(item > 1)), x),
    ]
    found = theano.function([x], [result for result, _ in results])([1, 2, 3])
    assert [value.tolist() for value in found] == [[9, 4, 1], 123, 321, [1, 2]]


def test_updates_add_up():
    a, b = theano.shared(0), theano.shared(0)
    _, updates = theano.scan(lambda: {a: a + 1}, n_steps=3)
    theano.function([], [], updates=[(b, b - 1)] + updates)()  # noqa: RUF005
    assert (a.get_value(), b.get_value()) == (3, -1)
    with pytest.raises(KeyError):
        updates + {a: a}
    with pytest.raises(TypeError):
        updates[T.scalar()] = a


@pytest.mark.parametrize("backend", ["numpy", "numba", "jax"], indirect=True)
@pytest.mark.parametrize("free", [False, True])
def test_a_state_of_one_row(backend, free):
    x, w = T.tensor3(), theano.shared(np.eye(2))
    first = T.unbroadcast(T.alloc(0.0, 1, 2), 0) if free else T.zeros((1, 2))
    states, _ = theano.scan(lambda item, h: T.dot(h, w) + item, x, first.astype("float64"))
    last, slope = theano.function([x], [states[-1], T.grad(states[-1].sum(), w)])(
        np.ones((3, 1, 2))
    )
    assert (last.tolist(), slope.tolist()) == ([[3, 3]], [[3, 3], [3, 3]])


def test_branches_and_updates_need_not_know_the_same_sizes():
    flag, w = T.iscalar(), theano.shared(np.ones((2, 2)))
    f = theano.function([flag], [], updates={w: ifelse(flag, T.zeros((1, 3)), w)})
    f(0)
    f(1)
    assert w.get_value().shape == (1, 3)


def test_clone_replaces_at_once_and_inside_loops():
    x, y = T.vector(), T.vector()
    values = {x: [1.0, 2.0], y: [10.0, 30.0]}
    assert theano.clone(x - 2 * y, {x: y, y: x}).eval(values).tolist() == [8, 26]
    scaled, _ = theano.map(lambda item: item * y.sum(), x)
    assert theano.clone([scaled], [(y, y + 1)])[0].eval(values).tolist() == [42, 84]
    fixed = T.zeros((3,))
    assert theano.clone(fixed + 1, {fixed: x}).eval({x: [1.0]}).tolist() == [2]
    with pytest.raises(TypeError):
        theano.clone(x + 1, {x: T.matrix()})


def test_walks_give_lists():
    x, y = T.vectors("xy")
    product = x * y
    total = product + x
    assert graph.inputs([total]) == [x, y]
    assert graph.ancestors([total], [product]) == [total, product, x]
    assert graph.io_toposort([x, y], [total]) == [product.owner, total.owner]
    assert isinstance(total.owner.op, theano.Op) and not isinstance(total, theano.gof.Op)


def test_derivatives():
    x, v = T.vector(), T.vector()
    cost, at = (x**3).sum(), np.array([1.0, 2.0])
    outputs = [T.hessian(cost, x), T.jacobian(x**2, x), T.Rop(x**2, x, v), T.Lop(x**2, x, v)]
    outputs.append(T.grad((theano.gradient.consider_constant(x) * x).sum(), x))
    expected = [np.diag(6 * at), np.diag(2 * at), 6 * at, 6 * at, at]
    for found, wanted in zip(theano.function([x, v], outputs)(at, [3, 3]), expected, strict=True):
        assert_allclose(found, wanted)


def test_graphs_load_in_another_process(tmp_path):
    x = T.TensorType("float64", (1, 0))("x")
    double = theano.as_op([T.dmatrix], [T.dmatrix])(lambda value: 2 * value)
    stream = theano.sandbox.rng_mrg.MRG_RandomStreams(1)
    y = double(T.unbroadcast(x, 0)) * (x > 0) * stream.binomial(x.shape, p=1)
    f = theano.function([x], {"y": y})
    (tmp_path / "saved").write_bytes(pickle.dumps((x, y, stream, f, theano.OrderedUpdates())))
    code = """
import pickle, brickutils.compat
brickutils.compat.install()
x, y, _, f, _ = pickle.load(open("saved", "rb"))
print(y.eval({x: [[-1.0, 2.0]]}).sum(), f([[3.0]])["y"].sum())
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "4.0 6.0\n", done.stderr
