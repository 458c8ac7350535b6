"""The one place where graphs become functions."""

import copyreg
import threading
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.executor import Function
from pytensor.compile.io import In, Out, SymbolicInput
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from brickutils._util.collections import pack, pairs
from brickutils._util.config import config
from brickutils.engine._backends.base import Backend, before_call, compiler_for
from brickutils.engine._backends.registry import backend_named
from brickutils.engine._loops.logarithms import logs_after_loops
from brickutils.engine._ops.logarithms import without_bypassing
from brickutils.engine._progress import showing
from brickutils.engine._random import generator_updates
from brickutils.engine._storing import stored_values
from brickutils.engine._traversal import clone_with, room_to_recurse, variables_of
from brickutils.engine._types import UpdatePairs, Updates, Variables

# Those who can say in which brick a function failed, given it and its inputs' values. The layers
# that know about bricks lie above this one, and add themselves.
explainers: list[Callable[[Any, dict[Variable, Any]], str | None]] = []
# NumPy would warn of each NaN and overflow, where a kernel does not.
_quiet_call = np.errstate(all="ignore")(Function.__call__)


class SourcedFunction(Function):
    """A compiled function that remembers the annotated graph, to explain a failure by it."""

    # If the outputs were given as a dictionary, its keys.
    result_keys: list[Any] | None = None
    # The name and the value of each input that has a ``default``, by its position.
    defaults: Mapping[int, tuple[str | None, Any]] = {}

    def __init__(self, compiled: Function, inputs: Variables, outputs: Variables) -> None:
        for name in Function.__slots__:
            if hasattr(compiled, name):
                setattr(self, name, getattr(compiled, name))
        self.source_inputs, self.source_outputs = inputs, outputs
        # The inputs and the results of a call lie in storage that is the function's own.
        self._in_use = threading.RLock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for position, (name, value) in self.defaults.items():
            if position == len(args) and name not in kwargs:
                args = (*args, value)
            elif position > len(args) and name is not None:
                kwargs.setdefault(name, value)
        try:
            with self._in_use:
                for prepare in before_call:
                    prepare(self)
                results = _quiet_call(self, *args, **kwargs)
        except (ValueError, TypeError, IndexError, AssertionError) as error:
            values = dict(zip(self.source_inputs, args, strict=False))
            values.update({x: kwargs[x.name] for x in self.source_inputs if x.name in kwargs})
            if found := list(filter(None, (explain(self, values) for explain in explainers))):
                # To declare an axis broadcastable, as PyTensor advises, would hide the mistake.
                is_needless = str(error) in found[0] or "specify_broadcastable" in str(error)
                own = [] if is_needless else [f"PyTensor's own message: {error}"]
                error.args = ("\n\n".join([*found, *own]),)
            raise
        keys = self.result_keys
        return results if keys is None else dict(zip(keys, results, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        reduce: Any = copyreg.dispatch_table[Function]
        with self._in_use:
            rebuild, arguments = reduce(self)
        sources = self.source_inputs, self.source_outputs
        state = {"result_keys": self.result_keys, "defaults": self.defaults}
        return _rebuilt, (rebuild, arguments, *sources), state


def _rebuilt(
    rebuild: Callable[..., Function], arguments: tuple, *sources: Variables
) -> SourcedFunction:
    with compiler_for(arguments[0].mode):
        return SourcedFunction(rebuild(*arguments), *sources)


def function(
    inputs: Iterable[Variable | In],
    outputs: Any = None,
    mode: Mode | str | None = None,
    updates: Updates | None = None,
    givens: Updates | None = None,
    no_default_updates: bool | Iterable[Variable] = False,
    *,
    backend: str | None = None,
    **kwargs: Any,
) -> SourcedFunction:
    """Compile a graph into a Python function from arrays to arrays.

    Each call of the result advances the random generators that it draws from, and any
    `KeyValueCache` that it uses.

    Args:
        inputs: A list of the variables whose values a call takes, in that order. Shared variables
            are not listed.
        outputs: What to compute: a variable, a list or a dictionary, whose values come back in the
            same form. With ``None``, a call only applies the updates.
        mode: A mode of PyTensor, which then compiles in place of the back end.
        updates: A mapping or pairs from shared variables to the values that they get after each
            call.
        givens: A mapping or pairs from variables of the graph to what is computed in their place.
        no_default_updates: ``True`` holds all generators and caches still. A list holds those in
            it.
        backend: ``"numba"``, ``"numpy"`` or ``"jax"``. ``None`` means ``config.backend``.
        **kwargs: Options of ``pytensor.function``, such as ``on_unused_input``.

    >>> import pytensor.tensor as pt
    >>> x = pt.vector("x")
    >>> function([x], 2 * x)([1.0, 2.0])
    array([2., 4.])
    """
    if isinstance(inputs, Variable):
        raise TypeError(f"The inputs must be a list, even of one: [{inputs}].")
    inputs = list(inputs)
    keys = list(outputs) if isinstance(outputs, Mapping) else None
    outputs = outputs if keys is None else list(outputs.values())
    updates, givens = pairs(updates), pairs(givens)
    results = [] if outputs is None else _variables(pack(outputs))
    results += [value for _, value in (*updates, *givens)]
    results = [result for result in results if isinstance(result, Variable)]
    supplied = _variables([*inputs, *dict(givens)])
    updates += _implied_updates(results, supplied, dict(updates), no_default_updates)
    chosen = None if mode else backend_named(backend or config.backend)
    mode = chosen.mode() if chosen else mode
    with compiler_for(mode), room_to_recurse(results), showing((chosen or Backend).notice):
        replaced = [*givens, *_logarithms(results, supplied, givens)]
        compiled = pytensor.function(inputs, outputs, mode, updates, replaced, **kwargs)
    sources = clone_with(results, {x: new for x, new in givens if isinstance(new, Variable)})
    sourced = SourcedFunction(compiled, _variables(inputs), sources[: len(sources) - len(givens)])
    sourced.result_keys = keys
    sourced.defaults = {
        position: (x.name, x.default)
        for position, x in enumerate(inputs)
        if getattr(x, "default", None) is not None
    }
    return sourced


def _logarithms(results: Variables, supplied: Variables, givens: UpdatePairs) -> UpdatePairs:
    """Return what is to stand for some logarithms, earliest first, as PyTensor needs givens."""
    # What a given value is made of cannot be replaced any more.
    taken = variables_of(x for _, x in givens if isinstance(x, Variable))
    found = dict(without_bypassing(results, supplied))
    found |= logs_after_loops(results, {*supplied, *taken})
    return [(x, found[x]) for x in (variables_of(results) if found else ()) if x in found]


def _variables(items: Iterable[Variable | In | Out]) -> Variables:
    return [x.variable if isinstance(x, SymbolicInput | Out) else x for x in items]


def _implied_updates(
    results: Variables,
    supplied: Variables,
    given: Container[Variable],
    held: bool | Iterable[Variable],
) -> UpdatePairs:
    """Return each ``default_update``, advance and stored value, but for what is ``held``."""
    still = set() if held is True else set(held or ())
    defaults: dict[Variable, Variable] = {}
    reached = results
    while found := [
        x
        for x in ancestors(reached, supplied)
        if getattr(x, "default_update", None) is not None
        and not (x in given or x in defaults or x in supplied)
    ]:
        # Told of no update, PyTensor would apply the default one.
        defaults.update({x: x if held is True or x in still else x.default_update for x in found})
        reached = list(defaults.values())
    advances = {} if held is True else generator_updates([*results, *defaults.values()], supplied)
    advances = {x: new for x, new in advances.items() if x not in given and x not in still}
    stored = {} if held is True else stored_values(ancestors(results, supplied), still)
    stored = {x: new for x, new in stored.items() if x not in given and x not in supplied}
    return list({**advances, **defaults, **stored}.items())
