"""The record of what is known about a variable. Each layer declares its own fields of it.

The record is the variable's ``tag``, where Blocks' scripts read ``tag.roles``, and which PyTensor
copies when it clones a variable. No other module reads or writes a tag.
"""

import enum
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from pytensor.graph.basic import Variable

from brickutils.engine._traversal import CloneImage, Image

T = TypeVar("T")


class Follows(enum.Enum):
    """What becomes of a field when its variable is built again, on other inputs."""

    KEPT = "The value holds for the new variable as it is."
    MOVED = "The value points into the graph, and is pointed at the new graph."
    RENEWED = "Surgery works out the new value itself."
    DROPPED = "The value says nothing of the new variable."


KEPT, MOVED, RENEWED, DROPPED = Follows
_FIELDS: dict[str, "Field[Any]"] = {}
# For each field that a clone cannot keep: the variable that it was set on, and the value.
_BEARERS = "bearers"


class Field(Generic[T]):
    """One entry of the record.

    Args:
        name: The attribute of the tag.
        default: What a variable without the field gives. Never change it in place.
        surgery: How it follows ``ComputationGraph.replace``.
        cloning: How it follows PyTensor's ``clone_replace`` and its kin; see `catch_up`.
    """

    def __init__(self, name: str, default: T, *, surgery: Follows, cloning: Follows) -> None:
        if name in _FIELDS or name == _BEARERS:
            raise ValueError(f"The record already has a field {name!r}.")
        self.name, self.default, self.surgery, self.cloning = name, default, surgery, cloning
        _FIELDS[name] = self

    def of(self, variable: Variable) -> T:
        """Return the value for ``variable``."""
        return vars(variable.tag).get(self.name, self.default)

    def is_on(self, variable: Variable) -> bool:
        """Whether the field has been set on ``variable``."""
        return self.name in vars(variable.tag)

    def set(self, variable: Variable, value: T) -> None:
        """Give ``variable`` this value. A value that is replaced may be shared with clones."""
        record = vars(variable.tag)
        record[self.name] = value
        if self.cloning is not KEPT:
            record[_BEARERS] = {**record.get(_BEARERS, {}), self.name: (variable, value)}

    def pop(self, variable: Variable) -> T:
        """Take the field off ``variable``, and return what it held."""
        return vars(variable.tag).pop(self.name, self.default)

    def follow_clone(self, original: Variable, clone: Variable) -> None:
        """Replace the value that ``clone`` has been given with the record of ``original``."""
        self.pop(clone)


class Pointer(Field[T]):
    """A field that points into the graph: at one variable, unless a subclass says otherwise."""

    def __init__(self, name: str, default: T) -> None:
        super().__init__(name, default, surgery=MOVED, cloning=MOVED)

    def of(self, variable: Variable) -> T:
        if self.is_on(variable):
            catch_up([variable])
        return super().of(variable)

    def parts(self, value: T) -> list[Variable]:
        """Return the variables that ``value`` points at."""
        return [value]

    def moved(self, value: T, image: Image) -> T:
        """Return a new value that points at the ``image`` of each part."""
        return image(value)

    def follow_clone(self, original: Variable, clone: Variable) -> None:
        value = self.pop(clone)
        self.set(clone, self.moved(value, CloneImage(original, clone, self.parts(value))))


# PyTensor's own: the stacks of the calls that made the variable.
STACKS: Field[list[Any]] = Field("trace", [], surgery=KEPT, cloning=KEPT)


def copy_record(old: Variable, new: Variable) -> None:
    """Give ``new`` all that is known of ``old``, a script's own entries included."""
    catch_up([old])
    record = vars(new.tag)
    record.update(vars(old.tag))
    if _BEARERS in record:
        record[_BEARERS] = {name: (new, value) for name, (_, value) in record[_BEARERS].items()}


def pointed_at(variable: Variable) -> list[Variable]:
    """Return the variables that surgery has to take along for the fields of ``variable``."""
    return [x for field, value in _moving(variable) for x in field.parts(value)]


def move_record(variable: Variable, image: Image) -> None:
    """Point the fields of a ``variable`` that surgery has rebuilt at the new graph."""
    for field, value in list(_moving(variable)):
        field.set(variable, field.moved(value, image))


def catch_up(variables: Iterable[Variable]) -> None:
    """Have the fields of the clones among ``variables`` follow. PyTensor tells nobody of those."""
    for variable in variables:
        record = vars(variable.tag)
        for name, (bearer, value) in record.get(_BEARERS, {}).items():
            if bearer is not variable and record.get(name) is value and name in _FIELDS:
                _FIELDS[name].follow_clone(bearer, variable)


def _moving(variable: Variable) -> Iterator[tuple[Pointer[Any], Any]]:
    for name, value in vars(variable.tag).items():
        if isinstance(field := _FIELDS.get(name), Pointer) and value is not None:
            yield field, value
