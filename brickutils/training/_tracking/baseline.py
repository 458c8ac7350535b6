"""A loop as its script has made it. State is what differs from this."""

import itertools
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._state import kinds
from brickutils._state.digests import digest
from brickutils._state.holders import Attributes, Closure, importing_early
from brickutils._state.matching import Label
from brickutils._state.reaching import Part
from brickutils._state.watch import Watch
from brickutils._util.norms import norm_of
from brickutils._util.patterns import numbered
from brickutils._util.settings import Settings
from brickutils._util.state import State
from brickutils.algorithms._buffers import RULE
from brickutils.engine._variables import is_generator
from brickutils.graph._paths import locate
from brickutils.graph.roles import PARAMETER, has_roles
from brickutils.training._loop.extension import BaseLoop, TrainingExtension, declared
from brickutils.training._loop.triggers import Predicate
from brickutils.training._tracking.hyperparameters import hyperparameters_of
from brickutils.training._tracking.inventory import Inventory, keyed_extensions, variables_set_by
from brickutils.training._tracking.position import Reader
from brickutils.training._values import value_of


class Start(NamedTuple):
    """What is kept of a shared variable's first value.

    ``value`` is for small ones alone, and ``norm`` for parameters.
    """

    digest: int
    value: Any
    has_infinity: bool
    norm: float | None = None


def held_by(variable: SharedVariable) -> Any:
    """Return a variable's array without copying it, or a generator's state."""
    if is_generator(variable):
        return value_of(variable)
    return np.asarray(variable.get_value(borrow=True))


class Baseline:
    """Made before ``before_training``, for the script's own values, and completed after it.

    Attributes:
        watches: One on each extension, by its id, and one on the algorithm.
        hyperparameters: The settings that the script has given the loop.
        earlier: Those that it had before the iteration ``since``, by the iteration of their start.
        left: The step's settings as the last call of ``run`` left them.
        is_of_a_copy: Whether the loop was unpickled, and has lost sight of how the script made it.
    """

    hyperparameters: Settings = {}
    earlier: dict[int, Settings] = {}
    since = 0
    left: Settings = {}
    # The model's bricks and connections, worked out when a checkpoint first needs them.
    structure: State | None = None
    # The report's drawing of the model as JSON, likewise.
    drawing: bytes | None = None

    def __init__(self, loop: BaseLoop) -> None:
        self.inventory = Inventory(loop)
        self.starts: dict[SharedVariable, Start] = {}
        self.watches: dict[int, Watch] = {}
        # Held, or the id of one that the script drops could go to another.
        self._watched: list[object] = []
        self.is_of_a_copy = False
        self._note_starts()
        self.hyperparameters = hyperparameters_of(loop)
        self._given = {id(x): _watch(x, {}, sampled_over=0).numbers() for x in _owners(loop)}
        self._settings = {id(x): _settings_of(x) for x in _owners(loop)}

    def __getstate__(self) -> dict[str, Any]:
        by_id: State = {"watches": {}, "_watched": [], "_given": {}, "_settings": {}}
        kept = {x: getattr(self, x) for x in ("starts", "hyperparameters", "earlier", "since")}
        return {**kept, "is_of_a_copy": True, **by_id}

    def complete(self, loop: BaseLoop) -> None:
        """Start to watch the streams, the extensions and the algorithm."""
        self.inventory = Inventory(loop)
        self._note_starts()
        is_saved = any(declared(x).saves_the_loop for x in keyed_extensions(loop).values())
        with importing_early(is_saved):
            self._start_watching(loop, is_saved)

    def _start_watching(self, loop: BaseLoop, is_saved: bool) -> None:
        inventory, owners = self.inventory, _owners(loop)
        self._made_of = loop.algorithm, loop.data_stream
        loop.position.start(loop.data_stream, is_saved)
        readers = [x for x in owners if isinstance(x, Reader)]
        for reader in readers:
            reader.start_reading(is_saved)
        named = {**inventory.parameters, **inventory.persistent}
        named |= {f"the variable {key}": x for key, x in inventory.others.items()}
        known = {*map(id, [*named.values(), *owners, loop.status])}
        for watch in filter(None, [loop.position.watch, *(x.position.watch for x in readers)]):
            known.update(watch.reach.paths)
        named |= {f"the extension {key}": x for key, x in keyed_extensions(loop).items()}
        self._options = {"named": named, "known": known}
        self.note_extensions(loop)
        if is_saved:
            found = [item for x in self.watches.values() for item in x.reach.objects.items()]
            spares = {id(x): (path, x) for path, x in found if kinds.is_stream_part(x)}.values()
            names = numbered([path for path, _ in spares])
            loop.position.wiring.offer(dict(zip(names, (x for _, x in spares), strict=True)))

    def note_extensions(self, loop: BaseLoop) -> None:
        """Take the extensions as they are for the script's, and watch those that are new."""
        self._extensions = list(keyed_extensions(loop).values())
        for owner in _owners(loop):
            if id(owner) in self.watches:
                continue
            # What a script keeps on the loop goes with the algorithm, of which there is always one.
            more = {"MainLoop": _own_part(loop)} if owner is loop.algorithm else {}
            self.watches[id(owner)] = watch = _watch(owner, more, **self._options)
            self._watched.append(owner)
            if id(owner) not in self._settings:
                self._settings[id(owner)] = _settings_of(owner)
            given, now = self._given.get(id(owner), {}), watch.numbers()
            watch.derived = {k for k, x in now.items() if digest(given.get(k)) != digest(x)}

    def replacements(self, loop: BaseLoop) -> list[str]:
        """Describe what has been put into the loop itself while it ran, or taken out."""
        then, now = (set(map(id, x)) for x in (self._extensions, keyed_extensions(loop).values()))
        faults = []
        if loop.algorithm is not self._made_of[0]:
            faults.append("main_loop.algorithm was replaced. Use a loop and a file for each.")
        if loop.data_stream is not self._made_of[1]:
            faults.append("main_loop.data_stream was replaced. Replace its dataset or its scheme.")
        if then != now:
            faults.append("main_loop.extensions was changed. List all at the start, with triggers.")
        return faults

    def label_of(self, variable: SharedVariable) -> Label:
        """Return what identifies a variable among those of another run of the script."""
        rule = RULE.of(variable)
        kind = self.inventory.name_of(variable)
        settings = [x for x in vars(rule).values() if isinstance(x, SharedVariable)] if rule else []
        values = [self._setting(x) for x in (variable, *settings) if x in self.starts]
        place = self.inventory.place_of(variable)
        return Label(f"{type(rule).__name__}: {kind}" if rule else kind, place, values)

    def label_of_extension(self, extension: TrainingExtension) -> Label:
        """Return what identifies an extension: its name, what it acts on, and how it was made."""
        variables = variables_set_by(extension)
        places = [
            f"{self.inventory.name_of(x)} at {place}"
            for x in variables
            for place in self.inventory.place_of(x) or [""]
        ]
        records = declared(extension).records_at_stake()
        place = [" ".join(pair) for pair in itertools.product(places or [""], records or [""])]
        settings = list(self._settings.get(id(extension), ()))
        settings += [self._setting(x) for x in variables if x in self.starts]
        return Label(extension.name, place, settings)

    def _setting(self, variable: SharedVariable) -> str:
        return f"{variable.name} {self.starts[variable].digest:x}"

    def _note_starts(self) -> None:
        inventory = self.inventory
        for variable in (*inventory.parameters.values(), *inventory.persistent.values()):
            if variable not in self.starts:
                held = held_by(variable)
                norm = norm_of(held) if has_roles(variable, [PARAMETER]) else None
                # A finite norm spares a second pass over the array.
                has_infinity = (norm is None or not np.isfinite(norm)) and _has_infinity(held)
                self.starts[variable] = Start(0, None, has_infinity, norm)
        for variable in inventory.others.values():
            if variable not in self.starts:
                held = held_by(variable)
                is_small = isinstance(held, np.ndarray) and held.size <= 64
                value = held.copy() if is_small else None
                self.starts[variable] = Start(digest(held), value, _has_infinity(held))


def _owners(loop: BaseLoop) -> list[object]:
    return [*keyed_extensions(loop).values(), loop.algorithm]


def _own_part(loop: BaseLoop) -> Part:
    kind: type = type(loop)
    return Part(loop, {*kinds.attributes_of_ours(kind), "population_decay"}, is_asked=False)


def _watch(owner: object, more: dict[str, Any], **options: Any) -> Watch:
    name = type(owner).__name__
    is_extension = hasattr(owner, "dispatch")
    if kinds.declares_state(owner) or not (is_extension or kinds.is_users(type(owner))):
        inner = declared(owner).watched_objects()
        return Watch({f"{name}.{key}": x for key, x in inner.items()} | more, **options)
    return Watch({name: Part(owner, getattr(owner, "state_attributes", ())), **more}, **options)


def _settings_of(owner: object) -> list[str]:
    """Return checksums of its attributes and triggers. The values may be secrets."""
    held = {**getattr(owner, "__dict__", {})}
    found = [
        (on, test if isinstance(test, Predicate) else _gist(test))
        for on, test, _ in held.pop("_conditions", ())
    ]
    found += [(name, gist) for name, x in held.items() if (gist := _gist(x)) is not None]
    return [f"{digest(repr(pair)):x}" for pair in found]


def _gist(value: object, depth: int = 2) -> object:
    """Return the numbers, names and code that tell ``value`` from others of its kind."""
    if isinstance(value, kinds.VALUES):
        return repr(value)
    if isinstance(value, FunctionType):
        constants = [x for x in value.__code__.co_consts if isinstance(x, kinds.VALUES)]
        free = [_gist(x, 0) for x in Closure(value, "").start.values()]
        return value.__qualname__, value.__code__.co_names, constants, free
    if isinstance(value, SharedVariable):
        return locate(value).key
    if isinstance(value, list | tuple) and depth and len(value) <= 8:
        return [_gist(x, depth - 1) for x in value]
    if depth and kinds.is_users(type(value)) and not kinds.belongs_to_script(value):
        attributes = Attributes(value, "").start.values()
        return type(value).__name__, [_gist(x, depth - 1) for x in attributes]
    return None


def _has_infinity(held: object) -> bool:
    return isinstance(held, np.ndarray) and held.dtype.kind == "f" and bool(np.isinf(held).any())
