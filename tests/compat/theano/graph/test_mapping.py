"""``map_variables``, against values worked out by hand or with NumPy."""

import numpy as np
import pytest
import theano
from numpy.testing import assert_allclose
from theano import tensor as T
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.scan_module.scan_utils import equal_computations, map_variables

from brickutils.bricks import Linear, Tanh
from brickutils.bricks.initialization import Constant
from brickutils.bricks.recurrent import SimpleRecurrent
from brickutils.graph import ComputationGraph


def by_tag(variable):
    return getattr(variable.tag, "instead", variable)


def doubling(*names):
    return lambda variable: 2 * variable if variable.name in names else variable


def computed(outputs, **values):
    inputs = ComputationGraph(outputs).inputs
    return theano.function(inputs, outputs)(*(values[x.name] for x in inputs))


def test_the_old_graph_stays_and_an_untouched_one_is_returned():
    a, b = T.scalars("a", "b")
    total = a + b
    total.tag.instead = a * b
    outputs = [total + 1, total, b]
    assert computed(map_variables(by_tag, outputs), a=3, b=4) == [13, 12, 4]
    assert computed(outputs, a=3, b=4) == [8, 7, 4]
    assert map_variables(lambda x: x, iter(outputs)) == outputs


def test_replacements_are_made_at_once():
    a, b = T.scalars("a", "b")
    a.tag.instead, b.tag.instead = b + 1, a
    assert computed(map_variables(by_tag, [10 * a + b]), a=1, b=2) == [31]
    x = T.scalar("x")
    square, cube = x**2, x**3
    square.tag.instead, cube.tag.instead = cube, square
    assert computed(map_variables(by_tag, [square - cube]), x=2) == [4]


@pytest.mark.parametrize("step", [1, -1])
def test_the_parts_of_a_replacement_are_mapped_once(step):
    x = T.scalar("x")
    first, second, aside = (x + 1).copy("first"), x + 2, x + 3
    last = (first * second).copy("last")
    second.tag.instead, aside.tag.instead = 10 * aside, x + 4
    asked = []

    def replacer(variable):
        asked.append(variable)
        return doubling("first", "last")(by_tag(variable))

    outputs = map_variables(replacer, [last, second, aside][::step])
    assert computed(outputs, x=1)[::step] == [2 * 4 * 50, 50, 5]
    assert len(asked) == len(set(asked))


def test_what_a_replacement_cuts_off_is_not_asked_for():
    x = T.scalar("x")
    top = (x + 1).copy("hidden") * 3
    top.tag.instead = -x
    names = []
    map_variables(lambda variable: names.append(variable.name) or by_tag(variable), [top])
    assert "hidden" not in names


def test_a_replacer_may_copy_the_variable_without_its_tag():
    def replacer(variable):
        if not hasattr(variable.tag, "shift"):
            return variable
        twin = variable.owner.clone().outputs[0]
        return twin + vars(twin.tag).pop("shift")

    y = x = T.scalar("x")
    for _ in range(150):
        y = -y
        y.tag.shift = 1 + x
    assert computed(map_variables(replacer, [y, y.owner.inputs[0]]), x=5) == [5, 1]


def test_it_reaches_into_nested_loops_and_gradients_follow():
    rows, w, outer = T.matrix("rows"), theano.shared(2.0), T.scalar("outer")

    def product(item):
        (result := item + w).tag.instead = item * w * outer
        return result

    def step(row, total):
        return (total + theano.map(product, row)[0].sum()).copy("total")

    totals, _ = theano.scan(step, rows, T.zeros(()))
    [new] = map_variables(lambda x: doubling("total")(by_tag(x)), [totals])
    values, slope = computed([new, T.grad(new[-1], w)], rows=[[1, 2], [3, 4]], outer=10)
    assert (values.tolist(), slope) == ([120, 520], 260)


def test_the_inputs_of_a_step_are_replaced():
    x, count, other = T.vector("x"), theano.shared(0.0), theano.shared(10.0)
    count.tag.instead = other

    def step(item):
        item.tag.instead = -item
        return item + count, {count: count + 1}

    [new] = map_variables(by_tag, [theano.map(step, x)[0]])
    assert computed([new], x=[1, 2, 3])[0].tolist() == [9, 9, 9]


def test_noise_in_a_fused_loop_is_fresh_at_each_step_and_call():
    brick = SimpleRecurrent(3, Tanh(), weights_init=Constant(0))
    brick.initialize()
    x, stream = T.tensor3("x"), MRG_RandomStreams(1)

    def replacer(variable):
        is_chosen = variable.name == "tanh_apply_input_"
        return variable + stream.normal(variable.shape) if is_chosen else variable

    draw = theano.function([x], map_variables(replacer, [brick.apply(x)]))
    assert np.unique([draw(np.zeros((4, 2, 3))) for _ in range(2)]).size == 48


def test_auxiliary_variables_follow():
    brick = Linear(2, 2, weights_init=Constant(1), biases_init=Constant(0))
    brick.initialize()
    graph = ComputationGraph(map_variables(doubling("W"), [brick.apply(T.matrix("x"))]))
    [norm] = [x for x in graph.auxiliary_variables if x.name == "W_norm"]
    assert set(graph.parameters) == set(brick.parameters)
    assert_allclose(norm.eval(), 4)


def test_it_reaches_into_an_op_from_a_graph():
    x, y = T.scalars("x", "y")
    inner = (x + 1).copy("inner")
    op = theano.OpFromGraph([x], [inner * 10, inner])
    first, second = op(op(y)[1].copy("between"))
    second.name = "second"
    outputs = map_variables(doubling("inner", "between", "second"), [first, second])
    assert computed(outputs, y=1) == [180, 36]
    assert map_variables(doubling("x"), [first]) == [first]
    op.grad = lambda inputs, grads: grads[:1]
    with pytest.raises(NotImplementedError, match="gradient of its own"):
        map_variables(doubling("inner"), [first])


@pytest.mark.parametrize(
    ("replacer", "error", "message"),
    [
        (lambda x: None, TypeError, "returned None for x"),
        (lambda x: x.sum(), TypeError, "same dtype and number of axes"),
        (lambda x: x.astype("float32"), TypeError, "same dtype"),
        (lambda x: T.exp(-x) if x.owner else x, ValueError, "its own replacements"),
    ],
)
def test_a_bad_replacer_is_refused(replacer, error, message):
    with pytest.raises(error, match=message):
        map_variables(replacer, [-T.vector("x")])


def test_equal_computations_of_any_depth():
    def deep(x, last=1):
        for _ in range(600):
            x = -x
        return x + last

    x, y = T.scalars("x", "y")
    assert equal_computations([deep(x)], [deep(y)], [x], [y])
    assert not equal_computations([x + 1], [y + 1])
    assert not equal_computations([x, x + 1], [x, x + 2])
    with pytest.raises(TypeError, match="lists"):
        equal_computations(x, x)
