import functools

import numpy as np
import pytensor.tensor as pt
import pytest

from brickutils import FinishAfter, GradientDescent, MainLoop, Model
from brickutils.algorithms import Adam
from brickutils.bricks import MLP, Softmax, Tanh
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.data import as_stream
from brickutils.debug import diagnose
from brickutils.extensions import DataStreamMonitoring, TrainingDataMonitoring


class Kit:
    """The parts of a small classifier, any of which a test replaces by a faulty one."""

    @staticmethod
    @functools.cache
    def _blobs(count, seed):
        rng = np.random.default_rng(seed)
        labels, centres = rng.integers(4, size=count), np.random.default_rng(9).normal(size=(4, 20))
        return {"x": centres[labels] + rng.normal(size=(count, 20)), "y": labels}

    def data(self, count=256, seed=0, **changes):
        data = self._blobs(count, seed)
        return {name: changes.get(name, np.copy)(array) for name, array in data.items()}

    def ready(self, brick, weights=None, bias=0):
        brick.weights_init, brick.biases_init = weights or Glorot(), Constant(bias)
        brick.initialize()
        return brick

    def logits(self, *hidden, last=None, weights=None, bias=0):
        hidden = hidden or [Tanh()]
        mlp = MLP([*hidden, last], [20, *[24] * len(hidden), 4])
        return self.ready(mlp, weights, bias).apply(pt.matrix("x"))

    def cost(self, logits=None, labels=None):
        logits = self.logits() if logits is None else logits
        labels = pt.lvector("y") if labels is None else labels
        return Softmax().categorical_cross_entropy(labels, logits).mean().copy("cost")

    def loop(self, cost=None, data=None, valid=None, epochs=1, rule=None, more=(), **options):
        cost = self.cost() if cost is None else cost
        monitors = [TrainingDataMonitoring([cost], prefix="train")]
        validated = options.pop("validated", cost)
        if valid is not None:
            monitors += [DataStreamMonitoring([validated], valid, prefix="valid")]
        options.setdefault("parameters", Model(cost).parameters)
        return MainLoop(
            GradientDescent(cost, step_rule=rule or Adam(0.01), **options),
            as_stream(self.data() if data is None else data, 32, shuffle=True),
            extensions=[*monitors, *more, FinishAfter(after_n_epochs=epochs)],
        )

    def found(self, *args, run=False, **kwargs):
        loop = self.loop(*args, **kwargs)
        if run:
            loop.run()
        findings = diagnose(loop)
        assert not findings.unchecked
        return [(x.kind, x.path) for x in findings]


@pytest.fixture
def kit():
    return Kit()
