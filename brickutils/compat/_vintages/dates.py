"""Days, as users give them, and the periods within which a project was written."""

import calendar
import re
from datetime import date
from typing import NamedTuple


class Period(NamedTuple):
    """The first and the last day that a project may be of, and how that is known."""

    first: date
    last: date
    reason: str


def parse_date(text: str) -> date:
    """Return the day ``YYYY-MM-DD``, or the last day of ``YYYY-MM`` or ``YYYY``.

    >>> print(parse_date("2016-02"))
    2016-02-29
    """
    refusal = f"{text!r} is no date. Give a year, a month or a day: 2015, 2015-05 or 2015-05-28."
    if not (match := re.fullmatch(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?", text.strip())):
        raise ValueError(refusal)
    year, month = int(match[1]), int(match[2] or 12)
    try:
        return date(year, month, int(match[3] or calendar.monthrange(year, month)[1]))
    except ValueError:
        raise ValueError(refusal) from None
