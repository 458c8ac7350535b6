"""A model at a glance: its bricks, parameters and shapes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from pytensor.graph.basic import Variable
from rich.filesize import decimal

from brickutils._util.collections import dedup, pack
from brickutils._util.patterns import numbered
from brickutils._util.types import Shape
from brickutils.bricks import Brick
from brickutils.debug._probing import values_of
from brickutils.debug._sources import GraphSource, Inputs, outputs_of
from brickutils.debug._text.sheets import Sheet
from brickutils.graph import ComputationGraph, all_bricks
from brickutils.graph._annotations import (
    BrickAnnotation,
    bricks_of,
    get_application_call,
    get_brick,
)
from brickutils.graph._paths import lineage, path_of
from brickutils.graph.roles import OUTPUT, has_roles

_Shapes = Mapping[BrickAnnotation | None, list[Shape]]


class Summary(Sheet):
    """The table that `summary` returns.

    Attributes:
        count, nbytes: Of all parameters, each once however many bricks share it.
    """

    def __init__(self, tops: list[Brick], loose: list[Variable], shapes: _Shapes) -> None:
        measures = ["parameters", "memory", *(["output shape"] if shapes else [])]
        self.columns = ["path", "brick", "shape", *measures]
        self._shapes = shapes
        self._rows = list(self._branches(tops, "", 0))
        self._rows += [self._parameter_row(path_of(parameter), parameter) for parameter in loose]
        self.count, self.nbytes = _size([*_parameters_under(tops), *loose])
        self.caption = f"{self.count:,} parameters, {decimal(self.nbytes)}"
        if waiting := [path_of(brick) for brick in tops if not brick.allocated]:
            self.caption += f"; call allocate() to count all of {', '.join(waiting)}"

    def cells(self) -> list[list[str]]:
        return [row[: len(self.columns)] for row in self._rows]

    def _branches(self, bricks: list[Brick], above: str, depth: int) -> Iterator[list[str]]:
        for brick, name in zip(bricks, numbered([brick.name for brick in bricks]), strict=True):
            path, indent = f"{above}/{name}", "  " * depth
            count, nbytes = _size(_parameters_under([brick]))
            sizes = [f"{count:,}", decimal(nbytes)] if count else ["", ""]
            outputs = ", ".join(dict.fromkeys(map(str, self._shapes.get(brick, ()))))
            yield [indent + path, type(brick).__name__, "", *sizes, outputs]
            for parameter in _own_parameters(brick):
                yield self._parameter_row(f"{indent}  {path}/{parameter.name}", parameter)
            yield from self._branches(brick.children, path, depth + 1)

    @staticmethod
    def _parameter_row(label: str, parameter: Variable) -> list[str]:
        value = parameter.get_value(borrow=True)
        return [label, "", str(value.shape), f"{value.size:,}", decimal(value.nbytes), ""]


def summary(model: GraphSource | Brick, batch: Inputs | None = None) -> Summary:
    """Return the tree of a model's bricks, with each parameter's shape, count and memory.

    Print the result, or let a notebook display it.

    Args:
        model: A variable such as the cost, a graph, a model, a main loop, or one brick or several.
        batch: An array for each input, by name. With it, the tree also shows each brick's output
            shapes; that needs a graph, not just bricks.

    >>> from brickutils.bricks import MLP
    >>> mlp = MLP([None], [4, 2])
    >>> mlp.allocate()
    >>> summary(mlp).caption
    '10 parameters, 80 bytes'
    """
    if all(isinstance(item, Brick) for item in pack(model)):
        if batch is not None:
            raise ValueError("Output shapes need a graph. Pass summary the bricks' output instead.")
        return Summary(pack(model), [], {})
    graph = ComputationGraph(outputs_of(model))
    shapes = defaultdict(list)
    outputs = [x for x in graph.all_variables if has_roles(x, [OUTPUT]) and hasattr(x, "dtype")]
    # Those that were applied come first, in the order of the calls.
    annotated = [*sorted(outputs, key=_serial_of), *graph.all_variables]
    tops: list[Any] = dedup(lineage(brick)[0] for x in annotated for brick in bricks_of(x))
    if batch is not None:
        outside = set(graph.variables)
        for variable, value in values_of(graph, outputs, batch)[0].items():
            # A brick in a loop is listed with the shape of one step.
            loop_axes = 0 if variable in outside else value.ndim - variable.ndim
            shapes[get_brick(variable)].append(value.shape[loop_axes:])
    owned = set(_parameters_under(tops))
    # A loop's algorithm may train plain shared variables, which have no role.
    trained = getattr(getattr(model, "algorithm", None), "parameters", ())
    loose = [p for p in dedup([*graph.parameters, *trained]) if p not in owned]
    return Summary(tops, loose, shapes)


def _serial_of(variable: Variable) -> float:
    return call.serial if (call := get_application_call(variable)) else math.inf


def _own_parameters(brick: Brick) -> list[Variable]:
    return [parameter for parameter in brick.parameters if hasattr(parameter, "get_value")]


def _parameters_under(bricks: list[Brick]) -> list[Variable]:
    return dedup(parameter for brick in all_bricks(bricks) for parameter in _own_parameters(brick))


def _size(parameters: list[Variable]) -> tuple[int, int]:
    values = [parameter.get_value(borrow=True) for parameter in parameters]
    return sum(value.size for value in values), sum(value.nbytes for value in values)
