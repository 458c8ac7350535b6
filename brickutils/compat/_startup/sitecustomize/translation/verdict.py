"""Deciding which version of Python a project was written for."""

import ast
import functools
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .evidence import Sign, signs_in
from .project import python_files
from .sources import Source, futures_of, read, translating

UNKNOWN = "unknown"
# A larger project is judged by the files that are nearest to its root.
_MAX_FILES = 1000


class Verdict(NamedTuple):
    """``version`` is "2", "3" or `UNKNOWN`."""

    version: str
    reason: str

    def __str__(self) -> str:
        if self.version == UNKNOWN:
            return f"Python 2 or 3: {self.reason}. It runs as 3 until it divides integers."
        return f"Python {self.version}: {self.reason}."


def sources_of(paths: Iterable[Path]) -> Iterator[Source]:
    """Skip what cannot be read, which gets its error if it is ever run.

    Python 2 is slow to parse, and one file of its syntax says as much as many.
    """
    has_old = False
    for path in paths:
        try:
            if has_old:
                with translating():
                    ast.parse(path.read_bytes())
            source = read(path)
        except (SyntaxError, ValueError, OSError):
            continue
        has_old |= bool(source.old_line)
        yield source


def verdict_on(sources: Iterable[Source]) -> Verdict:
    """Go by the syntax, and where that shows nothing, by names and habits."""
    first: dict[tuple[bool, str], str] = {}
    for source in sources:
        # Beside syntax of Python 3, only that of Python 2 can still count.
        if (
            (True, "3") in first
            and not source.old_line
            and ">>" not in source.text.replace(">>>", "")
        ):
            continue
        for sign in signs_in(source):
            first.setdefault((sign.is_syntax, sign.version), _quoted(sign, source.path))
    for is_syntax in (True, False):
        found = {
            version: first[is_syntax, version] for version in "23" if (is_syntax, version) in first
        }
        if len(found) == 2:
            return Verdict(UNKNOWN, f"{found['2']}, but {found['3']}")
        if found:
            return Verdict(*found.popitem())
    return Verdict(UNKNOWN, "nothing in the project shows which")


def _quoted(sign: Sign, path: Path) -> str:
    return f"{os.path.relpath(path)}:{sign.line} has {sign.what}"


def project_sources(root: Path, *scripts: Path) -> list[Source]:
    paths = dict.fromkeys([*scripts, *islice(python_files(root), _MAX_FILES)])
    return list(sources_of(paths))


@functools.cache
def version_of(root: Path) -> str:
    return verdict_on(project_sources(root)).version


@functools.cache
def is_modern(root: Path) -> bool:
    """Whether any file has syntax that only Python 3 has. It reads no further than that one."""
    sources = sources_of(islice(python_files(root), _MAX_FILES))
    return any(x.is_syntax and x.version == "3" for source in sources for x in signs_in(source))


def divisions_in(source: Source) -> Iterator[tuple[int, ast.expr, ast.expr]]:
    """Yield the line and the operands of each ``/`` that the two versions may read differently."""
    for node in () if "division" in futures_of(source.tree) else ast.walk(source.tree):
        match node:
            case ast.BinOp(left, ast.Div(), right) | ast.AugAssign(left, ast.Div(), right):
                yield node.lineno, left, right


def depends_on_version(source: Source) -> bool:
    """Whether a file has something common whose result the two versions would disagree on."""
    names = {x.id for x in ast.walk(source.tree) if isinstance(x, ast.Name)}
    return any(divisions_in(source)) or not names.isdisjoint({"filter", "map", "round", "zip"})


def integer_divisions(source: Source) -> list[int]:
    """Return the lines that divide one integer by another, as far as the text shows it."""
    integers = _Integers(source.tree)
    lines = set()
    for line, left, right in divisions_in(source):
        if integers.has(left) and integers.has(right):
            above, below = integers.value(left), integers.value(right)
            if above is None or not below or above % below:
                lines.add(line)
    return sorted(lines)


class _Integers:
    """Knows a name to be an integer if everything in the file that binds it gives it one."""

    def __init__(self, tree: ast.Module) -> None:
        self._given: dict[str, list[ast.expr | None]] = {}
        assigned: dict[ast.AST, ast.expr] = {}
        for node in ast.walk(tree):
            match node:
                case ast.Assign(targets, value):
                    assigned.update(dict.fromkeys(targets, value))
                case ast.Name(name, ast.Store()) | ast.arg(name) | ast.alias(_, str(name)):
                    self._given.setdefault(name, []).append(assigned.get(node))
        self._known: dict[str, bool] = {}

    def has(self, node: ast.expr | None) -> bool:
        match node:
            case ast.Constant(value):
                return type(value) is int
            case ast.Call(ast.Name("len" | "int")) | ast.Attribute(attr="ndim"):
                return True
            case ast.Subscript(ast.Attribute(attr="shape"), ast.Constant()):
                return True
            case ast.UnaryOp(ast.USub(), operand):
                return self.has(operand)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv(), right):
                return self.has(left) and self.has(right)
            case ast.Name(name) if name in self._given:
                if name not in self._known:
                    self._known[name] = False
                    self._known[name] = all(map(self.has, self._given[name]))
                return self._known[name]
        return False

    def value(self, node: ast.expr | None) -> int | None:
        match node:
            case ast.Name(name) if len(self._given[name]) == 1:
                return self.value(self._given[name][0])
            case ast.Constant(int(value)):
                return value
        return None


def reached_from(entries: Iterable[Path], sources: Iterable[Source]) -> list[Source]:
    """Return the files that ``entries`` may import, by the names in their import statements."""
    by_name: dict[str, list[Source]] = {}
    by_path = {source.path: source for source in sources}
    for path, source in by_path.items():
        name = path.parent.name if path.stem == "__init__" else path.stem
        by_name.setdefault(name, []).append(source)
    reached = [by_path[x] for x in entries if x in by_path]
    for source in reached:
        for node in ast.walk(source.tree):
            match node:
                case ast.alias(str(dotted)) | ast.ImportFrom(str(dotted)):
                    reached += [x for name in dotted.split(".") for x in by_name.pop(name, ())]
    return reached
