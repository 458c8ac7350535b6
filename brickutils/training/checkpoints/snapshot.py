"""All that a main loop needs to go on, as plain data: taking it, and putting it back."""

import random
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils.data.shares import Share
from brickutils.engine.traversal import variables_of
from brickutils.engine.variables import is_generator
from brickutils.graph.computation import ComputationGraph
from brickutils.graph.paths import locate
from brickutils.graph.roles import PARAMETER, has_roles
from brickutils.training.extension import with_subextensions
from brickutils.training.main_loop import MainLoop, Unfinished
from brickutils.training.parts import parameters_of, updates_of
from brickutils.training.values import Assignment, keyed, persistent_variables, value_of
from brickutils.util.calls import warn
from brickutils.util.collections import dedup
from brickutils.util.patterns import numbered
from brickutils.util.state import State, generator_state, restore_generator

# A shared variable that training only reads is saved up to this size; a larger one is data.
_MAX_SETTING_ENTRIES = 100_000


class LoopVariables:
    """The shared variables of a loop by key, in three groups that a checkpoint keeps apart."""

    def __init__(self, loop: MainLoop) -> None:
        algorithm = loop.algorithm
        # A monitor saves its own accumulators, so that channels can be added to a resumed run.
        updates = [
            (target, value)
            for target, value in updates_of(algorithm)
            if not getattr(target.tag, "is_accumulator", False)
        ]
        targets = [target for target, _ in updates]
        trained = variables_of(value for _, value in updates if isinstance(value, Variable))
        model = getattr(loop, "model", None)
        modelled = model.variables if isinstance(model, ComputationGraph) else parameters_of(model)
        parameters = [x for x in _shared([*modelled, *trained]) if has_roles(x, [PARAMETER])]
        self.parameters = keyed(dedup([*parameters, *parameters_of(algorithm)]))
        self.persistent = persistent_variables([*modelled, *targets, *trained])
        taken, updated = {*self.parameters.values(), *self.persistent.values()}, set(targets)
        rest = [
            x
            for x in _shared([*targets, *trained])
            if x not in taken
            and (x in updated or np.size(x.get_value(borrow=True)) <= _MAX_SETTING_ENTRIES)
        ]
        self.algorithm = dict(zip(numbered([_state_key(x) for x in rest]), rest, strict=True))


def _shared(variables: Iterable[Variable]) -> list[SharedVariable]:
    return dedup(variable for variable in variables if isinstance(variable, SharedVariable))


def _state_key(variable: SharedVariable) -> str:
    if is_generator(variable):
        return "random generator"
    owner = getattr(variable.tag, "for_parameter", None)
    return locate(variable).key if owner is None else f"{variable.name} of {locate(owner).key}"


def keyed_extensions(loop: MainLoop) -> dict[str, Any]:
    """Return all extensions by name; where a name repeats, from the second on with ``[i]``."""
    extensions: dict[str, Any] = {}
    for extension in with_subextensions(loop.extensions):
        key, repeat = extension.name, 0
        while key in extensions:
            key = f"{extension.name}[{(repeat := repeat + 1)}]"
        extensions[key] = extension
    return extensions


def take(loop: MainLoop, variables: LoopVariables) -> State:
    """Return the sections of the state of ``loop``, all but its parameters."""
    extensions = keyed_extensions(loop)
    state: State = {
        "persistent": _values(variables.persistent),
        "algorithm": {
            "variables": _values(variables.algorithm),
            "own": getattr(loop.algorithm, "state_dict", dict)(),
            "numpy.random": generator_state(np.random),
            "random": random.getstate(),
        },
        "log": loop.log.state_dict(),
        "profile": dict(loop.profile.total),
        "data": loop.position.state_dict(loop.data_stream, loop.epoch_iterator),
        "extensions": {},
    }
    for key, extension in extensions.items():
        try:
            state["extensions"][key] = extension.state_dict()
        except Exception as error:
            warn(f"The checkpoint lacks the state of {key}, whose state_dict raised {error!r}.")
    if unfinished := loop.unfinished_callback():
        waiting = [key for key, found in extensions.items() if found in unfinished.extensions]
        state["unfinished"] = unfinished._replace(extensions=waiting)._asdict()
        if unfinished.arguments and isinstance(batch := unfinished.arguments[0], Share):
            state["unfinished"]["examples"] = batch.examples
    return state


def _values(variables: Mapping[str, SharedVariable]) -> State:
    return {key: value_of(variable) for key, variable in variables.items()}


def match_algorithm(loop: MainLoop, state: State) -> Assignment:
    """Pair the saved buffers, hyperparameters and generators with those of ``loop``."""
    variables = LoopVariables(loop).algorithm
    # A variable that an update replaces whole may have had another shape when it was saved.
    free = [key for key, x in variables.items() if not hasattr(x.tag, "for_parameter")]
    found = Assignment.match(variables, state["algorithm"]["variables"], "the checkpoint", free)
    found.missing = [k for k in found.missing if not hasattr(variables[k].tag, "may_be_missing")]
    return found


def _unfinished(examples: int | None = None, **fields: Any) -> Unfinished:
    if examples is not None:
        fields["arguments"] = (Share(fields["arguments"][0], examples),)
    return Unfinished(**fields)


def restore_log(loop: MainLoop, state: State, with_data: bool) -> None:
    """Put back the log and the status, but for what describes this process's own run."""
    own = ["training_started", *([] if with_data else ["epoch_started", "received_first_batch"])]
    kept = {name: loop.status[name] for name in own}
    loop.log.load_state_dict(state["log"])
    loop.status.update(kept)
    loop.profile.total.update(state["profile"])


def restore_rest(loop: MainLoop, state: State, with_log: bool, with_data: bool) -> None:
    """Put back the extensions, the position in the data, the algorithm and the generators."""
    extensions = keyed_extensions(loop)
    if with_log:
        restore_log(loop, state, with_data)
        for key, extension in extensions.items():
            if key in state["extensions"]:
                extension.load_state_dict(state["extensions"][key])
        if lost := [
            key for key, own in state["extensions"].items() if own and key not in extensions
        ]:
            warn(f"The checkpoint has the state of {', '.join(lost)}, which this loop lacks.")
        unfinished = _unfinished(**state["unfinished"]) if "unfinished" in state else None
        if unfinished and (with_data or unfinished.callback.startswith("after")):
            waiting = [extensions[key] for key in unfinished.extensions if key in extensions]
            loop.expect_restored(unfinished._replace(extensions=waiting))
        else:
            loop.expect_restored(None)
    if with_data:
        loop.epoch_iterator = loop.position.load_state_dict(state["data"], loop.data_stream)
        for name in "epoch_started", "received_first_batch":
            loop.status[name] = state["log"]["status"][name]
    saved = state["algorithm"]
    match_algorithm(loop, state).apply()
    if saved["own"] and hasattr(loop.algorithm, "load_state_dict"):
        loop.algorithm.load_state_dict(saved["own"])
    restore_generator(np.random, saved["numpy.random"])
    random.setstate(saved["random"])
