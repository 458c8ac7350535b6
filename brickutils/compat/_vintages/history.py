"""What a project's git history says of its date."""

import os
import re
import subprocess
from collections.abc import Collection, Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

from brickutils.compat._vintages.dates import Period

# An earlier commit had a wrong clock, and a later one is no sign of which Blocks was meant.
_FIRST, _LAST = date(2008, 1, 1), date(2018, 12, 31)
# These count though no import names them: they may come by a star, or stand on a line of their own.
_CLASSES = "Adam", "Convolutional", "GradientDescent", "MainLoop", "MaxPooling"
_ARGUMENTS = "beta1", "beta2", "decay_factor", "ignore_border", "tied_biases"
# A repository's own settings must neither run a program nor have blobs fetched.
_GIT = "git", "-c", "protocol.allow=never", "-c", "core.quotePath=false"
_LOG = "log", "--no-merges", "--no-show-signature", "--no-color", "--format=%x00%as %cs %P"
_PATCHES = "--root", "-p", "-U0", "-M", "--relative", "--no-prefix", "--no-ext-diff"


class _Commit(NamedTuple):
    day: date
    has_parent: bool
    patch: list[str]


class History:
    """The commits that changed the scripts below ``root``.

    Args:
        scripts: The project's scripts, for those whose names do not end in ``.py``.
    """

    def __init__(self, root: Path, scripts: Collection[Path]) -> None:
        self._root, self._commits, self._is_shallow = root, list[_Commit](), False
        self._lack = "git has no commit of its scripts"
        paths = ["*.py", *(f":(literal){x}" for x in scripts if x.suffix != ".py")]
        try:
            self._is_shallow = self._git("rev-parse", "--is-shallow-repository").strip() == "true"
            self._commits = list(_commits(self._git(*_LOG, "--", *paths)))
            if any(x.day <= _LAST for x in self._commits):
                self._commits = list(
                    _commits(self._git(*_LOG, *_PATCHES, "--no-textconv", "--", *paths))
                )
        except OSError:
            self._lack = "there is no git program to read its history"
        except subprocess.CalledProcessError as error:
            said = error.stderr.strip().partition("\n")[0].removeprefix("fatal: ")
            is_absent = "not a git repository" in said
            self._lack = "it has no git history" if is_absent else f"git says: {said}"

    def period(self, names: Collection[str]) -> Period:
        """Date the project by its last commit that wrote a new use of one of the ``names``."""
        words = "|".join(map(re.escape, [*names, *_CLASSES, *_ARGUMENTS]))
        use = re.compile(rf"\b(?:{words})\b")
        commits = [x for x in self._commits if _adds(use, x.patch)] or self._commits
        if not commits:
            return Period(date.min, date.max, self._lack)
        # Where a shallow history ends, a commit seems to have written everything.
        known = [x.day for x in commits if x.has_parent or not self._is_shallow]
        first = max((day for day in known if day <= _LAST), default=date.min)
        last = max(x.day for x in commits)
        if first == last:
            return Period(first, last, "its git history")
        if first > date.min:
            reason = f"its git history has work of {first}, and of {last}"
        elif self._is_shallow:
            reason = f"its clone is shallow, and ends on {last} (git fetch --unshallow mends that)"
        else:
            reason = f"its git history begins after {_LAST.year}"
        return Period(first, last if last <= _LAST else date.max, reason)

    def last_change(self, script: Path) -> date | None:
        """Return the day on which ``script`` was last changed, if git knows it."""
        header = f"+++ {script.relative_to(self._root).as_posix()}"
        found = (x for x in self._commits if header in x.patch or f"{header}\t" in x.patch)
        return max((x.day for x in found), default=None)

    def _git(self, *words: str) -> str:
        # Under a hook, these variables point at another repository.
        others = "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"
        variables = {key: x for key, x in os.environ.items() if key not in others}
        return subprocess.run(
            [*_GIT, "-C", str(self._root), *words],
            env=variables | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            encoding="utf-8",
            errors="replace",
        ).stdout


def _commits(log: str) -> Iterator[_Commit]:
    for entry in re.split(r"(?m)^\0(?=\d{4}-)", log)[1:]:
        heading, *patch = entry.split("\n")
        written, committed, *parents = heading.split()
        # Rebasing or importing a history moves only the second.
        if (day := date.fromisoformat(min(written, committed))) >= _FIRST:
            yield _Commit(day, bool(parents), patch)


def _adds(use: re.Pattern[str], patch: list[str]) -> bool:
    """Whether a patch adds a line with a ``use``, and does not just move or respell it."""
    removed = "".join(_essence(x[1:]) for x in patch if x.startswith("-"))
    added = (x[1:] for x in patch if x.startswith("+") and not x.startswith("+++ "))
    return any(use.search(_code(x)) and _essence(x) not in removed for x in added)


def _code(line: str) -> str:
    """Return a line without its strings and its comment."""
    return re.sub(r"""[uU]?("[^"]*"|'[^']*')|#.*""", "", line)


def _essence(line: str) -> str:
    """Return what formatting a line, or converting it to Python 3, leaves alone."""
    return re.sub(r"[\s(),\\]|\b(?:x?range|list)\b|(?<=\.)iter|/(?=/)", "", _code(line))
