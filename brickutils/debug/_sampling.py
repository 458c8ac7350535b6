"""Looking at the batches of a stream without moving it.

A stream of our own parts is copied. One with users' code may keep state anywhere, in a closure, a
module or a compiled function, so it is read by a fork of the whole process.
"""

import io
import itertools
import multiprocessing
import os
import pickle
import signal
import stat
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from types import FunctionType, ModuleType
from typing import Any

from brickutils._state.kinds import SCALARS, package_of
from brickutils._util.types import Batch, Data
from brickutils.data._datasets.hdf5 import H5PYDataset
from brickutils.data._streams.base import DataStream
from brickutils.data._streams.parts import parts_of
from brickutils.data._streams.protocol import Stream
from brickutils.data.transformers._background import MultiProcessing
from brickutils.data.transformers._base import AgnosticTransformer
from brickutils.training._loop.extension import BaseLoop

# Their classes and functions keep no state but that of the objects which a copy has for itself.
_STATELESS = {"brickutils", "builtins", "collections", "copyreg", "numpy", "pathlib", "random"}
# How many seconds a fork may take over one batch.
_PATIENCE = 10


class UnreadableError(ValueError):
    """A stream cannot be read without changing what training will get from it."""


@contextmanager
def next_epoch_of(stream: Any) -> Iterator[Iterator[Batch]]:
    """Yield an epoch of a copy of ``stream``. Whatever goes wrong is an `UnreadableError`."""
    try:
        if (twin := _copy_of(stream)) is not None:
            yield twin.get_epoch_iterator(as_dict=True)
        else:
            with _read_by_a_fork(stream) as batches:
                yield batches
    except UnreadableError:
        raise
    except Exception as error:
        raise UnreadableError(f"Reading a copy of it gave {error!r}") from error


def training_batches(loop: BaseLoop, count: int) -> list[Batch]:
    """Return up to ``count`` batches. Of a stream that cannot be copied, the last that it gave."""
    with suppress(UnreadableError), next_epoch_of(loop.data_stream) as batches:
        if found := list(itertools.islice(batches, count)):
            return found
    return [loop.position.batch] if loop.position.batch else []


def _copy_of(stream: object) -> Stream | None:
    """Return ``stream`` as it is between two epochs, over the same data, if its code is ours."""
    names = ("data_state", "child_epoch_iterator", "child_epoch_iterators")
    of_the_epoch = (getattr(part, name, None) for part in parts_of(stream) for name in names)
    dropped = {id(x) for x in of_the_epoch if not isinstance(x, SCALARS)}
    shared: list[object] = [None]

    class Packer(pickle.Pickler):
        def persistent_id(self, obj: object) -> int | list[object] | None:
            if isinstance(obj, MultiProcessing):
                return [obj.data_stream]
            is_code = isinstance(obj, FunctionType | type | ModuleType)
            if is_code and package_of(obj) not in _STATELESS:
                raise pickle.PicklingError
            if _is_data(obj):
                shared.append(obj)
                return len(shared) - 1
            return 0 if id(obj) in dropped else None

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, key: int | list[object]) -> object:
            return key[0] if isinstance(key, list) else shared[key]

    try:
        Packer(file := io.BytesIO()).dump(stream)
    except (TypeError, AttributeError, pickle.PicklingError):
        return None
    twin = Unpacker(io.BytesIO(file.getvalue())).load()
    for part in parts_of(twin):
        if isinstance(part, DataStream):
            part.data_state, part.is_fresh = part.dataset.open(), True
    return twin


def _is_data(obj: object) -> bool:
    """Whether it is too large to copy. Our own parts only read it."""
    if package_of(type(obj)) in ("numpy", "pandas") and hasattr(type(obj), "shape"):
        return getattr(obj, "size", 0) > 1000
    return type(obj) is H5PYDataset or (type(obj) is list and len(obj) > 1000)


@contextmanager
def _read_by_a_fork(stream: Stream) -> Iterator[Iterator[Batch]]:
    if not hasattr(os, "fork"):
        raise UnreadableError(
            "It runs code of yours, and this system cannot fork to keep that apart"
        )
    if multiprocessing.active_children():
        # A fork shares their queues and signals, and could take their batches or stop them.
        raise UnreadableError("It runs code of yours, and worker processes are at work")
    ours, theirs = multiprocessing.Pipe()
    with _offsets_kept(), warnings.catch_warnings(), ours:
        # Python and JAX warn that a fork of threads may hang. This one then is killed.
        warnings.simplefilter("ignore")
        if not (child := os.fork()):
            try:
                _send_an_epoch(stream, theirs)
            finally:
                os._exit(0)
        theirs.close()
        try:
            yield _received(ours)
        finally:
            # Its group has any workers that it has started.
            for target in -child, child:
                with suppress(OSError):
                    os.kill(target, signal.SIGKILL)
            os.waitpid(child, 0)


def _received(pipe: Connection) -> Iterator[Batch]:
    while pipe.poll(_PATIENCE):
        if (message := pipe.recv()) is None:
            return
        if isinstance(message, str):
            raise UnreadableError(f"Reading a copy of it gave {message}")
        yield message
    raise UnreadableError(
        f"A copy of it gave no batch in {_PATIENCE} seconds, as when a thread feeds it"
    )


def _descriptors() -> Iterator[tuple[int, bool]]:
    """Yield each open one, and whether it is a file that is open for reading alone."""
    import fcntl

    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            is_read = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
            yield number, is_read and stat.S_ISREG(os.fstat(number).st_mode)


@contextmanager
def _offsets_kept() -> Iterator[None]:
    """A fork shares the place in each open file."""
    offsets = {x: os.lseek(x, 0, os.SEEK_CUR) for x, is_read in _descriptors() if is_read}
    try:
        yield
    finally:
        for number, offset in offsets.items():
            with suppress(OSError):
                os.lseek(number, offset, os.SEEK_SET)


class _Passing(AgnosticTransformer):
    def transform_any(self, data: Data) -> Data:
        return data


def _send_an_epoch(stream: Stream, pipe: Connection) -> None:
    os.setsid()
    if torch := sys.modules.get("torch"):
        # It would wait for threads that a fork does not have.
        torch.set_num_threads(1)
    # What it took from a pipe or a socket would be lost to the run, and it is to write nothing.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for number, is_read in list(_descriptors()):
        if not is_read and number != pipe.fileno():
            os.dup2(nowhere, number)
    for part in parts_of(stream):
        if isinstance(part, MultiProcessing):
            part.__class__ = _Passing  # type: ignore[assignment]
    try:
        for batch in stream.get_epoch_iterator(as_dict=True):
            pipe.send(dict(batch))
        pipe.send(None)
    except Exception as error:
        pipe.send(repr(error))
