"""Reading a file of either version of Python into a tree."""

import ast
import gc
import importlib.machinery
import importlib.util
import io
import sys
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    """A file's text and tree, with the first line that Python 3 refuses, if there is one."""

    path: Path
    text: str
    tree: ast.Module
    old_line: int | None


@contextmanager
def translating() -> Iterator[None]:
    """Old code is full of escapes that now draw a warning, and a long sum is a deep tree."""
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    # Each collection would walk all the nodes that have been made so far.
    gc.disable()
    sys.setrecursionlimit(max(limit, 20_000))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        sys.setrecursionlimit(limit)
        if was_collecting:
            gc.enable()


def read(path: Path, as_python_2: bool = False) -> Source:
    """Parse as Python 3, or else as 2. With ``as_python_2``, the other way round."""
    data = path.read_bytes()
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        text = importlib.util.decode_source(data)
    except (SyntaxError, UnicodeError) as error:
        message = f"It must be UTF-8, or declare its coding. {error}"
        raise SyntaxError(message, (str(path), 1, None, None)) from None
    return parsed(text, path, as_python_2, encoding)


def parsed(text: str, path: Path, as_python_2: bool, encoding: str = "utf-8") -> Source:
    """Do the same for text that need not come from a file."""
    with translating():
        tree, refusal = None, SyntaxError()
        try:
            tree = ast.parse(text, str(path))
        except ValueError as error:
            raise SyntaxError(str(error), (str(path), 1, None, None)) from None
        except SyntaxError as error:
            refusal = error
        if tree and not as_python_2:
            return Source(path, text, tree, None)
        from .syntax import parse_python_2

        try:
            return Source(path, text, parse_python_2(text, encoding), refusal.lineno)
        except SyntaxError as error:
            if tree:
                return Source(path, text, tree, None)
            # The parser that got further has the right version.
            line = error.lineno or 1
            if line <= (refusal.lineno or 1):
                raise refusal from None
            written = "".join(text.split("\n")[line - 1 : line])
            raise SyntaxError(error.msg, (str(path), line, None, written)) from None


def futures_of(tree: ast.Module) -> set[str]:
    imports = (x for x in tree.body if isinstance(x, ast.ImportFrom) and x.module == "__future__")
    return {alias.name for statement in imports for alias in statement.names}


def imported_by(node: ast.AST) -> list[str]:
    """Return the first part of each module that one statement imports by an absolute name."""
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [(node.module or "").partition(".")[0]]
    return []


def imported_names(tree: ast.AST) -> set[str]:
    return {name for node in ast.walk(tree) for name in imported_by(node)}


def is_sibling(path: Path, module: str) -> bool:
    """Whether the folder of ``path`` has the first part of ``module``."""
    stem = path.parent / module.partition(".")[0]
    endings = (".py", "/__init__.py", *importlib.machinery.EXTENSION_SUFFIXES)
    return any(Path(f"{stem}{ending}").is_file() for ending in endings)
