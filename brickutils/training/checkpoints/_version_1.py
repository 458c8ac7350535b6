"""Going on from a checkpoint of format 1.

That held state by position and by private names, and did not say what the script had given. So
what it holds is put back as it is, and nothing is compared.
"""

import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from brickutils._state.kinds import declares_state, is_users
from brickutils._util.patterns import numbered
from brickutils._util.stack import warn
from brickutils._util.state import GENERATORS, State, UnsavableStateError, restore_generator
from brickutils.algorithms._buffers import FOR_PARAMETER, RULE
from brickutils.data._streams.cursor import skipped
from brickutils.data._streams.iterator import DataIterator
from brickutils.data._streams.parts import describe, state_of
from brickutils.data._streams.protocol import Stream
from brickutils.data._streams.state import Resumable, mismatch
from brickutils.data.transformers import MultiProcessing, SortMapping
from brickutils.training._loop.extension import with_subextensions
from brickutils.training._monitoring.monitors import StepMonitor
from brickutils.training._tracking.position import Position, Reader
from brickutils.training._values import Assignment
from brickutils.training.checkpoints._going_on import Continuation

_RENAMED = {
    "_fresh_state": "is_fresh",
    "_ended": "is_over",
    "_batch": "batch",
    "_position": "position",
}
_MAX_SETTING_ENTRIES = 100_000


class FirstContinuation(Continuation):
    def apply(self) -> None:
        saved = self.state["algorithm"]
        of_globals = {name: saved[name] for name in ("numpy.random", "random")}
        self.state = {**self.state, "algorithm": {**saved, "changes": [], "globals": of_globals}}
        owns = self.state["extensions"]
        self.state["extensions"] = {key: {"own": own, "changes": []} for key, own in owns.items()}
        if unfinished := self.state.get("unfinished"):
            named = filter(None, map(self.extensions.get, unfinished["extensions"]))
            waiting = with_subextensions(named)
            self.state["unfinished"] = {
                **unfinished,
                "batch": next(iter(unfinished["arguments"]), {}),
                "extensions": [key for key, x in self.extensions.items() if x in waiting],
                "is_counted": False,
            }
        super().apply()

    def _matched_variables(self) -> Any:
        inventory = self.baseline.inventory
        rest = [
            x
            for x in inventory.others.values()
            if x in inventory.in_the_step and x.name != "largest_batch"
            if x in inventory.updated or np.size(x.get_value(borrow=True)) <= _MAX_SETTING_ENTRIES
        ]
        variables = dict(zip(numbered([inventory.name_of(x) for x in rest]), rest, strict=True))
        saved = self.state["algorithm"]["variables"]
        # A buffer that does not say whose it is went by its name alone.
        by_name = [x for key, x in variables.items() if key not in saved and RULE.is_on(x)]
        variables = {key: x for key, x in variables.items() if x not in by_name}
        variables |= zip(numbered([x.name or "unnamed" for x in by_name]), by_name, strict=True)
        free = [key for key, x in variables.items() if not FOR_PARAMETER.is_on(x)]
        found: Any = Assignment.match(variables, saved, "the checkpoint", free)
        needed = [inventory.name_of(variables[key]) for key in (*found.misfits, *found.missing)]
        self._refuse_unfit([key for key in needed if key.partition(" of ")[2] not in self.skipped])
        found.given = {}
        return found

    def _matched_extensions(self) -> dict[str, Any]:
        saved = self.state["extensions"]
        if lost := [key for key, x in saved.items() if x["own"] and key not in self.extensions]:
            warn(f"The checkpoint has the state of {', '.join(lost)}, which this loop lacks.")
        return {key: x for key, x in self.extensions.items() if key in saved}

    def _load_position(self) -> Iterator[Any] | None:
        return _load_position(self.loop.position, self.loop.data_stream, self.state["data"])

    def _restore_owner(self, owner: Any, saved: State, key: str) -> None:
        own = dict(saved["own"])
        if own.keys() >= {"iteration", "epoch"} and hasattr(owner, "last_best_iter"):
            own |= {"last_best_iter": own["iteration"], "last_best_epoch": own["epoch"]}
        if isinstance(owner, Reader) and "data" in own:
            data = own.pop("data")
            if data["stream"] == describe(owner.data_stream):
                _load_position(owner.position, owner.data_stream, data)
                owner.position.visit(None, is_rare=True)
        super()._restore_owner(owner, {**saved, "own": own}, key)
        if isinstance(owner, StepMonitor):
            for quantity in owner._quantities.quantities:
                vars(quantity).update(own.get("quantities", {}).get(str(quantity.name), {}))


def _load_position(position: Position, stream: Stream, state: State) -> Iterator[Any] | None:
    if (ours := describe(stream)) != state["stream"]:
        raise UnsavableStateError(
            f"it was saved while reading {state['stream']}, and this loop reads {ours}"
        )
    iterator: Any = None
    if "at_rest" in state:
        _load(stream, state["at_rest"])
    elif "iterator" in state:
        _load(iterator := stream.get_epoch_iterator(as_dict=True), state["iterator"])
    else:
        for limit in ([None] * (state["epochs"] - 1) + [state["batches"]])[: state["epochs"]]:
            iterator = stream.get_epoch_iterator(as_dict=True)
            if (limit or 0) > sum(1 for _ in itertools.islice(iterator, limit)):
                raise UnsavableStateError(
                    f"it was saved after {limit} batches of an epoch that now has fewer"
                )
    position.go_on_from(state["epochs"], state["batches"] if state["epochs"] else None, iterator)
    return iterator


def _load(part: Any, state: State) -> None:
    """Do what the ``load_state_dict`` of ``part`` did."""
    if isinstance(part, GENERATORS):
        restore_generator(part, state)
    elif hasattr(part, "_rest") and part._rest is not None:
        # The first epoch of `prob.optimize`.
        _load(part._rest, state)
        part._first = None
    elif isinstance(part, DataIterator):
        _load_iterator(part, state)
    elif isinstance(part, MultiProcessing):
        _load_worker(part, state)
    elif isinstance(part, Resumable | SortMapping) and not declares_state(part):
        _load_stream_part(part, dict(state))
    else:
        # What a user's method hands on to ours is of format 1 too, so that is loaded here.
        if isinstance(part, Resumable) and _is_ours_too(state):
            _load_stream_part(part, dict(state))
            state = {**state, **_of_our_base(part)}
        part.load_state_dict(state)


def _is_ours_too(state: State) -> bool:
    return any(isinstance(x, dict) and x.keys() in ({"value"}, {"parts"}) for x in state.values())


def _of_our_base(part: Resumable) -> State:
    """Return the present state of ``part``, as our own class gives it."""
    base: Any = next(x for x in type(part).__mro__ if not is_users(x) and issubclass(x, Resumable))
    return base.state_dict(part)


def _load_iterator(iterator: DataIterator, state: State) -> None:
    if (requests := iterator.request_iterator) is not None:
        _load(requests.scheme, state["requests"]["scheme"])
        requests._before, requests._made = state_of(requests.scheme), state["requests"]["made"]
        requests._iterator = skipped(requests.scheme.get_request_iterator(), requests._made)
    _load(iterator.data_stream, state["stream"])


def _load_worker(stream: MultiProcessing, state: State) -> None:
    position = copy.deepcopy(state["position"])
    own = state_of(stream.data_stream)
    _load(stream.data_stream, position["start"]["stream"])
    position["start"]["stream"] = state_of(stream.data_stream)
    stream.data_stream.load_state_dict(own)
    stream.load_state_dict({**state_of(stream), "position": position})


def _load_stream_part(part: Any, state: State) -> None:
    if "data_stream" in state:
        part.child_epoch_iterator = None
        _load(part.data_stream, state.pop("data_stream"))
    if "child_epoch_iterator" in state:
        part.child_epoch_iterator = part.data_stream.get_epoch_iterator()
        _load(part.child_epoch_iterator, state.pop("child_epoch_iterator"))
    if "child_epoch_iterators" in state:
        part.child_epoch_iterators = [stream.get_epoch_iterator() for stream in part.data_streams]
    for name in {"data_streams", "child_epoch_iterators"} & state.keys():
        for inner, saved in zip(getattr(part, name), state.pop(name), strict=True):
            _load(inner, saved)
    has_data_state, data_state = "data_state" in state, state.pop("data_state", None)
    if data_state is not None and part.data_state is None:
        part.data_state = part.dataset.open()
    _load_attributes(part, state)
    if data_state is not None and hasattr(type(part.data_state), "load_state_dict"):
        part.data_state.load_state_dict(data_state)
    elif has_data_state:
        part.data_state = data_state


def _load_attributes(part: object, state: State) -> None:
    for name, saved in state.items():
        if not isinstance(saved, dict) or not saved.keys() & {"value", "parts"}:
            continue
        if "value" in saved:
            is_ours = _RENAMED.get(name) in getattr(part, "state_attributes", ())
            setattr(part, _RENAMED[name] if is_ours else name, copy.deepcopy(saved["value"]))
            continue
        inner = _parts(getattr(part, name, None))
        if len(inner) != len(saved["parts"]):
            raise mismatch(part)
        for each, own in zip(inner, saved["parts"], strict=True):
            each.update(own) if isinstance(each, dict) else _load(each, own)


def _parts(value: Any) -> list[Any]:
    """Return the generators and objects that an attribute consisted of; a dict for its counters."""
    if isinstance(value, (*GENERATORS, SortMapping)) or hasattr(type(value), "load_state_dict"):
        return [value]
    if isinstance(value, list | tuple):
        return list(value)
    owner = getattr(value, "__self__", value)
    is_other = isinstance(owner, (type, FunctionType, ModuleType, *GENERATORS))
    is_object = hasattr(owner, "__dict__") and not is_other
    return [*_generators_of(value), *([vars(owner)] if is_object else [])]


def _generators_of(function: Callable[..., Any]) -> list[Any]:
    """Return the generators that ``function`` holds or names directly, in a fixed order."""
    held: list[Any]
    if isinstance(function, functools.partial):
        held = [*_generators_of(function.func), *function.args, *function.keywords.values()]
    elif inspect.isfunction(function):
        held = [*_named_by(function), *(function.__defaults__ or ())]
        # Such as the ``self`` of ``lambda batch: self.rng.permutation(batch)``.
        owners = [x for x in held if not (inspect.ismodule(x) or inspect.isclass(x))]
        names = _names_in(function.__code__)
        held += [getattr(owner, "__dict__", {}).get(name) for owner in owners for name in names]
    else:
        owner = getattr(function, "__self__", function)
        held = [owner, *getattr(owner, "__dict__", {}).values()]
    return [value for value in held if isinstance(value, GENERATORS)]


def _named_by(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents
    yield from map(function.__globals__.get, _names_in(function.__code__))


def _names_in(code: CodeType) -> list[str]:
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return list(dict.fromkeys([*code.co_names, *(x for inner in nested for x in _names_in(inner))]))
