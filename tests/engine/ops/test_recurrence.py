"""The fused loops, held to the general loop that each keeps behind it."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from threadpoolctl import threadpool_limits

from brickutils import ComputationGraph, apply_dropout, find, function, grad
from brickutils.bricks import Identity, Logistic, Rectifier, Softplus, Tanh
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.bricks.recurrent import LSTM, Bidirectional, GatedRecurrent, SimpleRecurrent
from brickutils.engine._loops.loop import loop_of
from brickutils.engine._ops.recurrence.cells import Cell
from brickutils.engine._ops.recurrence.ops import Recurrence, RecurrenceGradient
from brickutils.engine._traversal import nodes_of, variables_of
from brickutils.graph import apply_noise

CELLS = {
    "lstm": LSTM,
    "gru": GatedRecurrent,
    **{
        f"simple-{kind.__name__}": lambda dim, kind=kind, **k: SimpleRecurrent(dim, kind(), **k)
        for kind in (Tanh, Logistic, Rectifier, Identity)
    },
}


def applied(make, dim, masked=True, **options):
    brick = make(dim, weights_init=IsotropicGaussian(0.3), seed=1)
    brick.initialize()
    names = [name for name in brick.apply.sequences if masked or name != "mask"]
    inputs = {name: pt.matrix(name) if name == "mask" else pt.tensor3(name) for name in names}
    return brick, inputs, brick.apply(**inputs, as_list=True, **options)


def values(brick, inputs, steps, batch):
    rng = np.random.default_rng(0)
    for state in brick.parameters:
        state.set_value(rng.normal(0, 0.3, state.get_value().shape).astype(state.dtype))
    return [
        rng.choice([0, 1, 1, 0.3], (steps, batch)).astype(x.dtype)
        if name == "mask"
        else rng.normal(size=(steps, batch, brick.get_dim(name))).astype(x.dtype)
        for name, x in inputs.items()
    ]


def count(outputs, kind=Recurrence):
    return sum(isinstance(node.op, kind) for node in nodes_of(outputs))


def fused_and_general(brick, inputs, outputs, backend="numba"):
    """Compile the states and all gradients, by the fused Ops and by PyTensor's scan."""
    (loop,) = {loop for x in variables_of(outputs) if (loop := loop_of(x))}
    compiled = []
    for states, on in ((outputs, backend), (loop.scanned(), "numpy")):
        cost = sum(pt.sin(x * (i + 1)).sum() for i, x in enumerate(states))
        results = [*states, *grad(cost, [*inputs.values(), *brick.parameters])]
        assert count(results) == count(results, RecurrenceGradient) == (states is outputs)
        compiled.append(function(list(inputs.values()), results, backend=on))
    return compiled


def assert_same(compiled, arrays, tolerance=1e-9):
    for ours, theirs in zip(*(f(*arrays) for f in compiled), strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("cell", CELLS)
def test_values_and_gradients_equal_those_of_the_general_loop(cell):
    brick, inputs, outputs = applied(CELLS[cell], 19)
    compiled = fused_and_general(brick, inputs, outputs)
    with threadpool_limits(2):
        for steps, batch in ((1, 1), (4, 3), (12, 21)):
            assert_same(compiled, values(brick, inputs, steps, batch))
    arrays = values(brick, inputs, 5, 2)
    for run in compiled:
        with pytest.raises(ValueError, match="mask"):
            run(*arrays[:-1], arrays[-1][:3])


@pytest.mark.parametrize("cell", ["lstm", "gru", "simple-Tanh"])
def test_a_narrow_cell_without_a_mask_in_reverse(cell):
    brick, inputs, outputs = applied(CELLS[cell], 3, masked=False, reverse=True)
    assert_same(fused_and_general(brick, inputs, outputs), values(brick, inputs, 5, 2))


def test_float32(float32):
    brick, inputs, outputs = applied(LSTM, 20)
    assert_same(fused_and_general(brick, inputs, outputs), values(brick, inputs, 6, 5), 1e-4)


def test_numba_keeps_the_ops():
    _, inputs, outputs = applied(LSTM, 3)
    run = function(list(inputs.values()), outputs, backend="numba")
    assert count(run.maker.fgraph.outputs) == 1


def test_other_back_ends_expand_the_ops():
    brick, inputs, outputs = applied(LSTM, 3)
    compiled = fused_and_general(brick, inputs, outputs, "numpy")
    assert not count(compiled[0].maker.fgraph.outputs, Recurrence | RecurrenceGradient)
    assert_same(compiled, values(brick, inputs, 4, 2))


@pytest.mark.parametrize(("mode", "left"), [("FAST_COMPILE", 0), (Mode("py", None), 2)])
def test_the_modes_of_pytensor_run_the_ops_by_their_definitions(mode, left):
    brick, inputs, outputs = applied(LSTM, 3)
    results = [*outputs, grad(outputs[0].sum(), brick.W_state)]
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        plain = pytensor.function(list(inputs.values()), results, mode=mode)
    assert count(plain.maker.fgraph.outputs, Recurrence | RecurrenceGradient) == left
    assert_same([plain, function(list(inputs.values()), results)], values(brick, inputs, 4, 2))


def test_a_loop_over_constants_still_gives_its_gates_to_the_backward_kernel():
    x, first, W = (pt.constant(np.full(shape, 0.3)) for shape in ((4, 2, 3), (2, 3), (3, 3)))
    scale = pt.scalar("scale")
    states = Recurrence(Cell("simple", False))(x, first, W)[0]
    slope = grad((scale * states).sum(), W)
    assert_same([function([scale], [slope], backend=on) for on in ("numba", "numpy")], [2.0])


def test_a_second_derivative_agrees_with_finite_differences():
    brick, inputs, (states,) = applied(CELLS["simple-Tanh"], 3, masked=False)
    x, (point,) = inputs["inputs"], values(brick, inputs, 3, 2)
    penalty = (grad(pt.sin(states).sum(), brick.W) ** 2).sum()
    compiled = function([x], [penalty, grad(penalty, x)], backend="numba")
    step = 1e-6 * np.random.default_rng(1).normal(size=point.shape)
    difference = (compiled(point + step)[0] - compiled(point - step)[0]) / 2
    assert (compiled(point)[1] * step).sum() == pytest.approx(difference, rel=1e-6)


def test_the_fused_loop_survives_surgery_outside_it():
    brick, inputs, outputs = applied(LSTM, 3)
    graph = ComputationGraph(outputs)
    assert count(apply_dropout(graph, [inputs["inputs"]], 0.5).outputs) == 1
    assert count(apply_noise(graph, [brick.W_state], 0.1).outputs) == 1
    assert len(graph.scans) == 1


def test_both_directions_are_fused():
    brick = Bidirectional(GatedRecurrent(3))
    assert count([brick.apply(pt.tensor3(), pt.tensor3(), mask=pt.imatrix())]) == 2


def test_the_general_loop_takes_over_after_surgery_inside():
    _, _, outputs = applied(LSTM, 3)
    graph = ComputationGraph(outputs)
    inside = find(graph, "/lstm/tanh/output")[0]
    assert count(graph.replace({inside: 2 * inside}).outputs) == 0


class Doubled(Tanh):
    def apply(self, input_):
        return 2 * pt.tanh(input_)


@pytest.mark.parametrize(
    "make",
    [
        lambda dim, **k: LSTM(dim, Rectifier(), **k),
        lambda dim, **k: GatedRecurrent(dim, gate_activation=Tanh(), **k),
        lambda dim, **k: SimpleRecurrent(dim, Softplus(), **k),
        lambda dim, **k: SimpleRecurrent(dim, Doubled(), **k),
    ],
    ids=["activation", "gate", "softplus", "subclass"],
)
def test_a_customized_cell_keeps_the_general_loop(make):
    assert count(applied(make, 3)[2]) == 0


def test_inputs_of_the_wrong_size_are_refused_by_path():
    _, inputs, outputs = applied(GatedRecurrent, 3, masked=False)
    compiled = function(list(inputs.values()), outputs, backend="numba")
    with pytest.raises(ValueError, match="/gatedrecurrent"):
        compiled(np.ones((4, 2, 3)), np.ones((4, 2, 5)))
