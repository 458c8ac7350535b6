"""Patterns over paths and over PyTorch's dotted names, which meet in one spelling."""

from brickutils._util.patterns import Location, Pattern


def as_path(name: str) -> str:
    """Spell a dotted name, a key or a path alike.

    >>> as_path("layer1.0.weight"), as_path("/mlp/linear_0.W")
    ('/layer1/0/weight', '/mlp/linear_0/W')
    """
    if not isinstance(name, str):
        raise TypeError(f"A name or pattern is a string, such as 'encoder.*'; got {name!r}.")
    return "".join(f"/{part}" for part in name.replace(".", "/").split("/") if part)


def _located(name: str) -> Location:
    return Location(tuple(as_path(name).split("/")[1:]))


class Covering:
    """A pattern that stands for what it matches, and for all that lies below that."""

    def __init__(self, text: str) -> None:
        self._itself, self._below = Pattern(as_path(text)), Pattern(f"{as_path(text)}/**")

    def matches(self, name: str) -> bool:
        location = _located(name)
        return self._itself.matches(location) or self._below.matches(location)

    def rewrite(self, name: str, template: str) -> str:
        """Return the path that a matching ``name`` gets."""
        location, path = _located(name), as_path(template)
        whole = self._itself.rewrite(location, path)
        return as_path(whole or str(self._below.rewrite(location, f"{path}/**")))
