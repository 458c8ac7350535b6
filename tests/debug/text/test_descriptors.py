import os
import re
import subprocess
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from brickutils import function, grad, scan
from brickutils.bricks import MLP, Linear, Tanh
from brickutils.debug import Print, hex_digest, position_independent_str, var_descriptor
from brickutils.engine import RandomStream


def looped(x, step, **options):
    return scan(step, x, pt.zeros_like(x[0]), **options)[0]


def hooked(x, limit):
    return Print(global_fn=lambda op, value: value > limit)(x)


def fused(x, output):
    mode = pytensor.compile.mode.Mode("py", "fast_run").excluding("inplace")
    with pytensor.config.change_flags(cxx=""):
        return pytensor.function([x], output, mode).maker.fgraph


def computations():
    """Return graphs of which no two compute the same."""
    x, y, large = pt.matrix("x"), pt.matrix("y"), np.zeros((50, 50))
    changed = large.copy()
    changed[25, 25] = 1e-30
    return [
        *(x, y, pt.fmatrix("x"), pt.matrix("x", shape=(3, None)), pt.matrix("a\nb")),
        *(x - y, y - x, x - x, x - pt.matrix("x"), x + y, [x, y], [y, x]),
        *(x + 1, x + 2, x + 0.1, x + np.nextafter(0.1, 1), x + large, x + changed),
        *(x.sum(0), x.sum(1), x.prod(0), x[1:], x[:1], x[2:], x.T),
        *(x.astype("int32"), x.astype("int64"), *pt.linalg.eigh(x)),
        *(pt.special.softmax(x, 0), pt.special.softmax(x, 1), hooked(x, 1), hooked(x, 2)),
        *(RandomStream(1).normal((2,)), RandomStream(1).uniform((2,))),
        *(Linear(2, 2, name="a").apply(x), Linear(2, 2, name="b").apply(x)),
        looped(x, lambda item, total: total - item),
        looped(x, lambda item, total: item - total),
        looped(x, lambda item, total: item - total, truncate_gradient=2),
        looped(x, lambda item, total: item - total, go_backwards=True),
        grad(looped(x, lambda item, total: item * total).sum(), x),
        MLP([Tanh(), None], [3, 4, 2]).apply(x),
        *(fused(x, pt.exp(x) * 2 + x), fused(x, pt.exp(x) * 3 + x)),
    ]


def test_descriptors_differ_hold_no_address_and_are_the_same_in_another_process():
    lines = [var_descriptor(graph) for graph in computations()]
    assert len(set(lines)) == len(lines)
    assert not re.search(r"0x[0-9a-f]{6}|\n", " ".join(lines))
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    other = subprocess.run([sys.executable, __file__], env=environment, capture_output=True)
    assert other.stdout.decode().splitlines() == lines, other.stderr


def test_a_descriptor_spells_out_the_computation():
    vector = "Vector(float64, shape=(?,))"
    assert var_descriptor(pt.exp(pt.vector("x"))) == (
        f"v0 = input('x'): {vector}; "
        f"v1 = Elemwise{{scalar_op=Exp, inplace_pattern={{}}}}(v0): {vector}; return v1"
    )


def test_intermediate_names_and_sharing_do_not_count():
    x = pt.vector("x")
    named = pt.exp(x)
    named.name = "hidden"
    expected = var_descriptor(pt.exp(x) * pt.exp(x))
    assert var_descriptor(named * named) == var_descriptor(named.copy("other") * named) == expected
    assert var_descriptor(Tanh().apply(x)) == var_descriptor(pt.tanh(x))
    assert var_descriptor(looped(x, pt.add, name="a")) == var_descriptor(looped(x, pt.add))


def test_running_a_graph_leaves_its_descriptor():
    x = pt.matrix("x")
    output = looped(x, lambda item, total: pt.tanh(item + total)).astype("float32").sum()
    before = var_descriptor(output)
    function([x], output)(np.ones((2, 2)))
    assert var_descriptor(output) == before


def test_a_deep_graph_with_repeats_takes_one_statement_a_node():
    y = pt.scalar("x")
    for _ in range(1500):
        y = y * y
    assert var_descriptor(y).endswith("(v1499, v1499): Scalar(float64, shape=()); return v1500")


def test_position_independent_str_tells_only_types_apart():
    x = pt.vector("x")
    assert position_independent_str(x) == position_independent_str(pt.exp(pt.vector("y")))
    assert position_independent_str(x) != position_independent_str(pt.fvector("x"))
    with pytest.raises(TypeError, match="Expected a variable; got int"):
        position_independent_str(3)


def test_hex_digest_covers_contents_shape_and_dtype_but_not_layout():
    zeros, array = np.zeros((2, 3)), np.arange(6.0).reshape(2, 3)
    different = [zeros, array, zeros.reshape(3, 2), zeros.astype("int64"), 0.0, np.zeros(1)]
    assert len(set(map(hex_digest, different))) == 6
    assert hex_digest(np.asfortranarray(array)) == hex_digest(array)
    assert hex_digest(array[:, ::2]) == hex_digest([[0.0, 2.0], [3.0, 5.0]])
    with pytest.raises(TypeError, match="astype"):
        hex_digest(np.array([None]))


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


def test_arrays_and_plain_objects_are_described_by_their_contents():
    def things():
        arrays = [np.zeros(2000), np.eye(1, 2000, 1000)[0], np.zeros(2000, "float32")]
        arrays += [np.array(1.0), np.float32(1), np.array([None]), np.ma.masked_equal([1, 2], 2)]
        plain = [1, 1.0, "a\nb", None, [], [1, 2], {"a": np.ones(2)}, object(), np.array([1, 2])]
        return [*arrays, *plain, Slotted(1), Slotted(2), *map(np.random.default_rng, (1, 2))]

    lines = list(map(var_descriptor, things()))
    assert lines == list(map(var_descriptor, things()))
    assert len(set(lines)) == len(lines)
    assert not re.search(r"0x[0-9a-f]{6}|\n", " ".join(lines))


if __name__ == "__main__":
    print(*map(var_descriptor, computations()), sep="\n")
