"""Report the files of a package that import each other in a circle: ``circles.py FOLDER``.

import-linter compares siblings by their import statements. This also sees a module that imports
its own package's ``__init__``, and one that is named in a string, as for ``import_module`` or in
a registry. A field of an f-string stands for any one public name.
"""

import ast
import re
import sys
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

_FIELD = "*"
_IMPORTERS = ("import_module", "__import__")


def imports_in(folder: Path) -> dict[str, set[str]]:
    """Return for each module of the package those that it imports."""
    paths = {}
    for path in sorted(folder.rglob("*.py")):
        parts = path.relative_to(folder.parent).with_suffix("").parts
        paths[".".join(parts).removesuffix(".__init__")] = path
    graph = {}
    for module, path in paths.items():
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        tree = ast.parse(path.read_text(encoding="utf-8"))
        found = {*_by_statement(tree, package, paths), *_by_string(tree, package, paths)}
        # Importing a module runs the packages around it, but for those that have begun already.
        around = {outer for name in found for outer in _lineage(name)} - {*_lineage(package)}
        graph[module] = (found | around) & paths.keys() - {module}
    return graph


def _lineage(name: str) -> list[str]:
    """Return ``a.b.c``, ``a.b`` and ``a``."""
    return [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]


def _absolute(name: str, package: str) -> str:
    dots = len(name) - len(name.lstrip("."))
    return f"{package.rsplit('.', dots - 1)[0]}.{name[dots:]}".rstrip(".") if dots else name


def _by_statement(tree: ast.AST, package: str, modules: Collection[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = _absolute("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield inner if (inner := f"{source}.{alias.name}") in modules else source


def _by_string(tree: ast.AST, package: str, modules: Collection[str]) -> Iterator[str]:
    for text, is_imported in _strings(tree, package):
        name, colon, _ = text.partition(":")
        if not re.fullmatch(r"[\w.*]*\w[\w.*]*", name):
            continue
        if is_imported:
            candidates = [_absolute(name, package)]
        elif "." in name or colon:
            # A table may leave out the package that its entries lie in.
            candidates = [name, *(f"{outer}.{name}" for outer in _lineage(package))]
        else:
            continue
        for candidate in candidates:
            if candidate in modules:
                yield candidate
            elif is_imported:
                pattern = re.escape(candidate).replace(re.escape(_FIELD), r"[^\W_]\w*")
                yield from (module for module in modules if re.fullmatch(pattern, module))


def _strings(node: ast.AST, package: str, is_imported: bool = False) -> Iterator[tuple[str, bool]]:
    """Yield each string but the docstrings, and whether it is what an importer is called with."""
    match node:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Constant(value=str(text)):
            yield text, is_imported
        case ast.JoinedStr(values=parts):
            yield "".join(_spelled(part, package) for part in parts), is_imported
        case _:
            imports = isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_IMPORTERS)
            for child in ast.iter_child_nodes(node):
                yield from _strings(child, package, imports and child in node.args[:1])


def _spelled(part: ast.expr, package: str) -> str:
    if isinstance(part, ast.Constant):
        return part.value
    return package if ast.unparse(part.value) == "__package__" else _FIELD


def circles(graph: dict[str, set[str]]) -> Iterator[list[str]]:
    """Yield circles, in which each module imports the next, until the rest has none."""
    graph = {module: sorted(imported) for module, imported in graph.items()}
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            yield (circle := error.args[1][::-1])
            graph[circle[0]].remove(circle[1])
        else:
            return


if __name__ == "__main__":
    found = [" -> ".join(circle) for circle in circles(imports_in(Path(sys.argv[1]).resolve()))]
    sys.exit("\n".join(["These files import each other in a circle:", *found]) if found else 0)
