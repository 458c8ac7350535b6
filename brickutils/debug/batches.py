"""The batch that a debugging tool is given."""

from collections.abc import Iterable, Mapping
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.engine.feeding import Feeder
from brickutils.engine.traversal import variables_of
from brickutils.engine.variables import is_graph_input


def input_values(outputs: Iterable[Variable], batch: Mapping[Any, Any]) -> dict[Variable, Any]:
    """Return the array of each input of ``outputs``, from a batch keyed by name or by variable."""
    inputs = [x for x in variables_of(outputs) if is_graph_input(x)]
    direct = [x for x in inputs if isinstance(batch, Mapping) and x in batch]
    feeder = Feeder(x for x in inputs if x not in direct)
    values = dict(zip(feeder.inputs, feeder(batch), strict=True))
    return {**values, **{x: x.type.filter(batch[x], allow_downcast=True) for x in direct}}
