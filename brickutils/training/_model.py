"""A graph together with the names of its parameters."""

from collections import Counter, OrderedDict
from collections.abc import Mapping
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.stack import warn
from brickutils.bricks.select import parameter_dict
from brickutils.graph._annotations import BrickAnnotation, bricks_of
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import all_bricks, locate, path_of
from brickutils.training._loop.algorithm import parameters_of
from brickutils.training._values import Assignment, ParameterValues, persistent_variables, value_of


class Model(ComputationGraph):
    """A `ComputationGraph` whose parameters each have a key, such as ``/mlp/linear_0.W``.

    A parameter of no brick is keyed by its name. Two parameters with one key are a ``ValueError``,
    and so are two top bricks with one name, if both hold parameters or statistics.

    Args:
        *args: The ``outputs`` of `ComputationGraph`: a variable, such as the cost, or a list of
            them.
        **kwargs: The same, given by name.

    >>> import pytensor.tensor as pt
    >>> from brickutils.bricks import MLP
    >>> list(Model(MLP([None], [4, 2]).apply(pt.matrix("x"))).get_parameter_dict())
    ['/mlp/linear_0.b', '/mlp/linear_0.W']
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.get_parameter_dict()
        bricks = dedup(brick for variable in self.all_variables for brick in bricks_of(variable))
        below = set(all_bricks([child for brick in bricks for child in brick.children]))
        self.top_bricks = [brick for brick in bricks if brick not in below]
        paths = Counter(map(path_of, self._in_need_of_own_names()))
        if twice := [path for path, count in paths.items() if count > 1]:
            raise ValueError(
                f"Several top bricks have the path {', '.join(twice)}. "
                'Give them different names with name=, as in MLP(..., name="encoder").'
            )

    def _in_need_of_own_names(self) -> list[BrickAnnotation]:
        holders = {brick for variable in self.shared_variables for brick in bricks_of(variable)}
        return [top for top in self.top_bricks if not holders.isdisjoint(all_bricks(top))]

    def get_top_bricks(self) -> list[BrickAnnotation]:
        """Return the bricks of the graph that lie below no other of its bricks."""
        return self.top_bricks

    def get_parameter_dict(self) -> OrderedDict[str, Variable]:
        """Return the parameters by key."""
        return parameter_dict((locate(parameter), parameter) for parameter in self.parameters)

    def get_parameter_values(self) -> ParameterValues:
        """Return a copy of each parameter's value, by key."""
        values = ParameterValues({k: value_of(p) for k, p in self.get_parameter_dict().items()})
        values.persistent = {k: value_of(x) for k, x in persistent_variables(self).items()}
        return values

    def set_parameter_values(
        self, parameter_values: Mapping[str, Any], *, partial: bool = False
    ) -> None:
        """Give the parameters new values.

        Entries that are unknown, missing or of the wrong shape are a ``ValueError`` that lists all
        of them, and nothing changes.

        Args:
            parameter_values: Arrays by key or by path, as `get_parameter_values` and
                `load_parameters` give them.
            partial: Let the parameters that have no entry stay as they are.
        """
        variables = {**self.get_parameter_dict(), **persistent_variables(self)}
        values = {**getattr(parameter_values, "persistent", {}), **parameter_values}
        found = Assignment.match(variables, values)
        remarks = [*found.unknown_lines(), *([] if partial else found.missing_lines())]
        if found.misfits:
            lines = ["No parameter was set:", *found.misfit_lines(), *remarks]
            raise ValueError("\n  ".join(lines))
        if remarks:
            self._on_unmatched(remarks)
        found.apply()

    def _on_unmatched(self, remarks: list[str]) -> None:
        advice = "Leave out what the model lacks, and pass partial=True to set only some values."
        raise ValueError("\n  ".join(["No parameter was set:", *remarks, advice]))

    def check_sanity(self, algorithm: Any) -> None:
        """Warn if ``algorithm`` trains parameters that are not this model's."""
        own = set(self.shared_variables)
        if strays := [path_of(p) for p in parameters_of(algorithm) if p not in own]:
            warn(f"The algorithm trains {', '.join(strays)}, which the model does not have.")
