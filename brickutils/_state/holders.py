"""Objects that hold others under keys: containers, instances, classes, closures and modules."""

import functools
import importlib
import importlib.util
import sys
import threading
import weakref
from collections import Counter, OrderedDict, deque
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from pytensor.compile.executor import Function

from brickutils._state import kinds
from brickutils._state.digests import digest
from brickutils._state.kinds import SCALARS, VALUES, WRAPPERS, names_in
from brickutils._util.patterns import numbered

Slots = dict[Hashable, Any]
# Whether to load the user's own modules that a function imports only when it runs.
_is_early = ContextVar("is_early", default=False)


class Weak(weakref.ref[Any]):
    """Stands for an object that holds its own watch, so that it is still freed at once."""


def strong(value: object) -> object:
    return value() if type(value) is Weak else value


class Holder:
    """An object that holds others for good, such as a bound method.

    Attributes:
        path: How it was reached, in a form that another process arrives at too.
        start: What it held at first, by key.
    """

    def __init__(self, subject: object, path: str) -> None:
        self._subject, self.path = subject, path
        self.start = self.slots()

    @property
    def subject(self) -> Any:
        return strong(self._subject)

    def slots(self) -> Slots:
        """Return what it holds now."""
        subject = self.subject
        if isinstance(subject, functools.partial):
            return {"func": subject.func, "args": subject.args, "keywords": subject.keywords}
        if isinstance(subject, Function):
            shared = kinds.updated_by(subject)
            return dict(zip(numbered([x.name or "shared" for x in shared]), shared, strict=True))
        if isinstance(subject, property):
            return {"fget": subject.fget}
        parts = ("__self__", "__func__")
        return {name: getattr(subject, name) for name in parts if hasattr(subject, name)}

    def put(self, key: Hashable, value: object) -> None:
        """Hold ``value`` under ``key``."""

    def remove(self, key: Hashable) -> None:
        """Hold nothing under ``key``."""

    def path_of(self, key: Hashable) -> str:
        return f"{self.path}.{key}"

    def children(self) -> list[tuple[str, object]]:
        """Return the path and the object of all that is reachable from here in one step."""
        return [(self.path_of(k), x) for k, x in self.start.items() if not isinstance(x, VALUES)]


class Attributes(Holder):
    """An instance, but for the attributes that are ``skipped``."""

    def __init__(self, subject: object, path: str, skipped: Collection[str] = ()) -> None:
        self.skipped = skipped
        self._members = _members_of(type(strong(subject)))
        super().__init__(subject, path)

    def slots(self) -> Slots:
        found: Slots = {k: x for k, x in _dict_of(self.subject).items() if k not in self.skipped}
        for name, member in self._members.items():
            with suppress(AttributeError):
                found[name] = member.__get__(self.subject)
        return found

    def put(self, key: Any, value: object) -> None:
        # Past properties and a class's own __setattr__, as the value was read.
        if key in self._members:
            self._members[key].__set__(self.subject, value)
        else:
            _dict_of(self.subject)[key] = value

    def remove(self, key: Any) -> None:
        if key in self._members:
            self._members[key].__delete__(self.subject)
        else:
            del _dict_of(self.subject)[key]

    def children(self) -> list[tuple[str, object]]:
        classes = [(f"class {x.__qualname__}", x) for x in type(self.subject).__mro__]
        return [*super().children(), *classes]


class ClassAttributes(Holder):
    """A user's class. Its methods lead to their closures and globals."""

    def slots(self) -> Slots:
        return {
            name: x
            for name, x in vars(self.subject).items()
            if name != "_abc_impl" and (name[:2] != "__" or isinstance(x, FunctionType))
        }

    def put(self, key: Any, value: object) -> None:
        setattr(self.subject, key, value)

    def remove(self, key: Any) -> None:
        delattr(self.subject, key)

    def children(self) -> list[tuple[str, object]]:
        # What only runs before training leads to all the script's data, and changes none of it.
        return [(path, x) for path, x in super().children() if not path.endswith(".__init__")]


class Closure(Holder):
    """A function's free variables, default arguments and attributes."""

    def slots(self) -> Slots:
        function, found = self.subject, dict(vars(self.subject))
        for name, cell in self._cells().items():
            with suppress(ValueError):
                found[name] = cell.cell_contents
        defaults = {name: getattr(function, name) for name in ("__defaults__", "__kwdefaults__")}
        return found | defaults

    def _cells(self) -> dict[str, CellType]:
        function = self.subject
        return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

    def put(self, key: Any, value: object) -> None:
        if key in (cells := self._cells()):
            cells[key].cell_contents = value
        else:
            setattr(self.subject, key, value)

    def remove(self, key: Any) -> None:
        if key in (cells := self._cells()):
            del cells[key].cell_contents
        else:
            delattr(self.subject, key)

    def named(self) -> list[tuple[dict[str, Any], Collection[str]]]:
        """Return the namespace of each user's module that the function uses, with the names."""
        code, own = self.subject.__code__, self.subject.__globals__
        names = names_in(code, "LOAD_GLOBAL", "STORE_GLOBAL")
        attributes = names_in(code, "LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "IMPORT_FROM")
        held = [*map(own.get, names), *self.start.values(), *imported_by(self.subject)]
        modules = [x for x in held if isinstance(x, ModuleType)]
        spaces = [vars(module) for module in modules if not kinds.is_library(module.__name__)]
        if "getattr" in names:
            return [(own, names), *((x, [k for k in x if k[:2] != "__"]) for x in spaces)]
        return [(own, names), *((space, attributes) for space in spaces)]


class Items(Holder):
    """A dictionary."""

    def slots(self) -> Slots:
        # Past a subclass's own methods, but in the order that an OrderedDict keeps.
        base = OrderedDict if isinstance(self.subject, OrderedDict) else dict
        return dict(base.items(self.subject))

    def put(self, key: Hashable, value: object) -> None:
        self.subject[key] = value

    def remove(self, key: Hashable) -> None:
        del self.subject[key]

    def path_of(self, key: Hashable) -> str:
        shown = repr(key) if isinstance(key, (*VALUES, tuple)) else key
        return f"{self.path}[{shown}]"


class Globals(Items):
    """Those of a module's names that a function uses."""

    def __init__(self, subject: dict[str, Any], path: str) -> None:
        self.names: set[str] = set()
        super().__init__(subject, path)

    def slots(self) -> Slots:
        return {name: self.subject[name] for name in sorted(self.names) if name in self.subject}

    def path_of(self, key: Hashable) -> str:
        return f"{self.path}.{key}"

    def add(self, names: Collection[str]) -> list[tuple[str, object]]:
        """Watch ``names`` too, and return the children that this adds."""
        new = [name for name in names if name not in self.names and name in self.subject]
        self.names.update(names)
        self.start.update({name: self.subject[name] for name in new})
        return [(self.path_of(name), self.subject[name]) for name in new]


class Row(Holder):
    """A list, a tuple or a deque. Its objects are known by what they are, not by their order."""

    def slots(self) -> Slots:
        return dict(enumerate(self.subject))

    def put(self, key: Hashable, value: object) -> None:
        self.subject[key] = value

    def path_of(self, key: Hashable) -> str:
        return f"{self.path}[{key}]"

    def children(self) -> list[tuple[str, object]]:
        items = [x for x in self.start.values() if not isinstance(x, VALUES)]
        return [(self.path_of(label), x) for label, x in zip(labels_of(items), items, strict=True)]


def labels_of(items: Sequence[object]) -> list[str]:
    """Name each by its class or function; where those repeat, by its settings and its turn."""
    names = [x.__name__ if isinstance(x, FunctionType) else type(x).__name__ for x in items]
    counts, seen, labels = Counter(names), Counter[str](), []
    for name, item in zip(names, items, strict=True):
        if counts[name] > 1:
            code = item.__code__ if isinstance(item, FunctionType) else None
            held = (Closure if code else Attributes)(item, "").start.items()
            own = {k: x.__code__.co_code if isinstance(x, FunctionType) else x for k, x in held}
            settings = {k: x for k, x in own.items() if isinstance(x, SCALARS)}
            name += f" {digest([[code.co_code, code.co_names] if code else [], settings]):x}"
        labels.append(f"{name} #{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return labels


def holders_of(value: object, path: str) -> list[Holder]:
    """Return those by which what ``value`` holds can be read and put back."""
    if isinstance(value, FunctionType):
        return [Closure(value, path)]
    if isinstance(value, type):
        return [ClassAttributes(value, path)]
    if isinstance(value, WRAPPERS):
        return [Holder(value, path)]
    if isinstance(value, threading.local):
        return [Items(value.__dict__, path)]
    found: list[Holder] = []
    if isinstance(value, dict | list | tuple | deque):
        found.append((Items if isinstance(value, dict) else Row)(value, path))
    if has_attributes(value) and _dict_of(value) is not value:
        found.append(Attributes(value, path + "()" * len(found)))
    return found


def has_attributes(value: object) -> bool:
    """Whether ``value`` keeps attributes that Python can see."""
    return bool(type(value).__dictoffset__ or _members_of(type(value)))


def _dict_of(value: object) -> dict[str, Any]:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def _members_of(kind: type) -> dict[str, MemberDescriptorType]:
    slotted = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return {k: x for own in slotted for k, x in own.items() if isinstance(x, MemberDescriptorType)}


@contextmanager
def importing_early(is_early: bool) -> Iterator[None]:
    """Have `imported_by` load such modules, so that their start is known."""
    token = _is_early.set(is_early)
    try:
        yield
    finally:
        _is_early.reset(token)


def imported_by(function: FunctionType) -> list[ModuleType]:
    """Return the loaded modules that the body of ``function`` imports."""
    names = list(names_in(function.__code__, "IMPORT_NAME"))
    if package := function.__globals__.get("__package__"):
        names += [f"{package}.{name}".rstrip(".") for name in names]
    members = names_in(function.__code__, "IMPORT_FROM")
    names += [f"{name}.{member}" for name in names for member in members]
    for name in names if _is_early.get() else ():
        # Whatever is wrong with it shows when the function itself imports it.
        with suppress(Exception):
            spec = importlib.util.find_spec(name.partition(".")[0])
            place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ())))
            if place and place not in ("built-in", "frozen") and not kinds.is_installed(place):
                importlib.import_module(name)
    return [sys.modules[name] for name in names if name in sys.modules]
