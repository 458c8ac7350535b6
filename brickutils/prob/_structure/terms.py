"""Log-probabilities whose axes have symbols, and exact sums over enumerated sites."""

import functools
import operator
import string
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._types import Scalar
from brickutils.prob._sites import records
from brickutils.prob._sites.plates import Frame
from brickutils.prob._sites.records import COLUMN_ADVICE, Site


def symbol(number: int) -> str:
    """Return a letter for einsum; after the 52 of ASCII, those that opt_einsum goes on with."""
    return string.ascii_letters[number] if number < 52 else chr(number + 140)


@dataclass(frozen=True, eq=False)
class Term:
    """A variable with a symbol for each axis.

    Attributes:
        plates: The symbols of the plates that it lies in.
        scale: What a sum over those is to be multiplied by.
    """

    value: Variable
    axes: str
    plates: frozenset[str]
    scale: Scalar = 1.0

    def along(self, axes: str) -> Variable:
        """Return the value with these axes, of which those that it lacks broadcast."""
        order = [self.axes.index(axis) if axis in self.axes else "x" for axis in axes]
        return self.value if axes == self.axes else self.value.dimshuffle(order)

    def combined(self, other: "Term", function: Callable[[Variable, Variable], Variable]) -> Self:
        """Return ``function`` of both values, aligned, as a term in the plates of this one."""
        axes = "".join(dict.fromkeys(self.axes + other.axes))
        return replace(self, value=function(self.along(axes), other.along(axes)), axes=axes)

    def reduced(self, axes: Iterable[str], function: Callable[..., Variable] = pt.sum) -> Self:
        """Return the term with ``function`` taken over those of ``axes`` that it has."""
        gone = set(axes)
        positions = [i for i, axis in enumerate(self.axes) if axis in gone]
        value = function(self.value, axis=positions) if positions else self.value
        kept = "".join(axis for axis in self.axes if axis not in gone)
        return replace(self, value=value, axes=kept, plates=self.plates - gone)

    def total(self) -> Variable:
        return records.scaled(self.reduced(self.axes).value, self.scale)


class Symbols:
    """The einsum symbols of a trace's plates and enumerated sites.

    Plates take every other letter from ``a``, and enumerated sites those between.
    """

    def __init__(
        self, sites: Mapping[str, Site], plate_to_symbol: Mapping[str, str] | None = None
    ) -> None:
        self.plate_to_symbol = dict(plate_to_symbol or {})
        self.symbol_to_dim: dict[str, int] = {}
        self.frames: dict[str, Frame] = {}
        self.enumerated: dict[str, Site] = {}
        given = list(self.plate_to_symbol.values())
        if len(set(given)) < len(given) or any(len(letter) != 1 for letter in given):
            raise ValueError(f"Each plate needs one letter of its own; got {plate_to_symbol}.")
        for site in sites.values():
            for frame in records.frames_of(site):
                if frame.name not in self.plate_to_symbol:
                    self.plate_to_symbol[frame.name] = self._unused(0)
                letter = self.plate_to_symbol[frame.name]
                self.frames.setdefault(letter, frame)
                self.symbol_to_dim.setdefault(letter, frame.dim)
            if records.is_enumerated(site):
                self.enumerated[letter := self._unused(1)] = site
                self.symbol_to_dim[letter] = site["enumeration_dim"]

    def by_dim(self, site: Site) -> dict[int, str]:
        """Return the symbol of each axis that a log-probability of ``site`` may have."""
        symbols = {self.symbol_to_dim[letter]: letter for letter in self.enumerated}
        return symbols | {x.dim: self.plate_to_symbol[x.name] for x in records.frames_of(site)}

    def plates_of(self, site: Site) -> frozenset[str]:
        return frozenset(self.plate_to_symbol[frame.name] for frame in records.frames_of(site))

    def pack(self, site: Site, value: Variable, sums_rest: bool = False) -> Term:
        """Drop the broadcast axes of a tensor of ``site``, and name the others.

        An axis of no plate is refused, or with ``sums_rest`` summed if the site is in no plate.
        """
        symbols = self.by_dim(site)
        dims = [dim for dim in range(-value.ndim, 0) if not value.broadcastable[dim]]
        if strays := [dim for dim in dims if dim not in symbols]:
            if not sums_rest or records.frames_of(site) or records.is_enumerated(site):
                raise ValueError(
                    f"the axis {strays[0]} of its batch belongs to no plate. {_way_out(site)}"
                )
            value = value.sum(axis=strays, keepdims=True)
        dims = [dim for dim in dims if dim in symbols]
        axes, plates = "".join(symbols[dim] for dim in dims), self.plates_of(site)
        for letter, source in self.enumerated.items():
            if letter in axes and (outside := self.plates_of(source) - plates):
                raise ValueError(
                    f"it depends on the enumerated site {source['name']!r} from outside that "
                    f"site's plate {self.frames[min(outside)].name!r}. Move it into the plate."
                )
        if len(dims) < value.ndim:
            value = value.dimshuffle([value.ndim + dim for dim in dims])
        return Term(value, axes, plates, site.get("scale", 1.0))

    def _unused(self, first: int) -> str:
        taken = {*self.plate_to_symbol.values(), *self.enumerated}
        letters = map(symbol, range(first, first + 2 * len(taken) + 1, 2))
        return next(letter for letter in letters if letter not in taken)


def _way_out(site: Site) -> str:
    """Advise a plate or an event only where that cannot hide a column among vectors."""
    if site.get("is_observed"):
        rank = records.as_value(site["value"]).ndim
        if (own := len(records.shapes_of(site["fn"])[0])) != rank:
            return f"Its observation has {rank} axes, and its distribution {own}. {COLUMN_ADVICE}."
    return "Open a plate for it, or move it into the event with .to_event(1)."


def summed_out(terms: Iterable[Term], letters: Sequence[str], symbols: Symbols) -> list[Term]:
    """Return log-terms without the enumerated axes ``letters``, whose total is the marginal.

    Each site is summed out within its own plates, the innermost first, so the work is linear in
    the size of a plate and in the length of a chain.
    """
    homes = {letter: symbols.plates_of(site) for letter, site in symbols.enumerated.items()}
    done: list[Term] = []
    waiting: defaultdict[frozenset[str], list[Term]] = defaultdict(list)
    for term in terms:
        (waiting[term.plates] if set(term.axes) & set(letters) else done).append(term)
    while waiting:
        plates = max(waiting, key=len)
        group = waiting.pop(plates)
        for letter in reversed(letters):
            if homes[letter] == plates and (met := [x for x in group if letter in x.axes]):
                joint = functools.reduce(lambda a, b: a.combined(b, operator.add), met)
                group = [*(x for x in group if x not in met), joint.reduced(letter, _logsumexp)]
        for term in group:
            if left := [letter for letter in letters if letter in term.axes]:
                outer = frozenset().union(*(homes[letter] for letter in left))
                _check_separable(term, left, plates - outer, symbols)
                waiting[outer].append(term.reduced(plates - outer))
            else:
                done.append(term)
    return done


def expected(term: Term, probabilities: Mapping[str, Term]) -> Term:
    """Average ``term`` over its enumerated axes, given the distribution along each, in order."""
    for letter, weights in reversed(list(probabilities.items())):
        if letter in term.axes:
            # What cannot happen counts for nothing, even if its cost is infinite.
            term = term.combined(weights, lambda x, p: pt.switch(p > 0, x, 0) * p).reduced(letter)
    return term


def _logsumexp(value: Variable, axis: Sequence[int]) -> Variable:
    """Stable as it is written, so that the debugging tools find no overflow of their own."""
    top = pt.max(value, axis=axis, keepdims=True)
    top = disconnected_grad(pt.switch(pt.isinf(top), as_dtype(0, top.dtype), top))
    return pt.log(pt.exp(value - top).sum(axis=axis)) + top.squeeze(axis=tuple(axis))


def _check_separable(term: Term, left: list[str], plates: frozenset[str], symbols: Symbols) -> None:
    """Refuse a product over ``plates`` that would not be the exact one."""
    names = ", ".join(repr(symbols.enumerated[letter]["name"]) for letter in left)
    if not plates:
        raise ValueError(
            f"A site depends on {names}, which lie in different plates, so summing them out would "
            "take exponential time. Sample one of them instead."
        )
    if cut := [symbols.frames[x].name for x in sorted(plates) if symbols.frames[x].is_subsampled]:
        raise ValueError(
            f"Summing {names} out over a batch of the plate {cut[0]!r} would be biased. "
            "Give it a guide, which keeps the sum exact, or give the plate no batch_size."
        )
    for letter, site in symbols.enumerated.items():
        if letter in term.axes and symbols.plates_of(site) & plates:
            raise ValueError(
                f"{names} cannot be summed out around {site['name']!r}, which is enumerated under "
                "a guide in an inner plate. Give both a guide, or neither."
            )
