"""A stream that is saved or pickled anywhere goes on as if it had never stopped."""

import copy
import gzip
import itertools
import random

import cloudpickle
import h5py
import numpy as np
import pytest

from brickutils import data as d
from brickutils._util.state import UnsavableStateError, is_plain
from brickutils.data import transformers as t
from brickutils.data.converters import fill_hdf5_file

N = 11
ROWS = [list(range(i, i + 3 + i % 4)) for i in range(N)]


class Sampler(d.IterationScheme):
    """Draws as it goes, and acts after its last request."""

    requests_examples = True

    def __init__(self):
        self.rng, self.epoch = random.Random(3), 0

    def get_request_iterator(self):
        for _ in range(N):
            yield (self.rng.randrange(N) + self.epoch) % N
        self.epoch += 1


class Rotating(d.Dataset):
    provides_sources = ("x",)

    def __init__(self):
        super().__init__()
        self.order = list(range(N))

    def open(self):
        self.order = self.order[3:] + self.order[:3]
        return {"at": 0}

    def get_data(self, state=None, request=None):
        if state["at"] == N:
            raise StopIteration
        state["at"] += 1
        return (ROWS[self.order[state["at"] - 1]],)


class Drift(t.Transformer):
    def __init__(self, stream):
        super().__init__(stream)
        self.rng, self.total = np.random.default_rng(5), 0

    def transform_example(self, example):
        self.total += int(self.rng.integers(3))
        return (np.add(example[0], self.total),)


class Counter:
    def __init__(self):
        self.calls = 0

    def __call__(self, example):
        self.calls += 1
        return (np.add(example[0], self.calls),)


def indexed(scheme):
    stream = d.DataStream(d.IndexableDataset({"x": ROWS}), iteration_scheme=scheme)
    return stream if stream.produces_examples else t.Unpack(stream)


def batch(stream, pick):
    times = pick.choice([None, None, 3])
    return t.Batch(stream, d.ConstantScheme(pick.randint(1, 4), times=times), pick.randint(0, 1))


def first(stream):
    return t.FilterSources(stream, stream.sources[:1])


def images(stream):
    labels = {stream.sources[0]: ("channel", "height", "width")}
    return t.Mapping(stream, lambda e: (np.resize(e[0], (1, 3, 4)),), axis_labels=labels)


# Each takes a chooser, a generator that the whole pipeline shares, and a folder of files.
SOURCES = [
    lambda pick, rng, folder: d.IterableDataset({"x": ROWS}).get_example_stream(),
    lambda pick, rng, folder: indexed(d.SequentialExampleScheme(N)),
    lambda pick, rng, folder: indexed(d.ShuffledExampleScheme(N, rng=rng)),
    lambda pick, rng, folder: indexed(d.SequentialScheme(N, 4)),
    lambda pick, rng, folder: indexed(d.ShuffledScheme(N, 3, sorted_indices=pick.random() < 0.5)),
    lambda pick, rng, folder: indexed(
        d.ConcatenatedScheme([d.ShuffledExampleScheme(4), Sampler()])
    ),
    lambda pick, rng, folder: indexed(Sampler()),
    lambda pick, rng, folder: d.DataStream(Rotating()),
    lambda pick, rng, folder: t.Unpack(
        d.DataStream(
            d.H5PYDataset(folder / "rows.hdf5", ["train"], load_in_memory=pick.random() < 0.5),
            iteration_scheme=d.ShuffledScheme(N, 4),
        )
    ),
    lambda pick, rng, folder: d.TextFile(
        [folder / "rows.txt", folder / "rows.txt.gz"],
        {str(i): i for i in range(20)},
        None,
        None,
        None,
    ).get_example_stream(),
]

# Each turns a stream of single sequences into another.
STAGES = [
    lambda s, pick, rng: Drift(s),
    lambda s, pick, rng: first(t.Window(pick.randint(-1, 1), 2, 1, True, s)),
    lambda s, pick, rng: first(t.NGrams(2, s)),
    lambda s, pick, rng: t.Flatten(t.RandomFixedSizeCrop(images(s), (2, 2), rng=rng)),
    lambda s, pick, rng: t.Flatten(t.Unpack(t.RandomFixedSizeCrop(batch(images(s), pick), (1, 3)))),
    lambda s, pick, rng: t.Mapping(
        t.Random2DRotation(t.MinimumImageDimensions(images(s), (4, 4))), lambda e: (e[0][0, 1],)
    ),
    lambda s, pick, rng: t.Mapping(s, Counter()),
    lambda s, pick, rng: t.Mapping(s, lambda e: (np.add(e[0], rng.randint(9)),)),
    lambda s, pick, rng: t.Filter(s, lambda e: rng.rand() < 0.8),
    lambda s, pick, rng: t.Cast(t.ForceFloatX(t.ScaleAndShift(t.Flatten(s), 2.0, 1)), "int64"),
    lambda s, pick, rng: t.Rename(s, {s.sources[0]: "y"}),
    lambda s, pick, rng: t.Unpack(t.Mapping(batch(s, pick), t.SortMapping(lambda e: rng.rand()))),
    lambda s, pick, rng: t.Unpack(t.Cache(batch(s, pick), d.ConstantScheme(2))),
    lambda s, pick, rng: first(t.Unpack(t.Padding(batch(s, pick)))),
    lambda s, pick, rng: t.Mapping(
        first(
            t.Merge(
                [Drift(indexed(d.ShuffledExampleScheme(N, rng=rng))), s], ("a", "b"), shortest=True
            )
        ),
        tuple,
    ),
    lambda s, pick, rng: first(
        t.Merge([s, indexed(d.ShuffledExampleScheme(8, rng=rng))], ("a", "b"), shortest=True)
    ),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    with h5py.File(folder / "rows.hdf5", "w") as file:
        fill_hdf5_file(file, [("train", "x", ROWS)])
    lines = [" ".join(map(str, row)).encode() for row in ROWS]
    (folder / "rows.txt").write_bytes(b"\n".join(lines[:4]))
    (folder / "rows.txt.gz").write_bytes(gzip.compress(b"\r\n".join(lines[4:])))
    return folder


def pipeline(seed, folder):
    pick, rng = random.Random(seed), np.random.RandomState(seed)
    stream = pick.choice(SOURCES)(pick, rng, folder)
    for stage in pick.choices(STAGES, k=pick.randint(0, 4)):
        stream = stage(stream, pick, rng)
    return batch(stream, pick) if pick.random() < 0.5 else stream


def plain(x):
    if isinstance(x, np.ndarray):
        x = x.tolist()
    return [plain(item) for item in x] if isinstance(x, list | tuple) else x


def future(stream, iterator=()):
    return plain([list(iterator), *(list(stream.get_epoch_iterator()) for _ in range(2))])


@pytest.mark.parametrize("seed", range(150))
def test_any_pipeline_goes_on_from_any_point_of_an_epoch(seed, folder):
    stream, stop = pipeline(seed, folder), random.Random(-seed)
    for _ in range(stop.randint(1, 3)):
        iterator = stream.get_epoch_iterator()
        list(itertools.islice(iterator, stop.choice([0, 1, 2, 3, 5, 8, 999])))
    state, pickled = iterator.state_dict(), cloudpickle.dumps((stream, iterator))
    expected = future(stream, iterator)
    assert is_plain(state)
    assert future(*cloudpickle.loads(pickled)) == expected
    # Twice, as loading and going on must leave the state as it was.
    for _ in range(2):
        fresh = pipeline(seed, folder)
        resumed = fresh.get_epoch_iterator()
        resumed.load_state_dict(state)
        saved_again = copy.deepcopy(resumed.state_dict())
        assert future(fresh, resumed) == expected
    iterator.load_state_dict(saved_again)
    assert future(stream, iterator) == expected


@pytest.mark.parametrize("seed", range(150, 220))
def test_any_pipeline_goes_on_between_epochs(seed, folder):
    stream, fresh = pipeline(seed, folder), pipeline(seed, folder)
    for _ in range(seed % 3):
        list(stream.get_epoch_iterator())
    state = stream.state_dict()
    expected = future(stream)
    assert is_plain(state)
    for target in fresh, stream:
        target.load_state_dict(state)
        assert future(target) == expected


class Generating(d.Dataset):
    provides_sources = ("x",)

    def open(self):
        yield from zip(ROWS)

    def get_data(self, state=None, request=None):
        return next(state)


class Endless(d.Dataset):
    provides_sources = ("x",)

    def __init__(self):
        super().__init__()
        self.numbers = itertools.cycle(range(N))

    def get_data(self, state=None, request=None):
        return (next(self.numbers),)


class Reshuffled(d.IterableDataset):
    def open(self):
        self.iterables = [self.iterables[0][::-1]]
        return super().open()


class Buffering(t.Transformer):
    def get_epoch_iterator(self, **kwargs):
        self.items = (x for x in self.data_stream.get_epoch_iterator())
        return super().get_epoch_iterator(**kwargs)

    def get_data(self, request=None):
        return next(self.items)


class Unrelated:
    requests_examples = True

    def get_request_iterator(self):
        return iter(range(N))


@pytest.mark.parametrize(
    "make",
    [
        lambda: d.DataStream(Generating()),
        lambda: d.DataStream(Endless()),
        lambda: d.DataStream(Reshuffled(ROWS)),
        lambda: d.DataStream(d.IterableDataset(iter(ROWS))),
        lambda: Buffering(indexed(d.SequentialExampleScheme(N))),
        lambda: t.Unpack(t.Batch(d.DataStream(d.IterableDataset([object()])), d.ConstantScheme(1))),
    ],
)
def test_what_cannot_be_saved_says_so(make):
    stream = t.Mapping(make(), tuple)
    iterator = stream.get_epoch_iterator()
    next(iterator)
    for part in iterator, stream, stream.data_stream:
        with pytest.raises(UnsavableStateError):
            part.state_dict()


def test_the_requests_of_a_scheme_of_another_class_cannot_be_saved():
    with pytest.raises(UnsavableStateError):
        indexed(Unrelated()).get_epoch_iterator().state_dict()


def test_a_generator_that_was_never_read_is_opened_anew_by_a_copy():
    stream = cloudpickle.loads(cloudpickle.dumps(d.DataStream(Generating())))
    assert [row for (row,) in stream.get_epoch_iterator()] == ROWS


@pytest.mark.parametrize("other", [0, 1, 2])
def test_the_state_of_another_pipeline_is_refused(other):
    streams = [
        indexed(d.ShuffledExampleScheme(N)),
        d.IterableDataset(ROWS).get_example_stream(),
        Drift(d.IterableDataset(ROWS).get_example_stream()),
    ]
    state = streams.pop(other).get_epoch_iterator().state_dict()
    for stream in streams:
        with pytest.raises(ValueError, match="not made as the saved one was"):
            stream.get_epoch_iterator().load_state_dict(state)
