"""The bricks and the stored variables of whatever is given as a model."""

from collections.abc import Iterable
from typing import NamedTuple, Self, TypeAlias

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils.bricks import Brick
from brickutils.bricks.select import Selector, parameter_dict
from brickutils.engine._variables import is_shared_variable
from brickutils.graph import ComputationGraph
from brickutils.graph._annotations import bricks_of
from brickutils.graph._paths import all_bricks, lineage, locate, path_of
from brickutils.graph.roles import PARAMETER, PERSISTENT, has_roles

ModelLike: TypeAlias = Brick | Variable | ComputationGraph | Iterable[Brick | Variable]


class Target(NamedTuple):
    """The top bricks of a model, and its parameters and statistics by path."""

    tops: list[Brick]
    variables: dict[str, SharedVariable]

    @classmethod
    def of(cls, model: ModelLike) -> Self:
        """Find them, and allocate the bricks that have no parameters yet."""
        parts = _parts(model)
        given = [x for x in parts if isinstance(x, Brick)]
        for brick in given:
            # From the top, since allocating that later would replace the parameters below it.
            for link in [] if brick.allocated else lineage(brick):
                if isinstance(link, Brick) and not link.allocated:
                    link.allocate()
        graph = ComputationGraph(x for x in parts if isinstance(x, Variable))
        used = dedup(brick for x in graph.all_variables for brick in bricks_of(x))
        held = [x for brick in all_bricks(given) + used for x in vars(brick).values()]
        found = [*Selector(given).get_parameters().values(), *graph.shared_variables]
        found += [x for x in held if is_shared_variable(x) and _is_statistic(x)]
        stored = [x for x in found if is_shared_variable(x) and has_roles(x, [PERSISTENT])]
        variables = parameter_dict((locate(x), x) for x in stored).values()
        if not variables:
            raise ValueError(f"{model!r} has no parameters or statistics. Give the whole model.")
        tops: list = dedup([*given, *(lineage(brick)[0] for brick in used)])
        below = all_bricks([child for top in tops for child in top.children])
        owners = {brick for x in variables for brick in bricks_of(x)}
        owners |= {brick for brick in all_bricks(tops) if brick.parameters}
        return cls(
            [x for x in tops if x not in below and not owners.isdisjoint(all_bricks(x))],
            {path_of(x): x for x in variables},
        )


def _is_statistic(variable: Variable) -> bool:
    return has_roles(variable, [PERSISTENT]) and not has_roles(variable, [PARAMETER])


def _parts(model: ModelLike) -> list[Brick | Variable]:
    if isinstance(model, ComputationGraph):
        return list(model.outputs)
    is_one = isinstance(model, Brick | Variable | str) or not isinstance(model, Iterable)
    parts: list = [model] if is_one else list(model)  # type: ignore[arg-type]
    if strays := [x for x in parts if not isinstance(x, Brick | Variable)]:
        raise TypeError(
            "The first argument is the model: a brick, a variable, a list of those, or a graph. "
            f"Got {type(strays[0]).__name__}."
        )
    return parts
