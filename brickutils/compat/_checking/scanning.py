"""Reading source code for the names that it takes from Theano, Blocks and Fuel."""

import ast
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterable

# Enough of Python 2 to let its files parse, each line staying where it is. Nothing of it is run.
_PYTHON_2 = [
    (r"(?m)((?:^|[:;])[ ]*(?:print|exec))(?=[ ]+[^ =.,)\]\n#]|['\"])", r"\1,"),
    (r"(?m)^([ ]*except\b.*?),[ ]*(\w+[ ]*:)", r"\1 as \2"),
    (r"(?m)((?:^|:)[ ]*)raise[ ]+([\w.]+[ ]*,)", r"\1\2"),
    (r"\b0+(?=\d)(?<![.\w]0)", ""),
    (r"\b(\d+|0[xX][\da-fA-F]+)[lL]\b", r"\1"),
    (r"\b[uU][rR](?=['\"])", "r"),
    (r"`([^`\n'\"]*)`", r"(\1)"),
    (r"<>", "!="),
    (r"\blambda[ ]*\(([\w, ]*)\)", r"lambda \1"),
    (r"(\bdef \w+\((?:[\w ]*,)*[ ]*)\(([\w, ]*)\)", r"\1\2"),
    (r"\basync\b(?![ ]+(?:def|for|with)\b)", "async_"),
]


def parse(source: str) -> ast.Module:
    """Parse Python 3, quietly: old code is full of escapes that now draw a warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def parse_python_2(source: str) -> ast.Module:
    """Parse Python 2, well enough to find its names."""
    source = source.expandtabs(8)
    for pattern, replacement in _PYTHON_2:
        source = re.sub(pattern, replacement, source)
    return parse(source)


class Uses(ast.NodeVisitor):
    """Collects each dotted name that starts with one of ``packages``, following imports.

    Args:
        star: Gives the names that ``from module import *`` binds.

    Attributes:
        found: The line, the dotted name, and whether all of that is imported as a module.
    """

    def __init__(self, packages: Iterable[str], star: Callable[[str], Iterable[str]]) -> None:
        self.found: list[tuple[int, str, bool]] = []
        self._packages, self._star = set(packages), star
        self._bound: ChainMap[str, str | None] = ChainMap()
        self._later: list[tuple[ast.FunctionDef | ast.Lambda, ChainMap[str, str | None]]] = []

    def visit_Module(self, node: ast.Module) -> None:
        self.generic_visit(node)
        # A function sees the imports that come after it too.
        for function, outer in self._later:
            arguments = [x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)]
            self._bound = outer.new_child(dict.fromkeys(arguments))
            for part in [function.body] if isinstance(function, ast.Lambda) else function.body:
                self.visit(part)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> None:
        for part in (node.args, *getattr(node, "decorator_list", ())):
            self.visit(part)
        self._later.append((node, self._bound))
        if isinstance(node, ast.FunctionDef) and len(self._bound.maps) == 1:
            self._bound[node.name] = None

    visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        outer, self._bound = self._bound, self._bound.new_child()
        waiting = len(self._later)
        self.generic_visit(node)
        # A method does not see the names of its class.
        self._later[waiting:] = [(method, outer) for method, _ in self._later[waiting:]]
        self._bound = outer
        outer[node.name] = None

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            root = alias.name.partition(".")[0]
            self._bind(alias.asname or root, alias.name if alias.asname else root)
            self._note(alias.lineno, alias.name, is_module=True)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        for alias in node.names:
            if alias.name != "*":
                self._bind(alias.asname or alias.name, f"{module}.{alias.name}")
                self._note(alias.lineno, f"{module}.{alias.name}")
            elif self._note(node.lineno, module, is_module=True):
                self._bound.update({name: f"{module}.{name}" for name in self._star(module)})

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        dotted = self._dotted(node.value)
        for target in node.targets:
            self.visit(target)
            if isinstance(target, ast.Name):
                self._bound[target.id] = dotted

    def visit_ListComp(self, node: ast.AST) -> None:
        outer, self._bound = self._bound, self._bound.new_child()
        for part in reversed(list(ast.iter_child_nodes(node))):
            self.visit(part)
        self._bound = outer

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._bound[node.id] = None
        elif dotted := self._dotted(node):
            self._note(node.lineno, dotted)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        # What is assigned to need not exist.
        if isinstance(node.ctx, ast.Load) and (dotted := self._dotted(node)):
            self._note(node.lineno, dotted)
        else:
            self.visit(node.value)

    def _dotted(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Attribute):
            return (owner := self._dotted(node.value)) and f"{owner}.{node.attr}"
        return self._bound.get(node.id) if isinstance(node, ast.Name) else None

    def _bind(self, name: str, dotted: str) -> None:
        self._bound[name] = dotted if dotted.partition(".")[0] in self._packages else None

    def _note(self, line: int, dotted: str, is_module: bool = False) -> bool:
        if is_legacy := dotted.partition(".")[0] in self._packages:
            self.found.append((line, dotted, is_module))
        return is_legacy
