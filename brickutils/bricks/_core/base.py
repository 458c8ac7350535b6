"""The base of all bricks: its parameters, its place in the hierarchy, and its life cycle."""

from abc import ABC
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.annotating_list import AnnotatingList
from brickutils._util.attributes import repr_attrs
from brickutils._util.display import Displayed
from brickutils._util.patterns import Location
from brickutils.bricks._core.guards import Guarded
from brickutils.bricks._core.keeping import checksums, initialize_the_rest, keeping_parameters
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.stages import ALLOCATION, INITIALIZATION
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import holds_zeros, is_shared_variable
from brickutils.graph import _ledger as ledger
from brickutils.graph._annotations import BrickAnnotation, add_annotation, annotations_of, bricks_of
from brickutils.graph._paths import all_bricks, lineage, locate, path_of
from brickutils.graph.roles import PARAMETER, add_role

BRICK_DELIMITER = "/"


class Parameters(AnnotatingList):
    """A brick's parameters. What enters gains the role `PARAMETER`, and the brick's annotation.

    To tie weights, put another brick's parameter, or an expression of it, in the place of one.
    It stays that brick's: by its path, and for initialization.
    """

    def __init__(self, brick: "Brick", items: Iterable[Variable] | None = None) -> None:
        self.brick = brick
        super().__init__(items)

    def _setitem(self, key: int, value: object) -> None:
        if isinstance(value, Variable):
            self.brick._adopt(value)

    def __setitem__(self, key: int | slice, value: Any) -> None:
        before = list(self)
        super().__setitem__(key, value)
        self.brick._follow_replacements(before)


class Children(AnnotatingList):
    """A brick's children, whose ``parents`` follow what enters and leaves."""

    def __init__(self, brick: "Brick", items: Iterable["Brick"] | None = None) -> None:
        self.brick = brick
        super().__init__(items)

    def _setitem(self, key: int, value: object) -> None:
        if not isinstance(value, Brick):
            raise TypeError(f"A child of {self.brick.name!r} must be a brick; got {value!r}.")
        if self.brick not in value.parents:
            value.parents.append(self.brick)
        ledger.note_adopted(value)

    def _delitem(self, key: int) -> None:
        if self.count(self[key]) == 1:
            self[key].parents.remove(self.brick)


class Brick(Guarded, Displayed, ABC):
    """A named piece of a model, with parameters, children and applications.

    A brick is configured, then allocated, which creates its parameters, then initialized, which
    fills them. Subclasses take part through four hooks: ``_push_allocation_config`` and
    ``_push_initialization_config`` configure the children, and ``_allocate`` and ``_initialize``
    see to the brick's own parameters.

    The constructor of every brick takes these two options, through its ``**kwargs``.

    Args:
        name: The brick's part of its path, such as ``encoder`` in ``/encoder/linear_0/W``. With
            ``None``, it is the class name in lower case.
        children: Bricks that this one applies, besides any that it makes itself. They are allocated
            and initialized with it, and their paths start with its own.
    """

    allocation_args: Sequence[str] = ()
    initialization_args: Sequence[str] = ()
    _allocated_auxiliaries = slice(0)
    _children: Children
    # Whether a parameter was replaced from outside, which allocating again would undo.
    _is_tied = False
    # Whether values were loaded into it, which allocating again would lose.
    _is_loaded = False
    # The parameters that ``_allocate`` made of zeros, which may only hold a place, as NaNs do.
    _allocated_zeros: Sequence[Variable] = ()
    # Of the numbers that ``_allocate`` left, to tell whether anyone has changed them.
    _allocated_checksums: Sequence[tuple[int, int]] = ()
    # The parameters that had values when it joined a parent.
    _brought: Sequence[Variable] = ()
    # Whether a parent replaces its children's parameters and schemes, whatever they have.
    _overrules = False
    _is_cost = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for wrapper in vars(cls).get("decorators", ()):
            wrapper(cls)

    def __init__(self, name: str | None = None, children: Iterable["Brick"] | None = None) -> None:
        super().__init__()
        if name is not None and not isinstance(name, str):
            raise TypeError(f"The name of a {type(self).__name__} must be a string; got {name!r}.")
        self.name = type(self).__name__.lower() if name is None else name
        self.parents = []
        self.children = children or ()
        self.parameters = ()
        self.allocated = self.allocation_config_pushed = False
        self.initialized = self.initialization_config_pushed = False
        ledger.note_built(self)

    def unwatched_attributes(self) -> list[str]:
        """Return the attributes that a checkpoint leaves out, as they are built into the graph."""
        return [*vars(self), "allocated", "initialized"]

    def watched_objects(self) -> dict[str, Any]:
        """Return the generator and the children, whose changes a checkpoint keeps."""
        return {"rng": vars(self).get("_rng"), **{x.name: x for x in self.children}}

    def __repr__(self) -> str:
        return repr_attrs(self, "name")

    @property
    def parameters(self) -> Any:
        """The brick's own parameters, without those of its children."""
        return self._parameters

    @parameters.setter
    def parameters(self, value: Iterable[Variable]) -> None:
        before = list(vars(self).get("_parameters", ()))
        self._parameters = Parameters(self, value)
        self._follow_replacements(before)

    def _adopt(self, parameter: Variable) -> None:
        """Mark what enters `parameters`, unless it is an expression, or tied to another brick's."""
        if not is_shared_variable(parameter):
            return
        add_role(parameter, PARAMETER)
        is_tied = getattr(self, "allocated", False) and bricks_of(parameter)
        if not is_tied and type(self) not in map(type, annotations_of(parameter)):
            add_annotation(parameter, self)

    def _follow_replacements(self, before: Sequence[object]) -> None:
        """Point the attributes that held a replaced parameter at what has taken its place."""
        for old, new in zip(before, self.parameters, strict=False):
            if isinstance(old, Variable) and old not in self.parameters and new not in before:
                vars(self).update({name: new for name, x in vars(self).items() if x is old})
                self._is_tied = True

    @property
    def children(self) -> Any:
        """The bricks directly below this one."""
        return self._children

    @children.setter
    def children(self, value: Iterable["Brick"]) -> None:
        vars(self).setdefault("_children", Children(self))[:] = value

    def allocate(self) -> None:
        """Create the parameters of the children, then of this brick.

        The first call leaves a child the parameters that it has already, and refuses to resize any
        that hold values. A later call replaces them all.
        """
        ALLOCATION.check(self, self.allocation_args)
        below = [] if self.allocated else all_bricks(self.children)
        kept = {x: x.parameters for x in below if x.allocated and self._respects(x)}
        if tied := [x for x in below if x._is_tied and x not in kept]:
            raise ValueError(
                f"Allocating {path_of(self)} would make new parameters in the place of those that "
                f"were put into {', '.join(map(path_of, tied))}. Call allocate() on "
                f"{path_of(self)} first, and tie the weights after that."
            )
        if full := [x for x in below if x._is_loaded and x not in kept]:
            raise ValueError(
                f"Allocating {path_of(self)} would lose the weights that were loaded into "
                f"{path_of(full[0])}. Put the bricks together first, and load after that."
            )
        ALLOCATION.complete(self, self._renew_parameters, self._allocate_child)
        # Ties that were made just now would be made again.
        for brick in all_bricks(self):
            if brick.parameters is not kept.get(brick):
                brick._is_tied = brick._is_loaded = False

    def _respects(self, child: Any) -> bool:
        """Whether ``child`` keeps the parameters and the schemes that it has."""
        return not any(getattr(x, "_overrules", False) for x in (child, *lineage(self)))

    def _allocate_child(self, child: Any) -> None:
        is_kept = child.allocated and self._respects(child)
        with keeping_parameters(child, self) if is_kept else nullcontext():
            child.allocate()

    def _renew_parameters(self) -> None:
        # Norms of old parameters would drag those into every graph.
        del self.auxiliary_variables[self._allocated_auxiliaries]
        self.parameters = self._brought = ()
        first = len(self.auxiliary_variables)
        self._allocate()
        self._allocated_zeros = list(filter(holds_zeros, self.parameters))
        self._allocated_checksums = checksums(self)
        self._allocated_auxiliaries = slice(first, len(self.auxiliary_variables))

    def initialize(self) -> None:
        """Fill the parameters of the children, then of this brick. Allocates if need be.

        The first call spares the values that a child had before this brick was allocated, such as
        trained ones. A later call draws them all anew.
        """
        INITIALIZATION.check(self, self.initialization_args)
        INITIALIZATION.complete(self, self._initialize, initialize_the_rest)
        ledger.note_initialized(self)

    def push_allocation_config(self) -> None:
        """Hand sizes down to all bricks below now, so that one can be changed before `allocate`."""
        ALLOCATION.hand_down(self, self._push_allocation_config)

    def push_initialization_config(self) -> None:
        """Hand the generator and the schemes down to all bricks below now.

        What you give to one of them afterwards is not replaced by `initialize`.
        """
        INITIALIZATION.hand_down(self, self._push_initialization_config)

    def _allocate(self) -> None:
        """Create this brick's parameters, and append them to ``parameters``."""

    def _before_applying(self) -> None:
        """Called at the start of each application, once the brick is allocated."""

    def _initialize(self) -> None:
        """Fill this brick's parameters."""

    def _push_allocation_config(self) -> None:
        """Give the children what they need to allocate, such as their dimensions."""

    def _push_initialization_config(self) -> None:
        """Give the children what they need to initialize."""

    def from_pytorch(self, module: PyTorchModule) -> None:
        """Say how PyTorch stores this brick's own parameters, for ``load_pytorch``.

        Parents come before their children. A parameter of which nothing is said takes the entry
        of its own name, as it is.

        Args:
            module: The entries at this brick's path.
        """

    def get_dim(self, name: str) -> Any:
        """Return the size of the input or output ``name``."""
        raise ValueError(f"{path_of(self)} does not know the dimension of {name!r}.")

    def get_dims(self, names: Iterable[str]) -> list[Any]:
        """Return `get_dim` of each name."""
        return [self.get_dim(name) for name in names]

    def get_unique_path(self) -> list[BrickAnnotation]:
        """Return the bricks from the top down to this one."""
        return lineage(self)

    def get_hierarchical_name(self, parameter: Variable, delimiter: str = BRICK_DELIMITER) -> str:
        """Return the key of ``parameter`` in parameter dictionaries: ``/mlp/linear_0.W``."""
        return Location(locate(self).bricks, str(parameter.name)).spell(delimiter, ".")


def own_parameters_in(expression: Variable, brick: Brick) -> list[Variable]:
    """Return what ``brick`` has to store for ``expression``, in the order of its parameters."""
    if is_shared_variable(expression):
        owners = bricks_of(expression)
        return [expression] if brick in owners or not owners else []
    own = [x for x in variables_of([expression]) if is_shared_variable(x) and brick in bricks_of(x)]
    listed = [x for x in brick.parameters if x in own]
    return listed + [x for x in own if x not in listed]
