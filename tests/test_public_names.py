"""The names that the manual and the reference show stay where they show them, and no others leak.

A module is private if a part of its path starts with an underscore. `public_names.txt` has a line
for each other module: the module, and the names that it offers. Add to it; never take from it.
"""

import ast
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PINNED = {
    module: set(names)
    for module, *names in map(str.split, (ROOT / "tests/public_names.txt").read_text().splitlines())
}
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
TEXTS = [*PAGES, *sorted(ROOT.glob("examples/*.py"))]
IMPORT = re.compile(r"\bfrom (brickutils[\w.]*) import (?:\(([^)]*)\)|([\w, ]+))")
DOTTED = re.compile(r"\bbrickutils(?:\.\w+)+")


def offered_by(module):
    """Return ``__all__``, or else the module's own classes, functions and constants."""
    if hasattr(module, "__all__"):
        return set(module.__all__)
    body = ast.parse(Path(module.__file__).read_text("utf-8")).body
    assigned = [x.id for node in body if isinstance(node, ast.Assign) for x in node.targets]
    names = [getattr(node, "name", "_") for node in body] + [x for x in assigned if x.isupper()]
    return {name for name in names if not name.startswith("_")}


def shown_in(text):
    yield from DOTTED.findall(text)
    for module, *lists in IMPORT.findall(text):
        names = [entry.split()[0] for entry in "".join(lists).split(",") if entry.strip()]
        yield from (f"{module}.{name}" for name in names)


@pytest.mark.parametrize("name", PINNED)
def test_a_public_module_offers_the_pinned_names(name):
    module = importlib.import_module(name)
    assert [x for x in PINNED[name] if not hasattr(module, x)] == []
    assert offered_by(module) == PINNED[name]


def test_all_other_modules_are_marked_as_private():
    paths = [x.relative_to(ROOT).with_suffix("") for x in ROOT.glob("brickutils/**/*.py")]
    modules = {".".join(path.parts).removesuffix(".__init__") for path in paths}
    assert {name for name in modules if "._" not in name} == set(PINNED)


@pytest.mark.parametrize("path", TEXTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_what_a_page_or_an_example_shows_is_pinned(path):
    for dotted in shown_in(path.read_text("utf-8")):
        pkgutil.resolve_name(dotted)
        home = max((x for x in PINNED if f"{dotted}.".startswith(f"{x}.")), key=len)
        first = dotted.removeprefix(home).split(".")[1:2]
        assert PINNED[home].issuperset(first), dotted
