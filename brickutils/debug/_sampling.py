"""Looking at the batches of a stream without moving it."""

import copy
import io
import itertools
import pickle
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._state import leaves
from brickutils._state.kinds import SCALARS, is_users
from brickutils._state.watch import Watch
from brickutils._util.state import generator_state, global_generators, restore_generator
from brickutils._util.types import Batch
from brickutils.data._datasets.hdf5 import H5PYDataset
from brickutils.data._streams.base import DataStream
from brickutils.data._streams.parts import parts_of
from brickutils.data.transformers._background import MultiProcessing
from brickutils.training._loop.extension import BaseLoop

# An array or a list that is larger is taken for data, which a copy of the stream shares.
_OWN_BYTES, _OWN_ITEMS = 2**20, 1000


class UnreadableError(ValueError):
    """A stream cannot be read without changing what training will get from it."""


@contextmanager
def undoing(objects: Iterable[object]) -> Iterator[None]:
    """Put back what the block changes in ``objects``, and in the global generators."""
    roots = {str(i): x for i, x in enumerate(objects)}
    watch = Watch(roots, reads_data=True, sampled_over=2**24) if roots else None
    if watch and any(type(leaf) is leaves.Running for leaf in watch.reach.leaves):
        raise UnreadableError("It draws on a generator or an open file")
    states = [(x, generator_state(x)) for x in global_generators().values()]
    try:
        yield
    finally:
        if watch:
            watch.load([])
        for generator, state in states:
            restore_generator(generator, state)


@contextmanager
def next_epoch_of(stream: object) -> Iterator[Iterator[Batch]]:
    """Yield an epoch of a copy of ``stream``. Whatever goes wrong is an `UnreadableError`."""
    try:
        with warnings.catch_warnings():
            # Python warns of copying an iterator.
            warnings.simplefilter("ignore", DeprecationWarning)
            packer = _Packer(stream)
        users = [x for x in packer.shared if isinstance(x, FunctionType | type) and is_users(x)]
        with undoing(users):
            yield packer.copy().get_epoch_iterator(as_dict=True)
    except UnreadableError:
        raise
    except Exception as error:
        raise UnreadableError(f"Reading a copy of it gave {error!r}") from error


def training_batches(loop: BaseLoop, count: int) -> list[Batch]:
    """Return up to ``count`` batches. Of a stream that cannot be copied, the last that it gave."""
    try:
        with next_epoch_of(loop.data_stream) as batches:
            return list(itertools.islice(batches, count))
    except UnreadableError:
        return [loop.position.batch] if loop.position.batch else []


class _Packer(pickle.Pickler):
    """Copies a stream as it is between two epochs, but not its data or its code."""

    def __init__(self, stream: object) -> None:
        super().__init__(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        self.shared: list[object] = []
        self._numbers: dict[int, int] = {}
        self._originals: list[object] = []
        self._file = file
        names = ("data_state", "child_epoch_iterator", "child_epoch_iterators")
        of_the_epoch = (vars(part).get(name) for part in parts_of(stream) for name in names)
        self._dropped = {id(x) for x in of_the_epoch if not isinstance(x, SCALARS)}
        try:
            self.dump(stream)
        except (TypeError, pickle.PicklingError, RuntimeError) as error:
            raise UnreadableError(
                f"It cannot be copied, and reading it would move it: {error}"
            ) from error

    def persistent_id(self, obj: object) -> int | list[object] | None:
        if isinstance(obj, MultiProcessing):
            return [obj.data_stream]
        if id(obj) not in self._numbers:
            is_dropped = id(obj) in self._dropped
            if (stand_in := None if is_dropped else _shared_as(obj)) is None and not is_dropped:
                return None
            self._numbers[id(obj)] = len(self.shared)
            self.shared.append(stand_in)
            self._originals.append(obj)  # Or its id could go to another.
        return self._numbers[id(obj)]

    def copy(self) -> DataStream:
        shared = self.shared

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, key: int | list[DataStream]) -> object:
                return key[0] if isinstance(key, list) else shared[key]

        self._file.seek(0)
        stream = Unpacker(self._file).load()
        for part in parts_of(stream):
            if isinstance(part, DataStream):
                part.data_state, part.is_fresh = part.dataset.open(), True
        return stream


def _shared_as(obj: object) -> object:
    """Return what stands for ``obj`` in a copy, or ``None`` if it is to be copied itself."""
    if isinstance(obj, FunctionType | type | ModuleType | Variable) or type(obj) is H5PYDataset:
        return obj
    if isinstance(obj, np.ndarray):
        if obj.nbytes <= _OWN_BYTES or leaves.are_indices(obj):
            return None
        # So that a transformer which works in place fails, and does not change the data.
        view = obj.view()
        view.flags.writeable = False
        return view
    if type(obj) is list and len(obj) > _OWN_ITEMS:
        return _CopiedOnReading(obj)
    is_table = hasattr(type(obj), "shape") and hasattr(type(obj), "__len__")
    return obj if is_table else None


class _CopiedOnReading(list[object]):
    """A long list of examples, whose items are copied one at a time as they are asked for."""

    def __getitem__(self, index: object) -> object:  # type: ignore[override]
        return copy.deepcopy(super().__getitem__(index))  # type: ignore[call-overload]

    def __iter__(self) -> Iterator[object]:
        return map(copy.deepcopy, super().__iter__())
