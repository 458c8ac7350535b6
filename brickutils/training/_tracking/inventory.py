"""The extensions and the shared variables of a loop, with labels that no reordering changes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.patterns import numbered
from brickutils.algorithms._buffers import FOR_PARAMETER, IS_ACCUMULATOR
from brickutils.engine._traversal import nodes_of, variables_of
from brickutils.engine._variables import is_generator
from brickutils.graph._annotations import bricks_of
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._noise import REPLACEMENT_OF
from brickutils.graph._paths import locate, path_of
from brickutils.graph.roles import PARAMETER, has_roles
from brickutils.training._loop.algorithm import parameters_of, updates_of
from brickutils.training._loop.extension import BaseLoop, TrainingExtension, with_subextensions
from brickutils.training._values import keyed, persistent_variables


class Inventory:
    """The shared variables of ``loop`` by key, in three groups that a checkpoint keeps apart.

    Attributes:
        others: Buffers, hyperparameters, generators and data: all that is not the model's.
        updated: Those of all groups that a training step changes.
    """

    def __init__(self, loop: BaseLoop) -> None:
        # A monitor saves its own accumulators, so that channels can be added to a resumed run.
        updates = updates_of(loop.algorithm)
        self._updates = [(x, new) for x, new in updates if not IS_ACCUMULATOR.of(x)]
        targets = [target for target, _ in self._updates]
        trained = variables_of(value for _, value in self._updates if isinstance(value, Variable))
        model = getattr(loop, "model", None)
        modelled = model.variables if isinstance(model, ComputationGraph) else parameters_of(model)
        parameters = [x for x in _shared([*modelled, *trained]) if has_roles(x, [PARAMETER])]
        self.parameters = keyed(dedup([*parameters, *parameters_of(loop.algorithm)]))
        self.persistent = persistent_variables([*modelled, *targets, *trained])
        self.updated = set(targets)
        self._keys = {x: key for key, x in {**self.persistent, **self.parameters}.items()}
        rest = [x for x in _shared([*targets, *trained]) if x not in self._keys]
        self.in_the_step = set(rest)
        scheduled = [x for e in with_subextensions(loop.extensions) for x in variables_set_by(e)]
        rest = dedup([*rest, *(x for x in scheduled if x not in self._keys)])
        self.others = dict(zip(numbered([self.name_of(x) for x in rest]), rest, strict=True))

    def name_of(self, variable: SharedVariable) -> str:
        """Return what ``variable`` is called, with the parameter whose buffer it is."""
        if is_generator(variable):
            return "random generator"
        if (owner := FOR_PARAMETER.of(variable)) is None:
            return self._keys.get(variable) or locate(variable).key
        return f"{variable.name} of {self._keys.get(owner) or locate(owner).key}"

    def place_of(self, variable: SharedVariable) -> list[str]:
        """Return the paths of the first parameters or bricks that ``variable`` acts on."""
        if variable in self._keys or FOR_PARAMETER.is_on(variable):
            return []
        found = _nearest(variable, lambda x: self._clients.get(x, ()), self._landmark)
        if not found and variable in self.updated:
            # It is only written, as an average of a parameter is.
            new = dict(self._updates)[variable]
            found = _nearest(new, lambda x: x.owner.inputs if x.owner else (), self._keys.get)
        return found

    def _landmark(self, variable: Variable) -> str | None:
        if variable in self._new_values:
            return self._new_values[variable]
        replaced = REPLACEMENT_OF.of(variable)
        for x in replaced, variable:
            if isinstance(x, Variable) and x.owner and bricks_of(x):
                return path_of(x)
        return None

    @cached_property
    def _new_values(self) -> dict[Variable, str]:
        return {new: self._keys[x] for x, new in self._updates if x in self._keys}

    @cached_property
    def _clients(self) -> dict[Variable, list[Variable]]:
        clients: defaultdict[Variable, list[Variable]] = defaultdict(list)
        for node in nodes_of(new for _, new in self._updates if isinstance(new, Variable)):
            for variable in node.inputs:
                clients[variable] += node.outputs
        return clients


def keyed_extensions(loop: BaseLoop) -> dict[str, TrainingExtension]:
    """Return all extensions by name; where a name repeats, from the second on with ``[i]``."""
    extensions: dict[str, TrainingExtension] = {}
    for extension in {id(x): x for x in with_subextensions(loop.extensions)}.values():
        key, repeat = extension.name, 0
        while key in extensions:
            key = f"{extension.name}[{(repeat := repeat + 1)}]"
        extensions[key] = extension
    return extensions


def variables_set_by(extension: object) -> list[SharedVariable]:
    """Return the shared variables that an extension holds directly, as a schedule does."""
    return _shared(getattr(extension, "__dict__", {}).values())


def _shared(variables: Iterable[object]) -> list[SharedVariable]:
    return dedup(variable for variable in variables if isinstance(variable, SharedVariable))


def _nearest(
    start: Variable,
    neighbours: Callable[[Variable], Iterable[Variable]],
    name: Callable[[Variable], str | None],
) -> list[str]:
    """Return the names of the named variables that are the fewest steps away."""
    level, seen = [start], {start}
    while level and isinstance(start, Variable):
        level = dedup(x for variable in level for x in neighbours(variable) if x not in seen)
        seen.update(level)
        if names := sorted({found for x in level if (found := name(x))}):
            return names
    return []
