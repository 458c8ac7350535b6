"""A process that reads a stream ahead, and the handle by which its parent talks to it.

The worker is a new interpreter. A fork would inherit open files and the locks of other threads, and
``multiprocessing``'s other ways to start would run the user's script again. A process of loky's
dies of a Ctrl-C while it starts, and as a daemon it may have no processes of its own.

A position is a snapshot and the steps taken since. A step is the name of a method of the stream,
or an epoch: the number of times that its iterator was asked for an item.
"""

import contextlib
import importlib
import logging
import os
import pickle
import queue
import random
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import cloudpickle
import numpy as np
import pytensor

from brickutils._util.state import State, UnsavableStateError
from brickutils._util.types import Data
from brickutils.data._settings import config
from brickutils.data._streams.iterator import share_counter
from brickutils.data._streams.parts import state_of
from brickutils.data._streams.protocol import Stream, Upstream
from brickutils.data._streams.state import without_examples

Step = int | str
Message = tuple[str, Any]

# The parent decides when to stop, and may need data after a signal. But a process that a mapping
# starts must still end on SIGTERM. The pipes move off the standard streams before any import, so
# that whatever prints or reads cannot garble them.
_START = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, lambda *_: None)
if os.name == "posix":
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
pipes = open(os.dup(0), "rb"), open(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:] = sys.argv[1:]
from brickutils.data._streams.worker import serve
serve(*pipes)
"""


def snapshot(stream: Stream) -> State:
    """Return the state of ``stream`` and of the global generators, which a mapping may use."""
    state: State = {"numpy": np.random.get_state(legacy=False), "python": random.getstate()}
    try:
        with without_examples():
            return {**state, "stream": state_of(stream)}
    except UnsavableStateError as error:
        return {**state, "unsavable": str(error)}


class Worker:
    """A process with a copy of ``stream``, which ends no later than this object."""

    def __init__(self, stream: Stream, max_store: int) -> None:
        try:
            pickled = cloudpickle.dumps(stream)
        except (pickle.PicklingError, TypeError) as error:
            raise TypeError(
                f"MultiProcessing cannot copy its stream to another process: {error}. "
                "Open files and make generators in the dataset's open(), not before."
            ) from error
        # Users' modules may import the legacy names, which a hook of ours provides.
        hooks = [hook for hook in sys.meta_path if type(hook).__module__.startswith("brickutils.")]
        # Importing those names is what makes the old spellings work.
        modules = list(sys.modules.items())
        served = [k for k, x in modules if "." not in k and getattr(x, "__loader__", None) in hooks]
        settings = {key: getattr(config, key) for key in ("data_path", "default_seed", "floatX")}
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        pipes = self._to_worker, self._from_worker = self.process.stdin, self.process.stdout
        self.stop = weakref.finalize(self, _stop, self.process, pipes, os.getpid())
        self._run = 0
        self._send((max_store, hooks, served, pytensor.config.floatX, settings, pickled))

    def run(self, start: State | None, steps: Sequence[Step]) -> None:
        """Have it take ``steps`` from ``start``, or from where it is, and read on in the last."""
        self._run += 1
        self._send((self._run, start, steps))

    def receive(self) -> Message:
        """Return the next message of the latest run."""
        while True:
            try:
                run, message = pickle.load(self._from_worker)
            except (EOFError, pickle.UnpicklingError):
                raise RuntimeError(
                    f"The worker of MultiProcessing ended with status {self.process.wait()}. "
                    "If memory ran out, lower max_store; else run without it to see the cause."
                ) from None
            if run == self._run:
                return pickle.loads(message)

    def _send(self, command: object) -> None:
        # If the worker is gone, `receive` says so.
        with contextlib.suppress(BrokenPipeError):
            _write(self._to_worker, pickle.dumps(command))


def serve(inward: IO[bytes], outward: IO[bytes]) -> None:
    """Carry out the parent's commands for as long as it is there."""
    commands: queue.Queue[bytes] = queue.Queue()
    _in_background(lambda: commands.put(pickle.load(inward)))
    max_store, hooks, served, floatx, settings, pickled = pickle.loads(commands.get())
    sys.meta_path[:0] = hooks
    # The parent has already said what it had to about their settings.
    logging.disable(logging.WARNING)
    for name in served:
        importlib.import_module(name)
    logging.disable(logging.NOTSET)
    pytensor.config.floatX = floatx
    for key, value in settings.items():
        setattr(config, key, value)
    ready: queue.Queue[tuple[int, bytes]] = queue.Queue(max_store)
    _in_background(lambda: _write(outward, ready.get()))
    stream = None
    while True:
        run, start, steps = pickle.loads(commands.get())
        try:
            if stream is None:
                stream, pickled = pickle.loads(pickled), None
            for message in _messages(stream, start, steps):
                ready.put((run, cloudpickle.dumps(message)))
                if not commands.empty():
                    break
        except BaseException as error:
            ready.put((run, cloudpickle.dumps(("failure", _portable(error)))))


def _messages(stream: Upstream, start: State | None, steps: Sequence[Step]) -> Iterator[Message]:
    if start is not None:
        if "stream" in start:
            stream.load_state_dict(start["stream"])
        np.random.set_state(start["numpy"])
        random.setstate(start["python"])
    for step in steps[:-1]:
        _take(stream, step)
    yield "start", snapshot(stream)
    iterator, counter = _take(stream, steps[-1]), share_counter(stream)
    while True:
        try:
            message: Message = "data", (next(iterator), getattr(counter, "last_share", None))
        except StopIteration:
            break
        except Exception as error:
            message = "error", _portable(error)
        yield message
    yield "end", snapshot(stream)


def _take(stream: Stream, step: Step) -> Iterator[Data]:
    if isinstance(step, str):
        return getattr(stream, step)()
    iterator = stream.get_epoch_iterator()
    for _ in range(step):
        # The consumer has seen whatever these calls raise, and has gone on.
        with contextlib.suppress(Exception):
            next(iterator)
    return iterator


def _portable(error: BaseException) -> BaseException:
    """Return a copy of ``error`` that survives pickling, with its traceback as a note."""
    try:
        copy = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    trace = "".join(traceback.format_exception(error))
    copy.add_note(f"In the worker of MultiProcessing:\n{trace.rstrip()}")
    return copy


def _in_background(use_pipe: Callable[[], object]) -> None:
    """Call ``use_pipe`` again and again. The pipe breaks when the parent dies, in whatever way."""

    def repeat() -> None:
        try:
            while True:
                use_pipe()
        finally:
            os._exit(0)

    threading.Thread(target=repeat, daemon=True).start()


def _write(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _stop(process: subprocess.Popen[bytes], pipes: Sequence[IO[bytes]], parent: int) -> None:
    if os.getpid() == parent:
        process.kill()
        process.wait()
        for pipe in pipes:
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
