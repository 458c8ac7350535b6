"""Probabilities where logits belong, and logits where probabilities do."""

from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.bricks._cost import CategoricalCrossEntropy
from brickutils.debug._diagnosis.anatomy import Anatomy, Layer, op_of
from brickutils.debug._diagnosis.linearity import layers_behind
from brickutils.debug._diagnosis.units import Values, rectifies
from brickutils.debug._findings import Finding
from brickutils.debug._origins import enclosing
from brickutils.engine._ops.logarithms import Log
from brickutils.graph._paths import path_of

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
                yield _doubled(body, x, second, _named(firsts[0], first))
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
        elif isinstance(enclosing(body.parents[x][0])[0], CategoricalCrossEntropy) and all(
            isinstance(op_of(y), ps.math.Sigmoid | ps.Softplus) or rectifies(body, y)
            for y in firsts
        ):
            yield body.finding_at(
                body.parents[x][0],
                "double_softmax",
                "It takes probabilities that add up to 1, but those of "
                f"{_named(firsts[0], 'the last layer')} do not. The model can lower the cost by "
                "raising them all.",
                "End the model in Softmax. For several labels at once, use BinaryCrossEntropy.",
            )


def _doubled(body: Anatomy, x: Variable, second: str, first: str) -> Finding:
    return body.finding_at(
        x,
        "double_softmax",
        f"It takes logits, and applies {second} to probabilities: {first} has already made them. "
        "So the model can never be sure, and learns slowly.",
        "Leave out the first of the two. In an MLP, make the last activation None.",
    )


def _named(x: Variable, otherwise: str) -> str:
    brick = enclosing(x)[0]
    return otherwise if brick is None else path_of(brick)


def _unclipped(body: Anatomy, x: Variable) -> Variable:
    """Look behind the clipping that keeps a logarithm finite."""
    first = body.made_by(x)[0]
    if not isinstance(op_of(first), ps.Clip):
        return x
    # Scaled and shifted first, it is a hard logistic function.
    clipped = body.made_by(body.parents[first][0])[0]
    terms = [z for y in body.parents[clipped] for z in body.made_by(y)]
    return x if any(isinstance(z, Constant) for z in terms) else clipped


def _is_no_probability(body: Anatomy, x: Variable, is_meant_as_one: bool) -> bool:
    if isinstance(op_of(x), LogSoftmax | ps.Tanh):
        return is_meant_as_one
    layers = layers_behind(body, x)
    # A mixture of probabilities may be a probability.
    mixed = [y for layer in layers for y in body.made_by(layer.data)]
    is_stored = all(y is z.weights for z in layers for y in _weights_used(body, z))
    return bool(layers) and is_stored and not any(isinstance(op_of(y), Softmax) for y in mixed)


def _weights_used(body: Anatomy, layer: Layer) -> list[Variable]:
    operands = [x for x in body.parents[layer.output] if x is not layer.data]
    return [y for x in operands for y in body.made_by(x)]


def last_logits(body: Anatomy) -> list[Variable]:
    """Return what each softmax past the last layer is applied to."""
    last = [x for x in body.order if x in body.after_layers and x not in body.before_layers]
    return [body.parents[x][0] for x in last if isinstance(op_of(x), Softmax | LogSoftmax)]


def on_probabilities(body: Anatomy, values: Values) -> Iterator[Finding]:
    """Find by their values the probabilities that no single operation has made, as an average."""
    for x in last_logits(body):
        rows = [array for array in values(x) if array.shape[-1] > 1 and np.ptp(array) > 0]
        if rows and all(a.min() >= 0 and np.allclose(a.sum(-1), 1, atol=1e-4) for a in rows):
            yield _doubled(body, body.users[x][0], "a softmax", "what comes before it")
