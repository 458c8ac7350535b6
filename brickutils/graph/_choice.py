"""Choosing parameters and statistics: by their paths, by their bricks, or as themselves."""

from collections.abc import Collection, Iterable
from typing import TypeAlias

from pytensor.graph.basic import Variable

from brickutils._util.patterns import NoMatchError, nearest
from brickutils.graph._annotations import BrickAnnotation, bricks_of
from brickutils.graph._paths import all_bricks, lies_at, path_of

Item: TypeAlias = str | Variable | BrickAnnotation
Chosen: TypeAlias = Item | Iterable[Item]


class Choice:
    """Variables, bricks, or patterns of the paths of either. A brick stands for all below it."""

    def __init__(self, chosen: Chosen) -> None:
        self.items = [chosen] if isinstance(chosen, Item) else list(chosen)
        if wrong := [x for x in self.items if not isinstance(x, Item)]:
            raise TypeError(
                f"Expected patterns such as '/mlp/*/b', bricks or parameters; got {wrong[0]!r}."
            )

    def __contains__(self, variable: object) -> bool:
        return any(stands_for(item, variable) for item in self.items)

    def check(self, candidates: Collection[Variable], user: str, kind: str = "parameter") -> None:
        """Raise `NoMatchError` if an item stands for none of ``candidates``."""
        for item in self.items:
            if not any(stands_for(item, x) for x in candidates):
                text = item if isinstance(item, str) else path_of(item)
                paths = [path_of(x) if isinstance(x, Variable) else str(x) for x in candidates]
                raise NoMatchError(
                    f"{user}: {text!r} matches no {kind}. "
                    f"The nearest are: {', '.join(nearest(text, paths))}"
                )


def stands_for(item: Item, variable: object) -> bool:
    """Whether ``item`` is ``variable`` or a brick above it, or matches the path of either."""
    if not isinstance(variable, Variable) or isinstance(item, Variable):
        return item == variable
    if isinstance(item, str):
        return lies_at(variable, item)
    return not set(bricks_of(variable)).isdisjoint(all_bricks([item]))
