"""From a project's source to code that has the old meanings."""

import ast
from pathlib import Path
from types import CodeType

from .arithmetic import Arithmetic, Rewriter, call, load, store
from .evidence import OLD_NAMES, caught_by, signs_in
from .meanings import Meanings
from .scopes import after_preamble, with_old_scopes
from .sources import Source, futures_of, imported_names, read, translating
from .verdict import UNKNOWN

_DIVISIONS = {"2": "divide", "3": "truediv", UNKNOWN: "divide_or_ask"}


class _VersionProbes(Rewriter):
    """Hides the built-ins that ``run`` adds from a ``try`` that expects a ``NameError``."""

    is_probing = False

    def visit_Try(self, node: ast.Try) -> ast.AST:
        before, self.is_probing = self.is_probing, "NameError" in caught_by(node)
        body = ast.Module(node.body, [])
        self.generic_visit(body)
        self.is_probing, node.body = before, []
        self.generic_visit(node)
        node.body = body.body
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_probe = self.is_probing and node.id in OLD_NAMES and isinstance(node.ctx, ast.Load)
        return call("unless_added", ast.Constant(node.id), node) if is_probe else node


def as_written_for(path: Path, version: str) -> tuple[Source, bool]:
    """Read a file of a project of this ``version``, and say whether it is one of Python 2."""
    source = read(path, version == "2")
    if version != UNKNOWN:
        return source, version == "2"
    if source.old_line:
        return source, True
    is_old = {sign.version for sign in signs_in(source)} == {"2"}
    return (read(path, True) if is_old else source), is_old


def rewritten(source: Source, version: str, is_old: bool, package: str = "") -> ast.Module:
    """Return the tree to run. It is that of ``source``, changed in place.

    Args:
        version: The project's, which says what ``/`` means.
        is_old: Whether all else has Python 2's meaning.
    """
    tree = source.tree
    with translating():
        if is_old:
            meanings = Meanings(tree, source.path, package)
            with_old_scopes(tree)
            meanings.visit(tree)
        elif version == "3":
            _VersionProbes().visit(tree)
        division = "truediv" if "division" in futures_of(tree) else _DIVISIONS[version]
        # Numba could not compile a function that calls ours.
        Arithmetic(division, with_numpy="numba" not in imported_names(tree)).visit(tree)
    return tree


def as_module(tree: ast.Module) -> ast.Module:
    """Make ``__old__`` one of its globals, which go into a pickle with its functions."""
    tree.body.insert(after_preamble(tree), ast.Assign([store("__old__")], load("__old__")))
    return tree


def as_script(tree: ast.Module) -> ast.Module:
    tree.body.insert(after_preamble(tree), ast.Expr(call("start_script")))
    return tree


def compiled(tree: ast.Module | ast.Expression, filename: str) -> CodeType:
    with translating():
        mode = "exec" if isinstance(tree, ast.Module) else "eval"
        return compile(ast.fix_missing_locations(tree), filename, mode, dont_inherit=True)
