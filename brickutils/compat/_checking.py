"""``brickutils check``: reading a project for what would stop it under ``brickutils run``."""

import ast
import difflib
import functools
import importlib
import importlib.util
from collections import ChainMap
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from brickutils.compat._importing import MODULES, install
from brickutils.compat._omissions import LEFT_OUT, StandIn, advice_for
from brickutils.compat._startup.sitecustomize.hooks import LEGACY_PACKAGES
from brickutils.compat._startup.sitecustomize.translation.compiling import (
    as_written_for,
    compiled,
    rewritten,
)
from brickutils.compat._startup.sitecustomize.translation.evidence import caught_by
from brickutils.compat._startup.sitecustomize.translation.project import python_files, root_of
from brickutils.compat._startup.sitecustomize.translation.sources import is_sibling, read
from brickutils.compat._startup.sitecustomize.translation.verdict import UNKNOWN, integer_divisions

# Python 2's library had these, and `run` does not bring them back.
_GONE = {
    **dict.fromkeys(["md5", "sha"], "hashlib"),
    **dict.fromkeys(["anydbm", "bsddb", "dbhash", "dumbdbm", "gdbm", "whichdb"], "dbm"),
    **dict.fromkeys(["mimetools", "rfc822"], "email"),
    **dict.fromkeys(["htmllib", "sgmllib"], "html.parser"),
    **dict.fromkeys(["tkFileDialog", "tkFont", "tkMessageBox", "ttk"], "tkinter"),
    "Cookie": "http.cookies",
    "compiler": "ast",
    "hotshot": "cProfile",
    "new": "types",
    "popen2": "subprocess",
}


class Uses(ast.NodeVisitor):
    """Collects each dotted name that starts with a legacy package, following imports.

    Attributes:
        found: The line, the dotted name, and whether all of that is imported as a module.
    """

    def __init__(self) -> None:
        self.found: list[tuple[int, str, bool]] = []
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

    def visit_Try(self, node: ast.Try) -> None:
        before = len(self.found)
        self.generic_visit(node)
        if not {"ImportError", "Exception"}.isdisjoint(caught_by(node)):
            # The script has its own way to do without these.
            imports = [x for x in node.body if isinstance(x, ast.Import | ast.ImportFrom)]
            lines = {alias.lineno for x in imports for alias in x.names}
            self.found[before:] = [x for x in self.found[before:] if x[0] not in lines]

    def visit_Call(self, node: ast.Call) -> None:
        match node:
            case ast.Call(ast.Name("isinstance" | "issubclass"), [subject, kinds]):
                self.visit(subject)
                before = len(self.found)
                self.visit(kinds)
                # A stand-in is a class, of which nothing is an instance.
                self.found[before:] = [x for x in self.found[before:] if x[1] not in LEFT_OUT]
            case _:
                self.generic_visit(node)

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
                self._bound.update({name: f"{module}.{name}" for name in _star(module)})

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
        self._bound[name] = dotted if dotted.partition(".")[0] in LEGACY_PACKAGES else None

    def _note(self, line: int, dotted: str, is_module: bool = False) -> bool:
        root = dotted.partition(".")[0]
        if root in LEGACY_PACKAGES or root in _GONE:
            self.found.append((line, dotted, is_module))
        return root in LEGACY_PACKAGES


class Problem(NamedTuple):
    line: int
    subject: str
    advice: str


def scripts_at(path: Path) -> list[Path]:
    """Return ``path``, or the scripts below it."""
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. Name a project's folder, or a script.")
    if not (found := sorted(python_files(path)) if path.is_dir() else [path]):
        raise FileNotFoundError(f"There is no Python script below {path}.")
    return found


def problems_in(path: Path, version: str) -> list[Problem]:
    """Translate one file as ``run`` would, without running it, and return its problems by line."""
    try:
        source = read(path)
        translated, is_old = as_written_for(path, version)
        compiled(rewritten(translated, version, is_old), str(path))
    except SyntaxError as error:
        advice = "Python cannot run it; mend that line."
        return [Problem(error.lineno or 1, f"not read ({error.msg})", advice)]
    except OSError as error:
        return [Problem(1, f"not read ({error.strerror})", "Make the file readable.")]
    problems = set()
    if version == "3" and source.old_line:
        problems.add(Problem(source.old_line, "Python 2 syntax", "Pass --python 2."))
    for line in integer_divisions(source) if version == UNKNOWN else ():
        advice = "The project does not show its version; pass --python 2 or --python 3."
        problems.add(Problem(line, "a division of integers", advice))
    install()
    uses = Uses()
    uses.visit(source.tree)
    for line, dotted, is_module in uses.found:
        if (root := dotted.partition(".")[0]) in _GONE:
            if not any(is_sibling(x, root) for x in (path, path.resolve().parent)):
                problems.add(Problem(line, root, f"Python has removed it. Use {_GONE[root]}."))
        elif (lacking := _first_lacking(dotted, is_module)) and not _is_carried(lacking, path):
            problems.add(Problem(line, lacking, _replacement(lacking)))
    return sorted(problems)


def _is_carried(dotted: str, script: Path) -> bool:
    """Whether ``dotted`` lies in a module that only the project's own ``blocks_extras`` has."""
    parts = dotted.split(".")
    if parts[0] != "blocks_extras":
        return False
    count = next(i for i in range(len(parts), 0, -1) if ".".join(parts[:i]) in MODULES)
    root = root_of(script)
    folders = [x for x in script.resolve().parents if x.is_relative_to(root)]
    places = [x.joinpath(*parts[: count + 1]) for x in folders]
    return any(x.is_dir() or x.with_suffix(".py").is_file() for x in places)


def _star(module: str) -> list[str]:
    """Return the names that ``from module import *`` binds."""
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
