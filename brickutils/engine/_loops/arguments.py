"""The many forms in which `scan` takes its arguments, and the results of its step."""

from collections.abc import Mapping, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.scan.utils import until

from brickutils._util.collections import pack, pairs
from brickutils.engine._types import TensorLike


def split_step(result: object) -> tuple[Variable | None, list[Variable], dict[Variable, Variable]]:
    """Sort what a step returned into its stopping condition, its outputs and its updates."""
    outputs: list[Variable] = []
    condition, updates = None, {}
    for part in [result] if _is_updates(result) else listed(result):
        if isinstance(part, until):
            condition = part.condition
        elif _is_updates(part):
            updates.update({target: as_variable(value) for target, value in pairs(part)})
        else:
            outputs += map(as_variable, listed(part))
    return condition, outputs, updates


def _is_updates(value: object) -> bool:
    return isinstance(value, Mapping) or (
        isinstance(value, list | tuple)
        and all(
            isinstance(pair, list | tuple) and pair and isinstance(pair[0], SharedVariable)
            for pair in value
        )
    )


def listed(value: object) -> Sequence[Any]:
    """Return nothing, one item or several as a list."""
    return [] if value is None else pack(value)


def as_variable(value: TensorLike) -> Variable:
    """Return a variable of any type as it is, and anything else as a tensor."""
    return value if isinstance(value, Variable) else pt.as_tensor_variable(value)


def with_taps(entry: Any, key: str, default_tap: int) -> Any:
    """Return a sequence or an initial state as a dictionary of ``key`` and ``taps``."""
    entry = entry if isinstance(entry, Mapping) else {key: entry}
    if entry.get(key) is None:
        return None
    taps = entry.get("taps")
    return {key: as_variable(entry[key]), "taps": [default_tap] if taps is None else pack(taps)}
