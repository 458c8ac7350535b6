"""The settings of a loop, as a checkpoint records them and a report compares them.

They are read from ``vars``, never through a property, which may draw a seed or read a file.
"""

import functools
import inspect
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.scalar.basic import Cast, Mul, TrueDiv
from pytensor.tensor.elemwise import DimShuffle

from brickutils._state.digests import digest
from brickutils._state.kinds import attributes_of_ours, is_users
from brickutils._util.collections import dedup
from brickutils._util.config import config
from brickutils._util.patterns import numbered
from brickutils._util.settings import Setting, Settings, as_setting, spelt
from brickutils._util.state import generator_state
from brickutils.algorithms._rules import StepRule
from brickutils.bricks.initialization import NdarrayInitialization
from brickutils.data._adapting.datasets import Iterated
from brickutils.data._streams.parts import chain_of, describe, parts_of, scheme_of
from brickutils.engine._dtypes import floatx
from brickutils.engine._traversal import nodes_of, variables_of
from brickutils.graph._annotations import BrickAnnotation, bricks_of, get_application_call
from brickutils.graph._choice import Choice
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._noise import IS_PUT_IN, NOISE_LEVEL, REPLACEMENT_OF, level_of
from brickutils.graph._paths import all_bricks, lineage, path_of
from brickutils.graph.roles import (
    ALGORITHM_HYPERPARAMETER,
    DROPOUT,
    PARAMETER,
    PERSISTENT,
    VariableRole,
    has_roles,
)
from brickutils.training._loop.algorithm import cost_of, frozen_by, parameters_of
from brickutils.training._loop.extension import BaseLoop, declared
from brickutils.training._loop.triggers import Predicate, always_true, has_done_epochs
from brickutils.training._tracking.fingerprints import (
    class_digest,
    function_text,
    graph_digests,
    is_by_a_user,
)
from brickutils.training._tracking.inventory import keyed_extensions

logger = logging.getLogger(__name__)

Pairs = Iterator[tuple[str, Setting]]
# Arguments that are data, or say nothing of how a run went.
_IGNORED = {"data", "indexables", "iterables", "dictionary", "axis_labels", "produces_examples"}
_IGNORED |= {"name", "children", "parameters", "updates", "on_unused_sources", "theano_func_kwargs"}
_IGNORED |= {"checkpoint_filename", "use_cpickle", "run_before_children", "notification_name"}
_IGNORED |= {"patience_log_record"}
# Arguments that are kept under another name.
_KEPT_AS = {"duration": "seconds", "file_or_path": "path"}
_MOST_ITEMS = 128


def hyperparameters_of(loop: BaseLoop) -> Settings:
    """Return the settings that ``loop`` has now, by name. What cannot be read is left out."""
    sections = _of_the_step, _of_the_data, _of_the_process, _of_the_graph, _of_the_extensions
    return _gathered(loop, *sections, _of_the_operations)


def step_settings(loop: BaseLoop) -> Settings:
    """Return those of the algorithm and its step rules alone."""
    return _gathered(loop, _of_the_step)


def _gathered(loop: BaseLoop, *sections: Callable[[BaseLoop], Pairs]) -> Settings:
    found: Settings = {}
    for section in sections:
        try:
            found.update(section(loop))
        except Exception:
            # Users' objects can do anything, and no run may fail for the sake of its description.
            logger.debug("Some hyperparameters are not recorded.", exc_info=True)
    return found


def graph_of(loop: BaseLoop) -> tuple[ComputationGraph, list[BrickAnnotation]]:
    """Return the graph that ``loop`` trains on, and the top bricks of its model.

    That is the model, unless the cost is not part of it, as when dropout was applied afterwards.
    """
    cost, model = cost_of(loop.algorithm), getattr(loop, "model", None)
    if isinstance(model, ComputationGraph) and (cost is None or cost in model.variables):
        return model, []
    return ComputationGraph([] if cost is None else [cost]), list(getattr(model, "top_bricks", ()))


def _of_the_step(loop: BaseLoop) -> Pairs:
    algorithm = loop.algorithm
    if (rule := getattr(algorithm, "step_rule", None)) is not None:
        yield "step_rule", _rule_name(rule)
        # A rule such as Momentum offers the variables of the rules within it as its own.
        held = {
            (name, id(x if isinstance(x, SharedVariable) else part)): (name, value)
            for part in _rules_in(rule)
            for name, x, value in _settings_of(part, with_text=True)
        }
        yield from _named("step_rule", held.values())
    yield "algorithm", type(algorithm).__name__
    yield from _named("algorithm", ((k, x) for k, _, x in _settings_of(algorithm)))
    if hasattr(algorithm, "accumulation"):
        yield "accumulate", as_setting(getattr(algorithm.accumulation, "size", 1))
    if frozen := frozen_by(algorithm):
        yield "frozen", as_setting(sorted(map(path_of, frozen)))
    if trained := parameters_of(algorithm):
        yield "trained_parameters", sum(int(np.size(x.get_value(borrow=True))) for x in trained)


def _inner_rules(rule: object) -> list[StepRule]:
    return rule.inner_rules() if isinstance(rule, StepRule) else []


def _rules_in(rule: object) -> list[object]:
    return [rule, *(x for inner in _inner_rules(rule) for x in _rules_in(inner))]


def _rule_name(rule: object) -> str:
    # One with a rate of its own is known by its name, whatever it is made of.
    inner = [] if "learning_rate" in _vars(rule) else _inner_rules(rule)
    return type(rule).__name__ + (f"({', '.join(map(_rule_name, inner))})" if inner else "")


def batch_size_in(stream: object) -> Settings:
    """Return the outermost batch size, where one is known. Of an iterable, only a read tells."""
    for link in chain_of(stream):
        for part in (link, *parts_of(scheme_of(link)), _vars(link).get("dataset")):
            size = _vars(part).get("batch_size")
            size = part.known_batch_size() if isinstance(part, Iterated) else size
            if isinstance(size, int | np.integer):
                return {"batch_size": int(size)}
    merged = getattr(chain_of(stream)[-1], "data_streams", ())
    return next(filter(None, map(batch_size_in, merged)), {})


def _of_the_data(loop: BaseLoop) -> Pairs:
    parts = parts_of(loop.data_stream)
    yield from batch_size_in(loop.data_stream).items()
    indices = [_vars(part).get("indices") for part in parts]
    if counts := [len(x) for x in indices if isinstance(x, range | list | np.ndarray)]:
        yield "examples", counts[0]
    yield "data", describe(loop.data_stream)
    for name, part in zip(numbered([type(x).__name__ for x in parts]), parts, strict=True):
        settings = [(k, x) for k, _, x in _settings_of(part) if k != "batch_size"]
        if isinstance(rng := _vars(part).get("rng"), np.random.RandomState | np.random.Generator):
            settings.append(("rng", f"state {digest(generator_state(rng)):08x}"))
        yield from _named(f"data.{name}", settings)


def _of_the_process(loop: BaseLoop) -> Pairs:
    yield from {"seed": config.default_seed, "floatX": floatx(), "backend": config.backend}.items()
    yield "ranks", loop.peers.size


def _of_the_graph(loop: BaseLoop) -> Pairs:
    graph, tops = graph_of(loop)
    variables = graph.all_variables
    if (cost := cost_of(loop.algorithm)) is not None and (factors := _factors_in(cost, loop)):
        yield "cost.factors", as_setting(factors)
    # A Dropout brick has its probability among its own settings.
    noisy = list(filter(IS_PUT_IN.of, variables))
    for name, x in zip(numbered([*map(_noise_name, noisy)]), noisy, strict=True):
        yield name, as_setting(level_of(x))
    calls = sorted(filter(None, map(get_application_call, variables)), key=attrgetter("serial"))
    used = dedup([*(call.brick for call in calls), *(b for x in variables for b in bricks_of(x))])
    bricks = dedup([*(link for brick in used for link in lineage(brick)), *tops])
    bricks = dedup([*bricks, *all_bricks(bricks)])
    arguments: defaultdict[object, dict[tuple[str, str], Setting]] = defaultdict(dict)
    for call in filter(is_by_a_user, calls):
        for name, value in call.settings.items():
            arguments[call.brick][f"{call.application.name}.{name}", spelt(value)] = value
    for path, brick in zip(numbered([*map(path_of, bricks)]), bricks, strict=True):
        yield path, type(brick).__name__
        # A scheme that was handed down stands once, where it was given.
        above = [x for parent in brick.parents for x in vars(parent).values()]
        handed = {id(x) for x in above if isinstance(x, NdarrayInitialization)}
        own = _settings_of(brick, with_text=True)
        yield from _named(path, ((k, value) for k, x, value in own if id(x) not in handed))
        yield from _named(path, ((k, value) for (k, _), value in arguments[brick].items()))


def _of_the_operations(loop: BaseLoop) -> Pairs:
    if (cost := cost_of(loop.algorithm)) is not None:
        yield from graph_digests(cost, set(parameters_of(loop.algorithm)))


def _factors_in(cost: Variable, loop: BaseLoop) -> list[object]:
    """Return the numbers by which ``cost`` scales what bricks give, as it does a penalty."""
    given = {x for x in variables_of([cost]) if bricks_of(x) or NOISE_LEVEL.is_on(x)}
    given.update(parameters_of(loop.algorithm))
    products = [x for x in nodes_of([cost], given) if isinstance(_scalar_op(x), Mul | TrueDiv)]
    factors = [
        _bare(x) for node in products if "float" in node.outputs[0].dtype for x in node.inputs
    ]
    return [
        x.get_value() if isinstance(x, SharedVariable) else x.data
        for x in factors
        if isinstance(x, SharedVariable | Constant) and not x.ndim and x not in given
    ]


def _scalar_op(node: Apply) -> object:
    return getattr(node.op, "scalar_op", None)


def _bare(x: Variable) -> Variable:
    """Return ``x`` as it was before it was cast, or given more axes."""
    while x.owner and (isinstance(x.owner.op, DimShuffle) or isinstance(_scalar_op(x.owner), Cast)):
        x = x.owner.inputs[0]
    return x


def _noise_name(noisy: Variable) -> str:
    kind, plain = "dropout" if has_roles(noisy, [DROPOUT]) else "noise", REPLACEMENT_OF.of(noisy)
    return f"{kind} of {path_of(plain)}" if plain.name else kind


def _of_the_extensions(loop: BaseLoop) -> Pairs:
    keyed = keyed_extensions(loop)
    # To its user, EarlyStopping is one thing, with the settings of the two that it is made of.
    kinds: dict[str, type] = {key: type(x) for key, x in keyed.items()}
    wholes = {k: x for k, x in keyed.items() if "record_name" in _arguments_of_ours(kinds[k])}
    parts = {
        id(x): k for k, whole in wholes.items() for x in _vars(whole).get("sub_extensions", [])[:2]
    }
    waits = [x for x in keyed.values() if "patience_log_record" in _vars(x)]
    for name, wait in zip(numbered(["patience"] * len(waits)), waits, strict=True):
        unit = "iterations" if _vars(wait).get("epochs") is None else "epochs"
        yield name, f"{_vars(wait).get(unit)} {unit}"
    for key, extension in keyed.items():
        key = parts.get(id(extension), key)
        if type(extension).__name__[0] == "_" and not is_users(type(extension)):
            continue
        conditions = getattr(extension, "_conditions", ())
        triggers = [_trigger(on, test) for on, test, _ in conditions]
        kind = type(extension).__name__
        yield key, ", ".join(dict.fromkeys(triggers)) or ("used" if kind in key else kind)
        left_out = ("path", "epochs", "iterations") if extension in waits else ("path",)
        settings = {
            # A step rule's variable has its value among the rule's settings.
            name: getattr(x, "name", None) if _has_role(x, ALGORITHM_HYPERPARAMETER) else value
            for name, x, value in _settings_of(extension)
            if name not in left_out
        }
        if "choose_best" in settings and (records := declared(extension).records_at_stake()):
            settings["record_name"] = records[0]
        yield from _named(key, settings.items())


def _trigger(callback: str, test: Callable[..., object]) -> str:
    if isinstance(test, Predicate):
        return f"{test.condition}={test.num}"
    if test is has_done_epochs:
        return "before_first_epoch"
    return str(callback) if test is always_true else f"{callback} if {_condition(test)}"


def _condition(test: object) -> str:
    return function_text(test) or type(test).__name__


def _named(owner: str, settings: Iterable[tuple[str, Setting]]) -> Pairs:
    listed = list(settings)
    for name, (_, value) in zip(numbered([name for name, _ in listed]), listed, strict=True):
        yield f"{owner}.{name}", value


def _has_role(value: object, role: VariableRole) -> bool:
    return isinstance(value, Variable) and has_roles(value, [role])


def _vars(owner: object) -> Mapping[str, Any]:
    return getattr(owner, "__dict__", {})


def _settings_of(owner: object, with_text: bool = False) -> Iterator[tuple[str, object, Setting]]:
    """Yield the name, the object and the plain value of each setting of ``owner``.

    Those are the arguments of our classes that it keeps, and all public attributes of a user's.
    The text in a user's extension or stream may be a password, and is left out.
    """
    kind: type = type(owner)
    held = _vars(owner)
    ours = _arguments_of_ours(kind)
    theirs = [x for x in held if x[:1] != "_" and is_users(kind)]
    for name in dict.fromkeys([*ours, *(x for x in theirs if x not in attributes_of_ours(kind))]):
        value = held.get(name, held.get(f"_{name}"))
        if name not in _IGNORED and (plain := _plain(value, with_text or name in ours)) is not None:
            yield name, value, plain
    # What a brick's code does is in the graph.
    if not isinstance(owner, BrickAnnotation) and (code := class_digest(kind)):
        yield "code", kind, code


@functools.lru_cache(maxsize=1024)
def _arguments_of_ours(kind: type) -> tuple[str, ...]:
    makers = [vars(base).get("__init__") for base in kind.__mro__ if not is_users(base)]
    names = [x for maker in filter(None, makers) for x in inspect.signature(maker).parameters]
    return tuple(_KEPT_AS.get(name, name) for name in names)


def _plain(value: object, with_text: bool, depth: int = 3) -> Setting:
    """Return ``value`` as a setting, or ``None`` if it is a part, data or unknown."""
    if isinstance(value, SharedVariable):
        if _has_role(value, PARAMETER) or _has_role(value, PERSISTENT):
            return None
        value = value.get_value(borrow=True)
    if isinstance(value, np.ndarray):
        return as_setting(value) if value.size <= 8 and value.dtype.kind in "biuf" else None
    if isinstance(value, int | float | np.number | np.bool_):
        return as_setting(value)
    if isinstance(value, str):
        return value[:200] if with_text else None
    if isinstance(value, Choice):
        return as_setting([x if isinstance(x, str) else path_of(x) for x in value.items]) or None
    if not isinstance(value, BrickAnnotation) and (text := function_text(value)):
        return text
    if isinstance(value, NdarrayInitialization) and depth:
        inner = {k: _plain(x, True, depth - 1) for k, x in vars(value).items() if k[0] != "_"}
        inner["code"] = class_digest(type(value))
        shown = [f"{k}={spelt(x)}" for k, x in inner.items() if x is not None]
        return f"{type(value).__name__}({', '.join(shown)})"
    if isinstance(value, list | tuple | dict) and depth and 0 < len(value) <= _MOST_ITEMS:
        given = list(value.items() if isinstance(value, dict) else value)
        items = [_item(x, with_text, depth - 1) for x in given]
        is_whole = all(x is None or y is not None for x, y in zip(given, items, strict=True))
        return items if is_whole else None
    return None


def _item(value: object, with_text: bool, depth: int) -> Setting:
    if isinstance(value, BrickAnnotation):
        return type(value).__name__
    return _plain(value, with_text, depth)
