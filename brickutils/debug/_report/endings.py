"""How a run ended, as its log tells it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from brickutils.debug._findings import recorded_findings

Rows = Sequence[tuple[int, Mapping[str, Any]]]


class Failure(TypedDict):
    """The error that stopped a run: its class with its message, and its whole traceback."""

    iteration: int
    message: str
    traceback: str


def failure_in(rows: Rows) -> Failure | None:
    """Return the error with which a log ends, unless the run went on after it."""
    if not rows or "got_exception" not in rows[-1][1] or has_finished(rows):
        return None
    time, row = rows[-1]
    whole = str(row["got_exception"]).strip()
    # A traceback's own lines are indented, and the error follows them.
    message = re.split(r"(?m)^Traceback \(most recent call last\):\n(?: .*\n)*", whole)[-1]
    message = re.sub(r"^brickutils[\w.]*\.", "", message)
    if any(x.problem in message for _, x in recorded_findings([(time, row)])):
        # The finding, which is shown too, has the rest.
        message = message.partition("\n")[0]
    return Failure(iteration=time, message=message, traceback=whole)


def has_finished(rows: Rows) -> bool:
    return bool(rows and rows[-1][1].get("training_finished"))
