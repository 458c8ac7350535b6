"""The protocol of what attaches to a main loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeVar

from brickutils._state.kinds import is_users
from brickutils._util.group import current_group
from brickutils._util.state import Declaring

F = TypeVar("F", bound=Callable[..., Any])

_CALLBACKS: set[str] = set()


def callback(func: F) -> F:
    """Declare a method's name as one that extensions can be called back by."""
    _CALLBACKS.add(func.__name__)
    return func


def is_callback(name: str) -> bool:
    """Whether extensions can be called back by this name."""
    return name in _CALLBACKS


class CallbackName(str):
    """A callback's name. Comparing it with a misspelt name is a ``TypeError``, not ``False``."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str) and str(other) not in _CALLBACKS:
            raise TypeError(f"There is no callback {other!r}; they are {sorted(_CALLBACKS)}.")
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class TrainingExtension(Declaring):
    """Is called back by a main loop. A subclass overrides the callbacks that it needs.

    A checkpoint keeps whatever training changes in it. To say yourself what that is, define
    ``state_dict`` and ``load_state_dict``.

    Args:
        name: By default, the class name.
    """

    _main_loop: Any = None

    def __init__(self, name: str | None = None) -> None:
        if name:
            self.name = name

    @cached_property
    def name(self) -> str:
        """What the extension is called in messages, profiles and checkpoints."""
        return type(self).__name__

    @property
    def main_loop(self) -> Any:
        """The loop that the extension is attached to, from when that starts to run."""
        if self._main_loop is None:
            raise ValueError(f"{self.name} is not attached to a running main loop yet.")
        return self._main_loop

    @main_loop.setter
    def main_loop(self, value: Any) -> None:
        self._main_loop = value

    def dispatch(self, callback_name: str, *args: Any) -> None:
        """Run the callback of that name."""
        getattr(self, callback_name)(*args)

    def records_at_stake(self) -> list[str]:
        """Return the records that it writes or follows, which tell it from others of its name."""
        return []

    def reads_the_batch(self) -> bool:
        """Whether a callback about a batch needs that batch's data."""
        return is_users(type(self))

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
    def before_batch(self, batch: Any) -> None:
        """Called before the algorithm sees ``batch``."""

    @callback
    def after_batch(self, batch: Any) -> None:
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


@dataclass(unsafe_hash=True)
class Predicate:
    """The test of a counting trigger, such as ``Predicate("every_n_epochs", 2)``."""

    condition: str
    num: int
    is_plain_object = True

    @cached_property
    def _counter(self) -> str:
        return "epochs_done" if self.condition.endswith("epochs") else "iterations_done"

    @cached_property
    def _repeats(self) -> bool:
        return self.condition.startswith("every")

    def count(self, log: Any) -> int:
        """Return how many epochs or batches have been done."""
        return log.status[self._counter]

    def __call__(self, log: Any) -> bool:
        done = log.status[self._counter]
        return done % self.num == 0 if self._repeats else done == self.num


def has_done_epochs(log: Any) -> bool:
    """The test of ``before_first_epoch``. Despite its old name, it holds until an epoch is done."""
    return log.status["epochs_done"] == 0


def always_true(log: Any) -> bool:
    """The test of a condition that was given none."""
    return True


class Condition(NamedTuple):
    """When a `SimpleExtension` runs, and what it is then given."""

    callback: str
    predicate: Callable[[Any], Any]
    arguments: tuple[Any, ...]


class SimpleExtension(TrainingExtension, ABC):
    """An extension with one action, `do`, and triggers that say when.

    Each callback's name is a trigger, as in ``after_epoch=True``, and so is ``before_first_epoch``.
    ``after_n_epochs``, ``after_n_batches``, ``every_n_epochs`` and ``every_n_batches`` take counts.
    Given triggers add to an extension's defaults, and ``False`` turns one off.
    """

    BOOLEAN_TRIGGERS = frozenset({*_CALLBACKS, "before_first_epoch"})
    INTEGER_TRIGGERS = frozenset(
        {"after_n_epochs", "after_n_batches", "every_n_epochs", "every_n_batches"}
    )

    # The trigger to use if none is given. Unlike a default, any given trigger replaces it.
    _fallback_trigger: str | None = None
    # Whether processes that train together must all run it at once. Then rank 0 decides when.
    _is_collective = False

    def __init__(self, **kwargs: Any) -> None:
        triggers = {key: kwargs.pop(key) for key in list(kwargs) if self._is_trigger(key)}
        if self._fallback_trigger and not triggers:
            triggers[self._fallback_trigger] = True
        try:
            super().__init__(**kwargs)
        except TypeError as error:
            error.add_note(self._known_triggers())
            raise
        self.set_conditions(**triggers)

    def set_conditions(self, **kwargs: Any) -> Self:
        """Replace all conditions by these triggers."""
        if unknown := [key for key in kwargs if not self._is_trigger(key)]:
            raise KeyError(f"There are no triggers {unknown}. {self._known_triggers()}")
        # In place, as a checkpoint watches this list.
        self._conditions: list[Condition] = vars(self).get("_conditions", [])
        self._conditions.clear()
        for trigger, value in kwargs.items():
            if not value:
                continue
            if trigger in self.INTEGER_TRIGGERS:
                # Scripts say "no limit" with a count that is never reached.
                if trigger.startswith("after") and value in (-1, math.inf):
                    continue
                if value < 0 or not (isinstance(value, Integral) or float(value).is_integer()):
                    raise ValueError(f"{trigger} must be a whole number from 1 up; got {value}.")
                name = "after_epoch" if trigger.endswith("epochs") else "after_batch"
                self.add_condition([name], Predicate(trigger, value))
            elif trigger == "before_first_epoch":
                self.add_condition(["before_epoch"], has_done_epochs)
            else:
                self.add_condition([trigger])
        return self

    def add_condition(
        self,
        callbacks_names: Sequence[str],
        predicate: Callable[[Any], Any] | None = None,
        arguments: Iterable[Any] | None = None,
    ) -> Self:
        """Also run on these callbacks if ``predicate(log)``, and hand ``arguments`` to `do`."""
        if isinstance(callbacks_names, str) or not _CALLBACKS.issuperset(callbacks_names):
            raise ValueError(
                f"Expected a list of names from {sorted(_CALLBACKS)}; got {callbacks_names!r}."
            )
        own = tuple(arguments or ())
        self._conditions += [Condition(x, predicate or always_true, own) for x in callbacks_names]
        return self

    def has_trigger(self, callback_name: str) -> bool:
        """Whether any of its conditions is on this callback."""
        return any(on == callback_name for on, _, _ in self._conditions)

    def watched_objects(self) -> dict[str, Any]:
        """Return the private parts in which a checkpoint is to look for a user's state."""
        return {"conditions": vars(self).get("_conditions")}

    @abstractmethod
    def do(self, which_callback: str, *args: Any) -> None:
        """Act. ``args`` are the batch or the exception, if any, then the condition's arguments."""

    def dispatch(self, callback_invoked: str, *from_main_loop: Any) -> None:
        """Call `do` for each condition that holds."""
        name = str(callback_invoked)
        for on, predicate, arguments in self._conditions:
            if on == name and self._holds(predicate):
                self.do(callback_invoked, *from_main_loop, *arguments)

    def _holds(self, test: Callable[[Any], Any]) -> bool:
        holds = bool(test(self.main_loop.log))
        # A user's own test may read a clock.
        if self._is_collective and type(test) is not Predicate:
            return current_group().from_first(lambda: holds, f"triggering {self.name}")
        return holds

    @staticmethod
    def parse_args(which_callback: str, args: Sequence[Any]) -> tuple[Any, Any]:
        """Split the ``args`` of `do` into those from the main loop and those of the condition."""
        count = which_callback in ("before_batch", "after_batch", "on_error")
        return tuple(args[:count]), tuple(args[count:])

    @classmethod
    def _is_trigger(cls, key: str) -> bool:
        return key in cls.BOOLEAN_TRIGGERS or key in cls.INTEGER_TRIGGERS

    @classmethod
    def _known_triggers(cls) -> str:
        return (
            f"The triggers are: {', '.join(sorted(cls.BOOLEAN_TRIGGERS | cls.INTEGER_TRIGGERS))}."
        )


class CompositeExtension(SimpleExtension):
    """Runs ``sub_extensions`` in order, each on its own triggers, after or before its own `do`."""

    def __init__(
        self,
        sub_extensions: Iterable[TrainingExtension],
        run_before_children: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sub_extensions = list(sub_extensions)
        self.run_before_children = run_before_children

    @property
    def main_loop(self) -> Any:
        return super().main_loop

    @main_loop.setter
    def main_loop(self, value: Any) -> None:
        self._attach_to(value)

    def _attach_to(self, main_loop: Any) -> None:
        self._main_loop = main_loop
        for extension in self.sub_extensions:
            extension.main_loop = main_loop

    def dispatch(self, callback_invoked: str, *from_main_loop: Any) -> None:
        loop = self.main_loop
        # A resumed run may have to complete a callback that some have had already.
        waiting = getattr(loop, "waiting", None)
        if self.run_before_children and (waiting is None or self in waiting):
            super().dispatch(callback_invoked, *from_main_loop)
        for extension in self.sub_extensions:
            if waiting is None or any(x in waiting for x in with_subextensions([extension])):
                loop.log.writer = extension
                extension.dispatch(callback_invoked, *from_main_loop)
        loop.log.writer = self
        if not self.run_before_children and (waiting is None or self in waiting):
            super().dispatch(callback_invoked, *from_main_loop)

    def do(self, which_callback: str, *args: Any) -> None:
        pass


_BY_NAME, _BY_CONDITION = TrainingExtension.dispatch, SimpleExtension.dispatch
_EMPTY_CALLBACKS = {name: getattr(TrainingExtension, name) for name in _CALLBACKS}


def may_act(extension: Any, name: str, log: Any) -> bool:
    """Whether dispatching the callback ``name`` to ``extension`` could do anything now.

    No answer is kept, since methods and conditions may be replaced at any time.
    """
    dispatch = getattr(extension.dispatch, "__func__", None)
    if dispatch is _BY_CONDITION:
        for on, test, _ in extension.dispatch.__self__._conditions:
            # A user's own test may have effects, so only dispatch may ask it.
            if on == name and (type(test) is not Predicate or test(log)):
                return True
        return False
    if dispatch is _BY_NAME and name in _EMPTY_CALLBACKS:
        method = getattr(extension.dispatch.__self__, name)
        return getattr(method, "__func__", None) is not _EMPTY_CALLBACKS[name]
    return True


def with_subextensions(extensions: Iterable[Any]) -> list[Any]:
    """Return ``extensions`` in the order of dispatch, each followed by its sub-extensions."""
    return [
        found
        for extension in extensions
        for found in (extension, *with_subextensions(getattr(extension, "sub_extensions", ())))
    ]
