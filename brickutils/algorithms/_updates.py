"""Algorithms that apply a list of updates for each batch."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import ItemsView, Iterator, Mapping
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.collections import pairs
from brickutils._util.patterns import numbered
from brickutils._util.stack import warn
from brickutils._util.types import Batch
from brickutils.algorithms._buffers import IS_ACCUMULATOR, owner_of
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._traversal import variables_of
from brickutils.engine._types import TensorLike, UpdatePairs, Updates
from brickutils.engine._variables import is_generator, is_shared_variable, shared_floatx
from brickutils.graph._paths import locate, path_of
from brickutils.graph.roles import ALGORITHM_BUFFER, PARAMETER, has_roles


class TrainingAlgorithm(ABC):
    """What a main loop trains with."""

    is_saved_by_the_loop = True

    @property
    def will_compile(self) -> bool:
        """Whether the next step compiles, so that a profile can tell it from the others."""
        return False

    @abstractmethod
    def initialize(self, **kwargs: Any) -> None:
        """Get ready for the first batch."""

    @abstractmethod
    def process_batch(self, batch: Batch) -> None:
        """Learn from one batch, given as a dictionary by source name."""


class UpdatesAlgorithm(TrainingAlgorithm):
    """Gives some shared variables new values for each batch.

    Each source of a batch goes to the input of the updates that has its name.

    Args:
        updates: A mapping or pairs from a shared variable to the expression of its next value. With
            ``None`` there are none until `add_updates`.
        theano_func_kwargs: Further arguments for `brickutils.function`.
        on_unused_sources: What to do about a source of the batch that no input takes: ``"raise"``,
            ``"warn"`` or ``"ignore"``.
        **kwargs: Passed to the next base class, for a subclass that has several. This class takes
            none.
    """

    _function: BatchFunction | None

    def __init__(
        self,
        updates: Updates | None = None,
        theano_func_kwargs: Mapping[str, Any] | None = None,
        on_unused_sources: str = "raise",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if on_unused_sources not in ("raise", "warn", "ignore"):
            raise ValueError(
                f"on_unused_sources must be 'raise', 'warn' or 'ignore'; got {on_unused_sources!r}."
            )
        self.updates = updates
        self.theano_func_kwargs = dict(theano_func_kwargs or {})
        self.on_unused_sources = on_unused_sources
        self._warned_of_sources = False
        self._guards: UpdatePairs = []

    @property
    def updates(self) -> UpdatePairs:
        """The pairs of a shared variable and its next value."""
        return self._updates

    @updates.setter
    def updates(self, value: Updates | None) -> None:
        self._updates = pairs(value)
        self._function = None

    def add_updates(self, updates: Updates) -> None:
        """Apply ``updates`` too. All updates are computed from the values before any of them."""
        if not isinstance(updates, Mapping | list | tuple | ItemsView | Iterator):
            raise ValueError(f"Updates are a mapping or a list of pairs; got {updates!r}.")
        # A script may pass all of a graph's updates, of which some have been taken in already.
        present = {(variable, id(value)) for variable, value in self._updates}
        self._updates += [(x, new) for x, new in pairs(updates) if (x, id(new)) not in present]
        self._function = None

    def skip_unless(self, condition: Variable) -> Variable:
        """Apply no update on a batch where ``condition`` is false.

        Return a shared variable that holds the condition's value on the last batch.
        """
        held = shared_floatx(True, "held", dtype="bool")
        self._guards.append((held, condition))
        self._function = None
        return held

    def watched_objects(self) -> dict[str, Variable]:
        """Return its shared variables, which a checkpoint needs if an extension runs it."""
        ends = [x for pair in self._updates for x in pair if isinstance(x, Variable)]
        shared = [x for x in variables_of(ends) if is_shared_variable(x)]
        shared = [x for x in shared if not IS_ACCUMULATOR.of(x)]
        names = [f"{x.name} of {locate(owner_of(x)).key}" for x in shared]
        return dict(zip(numbered(names), shared, strict=True))

    def initialize(self, **kwargs: Any) -> None:
        """Compile the updates."""
        self._compiled()

    def process_batch(self, batch: Batch) -> None:
        step = self._function or self._compiled()
        values = step.feeder(batch)
        if len(batch) > len(values) and self.on_unused_sources != "ignore":
            self._report_unused([name for name in batch if name not in step.feeder.names])
        self._run(step, values, batch)

    def _run(self, step: BatchFunction, values: list[Any], batch: Batch) -> None:
        step.run(values)

    def _of_each_batch(self) -> UpdatePairs:
        return self.updates

    def _function_of(self, updates: UpdatePairs) -> BatchFunction:
        return BatchFunction([], guarded(updates, self._guards), **self.theano_func_kwargs)

    @property
    def will_compile(self) -> bool:
        return self._function is None or not self._function.has_run

    def _compiled(self) -> BatchFunction:
        counts = Counter(variable for variable, _ in self.updates)
        if twice := [path_of(variable) for variable, count in counts.items() if count > 1]:
            raise ValueError(f"These variables are updated more than once: {', '.join(twice)}.")
        self._function = function = self._function_of(self._of_each_batch())
        self.inputs = function.feeder.inputs
        function.compile()
        return function

    def _report_unused(self, sources: list[str]) -> None:
        message = (
            f"No input takes the sources {sources}; the inputs are {self.inputs}. "
            "Drop them with FilterSources, or pass on_unused_sources='ignore'."
        )
        if self.on_unused_sources == "raise":
            raise ValueError(message)
        if not self._warned_of_sources:
            self._warned_of_sources = True
            warn(message)


def guarded(updates: UpdatePairs, guards: UpdatePairs) -> UpdatePairs:
    """Return ``updates`` that apply only where each guard's condition holds, and the guards."""
    for _, condition in guards:
        updates = [(x, _guarded(condition, new, x)) for x, new in updates]
    return [*updates, *guards]


def _guarded(condition: Variable, new: TensorLike, old: Variable) -> Variable:
    if is_generator(old):
        return new
    new = old.type.filter_variable(new)
    # A switch joins the update's own pass over the array, but needs the shape to stay.
    if not old.ndim or has_roles(old, [PARAMETER, ALGORITHM_BUFFER]):
        return pt.switch(condition, new, old)
    return pytensor.ifelse(condition, new, old)
