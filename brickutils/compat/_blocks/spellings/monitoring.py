"""The older spellings of monitoring."""

from collections.abc import Callable, Iterable
from typing import Any

from brickutils.compat._patching import add_aliases, on_subclass
from brickutils.training._log.base import TrainingLogBase
from brickutils.training._monitoring.evaluators import MonitoredQuantityBuffer
from brickutils.training._monitoring.monitors import MonitoringExtension
from brickutils.training.aggregation import AggregationScheme, Aggregator, MonitoredQuantity

_HOOKS = {"accumulate": "aggregate", "readout": "get_aggregated_value"}


class DataIndependent(AggregationScheme):
    """For a variable that needs no data: its value when the results are read."""

    def get_aggregator(self) -> Aggregator:
        return Aggregator(self, readout_variable=self.variable)


def add_records(
    log: TrainingLogBase, prefix: str | None, record_tuples: Iterable[tuple[str, Any]]
) -> None:
    """Write pairs of a name and a value to the current row, each name after ``prefix``."""
    MonitoringExtension(prefix).add_records(log, record_tuples)


def _calling(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self, name)(*args)


def _forward_to_old_hooks(cls: type) -> None:
    for old, new in _HOOKS.items():
        # Beside an inherited new hook, a method of the old name is something else.
        if old in vars(cls) and getattr(getattr(cls, new), "__isabstractmethod__", False):
            setattr(cls, new, _calling(old))


def adapt() -> None:
    """Add the spellings."""
    on_subclass(MonitoredQuantity, _forward_to_old_hooks)
    add_aliases(
        MonitoredQuantityBuffer,
        initialize="initialize_quantities",
        accumulate_quantities="aggregate_quantities",
    )
