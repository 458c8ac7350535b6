"""Constructor arguments that may be given later, as attributes."""

import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any


class LazyNone(enum.Enum):
    """The falsy marker that a lazy argument holds until it is set."""

    NoneAllocation = enum.auto()
    NoneInitialization = enum.auto()

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


NoneAllocation: Any = LazyNone.NoneAllocation
NoneInitialization: Any = LazyNone.NoneInitialization


def lazy(
    allocation: Sequence[str] | None = None, initialization: Sequence[str] | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Let a brick's ``__init__`` be called without the named arguments.

    Each is set later, as the attribute of its name. A parent usually does that in
    ``_push_allocation_config``, which is how an `MLP` gives its layers their sizes.

    Args:
        allocation: The names of the arguments that must be set before the parameters are created.
        initialization: The names of those that must be set before the parameters are filled.
    """
    markers = dict.fromkeys(allocation or (), NoneAllocation)
    markers.update(dict.fromkeys(initialization or (), NoneInitialization))

    def decorate(init: Callable[..., None]) -> Callable[..., None]:
        positional = inspect.getfullargspec(init).args[1:]

        @functools.wraps(init)
        def lazy_init(self: Any, *args: Any, **kwargs: Any) -> None:
            self.allocation_args = [*self.allocation_args, *(allocation or ())]
            self.initialization_args = [*self.initialization_args, *(initialization or ())]
            left_out = {k: v for k, v in markers.items() if k not in positional[: len(args)]}
            init(self, *args, **{**left_out, **kwargs})

        return lazy_init

    return decorate
