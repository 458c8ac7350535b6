"""Loops of users' own parts, made from a seed. None of the parts says what its state is."""

import dataclasses
import functools
import itertools
import random
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pytensor.tensor as pt

from brickutils import GradientDescent, MainLoop, shared_floatx
from brickutils import data as d
from brickutils import extensions as e
from brickutils.algorithms import Momentum, TrainingAlgorithm
from brickutils.data import transformers as t
from brickutils.training.aggregation import MonitoredQuantity

N = 12
LEVEL, RNG = 0.0, None
Point = namedtuple("Point", "x y")


@dataclasses.dataclass
class Best:
    value: float
    history: list


# Each makes a function that gives another number on each call.
def in_a_closure():
    count = 0

    def tick():
        nonlocal count
        count += 1
        return count

    return tick


def behind_helpers():
    rng = np.random.default_rng(0)

    def inner():
        return rng.random()

    return functools.partial(lambda helper: helper(), inner)


def in_a_global():
    def tick():
        global LEVEL
        LEVEL = LEVEL / 2 + RNG.random()
        return LEVEL

    return tick


def in_a_class():
    class Shared:
        calls = 0

        @classmethod
        def tick(cls):
            cls.calls += 1
            return cls.calls

    return Shared.tick


def in_slots():
    class Slotted:
        __slots__ = ("level", "rng")

        def __init__(self):
            self.level = 1.0

        def __call__(self):
            self.level *= 0.9
            if not hasattr(self, "rng"):
                self.rng = random.Random(5)
            return self.level + self.rng.random()

    return Slotted()


def in_a_default():
    def tick(box=[0]):  # noqa: B006
        box[0] += 3
        return box[0] % 7

    return tick


def in_containers():
    held = SimpleNamespace(deep={"a": [SimpleNamespace(window=deque(maxlen=3))]}, counts=Counter())
    held.recent, held.groups, held.seen = OrderedDict(a=1, b=2, c=3), defaultdict(list), set()

    def tick():
        window = held.deep["a"][0].window
        window.append(sum(window) % 5 + 1)
        held.counts[window[-1]] += 1
        held.recent.move_to_end(next(iter(held.recent)))
        held.groups[window[-1] % 2].append(Point(window[-1], 0))
        held.seen.add(f"n{window[-1]}")
        sizes = len(held.seen) + len(held.groups[1]) + held.counts[2]
        return sum(window) + next(iter(held.recent.values())) + sizes

    return tick


def in_arrays():
    held = {"sums": np.zeros(3), "table": np.arange(3000.0).reshape(30, 100), "best": None}

    def tick():
        held["sums"] += [1, 2, 3]
        held["table"] = np.roll(held["table"], 7)
        old = held["best"] or Best(0.0, [])
        held["best"] = Best(old.value + 1, [*old.history, old.value])
        return held["sums"][1] + held["table"][0, 0] / 3000 + sum(held["best"].history) % 3

    return tick


def by_rebinding():
    class Phases:
        def __init__(self):
            self.options = [np.random.RandomState(1), np.random.RandomState(2)]
            self.current, self.step, self.numbers = self.options[0], self.first, itertools.count()

        def first(self):
            self.current, self.step = self.options[1], self.second
            return self.current.rand()

        def second(self):
            self.current, self.step = self.options[0], self.first
            return self.options[1].rand() + next(self.numbers)

        def tick(self):
            return self.step() + self.current.rand()

    return Phases().tick


TICKS = [
    *(in_a_closure, behind_helpers, in_a_global, in_a_class, in_slots, in_a_default),
    *(in_containers, in_arrays, by_rebinding, lambda: np.random.rand, lambda: random.random),
]


class ShuffledInPlace(d.Dataset):
    provides_sources = ("x",)

    def __init__(self, data, rng):
        self.data, self.rng = data.copy(), rng
        super().__init__()

    def open(self):
        self.rng.shuffle(self.data)

    def get_data(self, state=None, request=None):
        return (self.data[request],)


class Caching(d.Dataset):
    provides_sources = ("x",)

    def __init__(self, data, tick):
        self.data, self.tick, self.cache = data, tick, {}
        super().__init__()

    def get_data(self, state=None, request=None):
        for i in request:
            if i not in self.cache:
                self.cache[i] = self.data[i] + self.tick()
        return (np.array([self.cache[i] for i in request]),)


class Yielding(d.Dataset):
    provides_sources = ("x",)

    def __init__(self, data, tick):
        self.data, self.tick = data, tick
        super().__init__()

    def open(self):
        for row in np.random.permutation(self.data):
            yield (row + self.tick(),)

    def get_data(self, state=None, request=None):
        return next(state)


class Sampling(d.IterationScheme):
    requests_examples = False

    def __init__(self, tick):
        self.tick, self.weights = tick, np.ones(N)

    def get_request_iterator(self):
        self.weights[int(self.tick() * 7) % N] += 1
        for _ in range(3):
            yield np.random.choice(N, 4, p=self.weights / self.weights.sum())


class Foreign:
    """No stream of ours, and with a generator that outlasts its epochs."""

    sources = ("x",)

    def __init__(self, data, tick):
        self.rows, self.tick = itertools.cycle(data), tick

    def get_epoch_iterator(self, as_dict=False):
        for _ in range(3):
            rows = np.array([next(self.rows) for _ in range(5)]) + self.tick()
            yield {"x": rows} if as_dict else (rows,)

    produces_examples = False


class Shifting(t.Transformer):
    def __init__(self, stream, tick):
        super().__init__(stream, produces_examples=False)
        self.tick, self.epoch, self.gain = tick, 0, 1.0

    def get_epoch_iterator(self, **kwargs):
        self.epoch += 1
        return super().get_epoch_iterator(**kwargs)

    def transform_batch(self, batch):
        return (self.gain * batch[0] + self.tick() / self.epoch,)


class Mixing(t.Transformer):
    def __init__(self, stream):
        super().__init__(stream, produces_examples=False)
        self.earlier = []

    def transform_batch(self, batch):
        self.earlier = [*self.earlier[-1:], batch[0][0]]
        return (batch[0] + self.earlier[0],)


def indexed(dataset, scheme=None):
    return d.DataStream(dataset, iteration_scheme=scheme or d.ShuffledScheme(N, 5))


SOURCES = [
    lambda x, tick: indexed(d.IndexableDataset({"x": x})),
    lambda x, tick: indexed(d.IndexableDataset({"x": x}), Sampling(tick)),
    lambda x, tick: indexed(ShuffledInPlace(x, np.random), d.SequentialScheme(N, 4)),
    lambda x, tick: indexed(ShuffledInPlace(x, np.random.default_rng(1))),
    lambda x, tick: indexed(Caching(x, tick)),
    lambda x, tick: t.Batch(d.DataStream(Yielding(x, tick)), d.ConstantScheme(5)),
    Foreign,
]
STAGES = [
    lambda stream, tick: t.Mapping(stream, lambda batch: (batch[0] + tick(),)),
    Shifting,
    lambda stream, tick: Mixing(stream),
    lambda stream, tick: t.Cache(stream, d.ConstantScheme(3)),
    lambda stream, tick: t.Batch(t.Unpack(stream), d.ConstantScheme(4)),
]


def stream_of(pick):
    data = np.random.default_rng(pick.randrange(99)).normal(size=(N, 2))
    stream = pick.choice(SOURCES)(data, pick.choice(TICKS)())
    for stage in pick.choices(STAGES, k=pick.randint(0, 3)):
        stream = stage(stream, pick.choice(TICKS)())
    return stream


class Acting(e.SimpleExtension):
    def __init__(self, tick, action, **kwargs):
        super().__init__(**kwargs)
        self.tick, self.action = tick, action

    def do(self, which_callback, *args):
        self.action(self, self.tick(), *args)


def record(extension, number, batch=None):
    row = extension.main_loop.log.current_row
    name = f"note {extension.name}"
    row[name] = row.get(name, 0) + number + (0 if batch is None else batch["x"].sum())


def steer(extension, number, batch=None):
    extension.main_loop.algorithm.step_rule.learning_rate.set_value(0.01 / (1 + abs(number)))


def meddle(extension, number, batch=None):
    stream = extension.main_loop.data_stream
    while stream is not None:
        if isinstance(stream, Shifting):
            stream.gain = 1 + np.sin(number)
        stream = getattr(stream, "data_stream", None)


def augment(extension, number, batch=None):
    if batch is not None:
        batch["x"] = batch["x"] + number


class Spread(MonitoredQuantity):
    def initialize(self):
        self.values = []

    def aggregate(self, x):
        self.values.append(x.std())

    def get_aggregated_value(self):
        return np.mean(self.values)


class ByHand(TrainingAlgorithm):
    """Keeps its weights in NumPy, and compiles nothing."""

    def __init__(self):
        self.step_rule = SimpleNamespace(learning_rate=shared_floatx(0.01, "learning_rate"))

    def initialize(self):
        self.w, self.velocity = np.zeros(2), 0.0

    def process_batch(self, batch):
        self.velocity = 0.5 * self.velocity + self.w - np.sin(batch["x"]).mean(0)
        self.w -= self.step_rule.learning_rate.get_value() * self.velocity


TRIGGERS = ["before_epoch", "before_batch", "after_batch", "after_epoch"]


def build(seed, *more):
    """Return a loop of three epochs with ``more`` extensions, and what gives its outcome."""
    global LEVEL, RNG
    LEVEL, RNG, pick = 0.0, np.random.default_rng(3), random.Random(seed)
    np.random.seed(seed)
    random.seed(seed)
    stream, extensions = stream_of(pick), [e.FinishAfter(after_n_epochs=3)]
    for i in range(pick.randint(0, 3)):
        action = pick.choice([record, steer, meddle, augment])
        trigger = {pick.choice(TRIGGERS): True}
        extensions.append(Acting(pick.choice(TICKS)(), action, name=f"acting {i}", **trigger))
    if seed % 5:
        algorithm = ByHand()
    else:
        w, x = shared_floatx(np.zeros(2), "w"), pt.matrix("x")
        cost = ((w - pt.sin(x)) ** 2).mean().copy("cost")
        algorithm, spread = GradientDescent(cost, [w], Momentum(0.01, 0.5)), Spread([x], "spread")
        extensions += [
            e.TrainingDataMonitoring([cost, spread], every_n_batches=2),
            e.DataStreamMonitoring([cost, spread], stream_of(pick), prefix="valid"),
        ]
    pick.shuffle(extensions)
    for extension in more:
        extensions.insert(pick.randint(0, len(extensions)), extension)
    loop = MainLoop(algorithm, stream, extensions=extensions)

    def outcome():
        loop.run()
        weights = algorithm.w if seed % 5 else algorithm.parameters[0].get_value()
        return weights, dict(loop.log.rows()), loop.status["_epoch_ends"]

    return outcome
