"""All that a main loop needs to go on, as plain data."""

from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._state.digests import digest
from brickutils._state.kinds import declares_state
from brickutils._state.watch import unstored
from brickutils._util.plain_json import Encoder
from brickutils._util.state import State
from brickutils.data._streams.iterator import Share
from brickutils.engine._variables import is_generator
from brickutils.graph._paths import path_of
from brickutils.training._loop.algorithm import Algorithm
from brickutils.training._loop.dispatch import Unfinished, acting
from brickutils.training._loop.extension import declared
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.baseline import Baseline, held_by
from brickutils.training._tracking.inventory import keyed_extensions
from brickutils.training._tracking.journal import global_states
from brickutils.training._values import TRAINED_VALUE
from brickutils.training.checkpoints._columns import columns_of
from brickutils.training.checkpoints._structure import structure_of

UNPICKLED = "its loop came from a pickle, and so goes on by continue_training alone."
_DECLARE = (
    "Give the extension or stream that holds it state_dict and load_state_dict, which deal in "
    "numbers, text, arrays, lists and dictionaries."
)


def take(loop: MainLoop) -> State:
    """Return the sections of the state of ``loop``, all but its parameters and its log's rows.

    The section ``obstacles`` names what has changed, and can be neither stored nor replayed.
    """
    baseline = loop.watched()
    obstacles, parts = list[str](), loop.position.wiring.present()
    inventory, extensions = baseline.inventory, keyed_extensions(loop)
    if baseline.structure is None:
        baseline.structure = structure_of(loop.algorithm)
    heading = loop.log.heading()
    heading["status"]["_epoch_ends"] = loop.log.encoded.epoch_ends(loop.status["_epoch_ends"])
    trained = {k: TRAINED_VALUE.of(x) for k, x in inventory.parameters.items()}
    state: State = {
        "persistent": {key: held_by(x) for key, x in inventory.persistent.items()},
        "trained": {key: value for key, value in trained.items() if value is not None},
        "structure": baseline.structure,
        "algorithm": {
            "variables": {key: _of_variable(x, baseline) for key, x in inventory.others.items()},
            "rules": rule_names(loop.algorithm),
            "globals": global_states(),
            **_of_owner(loop.algorithm, "the algorithm", baseline, parts, obstacles),
        },
        "log": heading,
        "profile": dict(loop.profile.total),
        "extensions": {},
    }
    for key, x in extensions.items():
        section = state["extensions"][key] = {"label": tuple(baseline.label_of_extension(x))}
        section |= _of_owner(x, key, baseline, parts, obstacles)
    if any(columns := columns_of(loop)):
        state["columns"] = columns
    with_batch = False
    if unfinished := loop.unfinished_callback():
        state["unfinished"], with_batch = _of_unfinished(loop, unfinished, extensions)
    state["data"] = loop.position.state_dict(loop.epoch_iterator, with_batch)
    owns = [x["own"] for x in state["extensions"].values()]
    places = [state["data"], *(own.get("data") for own in owns if isinstance(own, dict))]
    obstacles += [x["obstacle"] for x in places if isinstance(x, dict) and "obstacle" in x]
    obstacles = [*(f"{x}. {_DECLARE}" for x in obstacles), *baseline.replacements(loop)]
    watches = [*baseline.watches.values(), loop.position.watch]
    if baseline.is_of_a_copy and any(watch and watch.reach.has_users_code for watch in watches):
        obstacles.append(UNPICKLED)
    return {**state, "obstacles": obstacles}


def not_finite(loop: MainLoop) -> list[str]:
    """Name the parameters, statistics, buffers and rates that have turned to NaN or inf."""
    baseline, found = loop.watched(), []
    inventory = baseline.inventory
    groups = inventory.parameters, inventory.persistent, inventory.others
    for variable in (x for group in groups for x in group.values()):
        start = baseline.starts[variable]
        is_other = variable in inventory.in_the_step
        # Data that the script gives may have gaps, and is not saved.
        is_data = is_other and variable not in inventory.updated and start.value is None
        if is_data or is_generator(variable):
            continue
        for array in held_by(variable), TRAINED_VALUE.of(variable):
            if array is None or array.dtype.kind not in "fc" or _is_finite(array):
                continue
            is_as_given = is_other and digest(array) == start.digest
            if not is_as_given and (np.isnan(array).any() or not start.has_infinity):
                found.append(inventory.name_of(variable) if is_other else path_of(variable))
    return list(dict.fromkeys(found))


def rule_names(algorithm: Algorithm) -> list[str]:
    """Return the classes of the step rules that do the work, in no order."""
    todo: list[Any] = [getattr(algorithm, "step_rule", None)]
    found: set[str] = set()
    while todo:
        rule = todo.pop()
        todo += (inner := rule.inner_rules() if hasattr(rule, "inner_rules") else [])
        found |= set() if inner or rule is None else {type(rule).__name__}
    return sorted(found)


def _is_finite(array: np.ndarray) -> bool:
    # One quick pass with no array of flags. Only if it overflows is each entry asked.
    with np.errstate(all="ignore"):
        return bool(np.isfinite(np.vdot(array, array)) or np.isfinite(array).all())


def _of_variable(variable: SharedVariable, baseline: Baseline) -> State:
    held, start = held_by(variable), baseline.starts[variable]
    entry: State = {"label": tuple(baseline.label_of(variable)), "start": start.digest}
    is_state = is_generator(variable) or variable in baseline.inventory.updated
    # A large array that training has left alone is the script's data.
    if is_state or np.size(held) == 1 or digest(held) != start.digest:
        entry["value"] = held
    return entry


def _of_owner(owner: Any, key: str, baseline: Baseline, parts: State, faults: list[str]) -> State:
    watch = baseline.watches.get(id(owner))
    changes = watch.entries(named=parts) if watch else []
    faults += unstored(changes)
    try:
        own = owner.state_dict() if hasattr(owner, "state_dict") else {}
    except Exception as error:
        faults.append(f"it lacks the state of {key}, whose state_dict raised {error!r}")
        own = {}
    if declares_state(owner) or "state_dict" in getattr(owner, "__dict__", ()):
        (encode := Encoder({}))(own)
        if lost := encode.lost:
            faults.append(f"it lacks the state of {key}, as a {lost[0]} is not plain data")
            own = {}
    return {"own": own, "changes": [x for x in changes if "unstored" not in x]}


def _of_unfinished(loop: MainLoop, unfinished: Unfinished, extensions: State) -> tuple[State, bool]:
    """Return the section, and whether a resume has to read the batch again."""
    name, arguments, waiting, is_counted = unfinished
    section: State = {"callback": name, "is_counted": is_counted}
    section["extensions"] = [key for key, x in extensions.items() if any(x is y for y in waiting)]
    if not name.endswith("batch"):
        return section, False
    readers = (x for x in waiting if declared(x).reads_the_batch())
    if name == "after_batch" and not list(acting(readers, name, loop)):
        return section, False
    if loop.position.can_give_again(batch := arguments[0]):
        return {**section, "needs_batch": True}, True
    examples = batch.examples if isinstance(batch, Share) else None
    return {**section, "batch": dict(batch), "examples": examples}, False
