"""Extensions that act when a trigger says so."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

from brickutils.training._log.base import TrainingLogBase
from brickutils.training._loop.extension import (
    CALLBACKS,
    BaseLoop,
    TrainingExtension,
    sits_out,
    with_subextensions,
)

ABOUT_A_BATCH = ("before_batch", "after_batch")

Test = Callable[[TrainingLogBase], object]


@dataclass(unsafe_hash=True)
class Predicate:
    """The test of a counting trigger, such as ``Predicate("every_n_epochs", 2)``."""

    condition: str
    num: float
    is_plain_object = True

    @cached_property
    def _counter(self) -> str:
        return "epochs_done" if self.condition.endswith("epochs") else "iterations_done"

    @cached_property
    def _repeats(self) -> bool:
        return self.condition.startswith("every")

    def count(self, log: TrainingLogBase) -> int:
        return log.status[self._counter]

    def __call__(self, log: TrainingLogBase) -> bool:
        done = log.status[self._counter]
        return done % self.num == 0 if self._repeats else done == self.num


def has_done_epochs(log: TrainingLogBase) -> bool:
    """The test of ``before_first_epoch``. Despite its old name, it holds until an epoch is done."""
    return log.status["epochs_done"] == 0


def always_true(log: TrainingLogBase) -> bool:
    return True


class Condition(NamedTuple):
    """When a `SimpleExtension` runs, and what it is then given."""

    callback: str
    predicate: Test
    arguments: tuple[Any, ...]


class SimpleExtension(TrainingExtension, ABC):
    """An extension with one action, `do`, and triggers that say when.

    Most extensions are of this kind, and take the triggers as keywords:

    * ``before_training``, ``before_first_epoch``, ``before_epoch``, ``before_batch``,
      ``after_batch``, ``after_epoch``, ``after_training``, ``on_resumption``, ``on_interrupt`` and
      ``on_error`` take ``True``.
    * ``after_n_epochs`` and ``after_n_batches`` take a count, and act once, when it is reached.
    * ``every_n_epochs`` and ``every_n_batches`` take a count, and act at each multiple of it.

    Triggers add to an extension's defaults, unless it says otherwise. ``False`` turns a default
    off. For any other condition, use `add_condition`.

    Args:
        **kwargs: The triggers, and the ``name`` of every `TrainingExtension`.

    >>> class Hello(SimpleExtension):
    ...     def do(self, which_callback, *args):
    ...         print("Done:", self.main_loop.status["iterations_done"])
    >>> Hello(every_n_batches=100).has_trigger("after_batch")
    True
    """

    BOOLEAN_TRIGGERS = frozenset({*CALLBACKS, "before_first_epoch"})
    INTEGER_TRIGGERS = frozenset(
        {"after_n_epochs", "after_n_batches", "every_n_epochs", "every_n_batches"}
    )

    # The trigger to use if none is given. Unlike a default, any given trigger replaces it.
    _fallback_trigger: str | None = None
    # Whether processes that train together must all run it at once. Then they agree on when.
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

    def set_conditions(self, **kwargs: float | None) -> Self:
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
        predicate: Test | None = None,
        arguments: Iterable[object] | None = None,
    ) -> Self:
        """Add a trigger of your own, and return the extension.

        Args:
            callbacks_names: The callbacks at which to check, such as ``["after_epoch"]``.
            predicate: Takes the log, and says whether to act. ``None`` means always.
            arguments: Further arguments for `do`, such as another path for a `Checkpoint`.
        """
        if isinstance(callbacks_names, str) or not CALLBACKS.issuperset(callbacks_names):
            raise ValueError(
                f"Expected a list of names from {sorted(CALLBACKS)}; got {callbacks_names!r}."
            )
        own = tuple(arguments or ())
        self._conditions += [Condition(x, predicate or always_true, own) for x in callbacks_names]
        return self

    def has_trigger(self, callback_name: str) -> bool:
        """Whether any of its conditions is on this callback."""
        return any(on == callback_name for on, _, _ in self._conditions)

    def watched_objects(self) -> dict[str, Any]:
        return {"conditions": vars(self).get("_conditions")}

    @abstractmethod
    def do(self, which_callback: str, *args: object) -> None:
        """Act. A subclass defines this.

        Args:
            which_callback: The name of the callback that triggered it, such as ``"after_epoch"``.
            *args: The batch or the exception, if that callback has one, and then the ``arguments``
                of `add_condition`.
        """

    def dispatch(self, callback_invoked: str, *from_main_loop: object) -> None:
        """Call `do` for each condition that holds."""
        if self.first_rank_only and sits_out(self):
            return
        name = str(callback_invoked)
        if name not in ABOUT_A_BATCH:
            self._attend(name)
        for on, predicate, arguments in self._conditions:
            if on == name and self._holds(predicate):
                self.do(callback_invoked, *from_main_loop, *arguments)

    def _attend(self, name: str) -> None:
        """Called before `do`, whatever the triggers, at each callback that is not about a batch."""

    def _holds(self, test: Test) -> bool:
        holds = bool(test(self.main_loop.log))
        # A user's own test may read a clock.
        if self._is_collective and type(test) is not Predicate:
            return self.main_loop.peers.agree(lambda: holds, f"triggering {self.name}")
        return holds

    @staticmethod
    def parse_args(
        which_callback: str, args: Sequence[Any]
    ) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Split the ``args`` of `do` into those from the main loop and those of the condition."""
        count = which_callback in (*ABOUT_A_BATCH, "on_error")
        return tuple(args[:count]), tuple(args[count:])

    @classmethod
    def _is_trigger(cls, key: str) -> bool:
        return key in cls.BOOLEAN_TRIGGERS or key in cls.INTEGER_TRIGGERS

    @classmethod
    def _known_triggers(cls) -> str:
        names = sorted(cls.BOOLEAN_TRIGGERS | cls.INTEGER_TRIGGERS)
        return f"The triggers are: {', '.join(names)}."


class CompositeExtension(SimpleExtension):
    """Several extensions as one. A subclass can add an action of its own, as `do`.

    Args:
        sub_extensions: The extensions to run, in order, each on its own triggers.
        run_before_children: Whether its own `do` comes before theirs, or after.
        **kwargs: The triggers of `SimpleExtension`, for its own `do` alone.
    """

    def __init__(
        self,
        sub_extensions: Iterable[TrainingExtension],
        run_before_children: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sub_extensions: list[TrainingExtension] = list(sub_extensions)
        self.run_before_children = run_before_children

    @property
    def main_loop(self) -> BaseLoop:
        return super().main_loop

    @main_loop.setter
    def main_loop(self, value: BaseLoop) -> None:
        self._attach_to(value)

    def _attach_to(self, main_loop: BaseLoop) -> None:
        self._main_loop = main_loop
        for extension in self.sub_extensions:
            extension.main_loop = main_loop

    def dispatch(self, callback_invoked: str, *from_main_loop: object) -> None:
        if sits_out(self):
            return
        loop = self.main_loop
        # A resumed run may have to complete a callback that some have had already.
        waiting = getattr(loop, "waiting", None)
        if self.run_before_children and (waiting is None or self in waiting):
            super().dispatch(callback_invoked, *from_main_loop)
        for extension in self.sub_extensions:
            if is_due(extension, waiting) and not sits_out(extension):
                loop.log.writer = extension
                extension.dispatch(callback_invoked, *from_main_loop)
        loop.log.writer = self
        if not self.run_before_children and (waiting is None or self in waiting):
            super().dispatch(callback_invoked, *from_main_loop)

    def do(self, which_callback: str, *args: object) -> None:
        pass


def is_due(extension: TrainingExtension, waiting: list[TrainingExtension] | None) -> bool:
    """Whether it, or one within it, has yet to get the callback that a resume is completing."""
    return waiting is None or any(x in waiting for x in with_subextensions([extension]))
