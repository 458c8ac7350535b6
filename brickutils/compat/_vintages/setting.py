"""The date in force. It is kept in the environment, so that child processes have it too."""

import json
import os
import sys
from datetime import date
from functools import lru_cache
from pathlib import Path

from brickutils._util.console import tell
from brickutils.compat._vintages.dates import Period, parse_date
from brickutils.compat._vintages.evidence import period_of

AS_OF, PROJECT = "BRICKUTILS_AS_OF", "BRICKUTILS_PROJECT"
# What has been worked out about the project, and a line for each meaning that has been announced.
_FOUND, _TOLD = "BRICKUTILS_PROJECT_DATE", "BRICKUTILS_MEANINGS_TOLD"


def choose(as_of: str | int | date) -> None:
    """Give all that is built from now on the meanings of that day."""
    text = f"{as_of:%Y-%m-%d}" if isinstance(as_of, date) else str(as_of)
    os.environ[AS_OF] = parse_date(text).isoformat()


def period() -> Period | None:
    """Return when the program was written, or ``None`` if it is to have the last meanings."""
    if text := os.environ.get(AS_OF):
        try:
            return Period(parse_date(text), parse_date(text), "your choice")
        except ValueError as error:
            raise SystemExit(signed(f"{AS_OF}: {error}")) from None
    if not (root := os.environ.get(PROJECT)):
        return None
    if _decoded(os.environ.get(_FOUND, ""), root) is None:
        os.environ[_FOUND] = json.dumps([root, *map(str, period_of(Path(root)))])
    return _decoded(os.environ[_FOUND], root)


@lru_cache(maxsize=1)
def _decoded(text: str, root: str) -> Period | None:
    if not text or (found := json.loads(text))[0] != root:
        return None
    return Period(date.fromisoformat(found[1]), date.fromisoformat(found[2]), found[3])


def signed(message: str) -> str:
    """Return a message with our name, to stand out in a script's output."""
    return ": ".join(["brickutils", message])


def tell_once(line: str, reason: str) -> None:
    """Print ``line``, unless this process or a parent has. The first comes with its ``reason``.

    It is no log record, which a script's own settings could hide.
    """
    if line not in (told := os.environ.get(_TOLD, "").splitlines()):
        os.environ[_TOLD] = "\n".join([*told, line])
        whole = f"{line} ({reason})." if reason and not told else f"{line}."
        tell(signed(whole), lambda text: print(text, file=sys.stderr, flush=True))
