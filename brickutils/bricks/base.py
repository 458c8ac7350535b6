"""The base of all bricks: its place in the hierarchy, and its life cycle."""

from abc import ABC
from collections.abc import Iterable, Sequence
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.bricks.laziness import NoneAllocation, NoneInitialization
from brickutils.graph.annotations import BrickAnnotation, add_annotation, annotations_of
from brickutils.graph.paths import lineage, locate, path_of
from brickutils.graph.roles import PARAMETER, add_role
from brickutils.util.calls import repr_attrs
from brickutils.util.collections import AnnotatingList
from brickutils.util.patterns import Location

BRICK_DELIMITER = "/"


class _BrickList(AnnotatingList):
    def __init__(self, brick: "Brick", *args: Any, **kwargs: Any) -> None:
        self.brick = brick
        super().__init__(*args, **kwargs)


class Parameters(_BrickList):
    """A brick's parameters. What enters gains the role `PARAMETER`, and the brick's annotation."""

    def _setitem(self, key: int, value: Any) -> None:
        if isinstance(value, Variable):
            add_role(value, PARAMETER)
            if self.brick not in annotations_of(value):
                add_annotation(value, self.brick)


class Children(_BrickList):
    """A brick's children, whose ``parents`` follow what enters and leaves."""

    def _setitem(self, key: int, value: Any) -> None:
        if not isinstance(value, Brick):
            raise TypeError(f"A child of {self.brick.name!r} must be a brick; got {value!r}.")
        if self.brick not in value.parents:
            value.parents.append(self.brick)

    def _delitem(self, key: int) -> None:
        if self.count(self[key]) == 1:
            self[key].parents.remove(self.brick)


class Brick(BrickAnnotation, ABC):
    """A named piece of a model, with parameters, children and applications.

    A brick is configured, then allocated, which creates its parameters, then initialized, which
    fills them. Subclasses take part through four hooks: ``_push_allocation_config`` and
    ``_push_initialization_config`` configure the children, and ``_allocate`` and ``_initialize``
    see to the brick's own parameters.

    Args:
        name: The brick's part of its path. By default, the class name in lower case.
        children: The bricks that this one configures and applies.
    """

    allocation_args: Sequence[str] = ()
    initialization_args: Sequence[str] = ()
    _allocated_auxiliaries = slice(0)
    _children: Children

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

    def __repr__(self) -> str:
        return repr_attrs(self, "name")

    @property
    def parameters(self) -> Any:
        """The brick's own parameters, without those of its children."""
        return self._parameters

    @parameters.setter
    def parameters(self, value: Iterable[Variable]) -> None:
        self._parameters = Parameters(self, value)

    @property
    def children(self) -> Any:
        """The bricks directly below this one."""
        return self._children

    @children.setter
    def children(self, value: Iterable["Brick"]) -> None:
        vars(self).setdefault("_children", Children(self))[:] = value

    def allocate(self) -> None:
        """Create the parameters of the children, then of this brick, in place of any old ones."""
        self._check_lazy(self.allocation_args, NoneAllocation, "allocated")
        if not self.allocation_config_pushed:
            self.push_allocation_config()
        for child in self.children:
            child.allocate()
        # Norms of old parameters would drag those into every graph.
        del self.auxiliary_variables[self._allocated_auxiliaries]
        self.parameters = ()
        first = len(self.auxiliary_variables)
        self._allocate()
        self._allocated_auxiliaries = slice(first, len(self.auxiliary_variables))
        self.allocated = True

    def initialize(self) -> None:
        """Fill the parameters of the children, then of this brick. Allocates if need be."""
        self._check_lazy(self.initialization_args, NoneInitialization, "initialized")
        if not self.allocated:
            self.allocate()
        if not self.initialization_config_pushed:
            self.push_initialization_config()
        for child in self.children:
            child.initialize()
        self._initialize()
        self.initialized = True

    def push_allocation_config(self) -> None:
        """Configure all descendants for allocation now, so that it can be overridden after."""
        self._push_allocation_config()
        # Set before the children's turn, as their hooks may ask this brick for its sizes.
        self.allocation_config_pushed = True
        try:
            for child in self.children:
                child.push_allocation_config()
        except Exception:
            self.allocation_config_pushed = False
            raise

    def push_initialization_config(self) -> None:
        """Configure all descendants for initialization now, so that it can be overridden after."""
        self._push_initialization_config()
        for child in self.children:
            child.push_initialization_config()
        self.initialization_config_pushed = True

    def _allocate(self) -> None:
        """Create this brick's parameters, and append them to ``parameters``."""

    def _initialize(self) -> None:
        """Fill this brick's parameters."""

    def _push_allocation_config(self) -> None:
        """Give the children what they need to allocate, such as their dimensions."""

    def _push_initialization_config(self) -> None:
        """Give the children what they need to initialize."""

    def get_dim(self, name: str) -> Any:
        """Return the size of the input or output ``name``."""
        raise ValueError(f"{path_of(self)} does not know the dimension of {name!r}.")

    def get_dims(self, names: Iterable[str]) -> list[Any]:
        """Return `get_dim` of each name."""
        return [self.get_dim(name) for name in names]

    def get_unique_path(self) -> list[Any]:
        """Return the bricks from the top down to this one."""
        return lineage(self)

    def get_hierarchical_name(self, parameter: Variable, delimiter: str = BRICK_DELIMITER) -> str:
        """Return the key of ``parameter`` in parameter dictionaries: ``/mlp/linear_0.W``."""
        return Location(locate(self).bricks, str(parameter.name)).spell(delimiter, ".")

    def _check_lazy(self, names: Sequence[str], marker: Any, stage: str) -> None:
        if unset := [name for name in dict.fromkeys(names) if getattr(self, name, None) is marker]:
            raise ValueError(
                f"{path_of(self)} cannot be {stage} without {', '.join(unset)}. "
                "Pass each to the constructor, or set the attribute of that name."
            )
