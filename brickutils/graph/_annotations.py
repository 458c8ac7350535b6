"""Annotations: the objects that variables carry to say where they come from."""

import itertools
import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeVar

from pytensor.graph.basic import Variable

from brickutils._util.settings import Settings
from brickutils._util.stack import user_frame
from brickutils.engine._record import KEPT, RENEWED, Field
from brickutils.graph.roles import AUXILIARY, VariableRole, add_role

# A clone shares them, with their auxiliary variables, as it did in Blocks.
ANNOTATIONS: Field[list["Annotation"]] = Field("annotations", [], surgery=RENEWED, cloning=KEPT)
# The last part of the path, such as ``output``, where the variable's own name is longer.
SHORT_NAME: Field[str | None] = Field("name", None, surgery=KEPT, cloning=KEPT)
# From the time of day, so that new calls come after those of a graph that has been unpickled.
_serials = itertools.count(time.time_ns())
A = TypeVar("A")


class Annotation:
    """A note on some variables, which carries auxiliary variables and updates.

    A `ComputationGraph` that contains one of those variables includes both. Every brick is an
    annotation, and so is each call of one of its applications.
    """

    def __init__(self) -> None:
        self.auxiliary_variables: list[Variable] = []
        self.updates: dict[Variable, Variable] = OrderedDict()

    def add_auxiliary_variable(
        self,
        variable: Variable,
        roles: Iterable[VariableRole] | None = None,
        name: str | None = None,
    ) -> None:
        """Attach ``variable``, which gains this annotation, `AUXILIARY` and any other ``roles``."""
        add_annotation(variable, self)
        if name is not None:
            variable.name = name
            SHORT_NAME.set(variable, name)
        for role in (AUXILIARY, *(roles or ())):
            add_role(variable, role)
        self.auxiliary_variables.append(variable)


class TrainingState(Annotation):
    """An annotation on a cost, whose updates `GradientDescent` applies without being asked."""


class BrickAnnotation(Annotation):
    """What a graph knows of a brick: its name and its place in the hierarchy."""

    name: str
    parents: list["BrickAnnotation"]

    @property
    def children(self) -> Sequence["BrickAnnotation"]:
        return []


class Applied(Protocol):
    """What a graph knows of an application of one brick, such as ``mlp.apply``."""

    brick: BrickAnnotation

    def __getattr__(self, name: str) -> Any:
        """Return ``application``, ``name``, or what it declares, such as ``outputs``."""


class CallAnnotation(Annotation):
    """One call of a brick's application, and the annotation on its inputs and outputs.

    Attributes:
        application: What was called.
        caller: The call inside which this one was made, if any.
        metadata: Holds ``call_id``, and whatever the application puts there.
        serial: Greater for a later call. The copies that surgery makes of a call share it.
        source: The file and the line of the user's code that made the call.
        settings: Its arguments that are plain values, such as ``label_smoothing``, by name.
    """

    settings: Settings = {}

    def __init__(self, application: Applied, caller: "CallAnnotation | None") -> None:
        super().__init__()
        self.application, self.caller = application, caller
        self.metadata: dict[str, Any] = {}
        self.serial = next(_serials)
        frame, _ = user_frame()
        self.source = (frame.f_code.co_filename, frame.f_lineno)

    @property
    def brick(self) -> BrickAnnotation:
        return self.application.brick


def annotations_of(variable: Variable) -> list[Annotation]:
    """Return the annotations of ``variable``, oldest first."""
    return ANNOTATIONS.of(variable)


def add_annotation(var: Variable, annotation: Annotation) -> None:
    """Attach an annotation to a variable.

    Args:
        var: The variable, which is changed in place.
        annotation: An `Annotation`, such as a brick. A variable takes only one of each class.
    """
    if any(type(old) is type(annotation) for old in annotations_of(var)):
        raise ValueError(
            f"{var} already has an annotation of the class {type(annotation).__name__}. "
            "Annotate a copy of it, from .copy()."
        )
    ANNOTATIONS.set(var, [*annotations_of(var), annotation])


def get_annotation(var: Variable, cls: type[A]) -> A | None:
    """Return the first annotation of ``var`` that is a ``cls``, or ``None``."""
    return next((found for found in annotations_of(var) if isinstance(found, cls)), None)


def get_brick(var: Variable) -> BrickAnnotation | None:
    return next(iter(bricks_of(var)), None)


def get_application_call(var: Variable) -> CallAnnotation | None:
    return get_annotation(var, CallAnnotation)


def bricks_of(variable: Variable) -> list[BrickAnnotation]:
    """Return the bricks that annotate ``variable``, themselves or by a call, each once."""
    origins = (a.brick if isinstance(a, CallAnnotation) else a for a in annotations_of(variable))
    return list(dict.fromkeys(brick for brick in origins if isinstance(brick, BrickAnnotation)))


def annotated_by_a(klass: type | tuple[type, ...], variable: Variable) -> bool:
    """Whether a variable belongs to a brick, or bears an annotation, of a certain class.

    Args:
        klass: The class, such as `Linear`, or a tuple of classes.
        variable: Any variable. An input, output or parameter of a brick belongs to that brick.

    >>> import pytensor.tensor as pt
    >>> from brickutils.bricks import Linear, Tanh
    >>> output = Tanh().apply(pt.matrix("x"))
    >>> annotated_by_a(Tanh, output), annotated_by_a(Linear, output)
    (True, False)
    """
    annotations = annotations_of(variable)
    bricks = (getattr(annotation, "brick", annotation) for annotation in annotations)
    return any(isinstance(origin, klass) for origin in itertools.chain(annotations, bricks))
