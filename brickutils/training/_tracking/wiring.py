"""The parts of a stream, of which an extension may put others in place, as a curriculum does."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from brickutils._state.digests import digest
from brickutils._state.holders import labels_of
from brickutils._state.kinds import is_users
from brickutils._state.reaching import Part
from brickutils._state.watch import Watch
from brickutils._util.patterns import numbered
from brickutils.data._streams.parts import parts_of
from brickutils.data._streams.protocol import Stream
from brickutils.data.transformers import Transformer, Window


class Wiring:
    """Remembers the parts that ``stream`` had at the start, and the spare ones of extensions.

    Attributes:
        named: All of those, by names that another process arrives at too.
        taken: The names of the spare ones that the stream has had.
    """

    def __init__(self, stream: Stream) -> None:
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
        had = [name for name in self.named if name in self.taken or name not in self._spares]
        return {name: Part(self.named[name]) for name in had if id(self.named[name]) not in present}

    def present(self) -> dict[str, Any]:
        parts = parts_of(self._stream)
        names = numbered([f"the stream's {type(part).__name__}" for part in parts])
        return dict(zip(names, parts, strict=True))


def layout_of(stream: Stream) -> dict[str, Any]:
    """Return the sizes that decide which examples each batch has."""
    parts, layout = parts_of(stream), dict[str, Any]()
    for name, part in zip(numbered([type(x).__name__ for x in parts]), parts, strict=True):
        # A transformer that makes one item of each moves no example, whatever its settings.
        is_plain = isinstance(part, Transformer) and not isinstance(part, Window)
        if is_plain and not is_users(part.get_data):
            continue
        held = getattr(part, "__dict__", {})
        for key in held.keys() - {*getattr(part, "state_attributes", ()), "last_share"}:
            value = held[key]
            if isinstance(value, int | np.integer) and not isinstance(value, bool):
                layout[f"{name}.{key}"] = int(value)
            elif isinstance(value, list | range) or getattr(value, "shape", None):
                layout[f"the length of {name}.{key}"] = len(value)
        if "indices" in held:
            layout[f"the checksum of {name}.indices"] = digest(held["indices"], 2**20)
        if not is_users(type(part)) and (count := getattr(part, "num_examples", None)) == count:
            layout[f"{name}.num_examples"] = count
    return layout
