"""Arrays on their way into a model: all are placed and checked first, and only then set."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import DimShuffle

from brickutils._util.collections import pack, the
from brickutils._util.patterns import nearest
from brickutils.engine._variables import is_shared_variable
from brickutils.graph._annotations import bricks_of
from brickutils.graph._paths import path_of
from brickutils.interchange._names import Covering, as_path
from brickutils.interchange._targets import Target

Patterns: TypeAlias = str | Sequence[str]


class Entry(NamedTuple):
    """An array, and the name that it has in the source."""

    name: str
    value: np.ndarray


class Transfer:
    """Entries wait at paths until a variable takes them. What goes wrong is kept in ``faults``."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.entries: dict[str, Entry] = {}
        self.faults: list[str] = []
        # What to say of a variable, should nothing fill it in the end.
        self.lacks: dict[Variable, str] = {}
        self._wanted = set(target.variables.values())
        self._taken: set[str] = set()
        self._filled: dict[SharedVariable, Entry] = {}
        self._misfits: set[Variable] = set()
        self._idle_patterns: list[str] = []

    def place(
        self,
        arrays: Mapping[str, np.ndarray],
        rename: Mapping[str, Patterns],
        root_of: Callable[[str], str] = lambda path: "",
    ) -> None:
        """Put each array at the path that the first matching pattern gives, or at its own name.

        ``root_of`` says where a name starts that was not given from the top.
        """
        rules = {old: Covering(old) for old in rename}
        self._idle_patterns = [x for x in rules if not any(map(rules[x].matches, arrays))]
        for name, value in arrays.items():
            old = next((old for old, rule in rules.items() if rule.matches(name)), None)
            templates = [name] if old is None else pack(rename[old])
            paths = []
            for template in templates:
                path = as_path(name) if old is None else rules[old].rewrite(name, template)
                paths.append(path if template.startswith("/") else root_of(path) + path)
            self.put(Entry(name, value), paths)

    def put(self, entry: Entry, paths: Sequence[str]) -> None:
        """Leave ``entry`` at one path, or equal parts of it at several."""
        name, value = entry
        if len(paths) != 1 and not (paths and value.ndim and len(value) % len(paths) == 0):
            self.faults.append(
                f"{name}: its shape {value.shape} cannot be cut along the first axis into "
                f"{len(paths)} equal parts, for {list(paths)}."
            )
            return
        parts = [value] if len(paths) == 1 else np.split(value, len(paths))
        for path, part in zip(paths, parts, strict=True):
            if path in self.entries:
                self.faults.append(f"{path}: both {self.entries[path].name} and {name} go there.")
            self.entries[path] = Entry(name, part)

    def skip(self, pattern: str, paths: Sequence[str]) -> None:
        """Leave out the variables and the entries that match. One of ``paths`` has to."""
        covers = Covering(pattern).matches
        if not any(map(covers, paths)):
            self.note_no_match("skip", pattern, paths)
        self._wanted -= {x for path, x in self.target.variables.items() if covers(path)}
        self.entries = {path: x for path, x in self.entries.items() if not covers(path)}

    def note_no_match(self, argument: str, pattern: str, names: Sequence[str]) -> None:
        close = ", ".join(nearest(pattern, names, 3))
        self.faults.append(f"{argument}={pattern!r} matches nothing. The nearest are: {close}")

    def pass_over(self, paths: Sequence[str]) -> None:
        self._taken.update(paths)

    def fill_by_own_paths(self) -> None:
        """Have each variable take, as it is, the entry that lies at its very path."""
        for path, variable in self.target.variables.items():
            if as_path(path) in self.entries and as_path(path) not in self._taken:
                self.fill(variable, [as_path(path)])

    def fill(
        self,
        variable: Variable,
        paths: Sequence[str],
        convert: Callable[..., np.ndarray] | None = None,
    ) -> None:
        """Plan that ``variable`` gets ``convert`` of the entries at ``paths``."""
        stored, axes = _stored(variable)
        self.pass_over(paths)
        if absent := [path for path in paths if path not in self.entries]:
            self.lacks.setdefault(stored, f"no entry is at {' or '.join(absent)}.")
            return
        entries = [self.entries[path] for path in paths]
        name = " and ".join(entry.name for entry in entries) or "its fixed value"
        if not is_shared_variable(stored):
            self.faults.append(
                f"{name}: what it would fill is computed from other parameters. Skip it, or "
                "rename it to the path of a parameter."
            )
        elif stored in self._wanted:
            values = [entry.value for entry in entries]
            try:
                value = np.asarray(the(values) if convert is None else convert(*values))
                value = value if axes is None else value.transpose(axes)
            except (ValueError, IndexError) as error:
                fault = f"cannot be converted ({error})."
            else:
                fault = self._fault(stored, value)
            if fault:
                shapes = " and ".join(str(x.shape) for x in values)
                self.faults.append(f"{path_of(stored)}: {name}, of shape {shapes}, {fault}")
                self._misfits.add(stored)
            else:
                self._filled[stored] = Entry(name, value)

    def _fault(self, variable: SharedVariable, value: np.ndarray) -> str:
        shape = np.shape(variable.get_value(borrow=True))
        if value.shape != shape:
            return f"gives {value.shape}, and the model needs {shape}."
        if not np.can_cast(value.dtype, variable.dtype, "same_kind"):
            return f"holds {value.dtype}, and the model needs {variable.dtype}."
        earlier = self._filled.get(variable)
        if earlier and not np.array_equal(earlier.value, value, equal_nan=True):
            return f"differs from {earlier.name}, which also fills it. Untie them, or skip one."
        return ""

    def commit(self, source: str, advice: str = "") -> None:
        """Set all values, or else none, with a ``ValueError`` that lists each mismatch."""
        if faults := [*self.faults, *self._unmatched()]:
            faults += [f"rename={x!r} matches no entry." for x in self._idle_patterns]
            raise ValueError(
                "\n  ".join(
                    [
                        f"{source} does not fit the model, and nothing was loaded:",
                        *faults,
                        advice
                        or "Pass rename= to send entries to other paths, and skip= to pass over "
                        "entries or to leave parameters as they are.",
                    ]
                )
            )
        self.entries.clear()
        for brick in {owner for x in self._filled for owner in bricks_of(x)}:
            vars(brick)["_is_loaded"] = True
        # One at a time, so that the source is let go of while the model fills.
        while self._filled:
            variable, entry = self._filled.popitem()
            variable.set_value(np.array(entry.value, variable.dtype, order="C"), borrow=True)

    def _unmatched(self) -> list[str]:
        unfilled = self._wanted - {*self._filled, *self._misfits}
        lines = [
            f"{path}: {self.lacks.get(variable, 'there is no entry for it.')}"
            for path, variable in self.target.variables.items()
            if variable in unfilled
        ]
        for path, entry in self.entries.items():
            if path not in self._taken:
                place = "" if path == entry.name else f", at {path}"
                lines.append(f"{entry.name}: the model has no use for it{place}.")
        return lines


def _stored(variable: Variable) -> tuple[Variable, list[int] | None]:
    """Return what a tied transpose is stored in, and the axes that lead back to that."""
    node = variable.owner
    if node and isinstance(node.op, DimShuffle) and node.op.is_transpose:
        return node.inputs[0], np.argsort(node.op.new_order).tolist()
    return variable, None
