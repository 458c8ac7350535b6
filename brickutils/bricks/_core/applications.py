"""Applications: the methods of a brick that build graphs, and annotate what goes in and out."""

import builtins
import functools
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, SupportsIndex

from pytensor.graph.basic import Variable

from brickutils._util.collections import pack, unpack
from brickutils._util.settings import plain_among
from brickutils.bricks._core.base import Brick
from brickutils.graph import _ledger as ledger
from brickutils.graph._annotations import (
    SHORT_NAME,
    BrickAnnotation,
    CallAnnotation,
    add_annotation,
    annotations_of,
)
from brickutils.graph._paths import all_bricks, path_of
from brickutils.graph.roles import INPUT, OUTPUT, VariableRole, add_role

# A method of a brick, without arguments.
Getter = Callable[[Any], Any]
_CONTENTS = "_contents_of_"
# The call that is building its graph right now.
_applying: ContextVar["ApplicationCall | None"] = ContextVar("applying", default=None)


def current_call() -> "ApplicationCall | None":
    """Return the innermost call that is building its graph."""
    return _applying.get()


class Application:
    """A method made by `application`. Read through a brick, it is a `BoundApplication`."""

    _place: tuple[type, str]

    def __init__(self, application_function: Callable[..., Any]) -> None:
        self.properties: dict[str, Getter] = {}
        self.delegate_function: Getter | None = None
        self.__doc__ = application_function.__doc__
        self.__name__ = application_function.__name__
        self.__wrapped__ = application_function
        self.__isabstractmethod__ = getattr(application_function, "__isabstractmethod__", False)

    def __set_name__(self, owner: type, name: str) -> None:
        self.brick = owner
        if "_place" in vars(self):
            return
        self._place, state = (owner, name), vars(self)

        def contents() -> dict[str, Any]:
            return state

        # A function, as each pickler stores that just as it does the class: by name, or in full.
        contents.__module__ = owner.__module__
        contents.__qualname__ = f"{owner.__qualname__}.{_CONTENTS}{name}"
        setattr(owner, _CONTENTS + name, contents)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # Filters compare applications by identity, so a pickle has to give the class's own back.
        if "_place" not in vars(self):
            return super().__reduce_ex__(protocol)
        owner, name = self._place
        return _application_at, (owner, name, getattr(owner, _CONTENTS + name))

    def __get__(self, brick: object, owner: type | None = None) -> Any:
        if brick is None:
            return self
        bound = BoundApplication(self, brick)
        # One object for each brick, so that attributes can be set on it.
        kept = vars(brick).setdefault("_bound_applications", {})
        return kept.setdefault(bound._home, bound)

    def __set__(self, brick: object, value: object) -> None:
        raise AttributeError(f"The application {self.name!r} cannot be assigned to.")

    def __call__(self, brick: object, *args: Any, **kwargs: Any) -> Any:
        return self.__get__(brick)(*args, **kwargs)

    @builtins.property
    def application_function(self) -> Callable[..., Any]:
        """The method as it was written."""
        return self.__wrapped__

    @builtins.property
    def name(self) -> str:
        return self.__name__

    @builtins.property
    def inputs(self) -> list[str]:
        """The names of the inputs, which must be arguments of the method."""
        return self._inputs

    @inputs.setter
    def inputs(self, names: list[str]) -> None:
        spec = inspect.getfullargspec(self.application_function)
        strays = [name for name in names if name not in (*spec.args, *spec.kwonlyargs)]
        if strays and not (spec.varargs or spec.varkw):
            raise ValueError(f"The inputs {strays} are not arguments of {self.name}.")
        self._inputs = names

    def property(self, name: str) -> Callable[[Getter], Getter]:
        """Return a decorator for a method that computes the attribute ``name`` for each brick."""
        if not isinstance(name, str):
            raise ValueError(f'Name the attribute, as in @{self.name}.property("outputs").')

        def register(getter: Getter) -> Getter:
            self.properties[name] = getter
            return getter

        return register

    def delegate(self, f: Getter) -> Getter:
        """Decorate a method that returns the application to ask for attributes this one lacks."""
        self.delegate_function = f
        return f

    def apply(self, bound_application: "BoundApplication", *args: Any, **kwargs: Any) -> Any:
        """Call the method on annotated copies of its inputs; return such copies of its outputs."""
        brick = bound_application.brick
        as_dict, as_list = kwargs.pop("as_dict", False), kwargs.pop("as_list", False)
        if as_dict and as_list:
            raise ValueError("Pass as_dict or as_list, not both.")
        call = ApplicationCall(bound_application)
        call.metadata["call_id"] = kwargs.pop("call_id", None)
        caller = call.caller.application.brick if call.caller else None
        if caller is not None and brick not in caller.children and brick not in all_bricks(caller):
            caller._on_applying_stranger(brick)
        if not brick.allocated:
            brick.allocate()
        brick._before_applying()
        if caller is None:
            is_cost = brick._is_cost or any(word in self.name for word in ("cost", "entropy"))
            ledger.note_applied(brick, [*args, *kwargs.values()], is_cost, call.source)

        def tagged(value: object, role: VariableRole, name: str) -> object:
            if not isinstance(value, Variable):
                return value
            return copy_and_tag(value, brick, call, role, self.name, name)

        spec = inspect.getfullargspec(self.application_function)
        given = {"application": bound_application, "application_call": call}
        names = [name for name in spec.args[1:] if name not in given]
        names = [*getattr(self.application_function, "argument_names", names)]
        names += [f"{spec.varargs}_{i}" for i in range(len(args) - len(names))]
        defaults = dict(zip(spec.args[::-1], (spec.defaults or ())[::-1], strict=False))
        passed = dict(zip(names, args, strict=False)) | kwargs
        call.settings = plain_among(defaults | (spec.kwonlydefaults or {}) | passed)
        inputs = [tagged(value, INPUT, name) for name, value in zip(names, args, strict=False)]
        kwargs = {name: tagged(value, INPUT, name) for name, value in kwargs.items()}
        for position, name in enumerate([*spec.args[1:], *spec.kwonlyargs]):
            if name in given and position <= len(inputs) and name in spec.args:
                inputs.insert(position, given[name])
            elif name in given:
                kwargs[name] = given[name]

        token = _applying.set(call)
        try:
            results = pack(self.application_function(brick, *inputs, **kwargs))
        except Exception as error:
            if not getattr(error, "__notes__", None):
                error.add_note(f"While applying {path_of(brick)}.")
            raise
        finally:
            _applying.reset(token)

        names = _output_names(bound_application, results, exactly=as_dict)
        outputs = [tagged(value, OUTPUT, name) for name, value in zip(names, results, strict=False)]
        if as_dict:
            return OrderedDict(zip(names, outputs, strict=True))
        return outputs if as_list else unpack(outputs)


def _application_at(owner: type, name: str, contents: Callable[[], dict[str, Any]]) -> Application:
    """Return a class's application; a new one if the class itself is being unpickled."""
    if name in vars(owner):
        return vars(owner)[name]
    made = Application.__new__(Application)
    # The same dictionary, which may still be filling up.
    made.__dict__ = contents()
    return made


class BoundApplication:
    """An application of one brick, such as ``mlp.apply``.

    An attribute such as ``outputs`` is looked for here, then among the application's properties
    and attributes, then on its delegate.
    """

    def __init__(self, application: Application, brick: Any) -> None:
        self.brick = brick
        # By class and attribute, since the function behind a decorator cannot be pickled.
        owners = type(brick).__mro__
        homes = ((x, name) for x in owners for name, own in vars(x).items() if own is application)
        self._home: tuple[type, str] | Application = next(homes, application)

    @property
    def application(self) -> Application:
        """The application as the class defines it."""
        return vars(self._home[0])[self._home[1]] if isinstance(self._home, tuple) else self._home

    @property
    def name(self) -> str:
        return self.application.name

    @property
    def __self__(self) -> Brick:
        return self.brick

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "application":
            raise AttributeError(name)
        application = self.application
        if name in application.properties:
            return application.properties[name](self.brick)
        if hasattr(application, name):
            return getattr(application, name)
        if application.delegate_function:
            return getattr(application.delegate_function(self.brick), name)
        raise AttributeError(f"{self!r} does not declare {name!r}.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.application.apply(self, *args, **kwargs)

    def __repr__(self) -> str:
        return f"<application {self.name} of {path_of(self.brick)}>"


class ApplicationCall(CallAnnotation):
    """What an application is given as ``application_call``.

    Attributes:
        inner_inputs: Of a call that loops, what its step took: sequences, states, then contexts.
        inner_outputs: What that step gave. Both are as written, and do not follow surgery.
    """

    inner_inputs: Sequence[Variable] = ()
    inner_outputs: Sequence[Variable] = ()
    application: BoundApplication
    caller: "ApplicationCall | None"

    def __init__(self, application: BoundApplication) -> None:
        super().__init__(application, _applying.get())

    def add_auxiliary_variable(
        self,
        variable: Variable,
        roles: Iterable[VariableRole] | None = None,
        name: str | None = None,
    ) -> None:
        """Attach ``variable`` to this call; ``name`` becomes the last part of its path."""
        if annotations_of(variable):
            variable = variable.copy(variable.name)
        if name is not None:
            variable.name = _full_name(self.brick, self.application.name, name)
            SHORT_NAME.set(variable, name)
        add_annotation(variable, self.brick)
        super().add_auxiliary_variable(variable, roles)


def application(*args: Any, **kwargs: Any) -> Any:
    """Make a brick's method an application, as ``@application`` or ``@application(outputs=...)``.

    An application allocates its brick if need be, and marks its inputs and outputs with the brick's
    path, so that they can be found in the graph. Each call also takes ``as_list=True`` or
    ``as_dict=True``, to get the outputs in a list or by name, and a ``call_id`` by which to find
    that call. A method with an argument named ``application`` or ``application_call`` is given that
    object.

    Args:
        *args: The method, where the decorator is used without parentheses.
        **kwargs: Attributes of the application. ``inputs`` and ``outputs`` are the names of its
            arguments and of its results, in order.

    >>> import pytensor.tensor as pt
    >>> from brickutils.bricks import Brick
    >>> class Double(Brick):
    ...     @application(inputs=["input_"], outputs=["output"])
    ...     def apply(self, input_):
    ...         return 2 * input_
    >>> Double().apply(pt.vector("x"))
    double_apply_output
    """
    if not args:
        return functools.partial(application, **kwargs)
    if len(args) > 1 or not callable(args[0]):
        raise ValueError("Give application its attributes by keyword, as in outputs=['output'].")
    made = Application(args[0])
    for name, value in kwargs.items():
        setattr(made, name, value)
    return made


def copy_and_tag(
    variable: Variable,
    brick: Brick,
    call: ApplicationCall,
    role: VariableRole,
    application_name: str,
    name: str,
) -> Variable:
    """Return a named copy of ``variable`` that bears ``brick``, ``call`` and ``role``."""
    copy = variable.copy()
    copy.name = _full_name(brick, application_name, name)
    SHORT_NAME.set(copy, name)
    add_annotation(copy, brick)
    add_annotation(copy, call)
    add_role(copy, role)
    return copy


def _full_name(brick: BrickAnnotation, application_name: str, name: str) -> str:
    return f"{brick.name}_{application_name}_{name}"


def _output_names(bound: BoundApplication, results: list[object], exactly: bool) -> list[str]:
    names = getattr(bound, "outputs", None)
    if names is None:
        return [f"output_{i}" for i in range(len(results))]
    surplus = any(isinstance(result, Variable) for result in results[len(names) :])
    if surplus or (exactly and len(results) < len(names)):
        raise ValueError(f"{bound!r} returned {len(results)} outputs, and declares {list(names)}.")
    return list(names) if exactly else [*names, *[""] * (len(results) - len(names))]
