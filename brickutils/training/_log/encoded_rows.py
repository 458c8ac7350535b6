"""A log's rows as JSON lines, of which each is encoded once however often the log is saved."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any

import numpy as np

from brickutils._util.plain_json import Encoder, decode

Rows = Iterable[tuple[int, Mapping[str, Any]]]

# A write to an old row costs a piece of this many iterations, and all after it.
_PIECE = 4096


class EncodedRows:
    """The lines of the iterations before ``stop``, in pieces.

    Attributes:
        lost: The types of the records that were not plain data, and were kept as text.
    """

    def __init__(self) -> None:
        self.stop = 0
        self.lost: set[str] = set()
        self._pieces: list[tuple[int, bytes]] = []
        self._ends_of: list[int] | None = None
        self._ends = np.empty(0, "int64")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def forget(self, time: int) -> None:
        """Note that the row of ``time`` has changed."""
        while time < self.stop:
            self.stop, _ = self._pieces.pop()

    def of(self, rows_between: Callable[[int, int | None], Rows], done: int) -> list[bytes]:
        """Return the lines of all rows of a log that has ``done`` iterations, in pieces."""
        while self.stop < done:
            start, stop = self.stop, min(done, (self.stop // _PIECE + 1) * _PIECE)
            text = self._lines(rows_between(start, stop))
            if start % _PIECE:
                start, earlier = self._pieces.pop()
                text = earlier + text
            self._pieces.append((start, text))
            self.stop = stop
        return [*(text for _, text in self._pieces), self._lines(rows_between(self.stop, None))]

    def epoch_ends(self, ends: list[int]) -> np.ndarray:
        """Return ``ends`` as an array, of which only the new part is converted."""
        has_only_grown = self._ends_of is ends and len(self._ends) <= len(ends)
        known = self._ends if has_only_grown else self._ends[:0]
        self._ends_of, self._ends = ends, np.append(known, np.array(ends[len(known) :], "int64"))
        return self._ends

    def _lines(self, rows: Rows) -> bytes:
        encode, dumps = Encoder(packs=True), json.JSONEncoder(separators=(",", ":")).encode
        text = "".join([f"[{time},{dumps(encode(row))}]\n" for time, row in rows])
        self.lost.update(encode.lost)
        return text.encode()


def decoded_rows(file: IO[bytes]) -> dict[int, dict[str, Any]]:
    return {time: decode(row, {}) for time, row in map(json.loads, file)}
