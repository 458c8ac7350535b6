"""What a file shows of the version of Python that it was written for."""

import ast
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from .sources import Source, futures_of, imported_by, imported_names, is_sibling

_NEW_SYNTAX: dict[type, str] = {
    ast.JoinedStr: "an f-string",
    ast.AnnAssign: "an annotation",
    ast.Nonlocal: "nonlocal",
    ast.YieldFrom: "yield from",
    ast.AsyncFunctionDef: "async def",
    ast.NamedExpr: "the operator :=",
    ast.Match: "a match statement",
    ast.TryStar: "except*",
}
OLD_NAMES = {"basestring", "cmp", "execfile", "long", "raw_input", "reduce", "unichr"}
OLD_NAMES |= {"unicode", "xrange"}
_OLD_MODULES = {"ConfigParser", "Queue", "StringIO", "__builtin__", "cPickle", "cStringIO"}
_OLD_MODULES |= {"commands", "copy_reg", "urllib2", "urlparse"}
_OLD_MEMBERS = {"izip", "imap", "ifilter", "izip_longest", "maxint"}
_NEW_MODULES = {"asyncio", "brickutils", "configparser", "dataclasses", "pathlib", "pytensor"}
_NEW_MODULES |= {"queue", "statistics", "tkinter", "typing"}
_NEW_PARTS = ("collections.abc", "urllib.error", "urllib.parse", "urllib.request")
# With another count of arguments, it is the function of six.
OLD_METHODS = {"has_key": 1, "iteritems": 0, "iterkeys": 0, "itervalues": 0}
# What Python 2 called, and what a class that serves both versions has beside it.
_OLD_HOOKS = {"__nonzero__": "__bool__", "__div__": "__truediv__", "__cmp__": "__lt__"}
_VERSION_TESTS = ("py2", "py3", "version", "version_info")


class Sign(NamedTuple):
    """Something that only one version has. Syntax is proof, and anything else a hint."""

    version: str
    is_syntax: bool
    line: int
    what: str


def signs_in(source: Source) -> Iterator[Sign]:
    if source.old_line:
        yield Sign("2", True, source.old_line, "syntax that only Python 2 has")
    first = source.text.partition("\n")[0]
    for version in "23":
        if first.startswith("#!") and f"python{version}" in first:
            yield Sign(version, False, 1, f"a first line that names python{version}")
    futures, bound = futures_of(source.tree), _bound_names(source.tree)
    # pandas had this method under Python 3 too.
    bound |= {"iteritems"} if "pandas" in imported_names(source.tree) else set()
    siblings = set() if "absolute_import" in futures else _needed_siblings(source)
    stack: list[tuple[ast.AST, bool]] = [(source.tree, False)]
    while stack:
        node, is_guarded = stack.pop()
        line = getattr(node, "lineno", 1)
        if what := _new_syntax(node, futures):
            yield Sign("3", True, line, what)
        elif _is_print_to_file(node):
            yield Sign("2", True, line, "print >>")
        elif not is_guarded and (what := _new_habit(node, bound)):
            yield Sign("3", False, line, what)
        elif not is_guarded and (what := _old_habit(node, bound, siblings)):
            yield Sign("2", False, line, what)
        is_guarded |= _serves_both(node)
        stack += [(child, is_guarded) for child in ast.iter_child_nodes(node)][::-1]


def _bound_names(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names.add(name)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name)
    return names


def caught_by(node: ast.Try) -> set[str]:
    """Return the names of the errors that it handles."""
    kinds = [x.type or ast.Name("Exception") for x in node.handlers]
    return {x.id for kind in kinds for x in ast.walk(kind) if isinstance(x, ast.Name)}


def _serves_both(node: ast.AST) -> bool:
    """Whether ``node`` picks between two versions, as by a fallback on ``ImportError``."""
    if isinstance(node, ast.Try):
        is_short = len(node.body) < 3 and "Exception" in caught_by(node)
        return is_short or bool(
            caught_by(node) & {"ImportError", "ModuleNotFoundError", "NameError"}
        )
    parts = ast.walk(node.test) if isinstance(node, ast.If | ast.IfExp) else ()
    return any(getattr(x, "attr", getattr(x, "id", "")).lower() in _VERSION_TESTS for x in parts)


def _new_syntax(node: ast.AST, futures: set[str]) -> str | None:
    match node:
        case ast.arg(annotation=ast.expr()) | ast.FunctionDef(returns=ast.expr()):
            return "an annotation"
        case ast.FunctionDef(args=given) | ast.Lambda(given) if (
            given.kwonlyargs or given.posonlyargs
        ):
            return "an argument that is keyword-only or positional-only"
        case ast.BinOp(op=ast.MatMult()) | ast.AugAssign(op=ast.MatMult()):
            return "the operator @"
        case ast.Raise(cause=ast.expr()):
            return "raise from"
        case ast.ClassDef(keywords=[_, *_]):
            return "a keyword among a class's bases"
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) if _has_star(items):
            return "a star in a list or a tuple"
        case ast.Dict(keys) if None in keys:
            return "** in a dictionary"
        case ast.ImportFrom("__future__") if "annotations" in futures:
            return "an import of annotations"
        case ast.Call(ast.Name("print"), items, keywords) if "print_function" not in futures:
            return "print with options" if keywords or _has_star(items) else None
        case ast.Call(_, items) if _has_star(items[:-1]):
            return "an argument after a starred one"
    return _NEW_SYNTAX.get(type(node))


def _has_star(items: list[ast.expr]) -> bool:
    return any(isinstance(x, ast.Starred) for x in items)


def _is_print_to_file(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(ast.Name("print"), ast.RShift()):
            return True
    return False


def _new_habit(node: ast.AST, bound: set[str]) -> str | None:
    match node:
        case ast.Call(ast.Name("super"), []) if "super" not in bound:
            return "super() without arguments"
        case ast.alias(str(name)) | ast.ImportFrom(str(name)) if name in _NEW_PARTS:
            return f"an import of {name}"
    return next((f"an import of {x}" for x in imported_by(node) if x in _NEW_MODULES), None)


def _old_habit(node: ast.AST, bound: set[str], siblings: set[str]) -> str | None:
    for module in imported_by(node):
        if module in _OLD_MODULES:
            return f"an import of {module}"
        if module in siblings:
            return f"an implicit import of its sibling {module}"
    match node:
        case ast.Name("__metaclass__"):
            return "__metaclass__"
        case ast.Name(name) if name in OLD_NAMES and name not in bound and "*" not in bound:
            return name
        case ast.Name("xrange" | "basestring" as name) if name not in bound:
            return name
        case ast.Attribute(ast.Name("itertools" | "sys"), name) if name in _OLD_MEMBERS:
            return name
        case ast.ImportFrom("itertools", names):
            return next((x.name for x in names if x.name in _OLD_MEMBERS), None)
        case ast.Call(ast.Attribute(attr=name), given) if OLD_METHODS.get(name) == len(given):
            return None if name in bound else name
        case ast.Call(ast.Attribute(attr="sort") | ast.Name("sorted"), keywords=keywords):
            return next(("sorting with cmp=" for x in keywords if x.arg == "cmp"), None)
        case (
            ast.Subscript(value) | ast.Call(ast.Name("len"), [value]) | ast.BinOp(value, ast.Add())
        ):
            return _as_list(value, bound, may_be_view=isinstance(node, ast.Call))
        case ast.ClassDef(body=body):
            defined = {name for x in body for name in _defined_by(x)}
            found = (
                old for old, new in _OLD_HOOKS.items() if old in defined and new not in defined
            )
            return next(found, None)
    return None


def _defined_by(statement: ast.stmt) -> set[str]:
    return {statement.name} if isinstance(statement, ast.FunctionDef) else _bound_names(statement)


def _as_list(value: ast.expr, bound: set[str], may_be_view: bool) -> str | None:
    match value:
        case ast.Call(ast.Name("map" | "zip" | "filter" as name)) if name not in bound:
            return f"{name}() used as a list"
        case ast.Call(ast.Attribute(attr="items"), []) if not may_be_view:
            return "items() used as a list"
    return None


def _needed_siblings(source: Source) -> set[str]:
    """Return the bare names that a part of a package imports, and only its siblings answer to."""
    path, folder = source.path, source.path.parent
    if not (folder / "__init__.py").exists():
        return set()
    names = imported_names(source.tree)
    is_relative = any(isinstance(x, ast.ImportFrom) and x.level for x in ast.walk(source.tree))
    # Any other file may be run as a script, with its folder on the path.
    if not (path.stem == "__init__" or folder.name in names or is_relative):
        return set()
    siblings = {x for x in names if is_sibling(path, x) and not is_sibling(folder, x)}
    elsewhere = [x for x in sys.path if x and Path(x).resolve() != folder]
    return {x for x in siblings - sys.stdlib_module_names if not PathFinder.find_spec(x, elsewhere)}
