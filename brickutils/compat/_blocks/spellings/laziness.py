"""``@lazy`` as it was before it took the names of arguments."""

import functools
import inspect
from collections.abc import Callable, Sequence

from brickutils.bricks._core import laziness


def lazy(
    allocation: Sequence[str] | Callable[..., None] | None = None,
    initialization: Sequence[str] | None = None,
) -> Callable[..., object]:
    """The native ``lazy``. As a bare ``@lazy``, it passes ``None`` for each argument left out."""
    if callable(allocation):
        return _with_optional_arguments(allocation)
    return laziness.lazy(allocation, initialization)


def _with_optional_arguments(init: Callable[..., None]) -> Callable[..., None]:
    spec = inspect.getfullargspec(init)
    required = spec.args[1 : len(spec.args) - len(spec.defaults or ())]

    @functools.wraps(init)
    def lazy_init(self: object, *args: object, **kwargs: object) -> None:
        init(self, *args, **{**dict.fromkeys(required[len(args) :]), **kwargs})

    return lazy_init
