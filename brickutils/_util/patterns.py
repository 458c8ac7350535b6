"""Paths as text: their two spellings, patterns, and numbers for repeats."""

import difflib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

# Any string is a legal name, so matching marks the real boundaries with noncharacters.
_LEVEL, _LEAF, _CALL = "\ufdd0", "\ufdd1", "\ufdd2"
_ANY_CALL = f"(?:{_CALL}[0-9]+)?"
_BOUNDARY = f"{_ANY_CALL}[/{_LEVEL}{_LEAF}]"
_TOKENS = {
    "/**/": f"(?:{_BOUNDARY}.*)?{_BOUNDARY}",
    "**": ".*",
    "*": f"[^{_LEVEL}{_LEAF}]*",
    "/": _BOUNDARY,
    ".": f"{_ANY_CALL}[.{_LEAF}]",
    "@": f"[@{_CALL}]",
}


class Location(NamedTuple):
    """The brick names from the top down, and a variable's name if this is no brick."""

    bricks: tuple[str, ...]
    leaf: str | None = None

    @classmethod
    def of_key(cls, key: str) -> Self:
        """Read a parameter's key, ``/mlp/linear_0.W``, or its path, ``/mlp/linear_0/W``."""
        if not key.startswith("/"):
            return cls((), key)
        *bricks, last = key[1:].split("/")
        brick, dot, leaf = last.rpartition(".")
        return cls((*bricks, brick) if dot else tuple(bricks), leaf)

    def spell(self, level: str = "/", leaf: str = "/") -> str:
        """Join the names: ``level`` before each brick, and ``leaf`` before the variable."""
        bricks = level + level.join(self.bricks) if self.bricks else ""
        if self.leaf is None:
            return bricks
        return f"{bricks}{leaf}{self.leaf}" if bricks else self.leaf

    def with_calls(self, calls: Sequence[int | None], mark: str = "@") -> Self:
        """Put the number of an application, where one is given, after the name of each brick."""
        names = zip(self.bricks, calls, strict=True)
        return self._replace(bricks=tuple(x if i is None else f"{x}{mark}{i}" for x, i in names))

    @property
    def key(self) -> str:
        """The spelling of parameter dictionaries and checkpoints."""
        return self.spell(leaf=".")


class Pattern:
    """A path in either spelling, where ``*`` stays within a name and ``**`` crosses levels.

    >>> Pattern("/**/linear_*.W").matches(Location(("mlp", "linear_0"), "W"))
    True
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"A path or pattern is a string, such as '/mlp/*/W'; got {text!r}.")
        self.text = text
        self._tokens = re.findall(r"/\*\*/|\*\*|.", re.sub(r"\*{3,}", "**", text), re.DOTALL)
        parts = (
            f"({_TOKENS[x]})" if "*" in x else _TOKENS.get(x, re.escape(x)) for x in self._tokens
        )
        self._regex = re.compile("".join(parts), re.DOTALL)

    def matches(self, location: Location, repeat: int | None = None) -> bool:
        """Whether the bare path matches, or, given its number, the path with ``[repeat]``."""
        marked = location.spell(_LEVEL, _LEAF)
        if self._regex.fullmatch(marked):
            return True
        return repeat is not None and bool(self._regex.fullmatch(f"{marked}[{repeat}]"))

    def matches_address(self, location: Location, calls: Sequence[int | None], repeat: int) -> bool:
        """Whether it matches where its ``@i``, as in ``tanh@1``, stand for these ``calls``."""
        return self.matches(location.with_calls(calls, _CALL), repeat)

    def rewrite(self, location: Location, template: str) -> str | None:
        """Return ``template`` with its wildcards filled, in order, as the pattern's matched."""
        match = self._regex.fullmatch(location.spell(_LEVEL, _LEAF))
        if match is None:
            return None
        wildcards = [token for token in self._tokens if "*" in token]
        filling = [
            text[1:-1] if token == "/**/" else text
            for token, text in zip(wildcards, match.groups(), strict=True)
        ]
        first, *pieces = re.split(r"\*+", template)
        if len(pieces) > len(filling):
            raise ValueError(f"{template!r} has more wildcards than {self.text!r} can fill.")
        if self.text.endswith("**") and template.endswith("**"):
            filling[len(pieces) - 1] = filling[-1]
        text = first + "".join(map(str.__add__, filling, pieces))
        return text.replace(_LEVEL, "/").replace(_LEAF, "/").replace("//", "/")


class NoMatchError(ValueError, LookupError):
    """A path or pattern matches nothing."""


def nearest(text: str, candidates: Iterable[str], count: int = 5) -> list[str]:
    """Return the ``count`` candidates that are spelt most like ``text``."""
    distinct = list(dict.fromkeys(candidates))
    close = difflib.get_close_matches(text, distinct, count)
    return close or difflib.get_close_matches(text, distinct, count, cutoff=0)


def numbered(names: Sequence[str], reserved: Iterable[str] = ()) -> list[str]:
    """Return distinct names: one that repeats or is reserved gets ``[i]``, in order.

    >>> numbered(["a", "b", "a"])
    ['a[0]', 'b', 'a[1]']
    """
    counts = Counter([*names, *reserved])
    taken = set(counts)
    indices: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
    result = []
    for name in names:
        unique = name
        while counts[name] > 1 and unique in taken:
            unique = f"{name}[{next(indices[name])}]"
        taken.add(unique)
        result.append(unique)
    return result


def repeat_numbers(locations: Iterable[Hashable]) -> list[int]:
    """Return how often each location has come before, which is the ``i`` of its ``[i]``."""
    seen: defaultdict[Hashable, Iterator[int]] = defaultdict(itertools.count)
    return [next(seen[location]) for location in locations]
