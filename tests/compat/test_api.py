"""Each name of the original API imports from its module, and takes the original arguments."""

import ast
import importlib
import inspect
import math
import re
from pathlib import Path

import pytest

import brickutils.compat

LEFT_OUT = {
    "PytablesDataset": ("fuel.datasets.hdf5", "H5PYDataset"),
    "ServerDataStream": ("fuel.streams", "MultiProcessing"),
}
ENTRY = re.compile(r"(\.?\w+)(\(.*?\))?(?: class| is an? .*?)?(?:  \[.*)?$")


def entries():
    """Yield the module, the dotted name and the argument list of each line of the listing."""
    module = owner = None
    listing = Path(__file__).with_name("original-api.txt").read_text().partition("\n\n")[2]
    for line in filter(None, listing.splitlines()):
        if not line.startswith(" "):
            module = line
        elif match := ENTRY.match(line.strip()):
            name, arguments = match.groups()
            owner = owner if name.startswith(".") else name
            if owner not in LEFT_OUT:
                yield module, owner + name if name.startswith(".") else name, arguments
        else:
            yield from ((module, name, None) for name in re.findall(r"(?:^|, )(\w+)", line.strip()))


def faults(function, arguments):
    wanted = ast.parse(f"def f{arguments}: pass").body[0].args
    parameters = list(inspect.signature(function).parameters.values())
    parameters = [parameter for parameter in parameters if parameter.name != "self"]
    found = {parameter.name: parameter for parameter in parameters}
    names = [argument.arg for argument in wanted.args]
    if list(found)[: len(names)] != names:
        yield f"takes {list(found)}"
    for name, default in zip(reversed(names), reversed(wanted.defaults), strict=False):
        # The others are named constants, or sys.stderr.
        if name in found and isinstance(default, ast.Constant | ast.Tuple):
            if found[name].default != ast.literal_eval(default):
                yield f"{name} defaults to {found[name].default!r}"
        elif name in found and found[name].default is inspect.Parameter.empty:
            yield f"{name} has no default"


@pytest.mark.parametrize("module", sorted({module for module, _, _ in entries()}))
def test_a_module_has_the_original_names_and_arguments(module):
    brickutils.compat.install()
    problems = []
    for _, dotted, arguments in (entry for entry in entries() if entry[0] == module):
        found = importlib.import_module(module)
        for name in dotted.split("."):
            found = getattr(found, name, math.nan)
        if found is math.nan:
            problems.append(f"{dotted} is missing")
        elif arguments:
            function = found.__init__ if isinstance(found, type) else found
            problems += [f"{dotted} {fault}" for fault in faults(function, arguments)]
    assert not problems, "; ".join(problems)


@pytest.mark.parametrize("name", LEFT_OUT)
def test_what_is_left_out_imports_and_then_says_what_to_use(name):
    brickutils.compat.install()
    module, replacement = LEFT_OUT[name]
    stand_in = getattr(importlib.import_module(module), name)
    for kind in stand_in, type("Mine", (stand_in,), {}):
        with pytest.raises(NotImplementedError, match=f"{name}.*{replacement}"):
            kind(("features",), False)
    with pytest.raises(AttributeError, match=replacement):
        stand_in.open()
    assert name in (Path(__file__).parents[2] / "docs/compatibility.md").read_text("utf-8")
