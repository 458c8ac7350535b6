"""Prepares docstrings for the reference: doctests become code, and `Name` becomes a link."""

import re
from collections import defaultdict
from pathlib import Path

import griffe

_DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
# Names that can be looked up have single backticks, and other code has double ones.
_NAME = re.compile(r"``.+?``|`([\w.]+)`", re.DOTALL)
_PUBLIC_NAMES = Path(__file__).parents[2] / "tests/public_names.txt"


class Docstrings(griffe.Extension):
    def on_package(self, *, pkg, **kwargs):
        if pkg.name != "brickutils":
            return
        self.homes = defaultdict(set)
        for module, *names in map(str.split, _PUBLIC_NAMES.read_text().splitlines()):
            for name in names:
                self.homes[name].add(f"{module}.{name}")
        self.package, self.prepared = pkg, set()
        self.prepare(pkg)

    def prepare(self, obj):
        # `pp = pprint = ...` gives two names one docstring.
        if obj.docstring and id(obj.docstring) not in self.prepared:
            self.prepared.add(id(obj.docstring))
            text = _NAME.sub(lambda found: self.linked(found, obj), obj.docstring.value)
            # Markdown would take a doctest for a quotation.
            obj.docstring.value = _DOCTEST.sub(r"```pycon\n\g<0>\n```", text)
        for member in obj.members.values():
            if not member.is_alias:
                self.prepare(member)

    def linked(self, found, obj):
        if not (found[1] and (target := self.target(found[1], obj))):
            return found[0]
        # An optional link stays plain code if the reference does not show its target.
        return f'<autoref identifier="{target}" optional>{found[0]}</autoref>'

    def target(self, name, obj):
        """Look in the docstring's class and module, then among the public names."""
        first, dot, rest = name.partition(".")
        for scope in obj, obj.parent, obj.module:
            if scope and first in scope.members:
                member = scope.members[first]
                return (member.target_path if member.is_alias else member.path) + dot + rest
        if first == "brickutils":
            return name
        if first in self.package.modules:
            return f"brickutils.{name}"
        # Of two things with one name, such as the two `Merge`s, link neither.
        places = {self.package[x.partition(".")[2]].canonical_path for x in self.homes[first]}
        return places.pop() + dot + rest if len(places) == 1 else None
