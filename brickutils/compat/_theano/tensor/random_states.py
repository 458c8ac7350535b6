"""Shared variables that hold NumPy's ``RandomState``, where PyTensor takes only a ``Generator``."""

import copy
from typing import Any

import numpy as np
from pytensor.tensor.random.type import RandomGeneratorType
from pytensor.tensor.random.variable import RandomGeneratorSharedVariable

from brickutils.compat._patching import Method, wrap


class _State(np.random.RandomState):
    """Shows its bit generator as a ``Generator`` does, for the back ends."""

    @property
    def bit_generator(self) -> np.random.BitGenerator:
        return self._bit_generator

    def __reduce__(self) -> tuple[Any, ...]:
        return _State, (self.bit_generator,), self.get_state(legacy=False)


class RandomStateType(RandomGeneratorType):
    """Keeps a ``RandomState``, so that a script's own Op gets one, and draws NumPy's numbers."""

    def filter(self, data: object, strict: bool = False, allow_downcast: object = None) -> object:
        if isinstance(data, _State):
            return data
        if isinstance(data, np.random.Generator):
            return _State(data.bit_generator)
        if not isinstance(data, np.random.RandomState):
            raise TypeError(f"Expected a numpy.random.RandomState; got {type(data).__name__}.")
        state = _State(data._bit_generator)
        # With the second of a pair of normal draws, which the bit generator does not hold.
        state.set_state(data.get_state(legacy=False))
        return state


def shared_state(
    value: np.random.RandomState, name: str | None, borrow: bool = False
) -> RandomGeneratorSharedVariable:
    value = value if borrow else copy.deepcopy(value)
    return RandomGeneratorSharedVariable(RandomStateType(), value, strict=False, name=name)


def _set_value(
    native: Method,
    self: RandomGeneratorSharedVariable,
    new_value: object = None,
    borrow: bool = False,
    **kwargs: object,
) -> None:
    if isinstance(new_value, np.random.RandomState) and not isinstance(self.type, RandomStateType):
        new_value = np.random.Generator(new_value._bit_generator)
    native(self, new_value, borrow=borrow, **kwargs)


def accept_states() -> None:
    """Let the generator of a stream's draw be set to a ``RandomState`` too."""
    wrap(RandomGeneratorSharedVariable, "set_value", _set_value)
