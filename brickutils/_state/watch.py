"""The adapter for objects that declare no state: state is what has changed since the start."""

import copy
from collections import ChainMap
from collections.abc import Collection, Hashable, Iterator, Mapping
from types import FunctionType
from typing import Any

import numpy as np

from brickutils._state import leaves
from brickutils._state.changes import ABSENT, ORDER, WHOLE, Change, Spot, changes_of, is_same
from brickutils._state.digests import digest
from brickutils._state.holders import Holder, strong
from brickutils._state.kinds import SCALARS, is_reader, is_users
from brickutils._state.reaching import Reach
from brickutils._state.values import OfTheScript, Packer, Unpacker
from brickutils._util.console import format_value, tell
from brickutils._util.state import State, UnsavableStateError


def tell_changed(name: str, saved: object, given: object) -> None:
    """Say that the script's value takes the place of the saved one."""
    tell(f"{name} is {format_value(given)}, as the script now says; it was {format_value(saved)}.")


class Watch:
    """Remembers how all that ``roots`` reach was when it was made. See `Reach` for the options.

    Args:
        named: Objects that something else saves, by names under which they can be referred to.
    """

    def __init__(
        self, roots: Mapping[str, object], named: Mapping[str, object] | None = None, **options: Any
    ) -> None:
        self.reach = Reach(roots, **options)
        self._reads_data = options.get("reads_data", False)
        self._objects = {**(named or {}), **self.reach.objects}
        self._paths = {id(strong(x)): path for path, x in self._objects.items()}
        # The numbers that the script did not give, but that were worked out before training.
        self.derived: Collection[str] = ()
        self._told: set[str] = set()

    def __reduce__(self) -> tuple[object, ...]:
        # It knows objects by their ids, so a copy of them has to be watched anew.
        return type(None), ()

    def changes(self) -> list[Change]:
        """Return all that differs from the start."""
        found = [Change(leaf, WHOLE) for leaf in self.reach.leaves if leaf.has_changed()]
        return found + [change for holder in self.reach.holders for change in changes_of(holder)]

    def entries(
        self,
        stored: Collection[Spot] | None = None,
        changes: list[Change] | None = None,
        named: Mapping[str, object] | None = None,
    ) -> list[State]:
        """Return the changes as plain data. One that cannot be stored has ``unstored``, a reason.

        Given ``stored``, what may be examples is not stored, unless it lies at one of those spots.
        What is ``named`` is only referred to, and `load` needs it by the same names.
        """
        paths = ChainMap(self._paths, {id(x): name for name, x in (named or {}).items()})
        pack, found = Packer(paths, with_parts=self._reads_data), []
        for change in changes or [*self.changes(), *self._declared_generators()]:
            entry: State = {"at": change.node.path, "path": change.path}
            try:
                is_allowed = stored is None or change.spot in stored
                if not is_allowed and change.may_be_examples(self._paths):
                    raise UnsavableStateError("it may hold examples")
                entry |= _packed(change, pack)
            except OfTheScript:
                is_data = isinstance(change.value, np.ndarray | list | tuple | dict)
                if self._reads_data and (is_data or is_reader(change.value)):
                    found.append({**entry, "unstored": "it is being read", "digest": None})
                continue
            except UnsavableStateError as error:
                is_leaf = isinstance(change.node, leaves.Leaf)
                mark = change.node.fingerprint() if is_leaf else digest(change.value)
                entry |= {"unstored": str(error), "digest": mark}
            found.append(entry)
        return found

    def all_entries(self) -> list[State]:
        """Return entries that give a copy the numbers, generators and small arrays of the start."""
        pack, found = Packer(self._paths), []
        changes = [
            Change(leaf, WHOLE)
            for leaf in self.reach.leaves
            if leaf.first is not leaves.NOT_KEPT or leaves.are_indices(leaf.subject)
        ]
        changes += [x for x in self._scalars() if not isinstance(x.node.subject, tuple)]
        for change in changes:
            entry = {"at": change.node.path, "path": change.path, **_packed(change, pack)}
            found.append({name: x for name, x in entry.items() if name != "start"})
        return found

    def load(
        self, entries: list[State], *, only: bool = False, named: Mapping[str, object] | None = None
    ) -> None:
        """Make the changes of ``entries`` and, unless ``only`` those, undo all others.

        A number that the script now gives otherwise keeps the script's value.
        """
        watched: list[Holder | leaves.Leaf] = [*self.reach.holders, *self.reach.leaves]
        nodes = {node.path: node for node in watched}
        unpack = Unpacker({**(named or {}), **self._objects})
        entries = [x for x in entries if "unstored" not in x]
        # Objects that load themselves may touch others on the way, so they go first.
        for entry in entries:
            if isinstance(node := nodes.get(entry["at"]), leaves.Declared):
                node.load(Unpacker(self._objects)(entry["content"]))
        if not only:
            self._undo({entry["at"] for entry in entries})
        for entry in entries:
            node = nodes.get(entry["at"])
            if node is None or ("key" in entry and isinstance(node, leaves.Leaf)):
                if self._is_news(path := entry["path"]):
                    tell(f"The checkpoint has the state of {path}, which the script lacks.")
            elif not isinstance(node, leaves.Declared):
                try:
                    self._load(node, entry, unpack)
                except UnsavableStateError as error:
                    message = f"{entry['path']} cannot be restored: {error}"
                    raise UnsavableStateError(message) from None

    def numbers(self) -> dict[str, object]:
        """Return by path the numbers, texts and flags that were held at the start."""
        return {holder.path_of(key): value for holder, key, value in self._scalars()}

    def start_digest(self) -> int:
        """Return a checksum of the start, which tells whether a script has changed."""
        codes = [x.__code__ for x in self.reach.objects.values() if isinstance(x, FunctionType)]
        code = [(x.co_code, [c for c in x.co_consts if isinstance(c, SCALARS)]) for x in codes]
        data = [x.start for x in self.reach.leaves if not isinstance(x, leaves.Generator)]
        return digest([self.numbers(), code, data])

    def _scalars(self) -> Iterator[Change]:
        for holder in self.reach.holders:
            held = holder.start.items()
            yield from (Change(holder, key, x) for key, x in held if isinstance(x, SCALARS))

    def _declared_generators(self) -> Iterator[Change]:
        """Yield those of our own objects that have not changed, as they count as state anyway."""
        ours = [x for x in self.reach.holders if not is_users(type(x.subject))]
        held = {id(value) for holder in ours for value in holder.start.values()}
        generators = [x for x in self.reach.leaves if isinstance(x, leaves.Generator)]
        unchanged = [x for x in generators if id(x.subject) in held and not x.has_changed()]
        yield from (Change(leaf, WHOLE) for leaf in unchanged)

    def _undo(self, loaded: Collection[str]) -> None:
        for change in self.changes():
            node, key, _ = change
            if isinstance(node, leaves.Leaf):
                if node.path in loaded or isinstance(node, leaves.Declared | leaves.Running):
                    continue
                if node.first is leaves.NOT_KEPT:
                    raise UnsavableStateError(f"{node.path} has changed, and cannot be put back")
                node.load(copy.deepcopy(node.first))
            elif key in (WHOLE, ORDER):
                content = node.start if key is ORDER else list(node.start.values())
                leaves.refill(node.subject, content)
            elif not change.is_of_the_script():
                _put(node, key, node.start.get(key, ABSENT))

    def _load(self, node: Any, entry: State, unpack: Unpacker) -> None:
        if "content" in entry:
            content = unpack(entry["content"])
            if isinstance(node, leaves.Leaf):
                node.load(content)
            else:
                leaves.refill(node.subject, content)
        elif "order" in entry:
            now, order = dict(node.subject), unpack(entry["order"])
            leaves.refill(node.subject, {key: now[key] for key in order if key in now} | now)
        else:
            value = unpack(entry["value"]) if "value" in entry else ABSENT
            key = unpack(entry["key"])
            given = node.start.get(key, ABSENT)
            is_given = "start" in entry and _is_number(given) and entry["path"] not in self.derived
            if is_given and digest(given) != entry["start"] and not is_same(given, value):
                if self._is_news(entry["path"]):
                    tell_changed(entry["path"], value, given)
            else:
                _put(node, key, value)

    def _is_news(self, path: str) -> bool:
        is_new = path not in self._told
        self._told.add(path)
        return is_new


def unstored(entries: list[State]) -> list[str]:
    """Describe each of ``entries`` that could not be stored."""
    return [f"{x['path']} has changed, and {x['unstored']}" for x in entries if "unstored" in x]


def _packed(change: Change, pack: Packer) -> State:
    node, key, value = change
    if isinstance(node, leaves.Leaf):
        content = node.content()
        # An array's content is the object itself, which `pack` would only name.
        is_apart = isinstance(node, leaves.Declared) or isinstance(content, np.ndarray)
        return {"content": Packer({})(content) if is_apart else pack(content)}
    if key is WHOLE or key is ORDER:
        return {"content" if key is WHOLE else "order": pack(list(value))}
    entry: State = {} if value is ABSENT else {"value": pack(value)}
    if _is_number(start := node.start.get(key)):
        entry["start"] = digest(start)
    return {**entry, "key": pack(key)}


def _is_number(value: object) -> bool:
    return value is not None and isinstance(value, SCALARS)


def _put(holder: Holder, key: Hashable, value: object) -> None:
    if value is not ABSENT:
        holder.put(key, value)
    elif key in holder.slots():
        holder.remove(key)
