"""A small problem, whose weights after any number of steps NumPy can tell."""

import numpy as np
from blocks.algorithms import (
    GradientDescent,
    Scale,
    StepRule,
    _create_algorithm_buffer,
)
from blocks.bricks import MLP
from blocks.graph import ComputationGraph
from blocks.initialization import Constant
from blocks.main_loop import MainLoop
from blocks.model import Model
from fuel.datasets import IterableDataset
from theano import tensor

BATCHES = np.random.default_rng(0).normal(size=(3, 4, 2)) / 2


def stream():
    return IterableDataset({"x": list(BATCHES)}).get_example_stream()


def descended(steps, momentum=0.0):
    """Return the weights after so many steps on half the sum of squared outputs."""
    W, velocity = np.ones((2, 1)), 0
    for step in range(steps):
        x = BATCHES[step % 3]
        velocity = momentum * velocity + 0.1 * x.T @ x @ W
        W = W - velocity
    return W


class Problem:
    def __init__(self, rule=None, algorithm=GradientDescent):
        self.mlp = MLP([None], [2, 1], weights_init=Constant(1), use_bias=False)
        self.mlp.initialize()
        self.x = tensor.matrix("x")
        self.cost = (tensor.sqr(self.mlp.apply(self.x)).sum() / 2).copy("cost")
        self.W = self.mlp.children[0].W
        self.algorithm = algorithm(cost=self.cost, params=[self.W], step_rule=rule or Scale(0.1))

    def run(self, *extensions, model=lambda self: Model(self.cost)):
        loop = MainLoop(self.algorithm, stream(), model(self), extensions=list(extensions))
        loop.run()
        return loop


class Heavy(StepRule):
    def compute_step(self, param, previous_step):
        velocity = _create_algorithm_buffer(param, "velocity")
        step = 0.5 * velocity + 0.1 * previous_step
        return step, [(velocity, step)]


MODELS = {
    "brick": lambda problem: problem.mlp,
    "graph": lambda problem: ComputationGraph(problem.cost),
    "model": lambda problem: Model(problem.cost),
}
