"""The parts of a stream, of which an extension may put others in place, as a curriculum does."""

from collections.abc import Collection, Mapping
from typing import Any

from brickutils._state.holders import labels_of
from brickutils._state.reaching import Part
from brickutils._state.watch import Watch
from brickutils._util.patterns import numbered
from brickutils.data._streams.parts import parts_of


class Wiring:
    """Remembers the parts that ``stream`` had at the start, and the spare ones of extensions.

    Attributes:
        named: All of those, by names that another process arrives at too.
        taken: The names of the spare ones that the stream has had.
    """

    def __init__(self, stream: Any) -> None:
        self._stream, self._first = stream, parts_of(stream)
        names = [f"the first {label}" for label in labels_of(self._first)]
        self.named = dict(zip(names, self._first, strict=True))
        self.taken: list[str] = []
        self._spares: dict[str, Watch] = {}

    def offer(self, spares: Mapping[str, Any]) -> None:
        """Note the datasets, schemes and streams that extensions hold at the start."""
        self.named |= spares
        for name, part in spares.items():
            self._spares[name] = Watch({name: part}, reads_data=True, sampled_over=2**20)

    def has_changed(self) -> bool:
        """Whether the stream has other parts than at the start."""
        return list(map(id, parts_of(self._stream))) != list(map(id, self._first))

    def take_note(self) -> list[str]:
        """Look for spare parts that are newly in use. Return those that had changed before."""
        present = set(map(id, parts_of(self._stream))) if self._spares else set()
        new = [x for x in self._spares if id(self.named[x]) in present and x not in self.taken]
        self.taken += new
        return [name for name in new if self._spares[name].changes()]

    def laid_aside(self, known: Collection[int]) -> dict[str, Any]:
        """Return the parts that the stream has had, and may get back."""
        present = {*map(id, parts_of(self._stream)), *known}
        return {
            name: Part(part)
            for name, part in self.named.items()
            if id(part) not in present and (name in self.taken or name not in self._spares)
        }

    def present(self) -> dict[str, Any]:
        """Return the parts that the stream has now, by name."""
        parts = parts_of(self._stream)
        names = numbered([f"the stream's {type(part).__name__}" for part in parts])
        return dict(zip(names, parts, strict=True))
