"""The short forms of ``scan``, and the updates that it returns."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils import engine
from brickutils.compat._patching import same_signature
from brickutils.engine._types import TensorLike, Updates

# A sequence or an initial state, which a dictionary gives together with its taps.
Tapped = TensorLike | Mapping[str, object] | None
Looped = Tapped | Sequence[Tapped]
Step = Callable[..., object]
Results = tuple[Variable | list[Variable], "OrderedUpdates"]


class OrderedUpdates(OrderedDict[SharedVariable, TensorLike]):
    """New values by shared variable. Two sets of them are joined with ``+``."""

    def __setitem__(self, key: SharedVariable, value: TensorLike) -> None:
        if not isinstance(key, SharedVariable):
            raise TypeError(f"Only a shared variable can be updated, and {key} is not one.")
        super().__setitem__(key, value)

    def update(self, other: Updates | None = None) -> None:  # type: ignore[override]
        """Add updates. A second, different one for a variable raises ``KeyError``."""
        for key, value in dict(other or ()).items():
            if self.get(key, value) is not value:
                raise KeyError(f"{key} already has another update.")
            self[key] = value

    def __add__(self, other: Updates) -> "OrderedUpdates":
        joined = OrderedUpdates(self)
        joined.update(other)
        return joined

    def __radd__(self, other: Updates) -> "OrderedUpdates":
        return OrderedUpdates(other) + self


@same_signature(engine.scan)
def scan(*args: Any, **kwargs: Any) -> Results:
    results, updates = engine.scan(*args, **kwargs)
    return results, OrderedUpdates(updates)


def map(
    fn: Step,
    sequences: Looped,
    non_sequences: TensorLike | None = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: object = None,
    name: str | None = None,
) -> Results:
    """Apply ``fn`` to each item, and return the results and the updates."""
    settings = truncate_gradient, go_backwards
    return scan(fn, sequences, None, non_sequences, None, *settings, name=name)


def reduce(
    fn: Step,
    sequences: Looped,
    outputs_info: Looped,
    non_sequences: TensorLike | None = None,
    go_backwards: bool = False,
    mode: object = None,
    name: str | None = None,
) -> Results:
    """Return the results of the last step, and the updates."""
    results, updates = scan(
        fn, sequences, outputs_info, non_sequences, go_backwards=go_backwards, name=name
    )
    return [x[-1] for x in results] if isinstance(results, list) else results[-1], updates


def foldl(
    fn: Step,
    sequences: Looped,
    outputs_info: Looped,
    non_sequences: TensorLike | None = None,
    mode: object = None,
    name: str | None = None,
) -> Results:
    return reduce(fn, sequences, outputs_info, non_sequences, False, mode, name)


def foldr(
    fn: Step,
    sequences: Looped,
    outputs_info: Looped,
    non_sequences: TensorLike | None = None,
    mode: object = None,
    name: str | None = None,
) -> Results:
    return reduce(fn, sequences, outputs_info, non_sequences, True, mode, name)
