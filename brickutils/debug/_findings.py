"""What is wrong with a model or a run, in a form that prints, displays and goes into the log."""

import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from brickutils.debug._labels import printable
from brickutils.training._log.encoded_rows import Rows

# The log's record, which holds a list of `Finding.as_record`.
RECORD = "findings"


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that is wrong. It prints as a message.

    Args:
        kind: What sort of trouble it is, such as ``"dead_units"``.
        path: Where it starts: a brick's or a parameter's path, or a source's or a record's name.
        problem: What was seen, in a sentence.
        numbers: The figures that show it, by name.
        source: The file, the line and the code of yours that made this part, if there is one.
        advice: What to try.
        address: The path, with the number of each application of a brick that is applied more
            than once, as in ``/mlp/tanh@1``. By default the path.
    """

    kind: str
    path: str
    problem: str
    numbers: Mapping[str, float] = field(default_factory=dict, hash=False)
    source: str | None = None
    advice: str | None = None
    address: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "address", self.address or self.path)

    def _lines(self) -> list[str]:
        # NanGuard's message comes back from the log as one text of several lines.
        problem = self.problem.split("\n  ") if self.kind == "nonfinite" else [self.problem]
        lines = [f"{self.kind} at {self.address}", *problem]
        return [*lines, *filter(None, [self.source and f"at {self.source}", self.advice])]

    def __str__(self) -> str:
        return "\n  ".join(map(printable, self._lines()))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        heading, *lines = (html.escape(printable(line)) for line in self._lines())
        style = "border-left: 4px solid #d9822b; padding-left: 0.8em; margin: 0.6em 0"
        # The two classes keep a notebook from reading a name with dollars in it as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">'
            f"<strong>{heading}</strong><br>{'<br>'.join(lines)}</div>"
        )

    def as_record(self) -> dict[str, Any]:
        """Return the finding as plain data, for the log."""
        fields = ("kind", "path", "address", "problem", "source", "advice")
        plain = {name: getattr(self, name) for name in fields}
        return {**plain, "numbers": dict(self.numbers), "message": str(self)}

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "Finding":
        """Return the finding that `as_record` gave ``record`` for.

        Args:
            record: An item of the log's record ``findings``, or its record ``nonfinite``.
        """
        if "problem" not in record:
            # NanGuard's message has all of its details, the source line too.
            problem, address = str(record.get("message")), str(record.get("address") or "")
            path = str(record.get("path"))
            return Finding(kind="nonfinite", path=path, problem=problem, address=address)
        names = ("kind", "path", "address", "problem", "source", "advice")
        texts: dict[str, Any] = {x: str(record[x]) for x in names if record.get(x) is not None}
        return Finding(**texts, numbers=dict(record.get("numbers") or {}))


class Findings(list[Finding]):
    """A list of findings that prints as their messages.

    Attributes:
        unchecked: What could not be looked at, and why.
    """

    unchecked: Sequence[str] = ()

    def _notes(self) -> list[str]:
        notes = [printable(f"Not checked: {what}.") for what in self.unchecked]
        return notes if self else ["Nothing was found.", *notes]

    def __repr__(self) -> str:
        return "\n".join([*map(str, self), *self._notes()])

    def _repr_html_(self) -> str:
        notes = (f"<p>{html.escape(note)}</p>" for note in self._notes())
        return "".join([*(finding._repr_html_() for finding in self), *notes])


def recorded_findings(rows: Rows) -> list[tuple[int, Finding]]:
    """Return what `Diagnosis` and `NanGuard` wrote to a log, each with its iteration."""
    return [
        (time, Finding.from_record(record))
        for time, row in rows
        for record in _records_in(row)
        if isinstance(record, Mapping) and "path" in record
    ]


def _records_in(row: Mapping[str, Any]) -> Iterable[object]:
    listed = row.get(RECORD)
    return [*(listed if isinstance(listed, list) else ()), row.get("nonfinite")]
