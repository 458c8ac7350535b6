"""A graph together with the names of its parameters."""

import logging
from collections import Counter, OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.bricks.select import parameter_dict
from brickutils.graph.annotations import bricks_of
from brickutils.graph.computation import ComputationGraph
from brickutils.graph.paths import all_bricks, locate, path_of
from brickutils.util.calls import warn
from brickutils.util.collections import dedup
from brickutils.util.patterns import Location, nearest

logger = logging.getLogger(__name__)


class Model(ComputationGraph):
    """A `ComputationGraph` whose parameters each have a key, such as ``/mlp/linear_0.W``.

    A parameter of no brick is keyed by its name. Two parameters with one key, or two top bricks
    with one name, are a ``ValueError``.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.get_parameter_dict()
        bricks = dedup(brick for variable in self.all_variables for brick in bricks_of(variable))
        below = set(all_bricks([child for brick in bricks for child in brick.children]))
        self.top_bricks = [brick for brick in bricks if brick not in below]
        paths = Counter(map(path_of, self.top_bricks))
        if twice := [path for path, count in paths.items() if count > 1]:
            raise ValueError(
                f"Several top bricks have the path {', '.join(twice)}. "
                'Give them different names with name=, as in Tanh(name="first").'
            )

    def get_top_bricks(self) -> list[Any]:
        """Return the bricks of the graph that lie below no other of its bricks."""
        return self.top_bricks

    def get_parameter_dict(self) -> OrderedDict[str, Variable]:
        """Return the parameters by key."""
        return parameter_dict((locate(parameter), parameter) for parameter in self.parameters)

    def get_parameter_values(self) -> OrderedDict[str, np.ndarray]:
        """Return a copy of each parameter's value, by key."""
        return OrderedDict((key, p.get_value()) for key, p in self.get_parameter_dict().items())

    def set_parameter_values(self, parameter_values: Mapping[str, Any]) -> None:
        """Set parameters from arrays by key or by path.

        Unknown and missing entries are logged, all in one message, and the rest is set. An entry
        of the wrong shape is a ``ValueError`` that lists all of these, and nothing changes.
        """
        assignment = Assignment.match(self.get_parameter_dict(), parameter_values)
        remarks = [*assignment.misfits, *assignment.unknown_lines(), *assignment.missing_lines()]
        if assignment.misfits:
            raise ValueError("\n  ".join(["No parameter was set:", *remarks]))
        if remarks:
            logger.error("%s", "\n  ".join(["Only some parameters were set:", *remarks]))
        assignment.apply()

    def check_sanity(self, algorithm: Any) -> None:
        """Warn if ``algorithm`` trains parameters that are not this model's."""
        own = set(self.shared_variables)
        if strays := [path_of(p) for p in getattr(algorithm, "parameters", ()) if p not in own]:
            warn(f"The algorithm trains {', '.join(strays)}, which the model does not have.")


@dataclass
class Assignment:
    """Values that have been matched to shared variables and checked, and are not yet set."""

    values: dict[Variable, np.ndarray] = field(default_factory=dict)
    misfits: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    @classmethod
    def match(
        cls, variables: Mapping[str, Variable], values: Mapping[str, Any], source: str = "the entry"
    ) -> "Assignment":
        """Pair ``values``, by key or by path, with ``variables`` by key."""
        keys = {**{path_of(x): key for key, x in variables.items()}, **{k: k for k in variables}}
        result = cls(unknown=[name for name in values if name not in keys])
        given = {keys[name]: values[name] for name in values if name in keys}
        for key, variable in variables.items():
            if key not in given:
                result.missing.append(key)
                continue
            value, old = np.asarray(given[key]), variable.get_value(borrow=True)
            if value.shape != old.shape:
                fault = f"shape {value.shape}, the model needs {old.shape}"
            elif not np.can_cast(value.dtype, old.dtype, "same_kind"):
                fault = f"{value.dtype}, the model needs {old.dtype}"
            else:
                result.values[variable] = value
                continue
            result.misfits.append(f"{_both_spellings(key)}: {source} holds {fault}.")
        return result

    def unknown_lines(self) -> list[str]:
        """Describe each entry that no variable takes."""
        lines = []
        for name in self.unknown:
            guess = nearest(str(name), self.missing, 1)
            hint = f" Did you mean {guess[0]}?" if guess else ""
            lines.append(f"{name}: the model has no such parameter.{hint}")
        return lines

    def missing_lines(self) -> list[str]:
        """Describe each variable that gets no value."""
        return [f"{_both_spellings(key)}: there is no value for it." for key in self.missing]

    def apply(self) -> None:
        """Set the values that fit."""
        for variable, value in self.values.items():
            variable.set_value(np.array(value, variable.dtype, order="C"), borrow=True)


def _both_spellings(key: str) -> str:
    path = Location.of_key(key).spell()
    return key if path == key else f"{path} (key {key})"
