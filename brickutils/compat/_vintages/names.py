"""The names in a script that Blocks or Fuel had only before some day, or only from it on."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import NamedTuple

LIBRARIES = ("blocks", "fuel", "theano")
_GATES_JOINED, _PARAMS_SPELT_OUT = date(2015, 5, 22), date(2015, 6, 30)
_OLD_METHODS = ("get_params", "get_param_values", "set_param_values")
_NEW_METHODS = ("get_parameter_dict", "get_parameter_values", "set_parameter_values")
# A method starts with a dot, and a keyword ends with an equals sign.
_GONE = {
    **dict.fromkeys(("update_inputs=", "reset_inputs="), _GATES_JOINED),
    "Sigmoid": date(2015, 6, 1),
    "LoadFromDump": date(2015, 6, 7),
    **dict.fromkeys(("params=", *(f".{name}" for name in _OLD_METHODS)), _PARAMS_SPELT_OUT),
    "ConvolutionalLayer": date(2015, 11, 26),
    "ConvolutionalActivation": date(2016, 2, 8),
}
_ARRIVED = {
    ".default_stream": date(2015, 5, 8),
    **dict.fromkeys(("gate_inputs=", ".state_to_gates"), _GATES_JOINED),
    "Logistic": date(2015, 6, 1),
    **dict.fromkeys(("parameters=", ".get_parameters"), _PARAMS_SPELT_OUT),
    **dict.fromkeys((f".{name}" for name in _NEW_METHODS), _PARAMS_SPELT_OUT),
}
_DAYS = _GONE | _ARRIVED
LAST_ARRIVAL = max(_ARRIVED.values())
_IMPORT = re.compile(
    rf"(?m)^\s*(?:from\s+(?:{'|'.join(LIBRARIES)})\b\S*\s+import\s*(\([^)]*\)|(?:.*\\\n)*.*)"
    rf"|import\s+(?:{'|'.join(LIBRARIES)})\b\S*(.*))"
)
# Many libraries have these, so they count only on a model, a selector or an algorithm of Blocks.
_COMMON = {"params=", "parameters=", ".get_parameters", *(f".{name}" for name in _OLD_METHODS)}
_OWNERS = ("Model", "Selector", "GradientDescent")


def imported_from_libraries(text: str) -> set[str]:
    """Return the names by which a file reaches Blocks, Fuel and Theano, without parsing it."""
    lists = (re.sub("#.*", "", x[1] or x[2] or "") for x in _IMPORT.finditer(text))
    return {name for names in lists for name in re.findall(r"\w+", names)} - {"as"}


def may_have_signs(text: str, only_gone: bool) -> bool:
    """Whether a file is worth parsing: it seems to use a dated name of Blocks, or to define one."""
    words = "|".join(x.lstrip(".").replace("=", r"\s*=") for x in (_GONE if only_gone else _DAYS))
    is_user = _IMPORT.search(text)
    return bool(re.search(words if is_user else rf"\b(class|def)\s+({words})\b", text))


class Sign(NamedTuple):
    """A use of a name that was gone on ``day``, or else arrived on it."""

    day: date
    is_gone: bool
    name: str
    path: Path
    line: int


class Script:
    """What one file imports, defines and uses.

    Attributes:
        imported: From each name that an import binds to the dotted name that it stands for.
        modules: The dotted names of all that it imports, with the dots of a relative import.
        defined: The names that it gives a meaning of its own.
    """

    def __init__(self, path: Path, tree: ast.Module) -> None:
        self.path, self._nodes = path, list(ast.walk(tree))
        self.imported: dict[str, str] = {}
        self.modules: set[str] = set()
        self.defined: set[str] = set()
        self._assigned: dict[str, list[ast.expr]] = {}
        # What a script has a fallback for, it does not need.
        tries = (x for x in self._nodes if isinstance(x, ast.Try) and _has_fallback(x))
        self._optional = {node for x in tries for node in ast.walk(x)}
        for node in self._nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._note_import(node)
            elif isinstance(node, ast.FunctionDef | ast.ClassDef):
                self.defined.add(node.name)
            elif isinstance(node, ast.arg):
                self.defined.add(node.arg)
            elif isinstance(node, ast.Assign):
                for target in node.targets:
                    self.defined.add(_last_name(target))
                    self._assigned.setdefault(_last_name(target), []).append(node.value)

    def signs(self, own_names: Collection[str], own_modules: Collection[str]) -> Iterator[Sign]:
        """Yield its uses of dated names, but for the project's own and other libraries'."""
        for node in self._nodes:
            if node in self._optional:
                continue
            for name, source in self._uses(node):
                package = source.partition(".")[0]
                if name in _COMMON:
                    counts = source in _OWNERS
                else:
                    is_ours = package in own_modules or not package
                    counts = package in LIBRARIES or (is_ours and name.strip(".=") not in own_names)
                if counts:
                    line = getattr(node, "lineno", 0)
                    yield Sign(_DAYS[name], name in _GONE, name.lstrip("."), self.path, line)

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                dotted = "." * node.level + ".".join(filter(None, [node.module, alias.name]))
            else:
                dotted = alias.name
            bound = alias.asname or alias.name.partition(".")[0]
            self.modules.add(dotted)
            self.imported[bound] = dotted
            if alias.asname or node in self._optional:
                self.defined.add(bound)

    def _uses(self, node: ast.AST) -> Iterator[tuple[str, str]]:
        """Yield each dated name in ``node``, and the module or the class that it belongs to."""
        if isinstance(node, ast.ImportFrom):
            module = "" if node.level else node.module or ""
            yield from ((x.name, module) for x in node.names if x.name in _DAYS)
        elif isinstance(node, ast.Name) and node.id in _DAYS and node.id not in self.imported:
            yield node.id, ""
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            for name in {node.attr, f".{node.attr}"} & _DAYS.keys():
                is_common = name in _COMMON
                yield name, self._kind(node.value) if is_common else _home(node, self.imported)
        elif isinstance(node, ast.Call):
            for name in {f"{x.arg}=" for x in node.keywords} & _DAYS.keys():
                yield name, self._class_called(node) if name in _COMMON else ""

    def _class_called(self, node: ast.expr) -> str:
        """Return the name of the class of Blocks that ``node`` calls, if it does."""
        if not isinstance(node, ast.Call):
            return ""
        name, home = _last_name(node.func), _home(node.func, self.imported)
        if home.partition(".")[0] == "blocks":
            return home.rpartition(".")[2] if isinstance(node.func, ast.Name) else name
        is_starred = any(x.startswith("blocks.") and x.endswith("*") for x in self.modules)
        return name if is_starred and not home and name not in self.defined else ""

    def _kind(self, node: ast.expr) -> str:
        """Return the class of Blocks that ``node`` is an instance of, where the file shows it."""
        if ast.unparse(node).endswith("main_loop.model"):
            return "Model"
        values = [node, *self._assigned.get(_last_name(node), ())]
        return next(filter(None, map(self._class_called, values)), "")


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _home(node: ast.expr, imported: Mapping[str, str]) -> str:
    """Return the import from which a dotted name starts, if any."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return imported.get(node.id, "") if isinstance(node, ast.Name) else ""


def _has_fallback(node: ast.Try) -> bool:
    """Whether a statement tries a name, for versions that lack it."""
    errors = {"ImportError", "AttributeError", "TypeError"}
    caught = {getattr(x, "id", "") for y in node.handlers if y.type for x in ast.walk(y.type)}
    only_imports = all(isinstance(x, ast.Import | ast.ImportFrom) for x in node.body)
    return bool(caught & errors) or (only_imports and bool(node.handlers))
