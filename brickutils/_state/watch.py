"""The adapter for objects that declare no state: state is what has changed since the start."""

import copy
from collections import ChainMap
from collections.abc import Collection, Hashable, Iterator, Mapping
from types import FunctionType
from typing import Any

import numpy as np

from brickutils._state import leaves
from brickutils._state.changes import (
    ABSENT,
    ORDER,
    WHOLE,
    Change,
    Spot,
    are_indices,
    changes_of,
    is_of_the_script,
    is_same,
    may_be_examples,
)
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
                if (
                    stored is not None
                    and change.spot not in stored
                    and may_be_examples(change, self._paths)
                ):
                    raise UnsavableStateError("it may hold examples")
                entry |= _packed(change, pack)
            except OfTheScript:
                if self._reads_data and _is_read_from(change.value):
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
        kept = [
            x for x in self.reach.leaves if x.first is not leaves.NOT_KEPT or are_indices(x.subject)
        ]
        changes = [Change(leaf, WHOLE) for leaf in kept]
        for holder in self.reach.holders:
            if not isinstance(holder.subject, tuple):
                changes += [
                    Change(holder, k, x) for k, x in holder.start.items() if isinstance(x, SCALARS)
                ]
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
                    raise UnsavableStateError(
                        f"{entry['path']} cannot be restored: {error}"
                    ) from None

    def numbers(self) -> dict[str, object]:
        """Return by path the numbers, texts and flags that were held at the start."""
        return {
            holder.path_of(key): value
            for holder in self.reach.holders
            for key, value in holder.start.items()
            if isinstance(value, SCALARS)
        }

    def start_digest(self) -> int:
        """Return a checksum of the start, which tells whether a script has changed."""
        functions = [x for x in self.reach.objects.values() if isinstance(x, FunctionType)]
        code = [
            (x.__code__.co_code, [c for c in x.__code__.co_consts if isinstance(c, SCALARS)])
            for x in functions
        ]
        data = [x.start for x in self.reach.leaves if not isinstance(x, leaves.Generator)]
        return digest([self.numbers(), code, data])

    def _declared_generators(self) -> Iterator[Change]:
        """Yield those of our own objects that have not changed, as they count as state anyway."""
        ours = [x for x in self.reach.holders if not is_users(type(x.subject))]
        held = {id(value) for holder in ours for value in holder.start.values()}
        for leaf in self.reach.leaves:
            if (
                isinstance(leaf, leaves.Generator)
                and id(leaf.subject) in held
                and not leaf.has_changed()
            ):
                yield Change(leaf, WHOLE)

    def _undo(self, loaded: Collection[str]) -> None:
        for node, key, value in self.changes():
            if isinstance(node, leaves.Leaf):
                if node.path in loaded or isinstance(node, leaves.Declared | leaves.Running):
                    continue
                if node.first is leaves.NOT_KEPT:
                    raise UnsavableStateError(f"{node.path} has changed, and cannot be put back")
                node.load(copy.deepcopy(node.first))
            elif key in (WHOLE, ORDER):
                leaves.refill(
                    node.subject, node.start if key is ORDER else list(node.start.values())
                )
            elif not is_of_the_script(value):
                _put(node, key, node.start.get(key, ABSENT))

    def _load(self, node: Any, entry: State, unpack: Unpacker) -> None:
        if "content" in entry:
            content = unpack(entry["content"])
            if isinstance(node, leaves.Leaf):
                node.load(content)
            else:
                leaves.refill(node.subject, content)
        elif "order" in entry:
            now = dict(node.subject)
            leaves.refill(
                node.subject, {**{k: now[k] for k in unpack(entry["order"]) if k in now}, **now}
            )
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
    if isinstance(node, leaves.Declared):
        return {"content": Packer({})(node.content())}
    if isinstance(node, leaves.Leaf):
        # Its content is the object itself, which `pack` would only name.
        content = node.content()
        return {
            "content": Packer({})(content) if isinstance(content, np.ndarray) else pack(content)
        }
    if key is WHOLE or key is ORDER:
        return {"content" if key is WHOLE else "order": pack(list(value))}
    entry: State = {} if value is ABSENT else {"value": pack(value)}
    if _is_number(start := node.start.get(key)):
        entry["start"] = digest(start)
    return {**entry, "key": pack(key)}


def _is_read_from(value: object) -> bool:
    return isinstance(value, np.ndarray | list | tuple | dict) or is_reader(value)


def _is_number(value: object) -> bool:
    return value is not None and isinstance(value, SCALARS)


def _put(holder: Holder, key: Hashable, value: object) -> None:
    if value is not ABSENT:
        holder.put(key, value)
    elif key in holder.slots():
        holder.remove(key)
