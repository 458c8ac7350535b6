"""The settings that a run has trained with, each from the iteration at which they took over."""

import re
from collections.abc import Mapping
from contextlib import suppress
from weakref import WeakKeyDictionary, ref

from pytensor.graph.basic import Variable

from brickutils._util.settings import Settings, flattened, spelt
from brickutils.training._loop.algorithm import parameters_of
from brickutils.training._loop.extension import BaseLoop
from brickutils.training._tracking.baseline import Baseline
from brickutils.training._tracking.hyperparameters import (
    batch_size_in,
    hyperparameters_of,
    step_settings,
)

Stages = dict[int, Settings]

# These only say how a run began. Once it has, its saved weights and generators stand.
_OF_THE_START = re.compile(r"seed|(/|data\.).*\.(\w*seed|rng|\w+_init)")
# Of each parameter, the baseline of the loop that last ran on it.
_trainers: WeakKeyDictionary[Variable, ref[Baseline]] = WeakKeyDictionary()


def stages_of(loop: BaseLoop) -> Stages:
    """Return what ``loop`` has trained with. Settings that no step has used yet are left out."""
    baseline: Baseline | None = getattr(loop, "baseline", None)
    earlier, since = (baseline.earlier, baseline.since) if baseline else ({}, 0)
    if earlier and loop.status["iterations_done"] <= since:
        return earlier
    own = getattr(loop, "hyperparameters", None)
    own = flattened(own) if isinstance(own, dict) else {}
    found = baseline.hyperparameters if baseline else hyperparameters_of(loop)
    if "batch_size" not in found:
        # It may be known by now. A user's stream can raise anything when it is looked at.
        with suppress(Exception):
            found = {**found, **batch_size_in(loop.data_stream)}
    if not earlier:
        return {0: {**own, **found, **own}}
    last = latest(earlier)
    found = {k: last.get(k, x) if _OF_THE_START.fullmatch(k) else x for k, x in found.items()}
    now = {**own, **found, **own}
    return earlier if now == last else {**earlier, since: now}


def latest(stages: Stages) -> Settings:
    return stages[max(stages)]


def in_words(stages: Stages) -> Settings:
    """Return each setting's value, or its values in turn if it has had several.

    >>> in_words({0: {"rate": 0.1, "size": 8}, 430: {"rate": 0.5, "size": 8}})
    {'rate': '0.1, then 0.5 from iteration 430', 'size': 8}
    """
    found: Settings = {}
    for name in dict.fromkeys(name for stage in reversed(stages.values()) for name in stage):
        turns: list[tuple[int, str]] = []
        for time, stage in stages.items():
            text = spelt(stage[name]) if name in stage else "none"
            turns += [] if turns and turns[-1][1] == text else [(time, text)]
        later = [f", then {text} from iteration {time}" for time, text in turns[1:]]
        found[name] = turns[0][1] + "".join(later) if later else latest(stages).get(name)
    return found


def go_on_from(saved: Mapping[int, Settings], loop: BaseLoop, baseline: Baseline) -> None:
    """Note that the steps which ``loop`` has done so far were taken with ``saved``."""
    baseline.since = done = loop.status["iterations_done"]
    baseline.earlier = {time: x for time, x in saved.items() if x and time < done}


def begin(loop: BaseLoop, baseline: Baseline) -> None:
    """Note that ``loop`` runs, and what the script has set by hand since it last did."""
    left, now = baseline.left, step_settings(loop) if baseline.left else {}
    if changed := {name: x for name, x in now.items() if left.get(name) != x}:
        go_on_from(stages_of(loop), loop, baseline)
        baseline.hyperparameters = {**baseline.hyperparameters, **changed}
    _trainers.update(dict.fromkeys(parameters_of(loop.algorithm), ref(baseline)))
    loop.resources.callback(lambda: setattr(baseline, "left", step_settings(loop)))


def is_overtaken(loop: BaseLoop) -> bool:
    """Whether another loop has trained parameters of ``loop`` since it ran."""
    baseline: Baseline | None = getattr(loop, "baseline", None)
    if baseline is None or not loop.status["iterations_done"]:
        return False
    trainers = filter(None, map(_trainers.get, parameters_of(loop.algorithm)))
    return any(trainer() is not baseline for trainer in trainers)
