"""Reading ahead in another process."""

import copy
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from brickutils._util.group import current_group
from brickutils._util.state import State, UnsavableStateError
from brickutils._util.types import Data
from brickutils.data._streams.base import AbstractDataStream
from brickutils.data._streams.parts import describe, labels_of
from brickutils.data._streams.protocol import Request, Upstream
from brickutils.data._streams.state import mismatch
from brickutils.data._streams.worker import Message, Step, Worker, snapshot
from brickutils.data.transformers._base import Transformer


class MultiProcessing(Transformer):
    """Reads a stream ahead in another process, while this one trains.

    That process works on a pickled copy of the stream, made when the first item is needed. A
    checkpoint, and a new epoch, go on from what has been handed out, not from what was read ahead.
    The other process's global generators are seeded by a draw from those of this one.

    Args:
        data_stream: The stream to read, with all the slow transformers in it.
        max_store: The most examples or batches that are read ahead.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    last_share: int | None = None
    # Its state lies in another process.
    is_watched_at_rest = False
    epoch_attributes = ("last_share",)

    def __init__(self, data_stream: Upstream, max_store: int = 100, **kwargs: Any) -> None:
        kwargs.setdefault("axis_labels", labels_of(data_stream) or None)
        super().__init__(data_stream, **kwargs)
        if max_store < 1:
            raise ValueError(f"max_store must be 1 or more; got {max_store}.")
        self.max_store = max_store
        # The consumer's position: the latest snapshot that can be loaded, and the steps since.
        self._start: State | None = None
        self._steps: list[Step] = []
        self._in_epoch = False
        self._unsavable: str | None = None
        self._worker: Worker | None = None
        # Whether the worker reads this epoch; or else, if it waits after some of the steps, which.
        self._reading = False
        self._done: int | None = None

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        self._add_step(0)
        return AbstractDataStream.get_epoch_iterator(self, as_dict)

    def reset(self) -> None:
        self._add_step("reset")

    def next_epoch(self) -> None:
        self._add_step("next_epoch")

    def close(self) -> None:
        self._stop()
        super().close()

    def get_data(self, request: Request = None) -> Data:
        if request is not None:
            raise ValueError("MultiProcessing takes no requests, so give it no scheme.")
        if not self._in_epoch:
            raise StopIteration
        try:
            if not self._reading:
                self._start_reading()
            kind, content = self._receive()
        except BaseException:
            # A message may be half read. Another worker can go on from the same position.
            self._stop()
            raise
        self._steps[-1] = int(self._steps[-1]) + 1
        if kind == "data":
            data, self.last_share = content
            return data
        if kind == "error":
            raise content
        self._rebase(content, [])
        self._in_epoch, self._reading, self._done = False, False, len(self._steps)
        raise StopIteration

    def state_dict(self) -> State:
        start = self._start or snapshot(self.data_stream)
        if reason := self._unsavable or start.get("unsavable"):
            raise UnsavableStateError(reason)
        # Until the first step the worker's generators are not drawn, and nor may a save draw them.
        start = self._start or {"stream": start["stream"]}
        position = {"start": start, "steps": self._steps, "in_epoch": self._in_epoch}
        own = {"position": copy.deepcopy(position), "reads": describe(self.data_stream)}
        return AbstractDataStream.state_dict(self) | own

    def load_state_dict(self, state: State) -> None:
        if "position" not in state or state["reads"] != describe(self.data_stream):
            raise mismatch(self)
        position = copy.deepcopy(state["position"])
        AbstractDataStream.load_state_dict(self, state)
        if self._unsavable:
            self._stop()
        self._start = position["start"] if "numpy" in position["start"] else None
        self._steps = position["steps"]
        self._in_epoch, self._unsavable = position["in_epoch"], None
        self._reading, self._done = False, None

    def __getstate__(self) -> State:
        return {**vars(self), "_worker": None, "_reading": False, "_done": None}

    def _add_step(self, step: Step) -> None:
        if self._start is None:
            self._start = {**snapshot(self.data_stream), **self._global_generators()}
            self._unsavable = self._start.get("unsavable")
        self._steps.append(step)
        self._in_epoch, self._reading = step == 0, False

    def _global_generators(self) -> State:
        """Return states for the worker from which no other process draws."""
        rank = current_group().rank
        of_numpy = np.random.RandomState([*np.random.randint(2**31, size=4), rank])
        of_python = random.Random(f"{random.getrandbits(128)} {rank}")
        return {"numpy": of_numpy.get_state(legacy=False), "python": of_python.getstate()}

    def _start_reading(self) -> None:
        if self._done is None and self._unsavable:
            # The worker has run ahead and cannot be put back, so a new one repeats the steps.
            self._stop()
        is_new = self._worker is None
        self._worker = self._worker or Worker(self.data_stream, self.max_store)
        self._worker.run(self._start if self._done is None else None, self._steps[self._done :])
        self._reading, self._done = True, None
        try:
            start = self._receive()[1]
        except UnsavableStateError:
            if is_new:
                raise
            # It has changed data in place, and cannot go back.
            self._stop()
            return self._start_reading()
        self._rebase(start, self._steps[-1:])

    def _receive(self) -> Message:
        assert self._worker is not None
        kind, content = self._worker.receive()
        if kind == "failure":
            raise content
        return kind, content

    def _rebase(self, start: State, steps: list[Step]) -> None:
        self._unsavable = start.get("unsavable")
        if not self._unsavable:
            self._start, self._steps = start, steps

    def _stop(self) -> None:
        if self._worker is not None:
            self._worker.stop()
        self._worker, self._reading, self._done = None, False, None
