"""Picking bricks and parameters by their paths from some bricks down."""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.patterns import Location
from brickutils.bricks._core.base import Brick, own_parameters_in
from brickutils.graph._finding import Item, Query
from brickutils.graph._paths import locate


class Path:
    """A path such as ``/mlp/linear_0.W``, taken apart into its names. `parse` reads one from text.

    Args:
        nodes: A list of `BrickName` objects from the top down, and perhaps a `ParameterName` last.
    """

    separator = "/"
    parameter_separator = "."

    class BrickName(str):
        """A brick's part of a path."""

        def part(self) -> str:
            return Path.separator + self

    class ParameterName(str):
        """A parameter's part of a path."""

        def part(self) -> str:
            return Path.parameter_separator + self

    def __init__(self, nodes: Sequence["BrickName | ParameterName"]) -> None:
        if not isinstance(nodes, list | tuple):
            raise ValueError(f"A Path takes a list of names; got {nodes!r}. For text, use parse.")
        self.nodes = tuple(nodes)

    @staticmethod
    def parse(string: str) -> "Path":
        """Read a path such as ``/mlp/linear_0.W``."""
        if string[:1] not in ("", "/", "."):
            raise ValueError(f"The path {string!r} must start with '/' or '.'.")
        kinds = {"/": Path.BrickName, ".": Path.ParameterName}
        return Path([kinds[mark](name) for mark, name in re.findall(r"([/.])([^/.]*)", string)])

    def __str__(self) -> str:
        return "".join(node.part() for node in self.nodes)

    def __add__(self, other: Self) -> "Path":
        return Path(self.nodes + other.nodes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Path) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(self.nodes)


class Selector:
    """Picks bricks and parameters by their paths below some bricks.

    Args:
        bricks: One brick or several. Paths start at their names, even if they have parents.

    >>> from brickutils.bricks import MLP
    >>> mlp = MLP([None, None], [4, 3, 2])
    >>> mlp.allocate()
    >>> list(Selector(mlp).select("/mlp/linear_1").get_parameters())
    ['/linear_1.W', '/linear_1.b']
    """

    def __init__(self, bricks: Brick | Iterable[Brick]) -> None:
        self.bricks = [bricks] if isinstance(bricks, Brick) else list(bricks)

    def select(self, path: str | Path) -> "Selector | list[Variable]":
        """Return a `Selector` of the bricks that match a path or pattern, or else the parameters.

        A path that is only a parameter's name, such as ``".W"``, looks at the top bricks.
        """
        text = str(path)
        Path.parse(text.lstrip("*"))
        pattern = "/*" + text if text.startswith(".") else text

        def matching(entries: list[tuple[Location, Item]]) -> list[Item]:
            return dedup(Query().among([x for _, x in entries], pattern, [at for at, _ in entries]))

        if bricks := matching(list(_located(self.bricks))):
            return type(self)(bricks)
        parameters = matching(list(self._parameters()))
        return parameters if parameters or "." in text else type(self)([])

    def get_parameters(self, parameter_name: str | None = None) -> OrderedDict[str, Variable]:
        """Return the parameters of the bricks and their descendants by key, or those of a name.

        Tied weights come once, under the key of the brick that owns them if that is among these.
        """
        entries = _each_once(list(self._parameters()))
        return parameter_dict(entry for entry in entries if parameter_name in (None, entry[0].leaf))

    def _parameters(self) -> Iterator[tuple[Location, Variable]]:
        for location, brick in _located(self.bricks):
            for entry in filter(lambda x: x is not None, brick.parameters):
                is_computed = getattr(entry, "owner", None)
                for parameter in own_parameters_in(entry, brick) if is_computed else [entry]:
                    yield Location(location.bricks, str(parameter.name)), parameter


def _located(bricks: Iterable[Brick], *above: str) -> Iterator[tuple[Location, Brick]]:
    for brick in bricks:
        yield Location((*above, brick.name)), brick
        yield from _located(brick.children, *above, brick.name)


def _each_once(entries: list[tuple[Location, Variable]]) -> list[tuple[Location, Variable]]:
    homes: dict[Variable, Location] = {}
    for location, parameter in entries:
        own = locate(parameter).bricks[-len(location.bricks) :]
        if parameter not in homes or location.bricks == own:
            homes[parameter] = location
    return [entry for entry in entries if homes[entry[1]] == entry[0]]


def parameter_dict(entries: Iterable[tuple[Location, Variable]]) -> OrderedDict[str, Variable]:
    """Return parameters by keys such as ``/mlp/linear_0.W``. Two with one key are an error.

    Args:
        entries: Pairs of a parameter's location, which has the names of its bricks and its own, and
            the parameter.
    """
    parameters: OrderedDict[str, Variable] = OrderedDict()
    clashes = {}
    for location, parameter in entries:
        if parameters.setdefault(location.key, parameter) is not parameter:
            clashes[location.key] = location.spell()
    if clashes:
        raise ValueError(
            "Several parameters have one path, so they cannot be told apart:\n"
            + "".join(f"  {path} (key {key})\n" for key, path in clashes.items())
            + 'Give their bricks different names with name=, as in Linear(..., name="encoder").'
        )
    return parameters
