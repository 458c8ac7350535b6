"""State as plain data: numbers, strings, arrays, and lists and dictionaries of them."""

import copy
import functools
import random
import sys
from abc import ABC
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, cast, runtime_checkable

import numpy as np

from brickutils._util.types import Batch

State = dict[str, Any]


class _OfTorch:
    """PyTorch's global generator, with the methods of NumPy's."""

    def get_state(self, legacy: bool) -> np.ndarray:
        return sys.modules["torch"].get_rng_state().numpy()

    def set_state(self, state: np.ndarray) -> None:
        torch = sys.modules["torch"]
        torch.set_rng_state(torch.tensor(state))


class _TorchGenerator(ABC):  # noqa: B024
    """A ``torch.Generator``, such as the one that a ``DataLoader`` shuffles with."""

    @classmethod
    def __subclasshook__(cls, kind: type) -> bool:
        return any((x.__module__, x.__name__) == ("torch._C", "Generator") for x in kind.__mro__)


_OF_NUMPY = np.random.RandomState, np.random.Generator, np.random.BitGenerator
GENERATORS = (*_OF_NUMPY, random.Random, _OfTorch, _TorchGenerator)


class UnsavableStateError(TypeError):
    """An object holds state that is not plain data, and has no ``state_dict`` to make it so."""


@runtime_checkable
class Stateful(Protocol):
    """Something that says what training changes in it, as plain data."""

    def state_dict(self) -> State:
        """Return numbers, text, arrays, and lists, tuples, sets and dictionaries of those."""

    def load_state_dict(self, state: State) -> None:
        """Go on from what `state_dict` returned, in an object that the script has made anew."""


@runtime_checkable
class PartlyWatched(Protocol):
    """An object of ours in whose attributes a checkpoint looks for what a user's code changes."""

    def unwatched_attributes(self) -> Sequence[str]:
        """Return those in which it is not to look."""


@runtime_checkable
class Revealing(Protocol):
    """An object that keeps a user's objects where a checkpoint would not look by itself."""

    def watched_objects(self) -> Mapping[str, object]:
        """Return them, by names that another process arrives at too."""


@runtime_checkable
class Learner(Protocol):
    """What a checkpoint takes for an algorithm."""

    def process_batch(self, batch: Batch) -> None: ...


@runtime_checkable
class Dispatcher(Protocol):
    """What a checkpoint takes for an extension."""

    def dispatch(self, callback_name: str, /, *args: object) -> None: ...


class Marks(NamedTuple):
    """The class attributes by which a class of ours says how a checkpoint is to treat it."""

    # A main loop saves its state, so no watch looks into it.
    is_saved_by_the_loop: bool = False
    # It is no more than its attributes, so one that is made while training can be stored.
    is_plain_object: bool = False
    # Of a dataset, scheme or stream: whether its attributes hold its state between two epochs.
    is_watched_at_rest: bool | None = None
    # The attributes that each epoch sets anew.
    epoch_attributes: Sequence[str] = ()


marks_of: Callable[[type], Marks] = functools.lru_cache(maxsize=1024)(
    lambda kind: Marks._make(getattr(kind, name, x) for name, x in Marks._field_defaults.items())
)


class Declaring:
    """`Stateful` by a list: ``state_attributes`` names the attributes that training changes."""

    state_attributes: Sequence[str] = ()

    def state_dict(self) -> State:
        """Return the state as plain data."""
        values = {name: getattr(self, name) for name in self.state_attributes}
        return {
            name: generator_state(x) if isinstance(x, GENERATORS) else copy.deepcopy(x)
            for name, x in values.items()
        }

    def load_state_dict(self, state: State) -> None:
        """Go on from what `state_dict` returned."""
        for name in self.state_attributes:
            if name not in state:
                raise ValueError(
                    f"{type(self).__name__} is not made as the saved one was: its state "
                    f"lacks {name!r}."
                )
            if isinstance(held := getattr(self, name, None), GENERATORS):
                restore_generator(held, state[name])
            else:
                setattr(self, name, copy.deepcopy(state[name]))


def generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        generator = generator.bit_generator
    if isinstance(generator, np.random.BitGenerator):
        spawned = getattr(generator.seed_seq, "n_children_spawned", 0)
        return {**generator.state, **({"spawned": spawned} if spawned else {})}
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, _TorchGenerator):
        return cast(Any, generator).get_state().numpy()
    return generator.get_state(legacy=False)


def restore_generator(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator = generator.bit_generator
    if isinstance(generator, np.random.BitGenerator):
        generator.state = {key: x for key, x in state.items() if key != "spawned"}
        seeds: Any = generator.seed_seq
        if "spawned" in state and state["spawned"] > seeds.n_children_spawned:
            seeds.spawn(state["spawned"] - seeds.n_children_spawned)
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, _TorchGenerator):
        cast(Any, generator).set_state(sys.modules["torch"].tensor(state))
    else:
        generator.set_state(state)


def global_generators() -> dict[str, Any]:
    """Return those behind the functions of ``numpy.random``, ``random`` and, if loaded, PyTorch."""
    functions: dict[str, Any] = {"numpy.random": np.random.rand, "random": random.random}
    found = {name: function.__self__ for name, function in functions.items()}
    return {**found, "torch": _OfTorch()} if "torch" in sys.modules else found


def is_plain(value: Any, limit: float = 1_000_000) -> bool:
    """Whether ``value`` is plain data of at most ``limit`` entries."""
    todo = [value]
    while todo:
        item = todo.pop()
        if isinstance(item, np.ndarray):
            limit -= item.size
            inside: Any = item.flat if item.dtype == object else ()
        elif type(item) in (list, tuple, set, frozenset, deque, dict):
            limit -= len(item)
            inside = item.items() if isinstance(item, dict) else item
        elif item is None or isinstance(item, int | float | complex | str | bytes | np.generic):
            continue
        else:
            return False
        if limit < 0:
            return False
        todo += inside
    return True
