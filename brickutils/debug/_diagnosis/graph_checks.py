"""The mistakes that a graph shows by itself."""

import math
from collections.abc import Container, Iterator

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Variable
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.bricks._core.interfaces import LinearLike
from brickutils.debug._diagnosis.anatomy import Anatomy, Layer, op_of, owner_of
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._findings import Finding
from brickutils.debug._origins import enclosing, source_of
from brickutils.engine._ops.logarithms import Log
from brickutils.engine.pooling import Pool
from brickutils.graph._annotations import CallAnnotation, get_application_call
from brickutils.graph._bn import BY_POPULATION, Normalizer, normalizer_of
from brickutils.graph._noise import REPLACEMENT_OF
from brickutils.graph._paths import all_bricks, origin_of, path_of
from brickutils.graph.roles import DROPOUT, INPUT, OUTPUT, has_roles

_GIVE_PROBABILITIES = {Softmax: "a softmax", ps.math.Sigmoid: "a logistic function"}
_TAKE_LOGITS = {**_GIVE_PROBABILITIES, LogSoftmax: "a softmax", ps.Softplus: "a softplus"}


def double_softmax(body: Anatomy) -> Iterator[Finding]:
    for x in body.order:
        if x not in body.after_layers or not isinstance(op_of(x), (*_TAKE_LOGITS, Log, ps.Log)):
            continue
        firsts = body.made_by(_unclipped(body, body.parents[x][0]))
        if second := _TAKE_LOGITS.get(type(op_of(x))):
            if all(type(op_of(y)) in _GIVE_PROBABILITIES for y in firsts):
                first = _GIVE_PROBABILITIES[type(op_of(firsts[0]))]
                yield body.finding_at(
                    x,
                    "double_softmax",
                    f"It takes logits, and applies {second} to probabilities: "
                    f"{_named(firsts[0], first)} has already made them. So the model can never be "
                    "sure, and learns slowly.",
                    "Leave out the first of the two. In an MLP, make the last activation None.",
                )
        elif all(_is_no_probability(body, y, isinstance(op_of(x), Log)) for y in firsts):
            yield body.finding_at(
                x,
                "double_softmax",
                "It takes the logarithm of probabilities, but "
                f"{_named(firsts[0], 'the last layer')} gives it logits, which can be negative or "
                "above 1.",
                "Apply Softmax or Logistic first, or use Softmax().categorical_cross_entropy, "
                "which takes logits.",
            )


def _named(x: Variable, otherwise: str) -> str:
    brick = enclosing(x)[0]
    return otherwise if brick is None else path_of(brick)


def _unclipped(body: Anatomy, x: Variable) -> Variable:
    """Look behind the clipping that keeps a logarithm finite."""
    first = body.made_by(x)[0]
    return body.parents[first][0] if isinstance(op_of(first), ps.Clip) else x


def _is_no_probability(body: Anatomy, x: Variable, is_meant_as_one: bool) -> bool:
    if isinstance(op_of(x), LogSoftmax | ps.Tanh):
        return is_meant_as_one
    layers = _layers_behind(body, x)
    # A mixture of probabilities may be a probability.
    mixed = [y for layer in layers for y in body.made_by(layer.data)]
    is_stored = all(y is z.weights for z in layers for y in _weights_used(body, z))
    return bool(layers) and is_stored and not any(isinstance(op_of(y), Softmax) for y in mixed)


def _weights_used(body: Anatomy, layer: Layer) -> list[Variable]:
    operands = [x for x in body.parents[layer.output] if x is not layer.data]
    return [y for x in operands for y in body.made_by(x)]


def _layers_behind(body: Anatomy, x: Variable) -> list[Layer]:
    """Return the one linear layer of which ``x`` is an affine function, if there is one."""
    linear = {layer.output: layer for layer in body.layers if layer.kind == "linear"}
    while x not in linear:
        varying = [y for y in body.parents[x] if y in body.after_layers or y in body.fed]
        call, op = get_application_call(x), op_of(x)
        if call and has_roles(x, [OUTPUT]) and isinstance(call.brick, Normalizer):
            varying = _input_of(body, x, call)
        elif moved := body.moved_from(x):
            varying = moved
        elif not isinstance(op, ps.Add | ps.Sub | ps.Mul | ps.TrueDiv) and not _averages(op):
            return []
        if len(varying) != 1 or x in body.states:
            return []
        x = varying[0]
    return [linear[x]]


def _averages(op: object) -> bool:
    return isinstance(op, Pool) and op.mode != "max"


def _input_of(body: Anatomy, output: Variable, call: CallAnnotation) -> list[Variable]:
    inside = body.upstream([output], lambda x: getattr(enclosing(x)[1], "serial", 0) == call.serial)
    return [x for x in body.sorted(inside) if has_roles(x, [INPUT])][:1]


def no_nonlinearity(
    patient: Patient, body: Anatomy, one_hot: Container[Variable]
) -> Iterator[Finding]:
    """``one_hot`` are the sources that make a linear layer a table of embeddings."""
    for second in (x for x in body.layers if x.kind == "linear"):
        for first in _layers_behind(body, second.data):
            widths = (*_widths(first), _widths(second)[1])
            is_bottleneck = widths[1] < min(widths[0], widths[2])
            is_embedding = any(x in one_hot for x in body.made_by(first.data))
            are_trained = not patient.trained or {first.weights, second.weights} <= patient.trained
            if are_trained and not (
                is_bottleneck or is_embedding or _is_meant(body, first, second)
            ):
                yield body.finding_at(
                    second.output,
                    "no_nonlinearity",
                    f"It follows {owner_of(first.weights)} with no nonlinearity between them, so "
                    f"the two can do no more than one linear layer from {widths[0]} to "
                    f"{widths[2]} units.",
                    "Put an activation, such as Rectifier(), between them.",
                    inputs=widths[0],
                    hidden=widths[1],
                    outputs=widths[2],
                )


def _widths(layer: Layer) -> tuple[int, int]:
    shape = np.shape(layer.weights.get_value(borrow=True))
    return (shape[1], shape[0]) if len(shape) > 2 else (shape[0], math.prod(shape[1:]))


def _is_meant(body: Anatomy, first: Layer, second: Layer) -> bool:
    """Whether two linear layers in a row are a usual way to put parts together."""
    between = body.downstream([first.output]) & body.upstream([second.data])
    forks = any(y not in between and y is not second.output for x in between for y in body.users[x])
    states = body.downstream([second.output], lambda x: x not in {y.output for y in body.layers})
    feeds_a_loop = second.output not in body.in_loops and not states.isdisjoint(body.states)
    windows = [np.shape(x.weights.get_value(borrow=True))[1:] for x in (first, second)]
    are_factors = all(len(x) > 1 for x in windows) and any(1 in x[1:] for x in windows)
    # The last layer of a network of several is often linear, whatever comes after it.
    owner, other = origin_of(first.weights), origin_of(second.weights)
    wholes = [x for x in getattr(owner, "parents", ()) if other not in all_bricks(x)]
    ends_a_part = any(sum(isinstance(y, LinearLike) for y in all_bricks(x)) > 1 for x in wholes)
    # Whoever leaves out the first one's biases knows that the second's stand for both.
    are_factors |= not getattr(owner, "use_bias", True) and getattr(other, "use_bias", False)
    return forks or feeds_a_loop or are_factors or ends_a_part


def mixed_precision(body: Anatomy) -> Iterator[Finding]:
    if not any(layer.weights.dtype == "float32" for layer in body.layers):
        return
    varying = body.fed | body.modelled
    wide = [x for x in body.order if getattr(x, "dtype", "") == "float64" and x in varying]
    # An average is taken in float64 and cast back, and a cost is often divided by a count.
    slowed = [x.output for x in body.layers if x.output.dtype == "float64"]
    given = body.downstream([x for x in wide if not x.owner and x.ndim], set(wide).__contains__)
    given |= {
        x for x in body.upstream(y.prediction for y in body.meetings) & set(wide) if x.ndim > 1
    }
    reached = slowed or [x for x in body.sorted(given) if x in body.after_layers and x.ndim]
    if not reached:
        return
    trail = body.sorted(body.upstream(reached[:1], set(wide).__contains__))
    first = next((x for x in trail if x.ndim), trail[0])
    what = "This input is" if first in body.inputs else "Here the values become"
    yield body.finding_at(
        next((x.output for x in body.layers if x.weights is first), first),
        "mixed_precision",
        f"{what} float64, in a model of float32. {len(slowed)} of its {len(body.layers)} layers "
        "then compute in float64, which takes twice the memory and up to twice the time."
        if slowed
        else f"{what} float64, in a model of float32, and so the cost and its gradient are too.",
        'Set pytensor.config.floatX = "float32" before you make any variable. A NumPy array or an '
        'int64 in an expression needs .astype("float32").',
        layers_in_float64=len(slowed),
        layers=len(body.layers),
    )


def training_mode(patient: Patient) -> Iterator[Finding]:
    # A monitor with updates is there to estimate the populations.
    for validation in (x for x in patient.validations if not x.evaluator.updates):
        buffer = validation.evaluator.monitored_quantities_buffer
        for channel in (*validation.evaluator.theano_variables, *buffer.requires):
            body = Anatomy(channel)
            if not (noisy := [x for x in body.order if _is_of_training(body, x)]):
                continue
            what = (
                "Dropout is on"
                if has_roles(noisy[0], [DROPOUT])
                else "It uses the batch's statistics"
            )
            name = f"the monitor {validation.name!r}" if validation.name else "a monitor"
            yield Finding(
                kind="training_mode",
                path=_place_of_noise(body, noisy[0]),
                problem=f"{what} while {name} validates, so its records are noisy, and are not "
                "those of the model that you will use."
                + (f" So it is in {len(noisy) - 1} more places." if noisy[1:] else ""),
                numbers={"places": len(noisy)},
                source=source_of(noisy[0]),
                advice="Give the monitor graph.for_inference(channels).",
            )


def _is_of_training(body: Anatomy, x: Variable) -> bool:
    if not has_roles(x, [DROPOUT]):
        return BY_POPULATION.is_on(x) and not BY_POPULATION.of(x)
    # A denoising model is rightly judged on corrupted inputs.
    plain = REPLACEMENT_OF.of(x)
    return plain not in body.parents or not set(body.made_by(plain)) <= set(body.targets)


def _place_of_noise(body: Anatomy, x: Variable) -> str:
    if not has_roles(x, [DROPOUT]):
        return path_of(normalizer_of(x))
    plain = REPLACEMENT_OF.of(x)
    return body.path_at(plain if plain in body.parents and origin_of(plain) else x)
