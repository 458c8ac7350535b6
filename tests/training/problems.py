"""Small things to train, shared by the tests of the loop and its extensions."""

import numpy as np
import pytensor.tensor as pt

from brickutils import GradientDescent, MainLoop, Model
from brickutils.algorithms import Scale
from brickutils.bricks import MLP, SquaredError, Tanh
from brickutils.bricks.initialization import Constant, IsotropicGaussian
from brickutils.data import DataStream, IndexableDataset, SequentialScheme
from brickutils.extensions import SimpleExtension

INIT = {"weights_init": IsotropicGaussian(0.5), "biases_init": Constant(0.1)}


class Regression:
    """A three-layer MLP on twelve examples, in three batches an epoch."""

    def __init__(self, rule=None, initialize=True, dims=(3, 4, 4, 2), seed=1):
        rng = np.random.default_rng(0)
        self.data = {"x": rng.normal(size=(12, dims[0])), "y": rng.normal(size=(12, dims[-1]))}
        self.mlp = MLP([Tanh(), Tanh(), None], list(dims), seed=seed, **INIT)
        if initialize:
            self.mlp.initialize()
        self.x, self.y = pt.matrix("x"), pt.matrix("y")
        self.cost = SquaredError().apply(self.y, self.mlp.apply(self.x)).copy("cost")
        self.model = Model(self.cost)
        self.rule = rule or Scale(0.05)
        self.algorithm = GradientDescent(self.cost, self.model.parameters, self.rule)

    def stream(self):
        return DataStream(IndexableDataset(self.data), iteration_scheme=SequentialScheme(12, 4))

    def loop(self, *extensions, **kwargs):
        return MainLoop(self.algorithm, self.stream(), self.model, extensions=extensions, **kwargs)

    def run(self, *extensions, **kwargs):
        loop = self.loop(*extensions, **kwargs)
        loop.run()
        return loop


class Do(SimpleExtension):
    """Calls a function of the loop on each trigger."""

    def __init__(self, action, **kwargs):
        super().__init__(**kwargs)
        self.action = action

    def do(self, which_callback, *args):
        self.action(self.main_loop)


def writer(record, values, **kwargs):
    """Return an extension that records ``values[i]`` after epoch ``i + 1``."""

    def write(loop):
        loop.log.current_row[record] = values[loop.status["epochs_done"] - 1]

    return Do(write, after_epoch=True, **kwargs)


def column(log, name):
    return {time: row[name] for time, row in sorted(log.items()) if name in row}
