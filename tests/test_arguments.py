"""Each public class and function documents its arguments, and none that it lacks."""

import dataclasses
import importlib
import inspect
from pathlib import Path

import griffe

LINES = (Path(__file__).parent / "public_names.txt").read_text().splitlines()
# An application hands these to its method; no caller does.
SUPPLIED = {"self", "cls", "application", "application_call"}


def public_callables():
    found = {}
    for module, *names in map(str.split, LINES):
        for name in names:
            x = getattr(importlib.import_module(module), name)
            if (inspect.isclass(x) or inspect.isfunction(x)) and "brickutils" in x.__module__:
                found.setdefault(x, f"{module}.{name}")
    return found


def arguments_of(x):
    if inspect.isclass(x):
        if not inspect.isfunction(x.__init__) or getattr(x, "_is_protocol", False):
            return set(getattr(x, "_fields", ()))
        x = x.__init__
    return {name for name in inspect.signature(x).parameters if name[0] != "_"} - SUPPLIED


def documented_by(x):
    """Return the names under ``Args:``. A record may list its fields as ``Attributes:``."""
    sections = griffe.Docstring(x.__doc__ or "").parse("google", warnings=False)
    is_record = dataclasses.is_dataclass(x) or hasattr(x, "_fields")
    for kind in ["parameters", "attributes"][: 1 + is_record]:
        if entries := [e for s in sections if s.kind.value == kind for e in s.value]:
            return {entry.name.lstrip("*") for entry in entries if entry.description}
    return set()


def faults_of(x, public):
    """A class without ``Args:`` may leave them to a public base with the same arguments."""
    arguments = arguments_of(x)
    bases = [c for c in getattr(x, "__mro__", ()) if c in public and arguments_of(c) == arguments]
    documented = next(filter(None, map(documented_by, [x, *bases])), set())
    return [
        *(f"does not document {name}" for name in sorted(arguments - documented)),
        *(f"has no argument {name}" for name in sorted(documented - arguments)),
    ]


def test_each_public_callable_documents_exactly_its_arguments():
    public = public_callables()
    checked = dict(public)
    # A method need not list its arguments, but one that does lists them all.
    for cls in filter(inspect.isclass, public):
        for name, member in vars(cls).items():
            method = getattr(member, "application_function", member)
            # One that a wrapper has made passes its arguments on, and borrows the docstring.
            is_own = inspect.isfunction(method) and "<locals>" not in method.__qualname__
            if name[0] != "_" and is_own and documented_by(method):
                checked[method] = f"{public[cls]}.{name}"
    faults = [f"{name} {fault}" for x, name in checked.items() for fault in faults_of(x, public)]
    assert not faults, "\n".join(faults)


def test_the_rule_finds_what_is_missing_and_what_is_stale():
    class Base:
        """Something.

        Args:
            size: How many there are.
            colour: An argument that has gone.
        """

        def __init__(self, size, *, scale): ...

    class Heir(Base):
        """Inherits the constructor."""

    class Wider(Base):
        """Has a constructor of its own."""

        def __init__(self, size): ...

    expected = ["does not document scale", "has no argument colour"]
    assert faults_of(Base, {Base}) == faults_of(Heir, {Base}) == expected
    assert faults_of(Wider, {Base}) == ["does not document size"]
    assert faults_of(Heir, set()) == ["does not document scale", "does not document size"]
