"""The mistakes that the values inside a model show: of its inputs, its units and its gradients."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant, Variable

from brickutils.bricks._activations import GELU, LeakyRectifier, Rectifier, Softplus
from brickutils.debug._diagnosis.anatomy import Anatomy, op_of, owner_of
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._findings import Finding
from brickutils.debug._origins import enclosing, source_of
from brickutils.graph._annotations import get_application_call
from brickutils.graph._bn import Normalizer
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
    found = []
    for x in body.order:
        if x not in body.after_layers or x in judged:
            continue
        op, call = op_of(x), get_application_call(x)
        varying = [y for y in body.parents[x] if y in body.after_layers]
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
        elif _rectifies(body, x) and (
            x in body.before_layers or isinstance(enclosing(x)[0], Rectifier)
        ):
            found.append(Activation("rectifier", varying[-1], x))
    return found


def _rectifies(body: Anatomy, x: Variable) -> bool:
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


def _by_unit(x: Variable, arrays: list[np.ndarray]) -> np.ndarray:
    """Return a matrix with a column for each unit. Those of feature maps are the channels."""
    axis = 1 - x.ndim if x.ndim > 3 else -1
    if x.ndim < 2 or not arrays or len({array.shape[axis] for array in arrays}) > 1:
        return np.zeros((0, 0))
    return np.concatenate([np.moveaxis(a, axis, -1).reshape(-1, a.shape[axis]) for a in arrays])


def unit_checks(
    body: Anatomy, activations: list[Activation], values: Values, is_trained: bool
) -> Iterator[Finding]:
    """Yield each activation that is in trouble, but none that lies downstream of another."""
    spoilt: set[Variable] = set()
    # Sorted data may have shown one class only.
    targets = [np.concatenate([*map(np.ravel, values(x)), []]) for x in body.targets]
    is_varied = not targets or any(len(np.unique(x[:4096])) > 1 for x in targets)
    for activation in activations:
        rows = _by_unit(activation.input, values(activation.input))
        if activation.output in spoilt or len(rows) < 2 or not np.isfinite(rows).all():
            continue
        found = _symmetric(body, activation, rows) or _dead(body, activation, rows, is_varied)
        if found := found or _saturated(body, activation, rows, is_trained):
            spoilt |= body.downstream([activation.output])
            yield found


def _symmetric(body: Anatomy, activation: Activation, rows: np.ndarray) -> Finding | None:
    x, units = activation.output, rows.shape[1]
    if units < 2 or x not in body.before_layers or _is_a_gate(body, activation):
        return None
    # Two projections stand for a column. Equal ones may differ in their last digits.
    marks = np.cos(np.outer([1.0, 2.0], np.arange(1, len(rows[:512]) + 1))) @ rows[:512]
    order = marks[:, marks[0].argsort()]
    distinct = 1 + int((abs(np.diff(order)).max(0) > 1e-6 * abs(order[:, 1:]).max(0)).sum())
    if distinct > units / 2:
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


def _is_a_gate(body: Anatomy, activation: Activation) -> bool:
    """Whether it scales other values. A gate may start at one value, or end open or shut."""
    copies = body.downstream([activation.output], lambda x: bool(body.moved_from(x)))
    products = [y for x in copies for y in body.users[x] if isinstance(op_of(y), ps.Mul)]
    others = [z for y in products for z in body.parents[y] if z not in copies]
    is_scaled = any(z in body.after_layers or z in body.features for z in others)
    return activation.kind == "logistic" and is_scaled


def _dead(
    body: Anatomy, activation: Activation, rows: np.ndarray, is_varied: bool
) -> Finding | None:
    if activation.kind != "rectifier":
        return None
    units, dead = rows.shape[1], int((rows.max(0) <= 0).sum())
    # A unit that a few examples leave at rest may well serve others.
    if dead < units * (0.75 if is_varied and len(rows) >= 32 and units >= 16 else 0.95):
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
    body: Anatomy, activation: Activation, rows: np.ndarray, is_trained: bool
) -> Finding | None:
    if activation.kind not in ("tanh", "logistic"):
        return None
    # There the slope is a fiftieth of its greatest.
    share = float(np.mean(abs(rows) > (2.65 if activation.kind == "tanh" else 5.3)))
    is_hidden = activation.output in body.before_layers and not _is_a_gate(body, activation)
    # An output or a gate learns to be sure, and may be started shut.
    if not is_hidden and (is_trained or rows.std() < 2):
        return None
    if share < (0.8 if is_trained else 0.5):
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


def input_scale(patient: Patient, body: Anatomy, values: Values) -> Iterator[Finding]:
    """It is judged where a layer takes it, since the graph itself may have scaled it."""
    for layer in body.layers:
        if layer.kind != "linear" or layer.data in body.after_layers:
            continue
        sources = [x for x in body.features if x in body.upstream([layer.data])]
        rows = _by_unit(layer.data, values(layer.data)).astype("float64")
        # Pretrained weights expect whatever they were trained on.
        is_fixed = patient.trained and layer.weights not in patient.trained
        if is_fixed or not sources or len(rows) < 4 or not np.isfinite(rows).all():
            continue
        sizes, spread = np.sqrt(np.mean(rows**2, axis=0)), float(np.ptp(rows, axis=0).max())
        size = math.sqrt(np.mean(sizes**2))
        is_even = sizes.max() < 3 * size
        if (size > 6 or sizes.max() > 30) and not (is_even and _is_normalized(body, layer.output)):
            effect = "far from 1. That makes the first layer's values and steps too large"
        elif 0 < spread < 0.02:
            effect = f"and no feature varies by more than {spread:.2g}, so examples look alike"
        else:
            continue
        x = max(sources, key=lambda y: max(float(abs(a).max()) for a in values(y)))
        yield _badly_scaled(body, x, rows, f"reaches {owner_of(layer.weights)}", effect)
    for meeting in (x for x in body.meetings if isinstance(op_of(x.output), ps.Sub)):
        sources = [x for x in body.targets if x in body.upstream([meeting.target])]
        wanted, given = values(meeting.target), values(meeting.prediction)
        if sources and wanted and given:
            size = float(np.mean(abs(wanted[0])))
            if size > 100 and size > 10 * np.mean(abs(given[0])):
                effect = "which a model that starts near 0 is slow to reach"
                yield _badly_scaled(body, sources[0], wanted[0], "is a target", effect)


def _badly_scaled(body: Anatomy, x: Variable, rows: np.ndarray, role: str, effect: str) -> Finding:
    low, high, mean, std = (float(f(rows)) for f in (np.min, np.max, np.mean, np.std))
    return body.finding_at(
        x,
        "input_scale",
        f"It {role} with values from {low:.4g} to {high:.4g} (mean {mean:.3g}, standard "
        f"deviation {std:.3g}), {effect}.",
        "Scale it: divide pixels by their largest value, or standardize each column.",
        low=low,
        high=high,
        mean=mean,
        std=std,
    )


def _is_normalized(body: Anatomy, output: Variable) -> bool:
    near = body.downstream([output], lambda x: body.moved_from(x) or isinstance(op_of(x), ps.Add))
    calls = filter(None, map(get_application_call, near))
    return any(isinstance(call.brick, Normalizer) for call in calls)


def gradient_checks(
    patient: Patient, body: Anatomy, norms: Mapping[Variable, float], terms: float
) -> Iterator[Finding]:
    """``terms`` is about how many errors the cost adds up, each with its own share of gradient."""
    layers = [x for x in body.layers if x.weights in norms]
    if (
        not layers
        or not all(map(math.isfinite, norms.values()))
        or not (top := max(norms.values()))
    ):
        return
    limit = terms * (1e4 if patient.clips else 100)
    if beyond := [x for x in layers if norms[x.weights] > limit]:
        looping = [x for x in beyond if x.output in body.in_loops and norms[x.weights] > top / 10]
        layer = (looping or beyond)[0]
        yield _of_gradient(
            layer.weights,
            layer.output,
            "exploding_gradient",
            f"The gradient of its weights has the norm {norms[layer.weights]:.3g}, where about 1 "
            "is usual. One step along it can wipe out what the weights hold.",
            "Start with smaller weights, such as Glorot(), or Orthogonal() in a recurrent brick, "
            "and put StepClipping(1.0) first in the step rule.",
            {"norm": norms[layer.weights]},
        )
        return
    inner = body.downstream(x.output for x in layers)
    entries = [x for x in layers if x.data not in inner]
    # Behind weights that start at zero, the gradient begins only with the second step.
    is_opening = any(not x.weights.get_value(borrow=True).any() for x in layers)
    if entries and not is_opening:
        best = max(entries, key=lambda x: norms[x.weights])
        # One of several ways in may rightly start faint, as that through attention does.
        faint = [x for x in entries if 0 < norms[x.weights] < 1e-9 * top]
        layer = faint[0] if faint else best
        if (ratio := norms[layer.weights] / top) < 1e-4:
            largest = max(norms, key=norms.__getitem__)
            yield _of_gradient(
                layer.weights,
                layer.output,
                "vanishing_gradient",
                f"The gradient of its weights has the norm {norms[layer.weights]:.2g}, against "
                f"{top:.2g} at {owner_of(largest)}. It fades on its way back, so the first layers "
                "hardly learn.",
                "Start with weights that keep the scale (Glorot(), or He() before a rectifier), "
                "use Rectifier in place of Logistic, or add normalization or skip connections.",
                {"norm": norms[layer.weights], "ratio": ratio},
            )


def _of_gradient(
    weights: Variable,
    use: Variable,
    kind: str,
    problem: str,
    advice: str,
    numbers: dict[str, float],
) -> Finding:
    path, source = owner_of(weights), source_of(use)
    return Finding(
        kind=kind, path=path, problem=problem, numbers=numbers, source=source, advice=advice
    )
