"""Working out a project's date, from its history and the names that it uses."""

import sys
from collections.abc import Collection, Iterator
from datetime import date, timedelta
from pathlib import Path

from brickutils.compat._vintages.dates import Period
from brickutils.compat._vintages.history import History
from brickutils.compat._vintages.names import (
    LAST_ARRIVAL,
    LIBRARIES,
    Script,
    Sign,
    imported_from_libraries,
    may_have_signs,
)
from brickutils.compat._vintages.reading import scripts_in, tree_of


def period_of(root: Path) -> Period:
    """Return the days that the project in ``root`` may be of, as far as this program goes."""
    root = root.resolve()
    files = scripts_in(root)
    texts = {path: _text(path) for path in sorted(files)}
    history = History(root, files)
    period = history.period(set(LIBRARIES).union(*map(imported_from_libraries, texts.values())))

    modules = {part for x in files for part in x.relative_to(root).with_suffix("").parts}
    running = _running(root, files)
    names = {name for x in running.values() for name in x.defined}
    near = [sign for x in running.values() for sign in x.signs(names, modules)]
    is_late = any(x.day == LAST_ARRIVAL and not x.is_gone for x in near)
    paths = [x for x, text in texts.items() if x not in running and may_have_signs(text, is_late)]
    others = [script for path in paths for script in _read(path)]
    names |= {name for x in others for name in x.defined}
    far = [sign for x in others for sign in x.signs(names, modules)]
    # A file that was left behind before a name went does not show that the project kept to it.
    far = [x for x in far if not x.is_gone or (history.last_change(x.path) or x.day) >= x.day]
    period = _narrowed(period, near, root)
    # The other files may say more than those that run, and nothing against them.
    far = [x for x in far if x.is_gone or x.day <= period.last]
    return _narrowed(period, [*(x for x in near if not x.is_gone), *far], root)


def _narrowed(period: Period, signs: list[Sign], root: Path) -> Period:
    """Return ``period`` as ``signs`` change it."""

    def use(sign: Sign) -> str:
        return f"{sign.name} in {sign.path.relative_to(root)}:{sign.line}"

    first, last, reason = period
    # Beside a newer name, an old one is a leftover in a branch that no longer ran.
    newest = max((x.day for x in signs if not x.is_gone), default=date.min)
    if arrived := [x for x in signs if not x.is_gone and x.day > first]:
        sign = max(arrived)
        first, last = sign.day, last if sign.day <= last else date.max
        reason = f"{reason}; {use(sign)} is of {first} or later"
    if gone := [x for x in signs if x.is_gone and newest < x.day <= last]:
        sign = min(gone)
        last = sign.day - timedelta(1)
        if first >= last:
            return Period(last, last, f"{use(sign)}, which was gone a day later")
        reason = f"{reason}; {use(sign)} was gone on {sign.day}"
    return Period(first, last, reason)


def _running(root: Path, files: Collection[Path]) -> dict[Path, Script]:
    """Return the project's files that this process has loaded, and those that they import."""
    loaded = [getattr(x, "__dict__", {}).get("__file__") for x in list(sys.modules.values())]
    names = {x.name for x in files}
    paths = (Path(x) for x in loaded if isinstance(x, str))
    todo = sorted({x.resolve() for x in paths if x.name in names} & set(files))
    folders = {root, *(Path(x).resolve() for x in sys.path)}
    folders = {x for x in folders if x.is_relative_to(root)}
    found: dict[Path, Script] = {}
    while todo:
        if (path := todo.pop()) not in found:
            for script in _read(path):
                found[path] = script
                todo += [x for x in _imports(script, folders) if x in files]
    return found


def _imports(script: Script, folders: Collection[Path]) -> Iterator[Path]:
    """Yield each file that an import of ``script`` may mean."""
    for dotted in script.modules:
        level = len(dotted) - len(dotted.lstrip("."))
        around = script.path.parents
        for place in around[level - 1 : level] if level else {around[0], *folders}:
            for part in dotted.lstrip(".").split("."):
                yield place / f"{part}.py"
                place /= part
                yield place / "__init__.py"


def _text(path: Path) -> str:
    try:
        return path.read_text("latin-1")
    except OSError:
        return ""


def _read(path: Path) -> list[Script]:
    """Return the script, unless it cannot be read."""
    return [Script(path, tree)] if (tree := tree_of(path)) else []
