"""Defaults that depend on the date."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence

from brickutils.compat._vintages.changes import Verdict


def left_out(
    method: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> set[str]:
    """Return the arguments of ``method`` that a call does not give. ``args`` lacks ``self``."""
    return set(_arguments(method)[1 + len(args) :]) - kwargs.keys()


@functools.cache
def _arguments(method: Callable[..., object]) -> list[str]:
    return list(inspect.signature(method).parameters)


class Defaulted:
    """An attribute that has a verdict for as long as nobody assigns to it."""

    def __init__(self, name: str) -> None:
        self.name, self._key = name, f"_verdict_on_{name}"

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self.name] = value
        vars(instance).pop(self._key, None)

    def give(self, instance: object, value: object, verdict: Verdict) -> None:
        """Set the attribute to the default ``value``, which ``verdict`` has chosen."""
        vars(instance).update({self.name: value, self._key: verdict})

    def verdict(self, instance: object) -> Verdict:
        return vars(instance).get(self._key, Verdict())
