import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import Model, function, grad, scan, shared_floatx
from brickutils.bricks import (
    MLP,
    BinaryCrossEntropy,
    CategoricalCrossEntropy,
    Initializable,
    Linear,
    Logistic,
    Sequence,
    Softmax,
    application,
)
from brickutils.bricks.initialization import Constant, Identity
from brickutils.debug import find_nonfinite

X = np.array([[1.0, 2.0], [3.0, 4.0]])
INIT = {"weights_init": Identity(), "biases_init": Constant(0)}


class Formula(Initializable):
    def __init__(self, formula, name="formula"):
        super().__init__(name=name)
        self.formula = formula

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_):
        return self.formula(input_)


class Net(Sequence, Initializable):
    pass


def network(*formulas, initialize=True):
    """Return the cost of identity layers, with each formula after one of them."""
    middle = [Formula(formula, f"formula_{i}") for i, formula in enumerate(formulas)]
    net = Net([MLP([*middle, None], [2] * (len(middle) + 2))], **INIT)
    if initialize:
        net.initialize()
    return net.apply(pt.matrix("x")).sum().copy("cost")


def norm(x):
    return pt.sqrt((x**2).sum(axis=1, keepdims=True))


def masked_softmax(x):
    return pt.special.softmax(pt.switch(np.array([[True, False]] * 2), x, -np.inf), axis=1)


def log_softmax(x):
    return pt.log(pt.special.softmax(1000 * x, axis=1))


FIRST, SECOND = "/net/mlp/formula_0", "/net/mlp/formula_1"
FAULTS = {
    "log of a negative": ([pt.log], -X, FIRST, "forward", "Log"),
    "log of zero": ([pt.tanh, pt.log], 0 * X, SECOND, "forward", "Log"),
    "root of a negative": ([pt.neg, pt.sqrt], X, SECOND, "forward", "Sqrt"),
    "overflow": ([pt.exp, pt.exp], 3 * X, SECOND, "forward", "Exp"),
    "division by a zero norm": (
        [lambda x: x / norm(x)],
        X * [[0], [1]],
        FIRST,
        "forward",
        "TrueDiv",
    ),
    "the first of two": ([pt.log, lambda x: pt.sqrt(x - 9)], X - 2, FIRST, "forward", "Log"),
    "NaN in the data": ([pt.tanh], X * [1, np.nan], "x", "input", None),
    "infinity in the data": ([pt.neg], X * [1, np.inf], "x", "input", None),
    "slope of a root at zero": ([pt.tanh, pt.sqrt, pt.tanh], X - 1, SECOND, "backward", "Sqrt"),
    "slope of a zero norm": ([lambda x: x + norm(x)], 0 * X, FIRST, "backward", "Sqrt"),
    "slope of arccos at one": ([pt.arccos], X / 4, FIRST, "backward", "ArcCos"),
    "one term of a sum": (
        [lambda x: pt.tanh(x) + pt.sqrt(x) + pt.exp(x)],
        *(X - 1, FIRST, "backward", "Sqrt"),
    ),
    "after a mask": ([masked_softmax, lambda x: pt.log(x - 2)], X, SECOND, "forward", "Log"),
    "under a mask": ([lambda x: masked_softmax(pt.log(x))], X - 2, FIRST, "forward", "Log"),
    "a wholly masked row": (
        [lambda x: pt.special.softmax(x + np.full((2, 2), -np.inf), axis=1)],
        *(X, FIRST, "forward", "Softmax"),
    ),
    "after an underflow": ([log_softmax, pt.sqrt], X, SECOND, "forward", "Sqrt"),
    "before an underflow": ([pt.sqrt, log_softmax], 9 * (X - 1), FIRST, "backward", "Sqrt"),
}


@pytest.mark.parametrize(("formulas", "x", "path", "phase", "op"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_traced(formulas, x, path, phase, op):
    finding = find_nonfinite(network(*formulas), {"x": x})
    assert (finding.path, finding.phase, finding.operation) == (path, phase, op)
    assert "test_nonfinite.py:" in finding.source


def test_a_brick_that_was_never_initialized():
    finding = find_nonfinite(Model(network(pt.tanh, initialize=False)), {"x": X})
    assert (finding.path, finding.phase) == ("/net/mlp/linear_0/W", "parameter")
    assert "/net/mlp/linear_0 was never initialized" in str(finding)


def test_the_message_gives_the_inputs_and_the_users_line():
    finding = find_nonfinite(network(lambda x: pt.log(x)), {"x": X - 2})
    headline, inputs, source = str(finding).splitlines()
    assert headline == f"{FIRST}: Log gave NaN in the forward pass."
    assert inputs == f"  {FIRST}/input_: shape (2, 2), from -1 to 2, mean 0.5, 25% zeros"
    assert source.endswith('finding = find_nonfinite(network(lambda x: pt.log(x)), {"x": X - 2})')


def test_masks_and_what_rewrites_stabilize_are_healthy():
    x, y = pt.matrix("x"), pt.lvector("y")
    linear = Linear(2, 2, **INIT)
    linear.initialize()
    logits = 1000 * linear.apply(x)
    costs = [
        network(pt.tanh),
        network(masked_softmax),
        network(lambda x: pt.special.softmax(x + pt.log(np.eye(2)), axis=1)),
        CategoricalCrossEntropy().apply(y, Softmax().apply(logits)),
        BinaryCrossEntropy().apply(np.eye(2), Logistic().apply(logits)),
    ]
    assert [find_nonfinite(cost, {"x": X, "y": [0, 0]}) for cost in costs] == [None] * 5


@pytest.mark.parametrize(("formula", "phase"), [(pt.log, "forward"), (pt.sqrt, "backward")])
def test_a_fault_in_nested_loops_gives_its_steps(formula, phase):
    x, gain, brick = pt.matrix("x"), shared_floatx(1.0, "gain"), Formula(formula)
    rows, _ = scan(lambda row: scan(lambda item: brick.apply(gain * item), row)[0], x)
    finding = find_nonfinite(rows.sum(), {"x": [[1.0, 1.0], [1.0, 1.0], [1.0, 0.0]]})
    assert (finding.path, finding.phase, finding.steps) == ("/formula", phase, (2, 1))
    assert "at time step 2, inner step 1" in str(finding)


def test_a_shape_mismatch_three_bricks_deep(backend):
    inner = Sequence([Linear(2, 3, name="first"), Linear(4, 1, name="second")], name="inner")
    x = pt.matrix("x")
    output = Sequence([inner], name="outer").apply(x)
    with pytest.raises(ValueError, match=r"^/outer/inner/second: Dot cannot") as error:
        function([x], grad(output.sum() ** 2, x))(X)
    assert str(error.value).splitlines()[1:3] == [
        "  /outer/inner/second/input_: float64 of shape (2, 3)",
        "  /outer/inner/second/W: float64 of shape (4, 1)",
    ]
    assert 'output = Sequence([inner], name="outer").apply(x)' in str(error.value)


def test_a_shape_mismatch_in_a_loop():
    x, linear = pt.tensor3("x"), Linear(3, 1)
    steps, _ = scan(linear.apply, x)
    with pytest.raises(ValueError, match=r"^/linear at time step 0: Dot cannot"):
        function([x], steps)(X[None])


def test_a_label_beyond_the_classes_is_an_error(backend):
    x, y = pt.matrix("x"), pt.lvector("y")
    cost = Softmax().categorical_cross_entropy(y, x).sum()
    with pytest.raises(IndexError, match=r"^/softmax: a class index is out of range.*\n.* to 2,"):
        function([x, y], [cost, grad(cost, x)])(X, [1, 2])


def test_an_error_while_the_graph_is_built_names_the_innermost_brick():
    with pytest.raises(IndexError) as error:
        network(lambda x: x[0, 0, 0])
    assert error.value.__notes__ == [f"While applying {FIRST}."]
