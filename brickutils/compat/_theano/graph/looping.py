"""The short forms of ``scan``, and the updates that it returns."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from pytensor.compile.sharedvalue import SharedVariable

from brickutils import engine
from brickutils.compat._patching import same_signature


class OrderedUpdates(OrderedDict[Any, Any]):
    """New values by shared variable. Two sets of them are joined with ``+``."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, SharedVariable):
            raise TypeError(f"Only a shared variable can be updated, and {key} is not one.")
        super().__setitem__(key, value)

    def update(self, other: Any = None) -> None:  # type: ignore[override]
        """Add updates. A second, different one for a variable raises ``KeyError``."""
        for key, value in dict(other or ()).items():
            if self.get(key, value) is not value:
                raise KeyError(f"{key} already has another update.")
            self[key] = value

    def __add__(self, other: Any) -> "OrderedUpdates":
        joined = OrderedUpdates(self)
        joined.update(other)
        return joined

    def __radd__(self, other: Any) -> "OrderedUpdates":
        return OrderedUpdates(other) + self


@same_signature(engine.scan)
def scan(*args: Any, **kwargs: Any) -> tuple[Any, OrderedUpdates]:
    results, updates = engine.scan(*args, **kwargs)
    return results, OrderedUpdates(updates)


def map(
    fn: Callable[..., Any],
    sequences: Any,
    non_sequences: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Apply ``fn`` to each item, and return the results and the updates."""
    return scan(
        fn, sequences, None, non_sequences, None, truncate_gradient, go_backwards, name=name
    )


def reduce(
    fn: Callable[..., Any],
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Return the results of the last step, and the updates."""
    results, updates = scan(
        fn, sequences, outputs_info, non_sequences, go_backwards=go_backwards, name=name
    )
    return [x[-1] for x in results] if isinstance(results, list) else results[-1], updates


def foldl(
    fn: Callable[..., Any],
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Reduce from the first item on."""
    return reduce(fn, sequences, outputs_info, non_sequences, False, mode, name)


def foldr(
    fn: Callable[..., Any],
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Reduce from the last item on."""
    return reduce(fn, sequences, outputs_info, non_sequences, True, mode, name)
