"""Both sides of a contract: what an extension declares, and what it sees of its loop."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._state.kinds import is_users
from brickutils._util.display import Displayed
from brickutils._util.group import Group, current_group, is_first
from brickutils._util.profile import Profile
from brickutils._util.state import Declaring
from brickutils._util.types import Batch
from brickutils.data._streams.protocol import Stream
from brickutils.training._log.base import Records, TrainingLogBase
from brickutils.training._loop.algorithm import Algorithm
from brickutils.training._loop.populations import DEFAULT_DECAY
from brickutils.training._model import Model
from brickutils.training._tracking.position import Position

F = TypeVar("F", bound=Callable[..., Any])

CALLBACKS: set[str] = set()


def callback(func: F) -> F:
    """Declare a method's name as one that extensions can be called back by."""
    CALLBACKS.add(func.__name__)
    return func


class CallbackName(str):
    """A callback's name. Comparing it with a misspelt name is a ``TypeError``, not ``False``."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str) and str(other) not in CALLBACKS:
            raise TypeError(f"There is no callback {other!r}; they are {sorted(CALLBACKS)}.")
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class TrainingExtension(Declaring):
    """The base of extensions, whose methods a main loop calls at fixed points of a run.

    A subclass overrides the callbacks that it needs, such as `after_epoch`. A checkpoint keeps
    whatever training changes in it. To say yourself what that is, define ``state_dict`` and
    ``load_state_dict``.

    Args:
        name: What it is called in messages and checkpoints, and for ``find_extension``. ``None``
            means the class name.

    Attributes:
        first_rank_only: Whether, of several ranks, only the first is to call it back. Set it in one
            that prints or writes files.
        sub_extensions: The extensions within it, to which it passes each callback on.
    """

    first_rank_only = False
    sub_extensions: Sequence["TrainingExtension"] = ()
    run_before_children = True
    saves_the_loop = False
    # Whether it reads a stream, or sets a variable that a stream may use.
    reaches_the_data = False
    _main_loop: "BaseLoop | None" = None

    def __init__(self, name: str | None = None) -> None:
        if name:
            self.name = name

    @cached_property
    def name(self) -> str:
        """What the extension is called in messages, profiles and checkpoints."""
        return type(self).__name__

    @property
    def main_loop(self) -> "BaseLoop":
        """The loop that the extension is attached to, from when that starts to run."""
        if self._main_loop is None:
            raise ValueError(f"{self.name} is not attached to a running main loop yet.")
        return self._main_loop

    @main_loop.setter
    def main_loop(self, value: "BaseLoop") -> None:
        self._main_loop = value

    def dispatch(self, callback_name: str, *args: object) -> None:
        """Run the callback of that name."""
        if not self.first_rank_only or is_first():
            getattr(self, callback_name)(*args)

    def records_at_stake(self) -> list[str]:
        """Return the names of the records that it writes or reads.

        A resume tells two extensions with one name apart by these.
        """
        return []

    def reads_the_batch(self) -> bool:
        """Whether a callback about a batch needs that batch's data."""
        return is_users(type(self))

    def watched_objects(self) -> dict[str, Any]:
        """Return private attributes, by name, whose changes a checkpoint is to keep too."""
        return {}

    def limit_reached(self) -> bool | None:
        """Whether its limit is met already, so that a resumed run ends at once.

        An extension that sets no limit returns ``None``.
        """
        return None

    def after_restoring(self, given: Mapping[SharedVariable, np.ndarray]) -> None:
        """Called when a checkpoint has been loaded.

        Args:
            given: The shared variables that the script now starts at other values than the saved
                run did, such as a new learning rate, with those values.
        """

    @callback
    def before_training(self) -> None:
        """Called once, before the algorithm is compiled; the time to add updates to it."""

    @callback
    def on_resumption(self) -> None:
        """Called when a loop that has done iterations starts again."""

    @callback
    def before_epoch(self) -> None:
        """Called before each epoch."""

    @callback
    def before_batch(self, batch: Batch) -> None:
        """Called before the algorithm sees ``batch``."""

    @callback
    def after_batch(self, batch: Batch) -> None:
        """Called after the algorithm has seen ``batch``, and ``iterations_done`` has risen."""

    @callback
    def after_epoch(self) -> None:
        """Called after each epoch, when ``epochs_done`` has risen."""

    @callback
    def on_interrupt(self) -> None:
        """Called when a signal ends the run, before `after_training`."""

    @callback
    def after_training(self) -> None:
        """Called when the run ends without an error."""

    @callback
    def on_error(self, exception: BaseException) -> None:
        """Called when ``exception`` ends the run."""


def declared(extension: object) -> TrainingExtension:
    """Return ``extension``, or for one that lacks the base class, a stand-in with its defaults."""
    if isinstance(extension, TrainingExtension):
        return extension
    stand_in, names = TrainingExtension(), vars(TrainingExtension).keys() - {"main_loop"}
    own = [name for name in names if name[0] != "_" and hasattr(extension, name)]
    vars(stand_in).update({name: getattr(extension, name) for name in own})
    return stand_in


def sits_out(extension: TrainingExtension) -> bool:
    """Whether another process runs ``extension`` for this one."""
    return not is_first() and declared(extension).first_rank_only


def with_subextensions(extensions: Iterable[TrainingExtension]) -> list[TrainingExtension]:
    """Return ``extensions`` in the order of dispatch, each followed by its sub-extensions."""
    return [
        found
        for extension in extensions
        for found in (extension, *with_subextensions(declared(extension).sub_extensions))
    ]


class BaseLoop(Displayed):
    """What a `MainLoop` holds, and offers to its extensions.

    Attributes:
        callback: The name of the callback that is running.
        waiting: While a resume completes a callback, the extensions that have yet to get it.
        population_decay: What `BatchNormalizationUpdates` sets.
    """

    population_decay = DEFAULT_DECAY
    is_saved_by_the_loop = True
    extensions: list[TrainingExtension]
    profile: Profile

    def __init__(
        self, algorithm: Algorithm, data_stream: Stream, model: Model | None, log: TrainingLogBase
    ) -> None:
        self.algorithm, self.data_stream, self._model, self.log = algorithm, data_stream, model, log
        self.epoch_iterator: Iterator[Batch] | None = None
        self.position, self.resources = Position(), ExitStack()
        self.step_checks: list[Callable[[Batch], None]] = []
        self.callback: str | None = None
        self.waiting: list[TrainingExtension] | None = None
        self._deferred: list[Callable[[], None]] | None = None

    @property
    def model(self) -> Model:
        """The model, if the loop was given one."""
        if self._model is None:
            raise AttributeError("This main loop has no model. Pass model=Model(cost) to it.")
        return self._model

    @property
    def status(self) -> Records:
        """The log's status."""
        return self.log.status

    @property
    def peers(self) -> Group:
        """The processes that run this loop together."""
        return current_group()

    @property
    def iteration_state(self) -> tuple[Stream, Iterator[Batch] | None]:
        """The stream, and the iterator of the present epoch."""
        return self.data_stream, self.epoch_iterator

    @iteration_state.setter
    def iteration_state(self, value: tuple[Stream, Iterator[Batch] | None]) -> None:
        self.data_stream, self.epoch_iterator = value

    def find_extension(self, name: str) -> Any:
        """Return the one extension that has this name."""
        extensions = with_subextensions(self.extensions)
        found = [extension for extension in extensions if extension.name == name]
        if len(found) != 1:
            names = [extension.name for extension in extensions]
            raise ValueError(f"{len(found)} extensions are named {name!r}; the names are {names}.")
        return found[0]

    def once_set_up(self, action: Callable[[], None]) -> None:
        """Call ``action`` when all extensions have had ``before_training``; now, at other times.

        During ``after_training`` it likewise waits for all to have had that.
        """
        if self._deferred is None:
            action()
        else:
            self._deferred.append(action)
