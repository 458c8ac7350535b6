"""The older spellings of triggers, callbacks, the standard extensions, monitoring and logs."""

import functools
import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from brickutils._util.console import format_value
from brickutils.compat._patching import Method, add_aliases, offer, on_subclass, wrap
from brickutils.extensions import Checkpoint, Printing, SimpleExtension, TrainingExtension
from brickutils.training._log.base import TrainingLogBase
from brickutils.training._loop.triggers import Test, always_true, has_done_epochs
from brickutils.training._monitoring.evaluators import MonitoredQuantityBuffer
from brickutils.training._monitoring.monitors import MonitoringExtension
from brickutils.training.aggregation import AggregationScheme, Aggregator, MonitoredQuantity

_TRIGGERS = {
    "before_every_epoch": "before_epoch",
    "before_every_batch": "before_batch",
    "after_every_epoch": "after_epoch",
    "after_every_batch": "after_batch",
}
_HOOKS = {"accumulate": "aggregate", "readout": "get_aggregated_value"}


def _with_old_triggers(native: Method, self: SimpleExtension, *args: Any, **kwargs: Any) -> object:
    # The old name wins, since the new one may be there as the extension's default.
    kwargs.update({new: kwargs.pop(old) for old, new in _TRIGGERS.items() if old in kwargs})
    return native(self, *args, **kwargs)


def _with_one_callback(native: Method, self: SimpleExtension, *args: Any, **kwargs: Any) -> object:
    """A condition once took one name. A lone string stays an error, as in the last version."""
    if "callback_name" in kwargs:
        args = ([kwargs.pop("callback_name")], *args)
    elif args and isinstance(args[0], str) and (args[1:] or kwargs):
        args = ([args[0]], *args[1:])
    return native(self, *args, **kwargs)


@dataclass(eq=False)
class _InFirstEpoch:
    predicate: Test
    is_plain_object = True

    def __call__(self, log: TrainingLogBase) -> object:
        return has_done_epochs(log) and self.predicate(log)


def _with_first_epoch(
    native: Method,
    self: SimpleExtension,
    callbacks_names: Sequence[str],
    predicate: Test | None = None,
    arguments: Iterable[object] | None = None,
) -> object:
    """``before_first_epoch`` is a trigger and no callback, but scripts name it as one."""
    if isinstance(callbacks_names, str) or "before_first_epoch" not in callbacks_names:
        return native(self, callbacks_names, predicate, arguments)
    own = tuple(arguments or ())
    native(self, [x for x in callbacks_names if x != "before_first_epoch"], predicate, own)
    return native(self, ["before_epoch"], _InFirstEpoch(predicate or always_true), own)


def _drop_the_exception(cls: Any) -> None:
    """``on_error`` was once not told of the exception."""
    own = vars(cls).get("on_error")
    if not inspect.isfunction(own) or own.__code__.co_flags & inspect.CO_VARARGS:
        return
    if own.__code__.co_argcount == 1:

        @functools.wraps(own)
        def on_error(self: TrainingExtension, exception: BaseException | None = None) -> object:
            return own(self)

        cls.on_error = on_error


def save_separately_filenames(checkpoint: Any, path: str) -> dict[str, str]:
    """Return a file name for each attribute to be saved by itself: ``run_log.pkl``."""
    root, suffix = os.path.splitext(path)
    return {name: f"{root}_{name}{suffix}" for name in checkpoint.save_separately}


def _print_attributes(printing: Printing, records: Mapping[str, Any]) -> None:
    for name, value in sorted(dict(records).items()):
        if not name.startswith("_"):
            print(f"  {name}: {format_value(value)}")


class DataIndependent(AggregationScheme):
    """For a variable that needs no data: its value when the results are read."""

    def get_aggregator(self) -> Aggregator:
        return Aggregator(self, readout_variable=self.variable)


def add_records(
    log: TrainingLogBase, prefix: str | None, record_tuples: Iterable[tuple[str, Any]]
) -> None:
    """Write pairs of a name and a value to the current row, each name after ``prefix``."""
    MonitoringExtension(prefix).add_records(log, record_tuples)


def _calling(name: str) -> Method:
    return lambda self, *args: getattr(self, name)(*args)


def _forward_to_old_hooks(cls: type) -> None:
    for old, new in _HOOKS.items():
        # Beside an inherited new hook, a method of the old name is something else.
        if old in vars(cls) and getattr(getattr(cls, new), "__isabstractmethod__", False):
            setattr(cls, new, _calling(old))


def adapt() -> None:
    wrap(SimpleExtension, "__init__", _with_old_triggers)
    wrap(SimpleExtension, "set_conditions", _with_old_triggers)
    wrap(SimpleExtension, "add_condition", _with_first_epoch)
    wrap(SimpleExtension, "add_condition", _with_one_callback)
    on_subclass(TrainingExtension, _drop_the_exception)
    offer(Checkpoint, save_separately_filenames=save_separately_filenames)
    offer(Printing, _print_attributes=_print_attributes)
    offer(
        TrainingLogBase,
        add_record=lambda self, time, key, value: self[time].update({key: value}),
        fetch_record=lambda self, time, key: self.peek(time).get(key),
    )
    on_subclass(MonitoredQuantity, _forward_to_old_hooks)
    add_aliases(MonitoredQuantityBuffer, initialize="initialize_quantities")
    add_aliases(MonitoredQuantityBuffer, accumulate_quantities="aggregate_quantities")
