"""The values of shared variables by key: reading them, and checking them before they are set."""

from collections import OrderedDict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.patterns import Location, nearest, numbered
from brickutils._util.state import generator_state, restore_generator
from brickutils.engine._record import KEPT, Field
from brickutils.engine._variables import is_generator, is_shared_variable
from brickutils.graph._annotations import bricks_of
from brickutils.graph._paths import all_bricks, lineage, locate, path_of
from brickutils.graph.roles import PARAMETER, PERSISTENT, has_roles

# A parameter's own value, while an average stands in for it.
TRAINED_VALUE: Field[np.ndarray | None] = Field("trained_value", None, surgery=KEPT, cloning=KEPT)


class ParameterValues(OrderedDict[str, np.ndarray]):
    """Parameters by key.

    Attributes:
        persistent: What a model needs besides, such as population statistics.
            `Model.set_parameter_values` sets that too.
    """

    persistent: Mapping[str, np.ndarray] = MappingProxyType({})


def keyed(variables: Iterable[SharedVariable]) -> dict[str, SharedVariable]:
    """Return ``variables`` by key; keys that repeat get ``[i]``."""
    variables = dedup(variables)
    return dict(zip(numbered([locate(x).key for x in variables]), variables, strict=True))


def persistent_variables(variables: Iterable[Variable]) -> dict[str, SharedVariable]:
    """Return by key what is `PERSISTENT` but no parameter, among ``variables`` or their bricks."""
    variables = list(variables)
    bricks = all_bricks(lineage(brick)[0] for x in variables for brick in bricks_of(x))
    held = [value for brick in bricks for value in vars(brick).values()]
    shared = [x for x in (*variables, *held) if is_shared_variable(x)]
    return keyed(x for x in shared if has_roles(x, [PERSISTENT]) and not has_roles(x, [PARAMETER]))


def persistent_values(variables: Iterable[Variable]) -> dict[str, np.ndarray]:
    return {key: value_of(x) for key, x in persistent_variables(variables).items()}


def value_of(variable: SharedVariable) -> Any:
    """Return a copy of an array, or the state of a generator."""
    if is_generator(variable):
        return generator_state(variable.get_value(borrow=True))
    return np.array(variable.get_value(borrow=True))


def set_value(variable: SharedVariable, value: Any) -> None:
    """Set ``variable`` to what `value_of` gave."""
    if is_generator(variable):
        restore_generator(generator := variable.get_value(), value)
        variable.set_value(generator, borrow=True)
    else:
        variable.set_value(np.array(value, variable.dtype), borrow=True)


@dataclass
class Assignment:
    """Values that have been matched to shared variables and checked, and are not yet set."""

    values: dict[SharedVariable, Any] = field(default_factory=dict)
    misfits: dict[str, str] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    @classmethod
    def match(
        cls,
        variables: Mapping[str, SharedVariable],
        values: Mapping[str, Any],
        source: str = "the entry",
        resizable: Container[str] = (),
    ) -> Self:
        """Pair ``values``, by key or by path, with ``variables`` by key."""
        keys = {**{path_of(x): key for key, x in variables.items()}, **{k: k for k in variables}}
        result = cls(unknown=[name for name in values if name not in keys])
        given = {keys[name]: values[name] for name in values if name in keys}
        for key, variable in variables.items():
            if key not in given:
                result.missing.append(key)
            elif fault := _misfit(variable, given[key], key in resizable):
                result.misfits[key] = f"{source} holds {fault}"
            else:
                result.values[variable] = given[key]
        return result

    def misfit_lines(self) -> list[str]:
        return [f"{_both_spellings(key)}: {fault}." for key, fault in self.misfits.items()]

    def unknown_lines(self) -> list[str]:
        lines = []
        for name in self.unknown:
            guess = nearest(str(name), self.missing, 1)
            hint = f" Did you mean {guess[0]}?" if guess else ""
            lines.append(f"{_both_spellings(str(name))}: the model has no such parameter.{hint}")
        return lines

    def missing_lines(self) -> list[str]:
        return [f"{_both_spellings(key)}: there is no value for it." for key in self.missing]

    def apply(self) -> None:
        """Set the values that fit."""
        for variable, value in self.values.items():
            set_value(variable, value)


def _misfit(variable: SharedVariable, value: object, resizable: bool) -> str | None:
    if is_generator(variable):
        return None
    new, old = np.asarray(value), np.asarray(variable.get_value(borrow=True))
    if new.ndim != old.ndim or (new.shape != old.shape and not resizable):
        return f"shape {new.shape}, the model needs {old.shape}"
    if not np.can_cast(new.dtype, old.dtype, "same_kind"):
        return f"{new.dtype}, the model needs {old.dtype}"
    return None


def _both_spellings(key: str) -> str:
    location = Location.of_key(key)
    path = location.spell()
    return key if location.key == path else f"{path} (key {location.key})"
