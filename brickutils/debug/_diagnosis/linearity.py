"""Linear layers that follow each other."""

import math
from collections.abc import Container, Iterator

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Variable

from brickutils.bricks._core.interfaces import LinearLike
from brickutils.debug._diagnosis.anatomy import Anatomy, Layer, op_of, owner_of
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._findings import Finding
from brickutils.debug._origins import enclosing
from brickutils.engine.convolution import Convolution
from brickutils.engine.pooling import Pool
from brickutils.graph._annotations import CallAnnotation, get_application_call
from brickutils.graph._bn import Normalizer
from brickutils.graph._paths import all_bricks, origin_of
from brickutils.graph.roles import INPUT, OUTPUT, has_roles


def layers_behind(body: Anatomy, x: Variable) -> list[Layer]:
    """Return the one linear layer of which ``x`` is an affine function, if there is one."""
    while x not in body.layer_of:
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
    return [body.layer_of[x]] if body.layer_of[x].kind == "linear" else []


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
        for first in layers_behind(body, second.data):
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
    before = body.upstream([second.data], lambda x: x not in body.layer_of)
    between = body.downstream([first.output], before.__contains__)
    forks = any(y not in between and y is not second.output for x in between for y in body.users[x])
    states = body.downstream([second.output], lambda x: x not in body.layer_of)
    feeds_a_loop = second.output not in body.in_loops and not states.isdisjoint(body.states)
    windows = [np.shape(x.weights.get_value(borrow=True))[1:] for x in (first, second)]
    are_factors = all(len(x) > 1 for x in windows) and any(1 in x[1:] for x in windows)
    # A network of several layers often ends in a linear one, or gets a projection for its input.
    owner, other = origin_of(first.weights), origin_of(second.weights)
    pairs = (owner, other), (other, owner)
    wholes = [
        x for one, rest in pairs for x in getattr(one, "parents", ()) if rest not in all_bricks(x)
    ]
    joins_parts = any(sum(isinstance(y, LinearLike) for y in all_bricks(x)) > 1 for x in wholes)
    # Whoever leaves out the first one's biases knows that the second's stand for both.
    are_factors |= not getattr(owner, "use_bias", True) and getattr(other, "use_bias", False)
    # A decoder first spreads its input over a larger picture.
    enlarges = isinstance(op_of(second.output), Convolution) and not isinstance(
        op_of(first.output), Convolution
    )
    return enlarges or forks or feeds_a_loop or are_factors or joins_parts
