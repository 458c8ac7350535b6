"""Units that are dead, saturated, or all alike."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant, Variable

from brickutils.bricks._activations import GELU, LeakyRectifier, Rectifier, Softplus
from brickutils.debug._diagnosis.anatomy import Anatomy, Layer, op_of
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._findings import Finding
from brickutils.debug._origins import enclosing
from brickutils.graph._annotations import get_application_call
from brickutils.graph.roles import INPUT, has_roles

# The values of a variable on each batch that was run.
Values = Callable[[Variable], list[np.ndarray]]


class Activation(NamedTuple):
    """A nonlinearity: ``"rectifier"``, ``"tanh"``, ``"logistic"`` or ``"smooth"``."""

    kind: str
    input: Variable
    output: Variable


def activations_of(body: Anatomy) -> list[Activation]:
    judged = body.downstream(x.output for x in body.meetings)
    # A brick of one's own may use its parameters without any product.
    learned, found = body.after_layers | (body.modelled & body.fed), []
    for x in body.order:
        if x not in learned or x in judged:
            continue
        op, call = op_of(x), get_application_call(x)
        varying = [y for y in body.parents[x] if y in learned]
        if (
            call
            and has_roles(x, [INPUT])
            and isinstance(call.brick, GELU | LeakyRectifier | Softplus)
        ):
            found.append(Activation("smooth", x, x))
        elif isinstance(op, ps.Tanh | ps.math.Sigmoid):
            if not isinstance(enclosing(x)[0], GELU):
                found.append(
                    Activation("tanh" if isinstance(op, ps.Tanh) else "logistic", varying[0], x)
                )
        elif rectifies(body, x) and (
            x in body.before_layers or isinstance(enclosing(x)[0], Rectifier)
        ):
            found.append(Activation("rectifier", varying[-1], x))
    return found


def rectifies(body: Anatomy, x: Variable) -> bool:
    op, operands = op_of(x), body.parents[x]
    if isinstance(op, ps.Maximum | ps.Switch):
        if isinstance(op, ps.Switch) and not _compares(body, operands[0], operands[1:]):
            return False
        fixed = [z for y in operands for z in body.made_by(y) if isinstance(z, Constant)]
        return any(not np.any(z.data) for z in fixed)
    if isinstance(op, ps.Mul) and len(operands) == 2:
        return _compares(body, operands[1], operands[:1])
    # Theano's own was 0.5 * (x + |x|).
    is_sum = (
        isinstance(op, ps.Add) and len(operands) == 2 and isinstance(op_of(operands[1]), ps.Abs)
    )
    return is_sum and body.parents[operands[1]] == operands[:1]


def _compares(body: Anatomy, test: Variable, values: list[Variable]) -> bool:
    return (
        isinstance(op_of(test), ps.LE | ps.LT | ps.GE | ps.GT) and body.parents[test][0] in values
    )


def by_unit(x: Variable, arrays: list[np.ndarray]) -> np.ndarray:
    """Return a matrix with a column for each unit. Those of feature maps are the channels."""
    axis = 1 - x.ndim if x.ndim > 3 else -1
    if x.ndim < 2 or not arrays or len({array.shape[axis] for array in arrays}) > 1:
        return np.zeros((0, 0))
    return np.concatenate([np.moveaxis(a, axis, -1).reshape(-1, a.shape[axis]) for a in arrays])


def unit_checks(
    patient: Patient,
    body: Anatomy,
    activations: list[Activation],
    values: Values,
    fit: float | None,
) -> Iterator[Finding]:
    """Yield each activation that is in trouble, but none that lies downstream of another.

    ``fit`` is the cost over that of a model whose parameters are zero, if that is known.
    """
    # Training rightly silences some units and drives others to their limits.
    has_learned = (fit or 1) < (2 if patient.is_trained else 0.5)
    works = fit is not None and fit < 0.1
    # What another algorithm trains, such as the other player of a GAN, is that one's concern.
    own = [x for x in body.layers if x.weights in patient.trained or not patient.trained]
    after = body.downstream([x.output for x in own], lambda x: x not in body.layer_of)
    after |= body.downstream(patient.trained.intersection(body.learned)) - body.after_layers
    before = body.upstream([x.data for x in own], lambda x: x not in body.layer_of)
    spoilt: set[Variable] = set()
    # Sorted data may have shown one class only.
    targets = [np.concatenate([*map(np.ravel, values(x)), []]) for x in body.targets]
    is_varied = not targets or any(len(np.unique(x[:4096])) > 1 for x in targets)
    for activation in activations:
        if activation.output in spoilt or activation.input not in after:
            continue
        rows = by_unit(activation.input, values(activation.input))
        if len(rows) < 2 or not np.isfinite(rows).all() or _takes_zeros(body, activation, rows):
            continue
        is_hidden = activation.output in before and not _is_a_gate(body, activation)
        found = _symmetric(body, activation, rows) if is_hidden else None
        found = found or _dead(body, activation, rows, is_strict=is_varied and not works)
        # An output or a gate learns to be sure, and may be started shut.
        if not works and (is_hidden or (not has_learned and rows.std() > 2)):
            found = found or _saturated(body, activation, rows, 0.8 if has_learned else 0.5)
        if found:
            spoilt |= body.downstream([activation.output])
            yield found


def _feeding(body: Anatomy, activation: Activation) -> list[Layer]:
    near = body.upstream(
        [activation.input], lambda x: body.layer_of.keys().isdisjoint(body.users[x])
    )
    return [body.layer_of[x] for x in near if x in body.layer_of]


def _takes_zeros(body: Anatomy, activation: Activation, rows: np.ndarray) -> bool:
    """Whether sound weights were given only zeros, which says nothing of the units."""
    return not rows.any() and all(
        x.weights.get_value(borrow=True).any() for x in _feeding(body, activation)
    )


def _symmetric(body: Anatomy, activation: Activation, rows: np.ndarray) -> Finding | None:
    x, units = activation.output, rows.shape[1]
    if units < 2:
        return None
    # Two projections stand for a column. Equal ones may differ in their last digits.
    marks = np.cos(np.outer([1.0, 2.0], np.arange(1, len(rows[:512]) + 1))) @ rows[:512]
    order = marks[:, marks[0].argsort()]
    distinct = 1 + int((abs(np.diff(order)).max(0) > 1e-6 * abs(order[:, 1:]).max(0)).sum())
    if distinct > units / 2 or _starts_at_rest(body, activation):
        return None
    return body.finding_at(
        x,
        "symmetric_units",
        (
            f"All of its {units} units compute the same value"
            if distinct == 1
            else f"Its {units} units compute only {distinct} different values"
        )
        + ". Units that start alike get the same gradient, and stay alike.",
        "Give the layer before it random weights, such as weights_init=Glorot(), and not Constant.",
        units=units,
        distinct=distinct,
    )


def _starts_at_rest(body: Anatomy, activation: Activation) -> bool:
    """Whether a layer of zeros amid random ones feeds it. Its units part with the first step."""
    zeros = [x for x in body.layers if not x.weights.get_value(borrow=True).any()]
    is_inner = all(x in zeros and x.data in body.after_layers for x in _feeding(body, activation))
    return activation.kind != "rectifier" and is_inner and len(zeros) <= len(body.layers) / 2


def _is_a_gate(body: Anatomy, activation: Activation) -> bool:
    """Whether it scales other values. A gate may start at one value, or end open or shut."""
    copies = body.downstream([activation.output], lambda x: bool(body.moved_from(x)))
    products = [y for x in copies for y in body.users[x] if isinstance(op_of(y), ps.Mul)]
    others = [z for y in products for z in body.parents[y] if z not in copies]
    is_scaled = any(z in body.after_layers or z in body.features for z in others)
    return activation.kind == "logistic" and is_scaled


def _dead(
    body: Anatomy, activation: Activation, rows: np.ndarray, is_strict: bool
) -> Finding | None:
    if activation.kind != "rectifier":
        return None
    units, dead = rows.shape[1], int((rows.max(0) <= 0).sum())
    # A unit that a few examples leave at rest may well serve others.
    limit = 0.75 if is_strict and len(rows) >= 32 and units >= 16 else 0.95
    if dead < units * (limit if len(rows) >= 7 else 1):
        return None
    return body.finding_at(
        activation.output,
        "dead_units",
        f"{dead} of its {units} units are zero for every example that was tried, so they pass no "
        f"gradient back. Their inputs average {rows.mean():.3g}.",
        "Start the biases before it at 0. If the units died in training, lower the learning rate, "
        "or use LeakyRectifier.",
        dead=dead,
        units=units,
        share=dead / units,
    )


def _saturated(
    body: Anatomy, activation: Activation, rows: np.ndarray, limit: float
) -> Finding | None:
    if activation.kind not in ("tanh", "logistic"):
        return None
    # There the slope is a fiftieth of its greatest.
    share = float(np.mean(abs(rows) > (2.65 if activation.kind == "tanh" else 5.3)))
    if share < limit:
        return None
    size = math.sqrt(np.mean(np.square(rows, dtype="float64")))
    return body.finding_at(
        activation.output,
        "saturation",
        f"{share:.0%} of its values lie on the flat ends of the curve, where hardly any gradient "
        f"passes. Its inputs have a typical size of {size:.3g}, and should be about 1.",
        "Start the layer before it with smaller weights, such as weights_init=Glorot(), or "
        "normalize its input.",
        share=share,
        input_size=size,
    )
