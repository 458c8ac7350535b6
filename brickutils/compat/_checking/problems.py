"""What in a project would stop it under ``brickutils run``."""

import ast
import difflib
import functools
import importlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from brickutils.compat._checking.scanning import Uses, parse, parse_python_2
from brickutils.compat._importing import MODULES, install
from brickutils.compat._omissions import StandIn, advice_for
from brickutils.compat._startup.sitecustomize.hints import PYTHON_2_METHODS, how_to_convert
from brickutils.compat._startup.sitecustomize.hooks import LEGACY_PACKAGES


class Problem(NamedTuple):
    """Something on one line of a file, with what to do about it."""

    line: int
    subject: str
    advice: str


def python_files(path: Path) -> list[Path]:
    """Return ``path``, or the Python files below it, but for hidden folders and environments."""
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. Name a project's folder, or a script.")
    if not path.is_dir():
        return [path]
    found = []
    for folder, inside, names in os.walk(path):
        marks = (Path(folder, "pyvenv.cfg"), Path(folder, "conda-meta"))
        is_environment = any(mark.exists() for mark in marks) and Path(folder) != path
        inside[:] = [] if is_environment else [x for x in inside if not x.startswith(".")]
        scripts = [x for x in names if x.endswith(".py") and not x.startswith(".")]
        found += [] if is_environment else [Path(folder, name) for name in scripts]
    if not found:
        raise FileNotFoundError(f"There is no .py file below {path}.")
    return sorted(found)


def problems_in(path: Path) -> list[Problem]:
    """Read one file without running it, and return its problems by line."""
    try:
        source = importlib.util.decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeError) as error:
        return [Problem(1, "not read", f"It must be UTF-8, or declare its coding. {error}")]
    problems, convert = set(), f"Convert it: {how_to_convert(str(path))}"
    try:
        tree = parse(source)
    except (SyntaxError, ValueError) as first:
        try:
            tree = parse_python_2(source)
        except (SyntaxError, ValueError) as error:
            line, reason = getattr(error, "lineno", None) or 1, error.args[0]
            return [Problem(line, f"not read ({reason})", f"If it is Python 2: {convert}")]
        fix = "Turn its tabs into spaces: expand -i" if isinstance(first, TabError) else convert
        problems.add(Problem(getattr(first, "lineno", None) or 1, "Python 2 syntax", fix))
    problems.update(Problem(line, f"Python 2's {name}", convert) for line, name in _methods(tree))
    install()
    uses = Uses(LEGACY_PACKAGES, _star)
    uses.visit(tree)
    for line, dotted, is_module in uses.found:
        if lacking := _first_lacking(dotted, is_module):
            problems.add(Problem(line, lacking, _replacement(lacking)))
    return sorted(problems)


def _methods(tree: ast.Module) -> Iterator[tuple[int, str]]:
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
        # With another count of arguments, it is the function of six.
        if name in PYTHON_2_METHODS and len(call.args) == (name == "has_key"):
            yield call.lineno, name


def _star(module: str) -> list[str]:
    return importlib.import_module(module).__all__ if module in MODULES else []


@functools.cache
def _first_lacking(dotted: str, is_module: bool) -> str | None:
    """Return ``dotted`` as far as its first part that is not there; all, for a missing module."""
    name, *parts = dotted.split(".")
    found: object = importlib.import_module(name)
    for part in parts:
        if not isinstance(found, ModuleType):
            return None
        name += f".{part}"
        if name in MODULES:
            found = importlib.import_module(name)
        elif is_module or not hasattr(found, part):
            return dotted if is_module or advice_for(name) else name
        elif isinstance(found := getattr(found, part), type) and issubclass(found, StandIn):
            return name
    return None


@functools.cache
def _replacement(dotted: str) -> str:
    if advice := advice_for(dotted):
        return advice
    module, _, name = dotted.rpartition(".")
    siblings = [x for x in MODULES if x.partition(".")[0] == dotted.partition(".")[0]]
    homes = [x for x in siblings if name in _star(x) and not advice_for(f"{x}.{name}")]
    if homes:
        return f"Use {min(homes, key=len)}.{name}."
    below = [x.rpartition(".")[2] for x in MODULES if x.rpartition(".")[0] == module]
    if near := difflib.get_close_matches(name, [*_star(module), *below], 3, 0.7):
        return f"It has no replacement here. The nearest names in {module}: {', '.join(near)}."
    return "It has no replacement here, so write your own; see the manual's page Compatibility."
