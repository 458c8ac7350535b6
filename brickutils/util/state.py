"""State as plain data: numbers, strings, arrays, and lists and dictionaries of them."""

import functools
import inspect
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np

State = dict[str, Any]

GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)


class UnsavableStateError(TypeError):
    """An object holds state that is not plain data, and has no ``state_dict`` to make it so."""


def generator_state(generator: Any) -> Any:
    """Return the state of a NumPy or Python random generator."""
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state(legacy=False)


def restore_generator(generator: Any, state: Any) -> None:
    """Put a generator back into a state from `generator_state`."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def generators_of(function: Callable[..., Any]) -> list[Any]:
    """Return the generators that ``function`` holds or names directly, in a fixed order."""
    held: list[Any]
    if isinstance(function, functools.partial):
        held = [*generators_of(function.func), *function.args, *function.keywords.values()]
    elif inspect.isfunction(function):
        held = [*_named_by(function), *(function.__defaults__ or ())]
        # Such as the ``self`` of ``lambda batch: self.rng.permutation(batch)``.
        owners = [x for x in held if not (inspect.ismodule(x) or inspect.isclass(x))]
        names = _names_in(function.__code__)
        held += [getattr(owner, "__dict__", {}).get(name) for owner in owners for name in names]
    else:
        owner = getattr(function, "__self__", function)
        held = [owner, *getattr(owner, "__dict__", {}).values()]
    return [value for value in held if isinstance(value, GENERATORS)]


def _named_by(function: Any) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents
    yield from map(function.__globals__.get, _names_in(function.__code__))


def _names_in(code: CodeType) -> list[str]:
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return list(dict.fromkeys([*code.co_names, *(x for inner in nested for x in _names_in(inner))]))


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
        elif item is None or isinstance(item, int | float | str | bytes | np.generic):
            continue
        else:
            return False
        if limit < 0:
            return False
        todo += inside
    return True
