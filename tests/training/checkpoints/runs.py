"""Training runs with every kind of state, made from a seed, for resuming in tests."""

import random

import numpy as np
import pytensor.tensor as pt

from brickutils import GradientDescent, MainLoop, Model, apply_dropout, find, shared_floatx
from brickutils import algorithms as a
from brickutils import extensions as e
from brickutils.bricks import MLP, SquaredError, Tanh
from brickutils.data import (
    ConstantScheme,
    DataStream,
    IndexableDataset,
    SequentialScheme,
    ShuffledExampleScheme,
    ShuffledScheme,
)
from brickutils.data import transformers as t
from brickutils.graph import apply_noise
from brickutils.training import aggregation
from tests.training.problems import INIT


class Jitter(t.Transformer):
    """A user's transformer with a generator and a counter, and no word about saving them."""

    def __init__(self, stream):
        super().__init__(stream)
        self.rng, self.count = np.random.RandomState(3), 0

    def transform_batch(self, batch):
        self.count += 1
        return batch[0] + self.rng.normal(size=batch[0].shape) / self.count, batch[1]


class Generated:
    """A user's stream whose state cannot be reached."""

    sources = ("x", "y")

    def __init__(self, data):
        self.draws = (np.random.RandomState(i).permutation(12) for i in range(1000))
        self.data = data

    def get_epoch_iterator(self, as_dict=False):
        for rows in next(self.draws).reshape(4, 3):
            yield {name: array[rows] for name, array in self.data.items()}


class Shrink(e.SimpleExtension):
    """A user's extension that joins the protocol, and resets itself before training."""

    def __init__(self, variable):
        super().__init__(before_training=True, before_batch=True)
        self.variable = variable

    def do(self, which_callback, *args):
        self.count = 0 if which_callback == "before_training" else self.count + 1
        self.variable.set_value(0.3 / (1 + self.count))

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


class Largest(aggregation.MonitoredQuantity):
    def initialize(self):
        self.largest = -np.inf

    def aggregate(self, x):
        self.largest = max(self.largest, x.max())

    def get_aggregated_value(self):
        return self.largest


def shuffled(data, size=5):
    return DataStream(IndexableDataset(data), iteration_scheme=ShuffledScheme(12, size))


def with_closure(data):
    rng = np.random.default_rng(0)
    return t.Mapping(shuffled(data), lambda b: (b[0] * rng.uniform(), b[1] + np.random.rand()))


STREAMS = [
    shuffled,
    with_closure,
    Generated,
    lambda data: Jitter(shuffled(data)),
    lambda data: DataStream(IndexableDataset(data), iteration_scheme=SequentialScheme(12, 4)),
    lambda data: t.Batch(t.Unpack(shuffled(data, 7)), ConstantScheme(3)),
    lambda data: t.Cache(shuffled(data, 7), ConstantScheme(3)),
    lambda data: t.MultiProcessing(Jitter(shuffled(data))),
    lambda data: t.Batch(
        DataStream(IndexableDataset(data), iteration_scheme=ShuffledExampleScheme(12)),
        ConstantScheme(4),
    ),
]
RULES = [
    lambda rate: a.Scale(rate),
    lambda rate: a.Momentum(rate, 0.9),
    lambda rate: a.Adam(rate),
    lambda rate: a.AdamW(rate),
    lambda rate: a.AdaGrad(rate),
    lambda rate: a.CompositeRule([a.AdaDelta(), a.Scale(rate)]),
    lambda rate: a.CompositeRule([a.RemoveNotFinite(), a.StepClipping(1), a.RMSProp(rate)]),
]
SCHEDULES = [
    lambda rate: [e.ExponentialDecay(rate, 0.8)],
    lambda rate: [e.StepDecay(rate, 0.5, 2, after_batch=True)],
    lambda rate: [e.LinearDecay(rate, 7, 0.001, after_batch=True)],
    lambda rate: [e.ReduceOnPlateau(rate, "valid_cost", 0.5, 1, choose_best=max)],
    lambda rate: [e.SharedVariableModifier(rate, lambda done, old: old * 0.9)],
    lambda rate: [
        e.WarmUp(rate, 3, after_batch=True),
        e.CosineDecay(rate, 8, delay=3, after_batch=True),
    ],
]


def build(seed, *more, **kwargs):
    """Return a loop of three epochs, with ``more`` extensions at places that the seed picks."""
    choose = random.Random(seed)
    np.random.seed(seed)
    rng = np.random.RandomState(0)
    data = {"x": rng.normal(size=(12, 3)), "y": rng.normal(size=(12, 2))}
    mlp = MLP([Tanh(), None], [3, 4, 2], seed=1, **INIT)
    mlp.initialize()
    x, y = pt.matrix("x"), pt.matrix("y")
    model = Model(SquaredError().apply(y, mlp.apply(x)).copy("cost"))
    rate, chance = shared_floatx(0.05, "rate"), shared_floatx(0.3, "chance")
    noisy = apply_dropout(model, find(model, "/mlp/tanh/output"), chance, seed=2)
    (cost,) = apply_noise(noisy, find(model, "/**/W"), 0.01, seed=3).outputs
    averaging = e.ParameterAveraging(decay=0.5)
    channels = [cost, Largest([x], "largest"), aggregation.concatenate(x.sum(axis=0).copy("sums"))]
    valid = choose.choice([shuffled, Generated])
    extensions = [
        e.TrainingDataMonitoring(channels, prefix="train", after_epoch=True),
        e.DataStreamMonitoring([cost], valid(data), prefix="valid"),
        averaging,
        averaging.around(e.DataStreamMonitoring(model.outputs, shuffled(data), prefix="averaged")),
        *SCHEDULES[seed % len(SCHEDULES)](rate),
        e.EarlyStopping("valid_cost", epochs=5),
        Shrink(chance),
        e.FinishAfter(after_n_epochs=3),
    ]
    for extension in more:
        extensions.insert(choose.randint(0, len(extensions)), extension)
    algorithm = GradientDescent(cost, model.parameters, RULES[seed % len(RULES)](rate))
    stream = STREAMS[seed % len(STREAMS)](data)
    return MainLoop(algorithm, stream, model, extensions=extensions, **kwargs)


def outcome(loop):
    """Run a loop, and return all that must not depend on whether it was stopped on the way."""
    try:
        loop.run()
    finally:
        getattr(loop.data_stream, "close", list)()
    return {
        "parameters": dict(loop.model.get_parameter_values()),
        "rows": dict(loop.log.rows()),
        "status": [loop.status[name] for name in ("_epoch_ends", "best_valid_cost")],
    }
