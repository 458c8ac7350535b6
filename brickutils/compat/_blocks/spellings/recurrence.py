"""The older spellings of recurrent bricks: a state at a time, and a GRU's gates apart."""

import functools
from inspect import getmembers_static, signature
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks import BaseRecurrent, GatedRecurrent, application
from brickutils.bricks._core.applications import Application, BoundApplication
from brickutils.compat._patching import Method
from brickutils.engine._types import Size

_GATES = "update_inputs", "reset_inputs"


def _state_names(brick: Any) -> list[str]:
    """Return the states of ``apply``, or where that has none, those of the other applications."""
    if hasattr(getattr(brick, "apply", None), "states"):
        return brick.apply.states
    members = getmembers_static(type(brick), lambda x: isinstance(x, Application))
    states = (getattr(getattr(brick, name), "states", ()) for name, _ in members)
    return list(dict.fromkeys(name for names in states for name in names))


def _initial_state(
    self: BaseRecurrent, state_name: str, batch_size: Size, *args: Any, **kwargs: Any
) -> Variable:
    # Those that were made from `initial_state` would come back here.
    found = (vars(owner).get("initial_states") for owner in type(self).__mro__)
    of_all = next(x for x in found if x and not getattr(x, "asks_for_each", False))
    states = of_all(self, batch_size, *args, as_list=True, **kwargs)
    return dict(zip(_state_names(self), states, strict=False))[state_name]


def ask_for_each_state(cls: Any) -> None:
    """If ``cls`` defines the method ``initial_state``, give it ``initial_states`` from that."""
    own = vars(cls).get("initial_state")
    if "initial_states" in vars(cls) or not callable(own) or len(signature(own).parameters) < 3:
        return

    def initial_states(self: Any, batch_size: Size, *args: Any, **kwargs: Any) -> list[Variable]:
        # The class's own, as an instance may hold a parameter under that name.
        of_one = type(self).initial_state
        return [of_one(self, name, batch_size, *args, **kwargs) for name in _state_names(self)]

    cls.initial_states = application(initial_states, asks_for_each=True)
    cls.initial_states.__set_name__(cls, "initial_states")
    cls.initial_states.property("outputs")(_state_names)


def _with_gates_apart(native: Method) -> Method:
    @functools.wraps(native)
    def apply(
        brick: GatedRecurrent,
        application: BoundApplication,
        application_call: object,
        *args: Any,
        **kwargs: Any,
    ) -> object:
        # A brick of an early date declares them apart, and then its loop needs them so.
        is_apart = _GATES[0] in application.sequences
        if is_apart and "gate_inputs" not in kwargs:
            names = "inputs", *_GATES, "states", "mask"
            args, kwargs = (), dict(**dict(zip(names[: len(args)], args, strict=True)), **kwargs)
        if is_apart and kwargs.get("iterate", True):
            if (both := kwargs.pop("gate_inputs", None)) is not None:
                halves = both[..., : brick.dim], both[..., brick.dim :]
                kwargs.update(zip(_GATES, halves, strict=True))
        elif kwargs.keys() >= {*_GATES} and "gate_inputs" not in kwargs:
            kwargs["gate_inputs"] = pt.concatenate([kwargs.pop(x) for x in _GATES], axis=-1)
        return native(brick, application, application_call, *args, **kwargs)

    return apply


def adapt() -> None:
    BaseRecurrent.initial_state = _initial_state  # type: ignore[attr-defined]
    BaseRecurrent.initial_states.property("outputs")(_state_names)
    GatedRecurrent.apply.__wrapped__ = _with_gates_apart(GatedRecurrent.apply.__wrapped__)
