"""Bricks that never reach the cost, and parameters that nothing trains."""

import inspect
import re
from collections.abc import Iterator, Mapping

import numpy as np
import pytensor.scalar as ps
from pytensor.gradient import DisconnectedGrad, ZeroGrad
from pytensor.graph.basic import Variable

from brickutils._state.kinds import is_users, names_in
from brickutils._util.collections import dedup
from brickutils.bricks._composition.parallel import Parallel
from brickutils.bricks._core.applications import Application
from brickutils.bricks._core.base import Brick
from brickutils.debug._diagnosis.anatomy import Anatomy, op_of
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._findings import Finding
from brickutils.debug._origins import enclosing, quoted_line, source_of
from brickutils.engine._variables import is_shared_variable
from brickutils.graph import _ledger as ledger
from brickutils.graph._annotations import (
    BrickAnnotation,
    CallAnnotation,
    bricks_of,
    get_application_call,
)
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import all_bricks, lineage, origin_of, path_of
from brickutils.graph.roles import BIAS, INITIAL_STATE, has_roles, roles_of
from brickutils.training._loop.algorithm import parameters_of

_FLAT = (
    DisconnectedGrad,
    ZeroGrad,
    ps.Floor,
    ps.Ceil,
    ps.Sign,
    ps.Trunc,
    ps.RoundHalfToEven,
    ps.RoundHalfAwayFromZero,
)


def unused_brick(patient: Patient, body: Anatomy) -> Iterator[Finding]:
    used = {brick for x in body.order for brick in bricks_of(x)}
    tops = dedup(lineage(brick)[0] for x in body.order for brick in bricks_of(x))
    calls = dedup(filter(None, map(get_application_call, body.order)))
    found = [*_idle_children(patient, used, tops, calls), *_strays(body, tops, calls)]
    if not found:
        return
    # What only a monitor uses, such as an average of the model, has its purpose there.
    variables = ComputationGraph(patient.channels).all_variables
    monitored = {y for x in variables for brick in bricks_of(x) for y in lineage(brick)}
    if found := [x for x in found if x.brick() not in monitored - used]:
        first, others = found[0], ", ".join(x.path for x in found[1:6])
        fate = "was applied, but its result does not reach the cost"
        yield Finding(
            kind="unused_brick",
            path=first.path,
            problem=f"It {fate if first.applied_at else 'was built, but does not reach the cost'}, "
            f"so its {first.parameters:,} parameters play no part in the model."
            + (f" The same goes for {others}." if others else ""),
            numbers={"parameters": first.parameters, "bricks": len(found)},
            source=quoted_line(*(first.applied_at or first.source)),
            advice="Check that the next layer takes this one's output, and not its input. If it "
            "is not needed, delete it.",
        )


def _idle_children(
    patient: Patient,
    used: set[BrickAnnotation],
    tops: list[BrickAnnotation],
    calls: list[CallAnnotation],
) -> Iterator[ledger.Entry]:
    for parent in (x for x in all_bricks(tops) if x in used):
        # Our own bricks use their children rightly, but a fork's outputs can be dropped.
        if not is_users(type(parent)) and not (isinstance(parent, Parallel) and parent in tops):
            continue
        # Of a pretrained network, one takes what one needs.
        if not patient.frozen.isdisjoint(_parameters_below(parent)):
            continue
        for child in parent.children:
            held, entry = _parameters_below(child), ledger.entry_of(child)
            if not (entry and held and used.isdisjoint(all_bricks(child))):
                continue
            is_fresh = all(map(ledger.is_untouched, held)) or not child.initialized
            if is_fresh and not _serves_elsewhere(parent, child, calls):
                size = sum(x.get_value(borrow=True).size for x in held)
                path = path_of(child)
                yield ledger.Entry(entry.brick, entry.source, entry.era, path=path, parameters=size)


def _parameters_below(brick: Brick) -> list[Variable]:
    return [x for each in all_bricks(brick) for x in each.parameters if is_shared_variable(x)]


def _serves_elsewhere(parent: Brick, child: Brick, calls: list[CallAnnotation]) -> bool:
    """Whether an application of ``parent`` that this cost has no use for names ``child``."""
    called = {call.application.name for call in calls if call.brick is parent}
    held = {k for k, x in vars(parent).items() if x is child or (type(x) is list and child in x)}
    applications = inspect.getmembers_static(type(parent), lambda x: isinstance(x, Application))
    others = [inspect.unwrap(x) for _, x in applications if x.name not in called]
    return any(held.intersection(names_in(x.__code__, "LOAD_ATTR")) for x in others)


def _strays(
    body: Anatomy, tops: list[BrickAnnotation], calls: list[CallAnnotation]
) -> list[ledger.Entry]:
    """Return the top bricks that were meant for this model, as opposed to another."""
    own = set(filter(None, map(ledger.entry_of, tops)))
    serials, beside = {call.serial for call in calls}, _built_beside(own)
    # A notebook's cell that is run again leaves its earlier bricks behind.
    lines = {(x.path, quoted_line(*x.source).partition(": ")[2]) for x in own}
    found: list[ledger.Entry] = []
    for entry in list(ledger.entries):
        if not (entry.is_top and entry.layers) or entry.has_purpose or entry in own:
            continue
        is_attached = not serials.isdisjoint(entry.fed_by)
        is_loose = not entry.fed_by and set(entry.fed_with) <= set(body.inputs)
        is_loose &= bool(entry.fed_with) if entry.applied_at else entry.is_initialized
        if is_attached or (is_loose and entry in beside):
            text = quoted_line(*entry.source).partition(": ")[2]
            is_replaced = (entry.path, text) in lines
            if not is_replaced and not getattr(entry.brick(), "_is_loaded", False):
                found.append(entry)
    return found


def _built_beside(own: set[ledger.Entry]) -> set[ledger.Entry]:
    """Return the bricks built amid the model's, and the single layers just before or after them."""
    homes = {(x.era, x.source[0]) for x in own}
    row = [
        x for x in list(ledger.entries) if x.is_top and x.layers and (x.era, x.source[0]) in homes
    ]
    if not (places := [i for i, x in enumerate(row) if x in own]):
        return set()
    found = {x for x in row[places[0] : places[-1]] if x.layers == 1 or not x.applied_at}
    for side in row[places[-1] + 1 :], row[: places[0]][::-1]:
        for entry in side:
            if entry.layers > 1 or entry.has_purpose:
                break
            found.add(entry)
    return found


def untrained_parameter(
    patient: Patient, body: Anatomy, gradients: Mapping[Variable, float]
) -> Iterator[Finding]:
    if not patient.trained:
        return
    has_slope = body.upstream([body.cost], _has_slope)
    wanted = [x for x in body.learned if x not in patient.frozen and x.dtype.startswith("float")]
    forgotten = [x for x in wanted if x in has_slope and _is_forgotten(patient, x)]
    forgotten += [x for x in body.order if x in has_slope and _is_unlisted(patient, body, x)]
    # With `gradients=`, the script has found another way to those.
    descended = set(parameters_of(patient.loop.algorithm))
    blocked = [x for x in wanted if x in descended and x not in has_slope]
    blocked = [x for x in blocked if patient.cost is not None and not gradients.get(x, 0)]
    if not (found := forgotten or blocked):
        return
    found.sort(key=lambda x: x.ndim < 2)
    size = sum(x.get_value(borrow=True).size for x in found)
    more = f" and {len(found) - 5} more" if found[5:] else ""
    others = ", ".join(map(path_of, found[1:5])) + more
    if forgotten:
        cause = "The cost uses it, but the algorithm does not train it"
        advice = (
            "Append it to its brick's parameters."
            if found[0] not in body.learned
            else "Pass parameters=Model(cost).parameters. If it is to stay, name it in freeze=."
        )
    else:
        stops = [x for x in body.downstream(found[:1]) if not _has_slope(x)]
        cause = (
            f"No gradient reaches it, as one is stopped at {body.path_at(body.sorted(stops)[0])}"
        )
        advice = "Look there for disconnected_grad, rounding, a comparison or a cast to integers."
    entry = (owner := origin_of(found[0])) and ledger.entry_of(owner)
    yield Finding(
        kind="untrained_parameter",
        path=path_of(found[0]),
        problem=f"{cause}, so it keeps its first values."
        + (f" The same goes for {others}: {size:,} numbers in all." if others else ""),
        numbers={"parameters": len(found), "entries": size},
        source=quoted_line(*entry.source) if entry else source_of(body.users[found[0]][0]),
        advice=advice,
    )


def _has_slope(x: Variable) -> bool:
    return getattr(x, "dtype", "").startswith("float") and not isinstance(op_of(x), _FLAT)


def _is_forgotten(patient: Patient, parameter: Variable) -> bool:
    """What was loaded, or what another algorithm trains, is left out on purpose."""
    if parameter in patient.trained or has_roles(parameter, [INITIAL_STATE]):
        return False
    scheme = getattr(origin_of(parameter), "weights_init", None)
    is_given = scheme and (is_users(type(scheme)) or np.ndim(getattr(scheme, "constant", 0)))
    return ledger.is_untouched(parameter) and (not is_given or has_roles(parameter, [BIAS]))


def _is_unlisted(patient: Patient, body: Anatomy, x: Variable) -> bool:
    """Whether a brick uses what is named like its weights, but is not among its parameters."""
    if not is_shared_variable(x) or x in patient.trained or roles_of(x) or not x.ndim:
        return False
    is_in_a_brick = any(enclosing(y)[1] for y in body.users[x])
    return is_in_a_brick and bool(re.fullmatch(r"(W|b|kernel|bias)(_\w+|\d+)?", str(x.name)))
