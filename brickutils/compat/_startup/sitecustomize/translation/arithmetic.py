"""Rewriting what NumPy has changed in its operators, which no patch of a module can reach."""

import ast
import copy
from collections.abc import Iterable

from ..runtime.arrays import METHODS
from ..runtime.calls import CALLED

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
}
_NO_NUMBERS = (ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.JoinedStr)


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def helper(name: str) -> ast.expr:
    """Return the expression for a name of the package ``runtime``."""
    return ast.Attribute(load("__old__"), name, ast.Load())


def call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(helper(name), list(arguments), [])


def _is_no_number(node: ast.expr) -> bool:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return is_text or isinstance(node, _NO_NUMBERS)


class Rewriter(ast.NodeTransformer):
    """Gives what a method returns the place in the file of what it replaces."""

    def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
        # These may hold only certain expressions, or are read as text.
        if isinstance(node, ast.pattern):
            return node
        kept: dict[str, object] = {
            x: vars(node).pop(x) for x in ("annotation", "returns") if x in vars(node)
        }
        result = super().visit(node)
        vars(node).update(kept)
        for new in result if isinstance(result, list) else [result]:
            if new is not node:
                ast.copy_location(new, node)
        return result


class Arithmetic(Rewriter):
    """Passes operands, indices and conditions through the package ``runtime``.

    Args:
        division: The function there that stands for ``/``.
        with_numpy: Whether to rewrite more than the division.
    """

    def __init__(self, division: str, with_numpy: bool) -> None:
        self.with_numpy = with_numpy
        self.operators = dict(_OPERATORS) if with_numpy else {}
        if division != "truediv":
            self.operators[ast.Div] = division

    def _operation(self, name: str, left: ast.expr, right: ast.expr) -> ast.expr:
        return call(name, ast.Starred(call("promoted", left, right), ast.Load()))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = self.operators.get(type(node.op))
        is_plain = _is_no_number(node.left) or _is_no_number(node.right)
        if name is None or (is_plain and not isinstance(node.op, ast.Div)):
            return node
        return self._operation(name, node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        name, target = self.operators.get(type(node.op)), node.target
        if name is None or _is_no_number(node.value):
            return node
        if isinstance(target, ast.Name) and name == "add":
            # Only the statement itself appends to a string without copying it.
            pair = ast.Tuple([store(target.id), store("__term__")], ast.Store())
            promote = ast.Assign([pair], call("promoted", load(target.id), node.value))
            return [
                promote,
                ast.AugAssign(target, node.op, load("__term__")),
                _deleted(["__term__"]),
            ]
        parts: dict[str, ast.expr] = {}
        if not isinstance(target, ast.Name):
            parts["__owner__"], target.value = target.value, load("__owner__")
        if isinstance(target, ast.Subscript):
            parts["__key__"] = ast.Subscript(helper("key"), target.slice, ast.Load())
            target.slice = load("__key__")
        read = copy.copy(target)
        read.ctx = ast.Load()
        value = self._operation(f"i{name.rstrip('_')}", read, node.value)
        statements: list[ast.stmt] = [ast.Assign([store(x)], part) for x, part in parts.items()]
        return [*statements, ast.Assign([target], value), *([_deleted(parts)] if parts else [])]

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        is_literal = isinstance(node.slice, ast.Constant) and type(node.slice.value) is not float
        if self.with_numpy and not is_literal and not isinstance(node.ctx, ast.Del):
            node.value = call("indexed", node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if self.with_numpy and node.attr in METHODS and isinstance(node.ctx, ast.Load):
            return call("method", node.value, ast.Constant(node.attr))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        is_ours = (
            isinstance(node.func, ast.Attribute) and getattr(node.func.value, "id", "") == "__old__"
        )
        if self.with_numpy and name in CALLED and not is_ours:
            node.func = call("called", ast.Constant(name), node.func)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | list[ast.stmt]:
        is_star = node.module in ("numpy", "numpy.matlib") and node.names[0].name == "*"
        return [node, ast.Expr(call("after_numpy_star"))] if is_star else node

    def _condition(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            node.values[-1] = self._condition(node.values[-1])
        is_known = isinstance(node, ast.BoolOp | ast.Constant) or (
            isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
        )
        return call("unless_empty", node) if self.with_numpy and not is_known else node

    def visit_If(self, node: ast.If | ast.While | ast.IfExp | ast.Assert) -> ast.AST:
        self.generic_visit(node)
        node.test = self._condition(node.test)
        return node

    visit_While = visit_IfExp = visit_Assert = visit_If

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.ifs = list(map(self._condition, node.ifs))
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        node.values[:-1] = map(self._condition, node.values[:-1])
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            node.operand = self._condition(node.operand)
        return node


def _deleted(names: Iterable[str]) -> ast.Delete:
    return ast.Delete([ast.Name(name, ast.Del()) for name in names])
