"""The graphs that Ops hold."""

import pickle

import numpy as np
import theano
from theano import tensor as T
from theano.gof import graph, ops_with_inner_function
from theano.scan_module.scan_op import Scan

from brickutils.bricks import Tanh
from brickutils.bricks.recurrent import SimpleRecurrent
from brickutils.graph import ComputationGraph


def holders(output):
    ops = {id(x.owner.op): x.owner.op for x in graph.ancestors([output]) if x.owner}
    return [op for op in ops.values() if type(op) in ops_with_inner_function]


def test_a_step_can_be_compiled_from_its_op():
    x, scale, w = T.vector("x"), T.scalar("scale"), theano.shared(100.0)

    def step(item, total, older, old, scale):
        return item * scale, total + item * w, older - old

    infos = [None, T.zeros(()), {"initial": T.ones(2), "taps": [-2, -1]}]
    results, _ = theano.scan(step, x, infos, scale)
    [op] = ComputationGraph(results).scans
    assert holders(results[0]) == [op]
    assert theano.function(op.inputs, op.outputs)(1, 7, 3, 20, 5) == [4, 120, 5]
    assert set(op.inputs[:4] + op.outputs) <= set(ComputationGraph(results).scan_variables)


def test_a_fused_loop_shows_its_annotated_step():
    states = SimpleRecurrent(2, Tanh()).apply(T.tensor3("x"))
    for output in states, pickle.loads(pickle.dumps(states)):
        for op in *holders(output), *ComputationGraph(output).scans:
            assert isinstance(op, Scan) and len(op.inputs) == 2
            assert "tanh_apply_output" in {x.name for x in graph.ancestors(op.outputs)}
        assert len(holders(output)) == 1


def test_the_loop_of_a_gradient_shows_a_bare_step():
    x = T.vector("x")
    slope = T.grad(theano.map(T.sin, x)[0].sum(), x)
    [op] = [op for op in holders(slope) if op.name.startswith("grad_of")]
    assert set(graph.inputs(op.outputs)) >= set(op.inputs)


def test_an_op_from_a_graph_keeps_it():
    x = T.vector("x")
    op = theano.OpFromGraph([x], [y := 2 * x])
    assert holders(op(x)) == [op] and (op.inputs, op.outputs) == ([x], [y])
    assert not isinstance(op, Scan)
    copy = pickle.loads(pickle.dumps(op))
    assert copy.outputs[0].eval({copy.inputs[0]: np.ones(1)}) == 2
