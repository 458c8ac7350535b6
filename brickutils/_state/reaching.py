"""All that can be reached from some objects, as it is now."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from pytensor.compile.executor import Function

from brickutils._state import kinds, leaves
from brickutils._state.holders import Attributes, Closure, Globals, Holder, Weak, holders_of
from brickutils._util.state import Dispatcher, PartlyWatched, Revealing, Stateful, marks_of
from brickutils.graph.roles import PARAMETER, has_roles

# How far to look into the objects of other libraries, which may lead to all of the process.
_LIBRARY_DEPTH = 4
# The data of our own datasets belongs to the script, so a sample tells well enough of a shuffle.
_SAMPLED_OVER = 2**20


class Part(NamedTuple):
    """An object to start from, without the attributes that something else sees to."""

    subject: object
    skipped: Collection[str] = ()
    # Whether a `state_dict` of the user's stands for it. Not if that is what is being answered.
    is_asked: bool = True


class Reach:
    """The holders and the leaves behind ``roots``, but for the objects whose ids are ``known``.

    Args:
        reads_data: Whether the roots are a stream's, for which a file that is being read counts.
        sampled_over: The size in bytes from which a checksum covers only a sample.
    """

    def __init__(
        self,
        roots: Mapping[str, object],
        known: Collection[int] = (),
        reads_data: bool = False,
        sampled_over: float = float("inf"),
    ) -> None:
        self.holders: list[Holder] = []
        self.leaves: list[leaves.Leaf] = []
        self.paths: dict[int, str] = {}
        self.objects: dict[str, Any] = {}
        self.has_users_code = self.has_parameters = False
        self._known, self._reads_data = known, reads_data
        self._modules: dict[int, Globals] = {}
        classes = [type(x.subject) for x in roots.values() if isinstance(x, Part)]
        # A project that is installed is the user's code all the same.
        self._projects = {kinds.package_of(x) for x in classes if issubclass(x, PartlyWatched)}
        self._projects.discard("brickutils")
        self._todo = deque((path, x, 0, sampled_over) for path, x in roots.items())
        self._sampled_over = sampled_over
        # Breadth first, so that each object has its shortest path.
        while self._todo:
            self._visit(*self._todo.popleft())

    def _visit(self, path: str, value: object, depth: int, sampled_over: float) -> None:
        part = value if isinstance(value, Part) else None
        value = part.subject if part else value
        if isinstance(value, (*kinds.VALUES, ModuleType)) or id(value) in self.paths:
            return
        if not part and (id(value) in self._known or self._is_passed_over(value)):
            return
        path = f"class {value.__qualname__}" if isinstance(value, type) else path
        while path in self.objects:
            path += "'"
        self.paths[id(value)] = path
        self.objects[path] = Weak(value) if part and not part.is_asked else value
        kind = leaves.leaf_class(value) or self._other_leaf(value, part)
        if kind and not (kind is leaves.Leaf and sampled_over == _SAMPLED_OVER):
            self.leaves.append(kind(value, path, sampled_over))
        # What an extension of ours declares leaves out the user's objects that it holds.
        holds_more = issubclass(type(value), Dispatcher) and not kinds.declares_state(value)
        if kind and not (kind is leaves.Declared and holds_more):
            return
        is_instance = kind or issubclass(type(value), PartlyWatched) or kinds.is_algorithm(value)
        if is_instance or (part and not isinstance(value, FunctionType)):
            attributes = self._attributes(value, path + "()" * bool(kind), part)
            self._add([attributes], value, depth, self._sampled_over)
        elif holders := holders_of(value, path):
            self._add(holders, value, depth, sampled_over)
        elif not callable(value) and sampled_over != _SAMPLED_OVER:
            self.leaves.append(leaves.Leaf(value, path, sampled_over))

    def _is_passed_over(self, value: object) -> bool:
        if self._reads_data and kinds.is_reader(value):
            return False
        if isinstance(value, type) and kinds.package_of(value) in self._projects:
            return False
        if isinstance(value, FunctionType):
            return not kinds.is_users(value)
        if isinstance(value, Function):
            self.has_parameters |= any(has_roles(x, [PARAMETER]) for x in value.maker.fgraph.inputs)
        if (kind := leaves.leaf_class(value)) is leaves.Shared:
            self.has_parameters |= (is_parameter := has_roles(value, [PARAMETER]))
            return is_parameter and self._reads_data
        if kind is leaves.Drawing or (kinds.is_algorithm(value) and not self._reads_data):
            return False
        is_our_extension = issubclass(type(value), Dispatcher) and not kinds.is_users(type(value))
        return kinds.belongs_to_script(value) or (self._reads_data and is_our_extension)

    def _other_leaf(self, value: object, part: Part | None) -> type[leaves.Leaf] | None:
        kind = type(value)
        if kinds.declares_state(value) and (not part or part.is_asked):
            return leaves.Declared
        is_stateful = issubclass(kind, Stateful) and not kinds.misleads(kind)
        if is_stateful and not marks_of(kind).is_watched_at_rest:
            # Whoever names an object of ours as a part saves what that declares.
            return None if part else leaves.Declared
        if kinds.is_reader(value) or (isinstance(value, Iterator) and self._is_of_library(kind)):
            return leaves.Running
        is_table = hasattr(kind, "shape") and not isinstance(value, type)
        return leaves.Leaf if is_table and self._is_of_library(kind) else None

    def _is_of_library(self, definition: type | FunctionType) -> bool:
        is_project = kinds.package_of(definition) in self._projects
        return kinds.is_library(definition.__module__) and not is_project

    def _attributes(self, value: Any, path: str, part: Part | None) -> Attributes:
        kind: type = type(value)
        own = value.unwatched_attributes() if issubclass(kind, PartlyWatched) else ()
        private = [name for name in kinds.attributes_of_ours(kind) if name[0] == "_"]
        skipped = {*own, *private, *(part.skipped if part else ())}
        return Attributes(self.objects.get(path, value), path, skipped)

    def _add(self, holders: list[Holder], value: Any, depth: int, sampled_over: float) -> None:
        definition = value if isinstance(value, type | FunctionType) else type(value)
        if not kinds.is_users(definition):
            sampled_over = _SAMPLED_OVER
        elif not self._is_of_library(definition):
            self.has_users_code, depth, sampled_over = True, 0, self._sampled_over
        elif not isinstance(value, dict | list | tuple):
            depth += 1
        self.holders += holders
        children = [child for holder in holders for child in holder.children()]
        if isinstance(definition, type) and (renewed := marks_of(definition).epoch_attributes):
            # It is enough to know that an epoch's iterators have been replaced.
            children = [(p, x) for p, x in children if p.rpartition(".")[2] not in renewed]
        if issubclass(type(value), Revealing):
            children += [(f"{holders[0].path}.{k}", x) for k, x in value.watched_objects().items()]
        if isinstance(holders[0], Closure) and not depth:
            for namespace, names in holders[0].named():
                children += self._module(namespace).add(names)
        if depth > _LIBRARY_DEPTH:
            children = [(p, x) for p, x in children if leaves.leaf_class(x) is leaves.Generator]
        self._todo += [(path, x, depth, sampled_over) for path, x in children]

    def _module(self, namespace: dict[str, Any]) -> Globals:
        if id(namespace) not in self._modules:
            self._modules[id(namespace)] = Globals(namespace, str(namespace.get("__name__")))
            self.holders.append(self._modules[id(namespace)])
        return self._modules[id(namespace)]
