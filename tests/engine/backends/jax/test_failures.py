"""Checks, calls back into Python, and what JAX cannot compile."""

import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor import ifelse
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.jax.dispatch import jax_funcify

from brickutils import function, scan
from brickutils.engine._ops.expressions import in_range
from brickutils.engine._ops.printing import Print, put_hook
from brickutils.engine.convolution import convolve


class Twice(Op):
    """Repeats a vector, in Python alone."""

    def make_node(self, x):
        return Apply(self, [x], [pt.vector(dtype=x.dtype)])

    def perform(self, node, inputs, outputs):
        if (inputs[0] < 0).any():
            raise ArithmeticError("negative")
        outputs[0][0] = np.tile(inputs[0], 2)


class ShapedTwice(Twice):
    def infer_shape(self, *args):
        return [(2 * args[-1][0][0],)]


LOOKUPS = {
    "checked": lambda table, i: table[in_range(i, table.shape[0], "word")],
    "plain": lambda table, i: table[i],
    "written": lambda table, i: pt.inc_subtensor(table[i], 1),
    "in a loop": lambda table, i: scan(lambda k: table[k], i)[0],
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_an_index_out_of_range_raises_and_updates_nothing(name):
    table, i = pytensor.shared(np.arange(3.0)), pt.lvector("i")
    run = function([i], LOOKUPS[name](table, i), updates={table: table + 1})
    run([2, -3])
    for bad in [3, 0], [0, -4]:
        with pytest.raises(IndexError, match="word index" if name == "checked" else "bounds"):
            run(bad)
    run([0, 0])
    assert table.get_value().tolist() == [2, 3, 4]


def test_shapes_that_disagree_raise_as_in_numpy():
    x, w = pt.tensor3("x"), pt.tensor3("w")
    with pytest.raises(ValueError, match=r"Dot.*\(2, 3\)"):
        function([x], x[0] @ x[0])(np.ones((1, 2, 3)))
    with pytest.raises(ValueError, match="number of channels"):
        function([x, w], convolve(x, w))(np.ones((1, 2, 3)), np.ones((1, 1, 1)))


def test_print_runs_at_each_call_and_step_in_order(capsys):
    x = pt.vector("x")
    squares, _ = scan(lambda item: Print("item")(item) ** 2, x)
    run = function([x], Print("total")(squares.sum()) * Print("size")(x.shape[0]))
    for _ in range(2):
        assert run([1.0, 2.0]) == 10
        lines = capsys.readouterr().out.splitlines()
        lines.remove("size __str__ = 2")
        assert lines == ["item __str__ = 1.0", "item __str__ = 2.0", "total __str__ = 5.0"]


def test_a_hook_runs_once_and_only_in_the_branch_that_is_taken():
    x, seen = pt.vector("x"), []
    hooked = put_hook(x, seen.append)
    run = function([x], pt.ones((ifelse(x[0] > 0, hooked, -x).sum().astype("int64"),)))
    assert [len(run([value])) for value in (2.1, -3.0)] == [2, 3]
    np.testing.assert_equal(seen, [[2.1]])


def test_an_op_without_a_form_is_called_back_and_may_raise():
    x, calls = pt.vector("x"), pytensor.shared(0)
    run = function([x], ShapedTwice()(x + 0.1) * 2, updates={calls: calls + 1})
    assert run([1.0]).tolist() == [2.2, 2.2]
    with pytest.raises(ArithmeticError, match="negative"):
        run([-1.0])
    assert run([0.0]).tolist() == [0.2, 0.2]
    assert calls.get_value() == 2


def test_a_form_that_is_registered_with_pytensor_is_used():
    class Formed(Twice):
        pass

    jax_funcify.register(Formed, lambda op, **kwargs: lambda x: jnp.tile(x, 2))
    x = pt.vector("x")
    # `perform` would refuse this.
    assert function([x], Formed()(x))([-1.0]).tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("build", "reason", "expected"),
    [
        (lambda x: Twice()(x), "infer_shape", [1, 2, 1, 2]),
        (lambda x: pt.unique(x), "Unique", [1, 2]),
        (lambda x: scan(lambda a: pt.arange(a).sum(), x)[0], "inside a loop", [0, 1]),
    ],
    ids=["unknown shape", "unique", "shape of a step"],
)
def test_what_cannot_be_compiled_runs_on_numpy_with_one_warning(build, reason, expected, caplog):
    x, calls = pt.vector("x"), pytensor.shared(0)
    run = function([x], build(x), updates={calls: calls + 1})
    assert [run([1.0, 2.0]).tolist() for _ in range(2)] == [expected] * 2
    assert calls.get_value() == 2
    (message,) = caplog.messages
    assert reason in message and 'backend="numba"' in message
    caplog.clear()


def test_jax_is_optional():
    script = """
import sys, pytest, brickutils
assert "jax" not in sys.modules
sys.modules["jax"] = None
with pytest.raises(ModuleNotFoundError, match="the extra 'jax'"):
    brickutils.function([], [], backend="jax")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
