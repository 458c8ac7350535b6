"""Rewriting what both versions of Python can read, but understand differently."""

import ast
from pathlib import Path

from ..runtime.attributes import ADAPTERS
from ..runtime.classes import HOOKS
from ..runtime.functions import CALLED_ONLY, REPLACEMENTS
from ..runtime.library import OF_MODULES
from .arithmetic import Rewriter, call, helper, load, store
from .scopes import own_nodes
from .sources import futures_of, is_sibling

_ORDERS: dict[type, str] = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and not isinstance(node.value, str | bytes)


def _names_bound_in(scope: ast.AST) -> set[str]:
    names = set()
    for node in own_nodes(scope):
        match node:
            case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
                names.add(name)
    return names


def _imported_in(scope: ast.AST) -> set[str]:
    """Code that imports ``range`` from six, say, wants the lazy one."""
    return {x.asname or x.name for x in own_nodes(scope) if isinstance(x, ast.alias)}


class Meanings(Rewriter):
    """Sends each such construct to the package ``runtime``.

    Args:
        package: The one that the file was imported in, if any.
    """

    def __init__(self, tree: ast.Module, path: Path, package: str) -> None:
        self.path = path
        self.package = "" if "absolute_import" in futures_of(tree) else package
        self.top_level = set(own_nodes(tree))
        bound = _names_bound_in(tree)
        self.has_metaclass = "__metaclass__" in bound
        rebound = bound & {"range", "map", "zip", "filter", "input"}
        self.replaced = set(REPLACEMENTS) - _imported_in(tree) - rebound
        self.caught = {x.name for x in ast.walk(tree) if isinstance(x, ast.ExceptHandler)}

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self.replaced = self.replaced, self.replaced - _imported_in(node)
        self.generic_visit(node)
        self.replaced = outer
        return node

    def _is_sibling(self, module: str) -> bool:
        return bool(self.package) and is_sibling(self.path, module)

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for alias in node.names:
            if not self._is_sibling(alias.name):
                statements.append(ast.Import([alias]))
                continue
            bound = alias.name if alias.asname else alias.name.partition(".")[0]
            names = (ast.Constant(f"{self.package}.{x}") for x in (alias.name, bound))
            statements.append(ast.Assign([store(alias.asname or bound)], call("sibling", *names)))
        return statements

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        if not node.level and self._is_sibling(node.module or ""):
            node.level = 1
        if node.names[0].name == "*" and node not in self.top_level:
            scope = ast.Call(load("globals"), [], [])
            return [ast.Expr(call("execute", ast.Constant(ast.unparse(node)), scope))]
        statements: list[ast.stmt] = [node]
        for alias in node.names if not node.level else ():
            offered = [name for module, name in OF_MODULES if module == node.module]
            for name in (x for x in offered if alias.name in (x, "*")):
                old = call("of_module", ast.Constant(node.module), ast.Constant(name))
                statements.append(ast.Assign([store(alias.asname or name)], old))
        return statements

    def _replacement(self, node: ast.expr, names: set[str] | frozenset[str]) -> ast.expr:
        if isinstance(node, ast.Name) and node.id in names and isinstance(node.ctx, ast.Load):
            return ast.copy_location(call("builtin", ast.Constant(node.id), node), node)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._replacement(node, self.replaced - CALLED_ONLY)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        self.generic_visit(node)
        node.func = self._replacement(node.func, self.replaced & CALLED_ONLY)
        if name in ("map", "imap") and node.args:
            node.args[0] = self._replacement(node.args[0], self.replaced & CALLED_ONLY)
        if name == "enumerate" and node.args and not isinstance(node.args[0], ast.Starred):
            node.args[0] = call("lines", node.args[0])
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        match node.iter:
            case ast.Call(ast.Name("range") as lazy) as counting:
                # Nothing could tell it from the list.
                self.generic_visit(node)
                counting.func = lazy
            case _:
                self.generic_visit(node)
                node.iter = call("lines", node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr in ADAPTERS and isinstance(node.ctx, ast.Load):
            return call("attribute", node.value, ast.Constant(node.attr))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        is_position = _is_number(node.slice) or isinstance(node.slice, ast.Slice | ast.Tuple)
        if is_position and getattr(node.value, "id", "") in self.caught:
            node.value = call("arguments_of", node.value)
        elif not is_position and not isinstance(node.ctx, ast.Del):
            node.value = call("keyed", node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        is_template = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
        if is_template and isinstance(node.op, ast.Mod):
            node.right = call("printable", node.right)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        kinds, operands = [type(op) for op in node.ops], [node.left, *node.comparators]
        if kinds in ([ast.Eq], [ast.NotEq]) and not any(map(_is_number, operands)):
            pair = ast.Starred(call("alike", *operands), ast.Load())
            return call("eq" if kinds == [ast.Eq] else "ne", pair)
        if kinds in ([ast.In], [ast.NotIn]):
            found = call("is_in", *operands)
            return found if kinds == [ast.In] else ast.UnaryOp(ast.Not(), found)
        if len(kinds) == 1 and kinds[0] in _ORDERS:
            return call("ordered", helper(_ORDERS[kinds[0]]), *operands)
        if len(kinds) > 1 and set(kinds) <= set(_ORDERS):
            node.left, *node.comparators = (call("Ordered", x) for x in operands)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        defined = _names_bound_in(node)
        self.generic_visit(node)
        match node.body[0]:
            case ast.Expr(ast.Constant(str(text)) as docstring):
                # A class takes no stray bytes here.
                docstring.value = text.encode("utf-8", "replace").decode()
        if "__metaclass__" in defined and not node.keywords:
            node.keywords = [ast.keyword("metaclass", helper("by_own_metaclass"))]
        elif self.has_metaclass and not node.bases and not node.keywords:
            node.keywords = [ast.keyword("metaclass", call("metaclass_of_module"))]
        if "__eq__" in defined and "__hash__" not in defined:
            node.decorator_list.append(helper("still_hashable"))
        if not defined.isdisjoint(HOOKS):
            node.decorator_list.append(helper("with_new_hooks"))
        return node
