"""Turning a method that computes one step into an application over whole sequences."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks._core.applications import (
    Application,
    ApplicationCall,
    BoundApplication,
    application,
)
from brickutils.bricks._core.base import Brick
from brickutils.bricks.initialization import NdarrayInitialization
from brickutils.engine import scan
from brickutils.engine._dtypes import floatx
from brickutils.engine._types import Size
from brickutils.graph._paths import path_of


class BaseRecurrent(Brick):
    """The base of recurrent bricks, whose ``apply`` is decorated with `recurrent`."""

    apply: BoundApplication

    @application
    def initial_states(self, batch_size: Size, *args: object, **kwargs: object) -> list[Variable]:
        """Return the states to start from where none are given: by default, zeros."""
        dims = self.get_dims(self.initial_states.outputs)
        return [pt.zeros((batch_size, dim) if dim else (batch_size,), floatx()) for dim in dims]

    @initial_states.property("outputs")
    def initial_states_outputs(self) -> list[str]:
        return self.apply.states


def recurrent(*args: Callable[..., object], **kwargs: Sequence[str]) -> Any:
    """Make a method that computes one step an application that loops over sequences.

    Sequences are (time, batch, ...). States that are not given come from the brick's
    ``initial_states``. Besides the method's own arguments, a call of the application takes these:

    * ``iterate=False`` computes a single step, on inputs without a time axis.
    * ``reverse=True`` goes from the last step to the first. Results come in the order computed.
    * ``return_initial_states=True`` puts the initial states before the others.
    * ``n_steps`` and ``batch_size`` are needed if there is no sequence.
    * ``scan_kwargs`` has further arguments for `brickutils.scan`, such as ``truncate_gradient``.

    Args:
        *args: The method, where the decorator is used without parentheses.
        **kwargs: Four lists of names. ``sequences`` are the arguments that give a slice at each
            step, ``contexts`` those that stay the same, ``outputs`` the results, and ``states``
            those outputs that are fed back as arguments.

    >>> from brickutils import function
    >>> class Total(BaseRecurrent):
    ...     @recurrent(sequences=["item"], states=["total"], contexts=[], outputs=["total"])
    ...     def apply(self, item, total):
    ...         return total + item
    ...
    ...     def get_dim(self, name):
    ...         return 0
    >>> x = pt.matrix("x")
    >>> function([x], Total().apply(x))([[1.0], [2.0], [3.0]]).tolist()
    [[1.0], [3.0], [6.0]]
    """
    if not args:
        return functools.partial(recurrent, **kwargs)
    (step,) = args
    spec = inspect.getfullargspec(step)
    names = [name for name in spec.args[1:] if name not in ("application", "application_call")]

    def over_time(
        brick: Brick,
        application: BoundApplication,
        application_call: ApplicationCall,
        *args: object,
        **kwargs: object,
    ) -> Variable | Sequence[Variable]:
        positional = names or _declared(application, "sequences", "states", "contexts")
        if len(args) > len(positional) or set(positional[: len(args)]) & set(kwargs):
            raise TypeError(f"{application!r} takes each of {positional} at most once.")
        kwargs.update(zip(positional, args, strict=False))
        if kwargs.pop("iterate", True):
            return _loop(application_call, kwargs)
        given = {"application": application, "application_call": application_call}
        return step(brick, **kwargs, **{name: given[name] for name in spec.args if name in given})

    functools.update_wrapper(over_time, step)
    over_time.argument_names = names  # type: ignore[attr-defined]
    return application(over_time, **kwargs)


def _declared(bound: BoundApplication, *kinds: str) -> list[str]:
    return [name for kind in kinds for name in getattr(bound, kind, ())]


def _loop(call: ApplicationCall, kwargs: dict[str, Any]) -> list[Variable]:
    bound = call.application
    reverse, with_initial = kwargs.pop("reverse", False), kwargs.pop("return_initial_states", False)
    n_steps, batch_size = kwargs.pop("n_steps", None), kwargs.pop("batch_size", None)
    scan_kwargs = kwargs.pop("scan_kwargs", None) or {}
    for name in _declared(bound, "sequences", "states", "contexts"):
        if kwargs.get(name) is None:
            kwargs.pop(name, None)
        elif not callable(kwargs[name]) and not isinstance(kwargs[name], NdarrayInitialization):
            kwargs[name] = pt.as_tensor_variable(kwargs[name])
    sequences = {name: kwargs[name] for name in _declared(bound, "sequences") if name in kwargs}
    if not sequences and n_steps is None:
        raise KeyError(f"{bound!r} was given no sequence, so it needs n_steps and batch_size.")
    batched = [sequence for sequence in sequences.values() if sequence.ndim > 1]
    states = _declared(bound, "states")
    is_sized = batched or batch_size is not None or all(name in kwargs for name in states)
    # Where the batch's size is known, a sequence may hold one number a step; a mask may not.
    if flat := [k for k, x in sequences.items() if x.ndim < 2 and ("mask" in k or not is_sized)]:
        raise ValueError(f"{bound!r} needs {', '.join(flat)} to have the axes (time, batch, ...).")
    if batched:
        batch_size = batched[0].shape[1]
    initial = _initial_states(bound, batch_size, kwargs)
    fed_back = [name for name in bound.outputs if name in initial]
    if lost := [name for name in initial if name not in fed_back]:
        raise ValueError(f"The states {lost} of {bound!r} must be among its outputs.")

    def one_step(*values: Variable) -> list[Variable]:
        changing = dict(zip([*sequences, *fed_back], values, strict=True))
        contexts = [kwargs.get(name) for name in _declared(bound, "contexts")]
        outputs = bound(iterate=False, as_list=True, **{**kwargs, **changing})
        call.inner_inputs = [*values, *(x for x in contexts if isinstance(x, Variable))]
        call.inner_outputs = outputs
        return outputs

    results, _ = scan(
        one_step,
        bound.brick._aligned_in_time(sequences) if sequences else [],
        [initial.get(name) for name in bound.outputs],
        n_steps=n_steps,
        go_backwards=reverse,
        name=f"{bound.brick.name}_{bound.name}_scan",
        return_list=True,
        **scan_kwargs,
    )
    for i, name in enumerate(bound.outputs):
        if with_initial and name in initial:
            results[i] = pt.concatenate([initial[name][None], results[i]])
    return results


def _initial_states(
    bound: BoundApplication, batch_size: Size | None, given: Mapping[str, Any]
) -> dict[str, Variable]:
    """Return each state's first value: as given, or else from the brick's ``initial_states``."""
    brick, names = bound.brick, _declared(bound, "states")
    states = {name: given[name] for name in names if name in given}
    if batch_size is None:
        known = [state for state in states.values() if isinstance(state, Variable)]
        if len(known) == len(names):
            return states
        if not known:
            raise KeyError(f"{bound!r} was given no sequence, so it needs batch_size.")
        batch_size = known[0].shape[0]
    if len(states) < len(names):
        states = {**brick.initial_states(batch_size, as_dict=True, **given), **states}
    for name in names:
        if name not in states:
            raise KeyError(f"{path_of(brick)} has no initial value for the state {name!r}.")
        if isinstance(state := states[name], NdarrayInitialization):
            row = state.generate(brick.rng, (1, brick.get_dim(name)))
            states[name] = pt.alloc(row, batch_size, row.shape[1])
        elif isinstance(state, Application | BoundApplication):
            states[name] = state(name, batch_size, **given)
    return {name: states[name] for name in names}
