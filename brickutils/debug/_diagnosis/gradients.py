"""Gradients that explode or vanish."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.debug._diagnosis.anatomy import Anatomy, Layer, owner_of
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._findings import Finding
from brickutils.debug._origins import source_of

Norms = Mapping[Variable, float]


def _measured(body: Anatomy, norms: Norms) -> list[Layer]:
    """As written, a graph may overflow where its compiled form does not."""
    is_finite = all(map(math.isfinite, norms.values()))
    return [x for x in body.layers if x.weights in norms] if is_finite else []


def exploding(
    patient: Patient,
    body: Anatomy,
    norms: Norms,
    cost: float,
    blank_cost: Callable[[], float | None],
    targets: list[np.ndarray],
) -> Iterator[Finding]:
    """``blank_cost`` gives the cost with all parameters at zero."""
    if max(norms.values(), default=0) < 10:
        return
    blank = blank_cost()
    # A cost that adds up many errors, or large ones, has as many times the gradient.
    own = min(abs(cost), max(map(np.size, targets), default=math.inf))
    sizes = [float(abs(x).mean()) for x in targets if x.dtype.kind == "f"]
    limit = 100 * max(1.0, abs(blank or own), *sizes)
    if blank and cost > 0.3 * limit:
        limit /= 10
    elif patient.clips:
        limit *= 100
    if beyond := [x for x in _measured(body, norms) if norms[x.weights] > limit]:
        near_the_top = [x for x in beyond if norms[x.weights] > max(norms.values()) / 10]
        layer = next((x for x in near_the_top if x.output in body.in_loops), beyond[0])
        yield Finding(
            kind="exploding_gradient",
            path=owner_of(layer.weights),
            problem=f"The gradient of its weights has the norm {norms[layer.weights]:.3g}, where "
            f"about 1 is usual, and the cost is {cost:.3g}. One step can wipe out the weights.",
            numbers={"norm": norms[layer.weights], "cost": cost},
            source=source_of(layer.output),
            advice="Start with smaller weights, such as Glorot(), or Orthogonal() in a recurrent "
            "brick, and put StepClipping(1.0) first in the step rule.",
        )


def vanishing(patient: Patient, body: Anatomy, norms: Norms) -> Iterator[Finding]:
    """It is judged at the layers that take the data, as a side branch may rightly start faint."""
    layers = _measured(body, norms)
    inner = body.downstream(x.output for x in layers)
    entries = [x for x in layers if x.data not in inner]
    # Behind weights that start at zero, the gradient begins only with the second step.
    if (
        len(layers) < 2
        or not entries
        or any(not x.weights.get_value(borrow=True).any() for x in layers)
    ):
        return
    largest = max(norms, key=norms.__getitem__)
    lost = [x for x in entries if 0 < norms[x.weights] < 1e-9 * norms[largest]]
    layer = lost[0] if lost else max(entries, key=lambda x: norms[x.weights])
    # A rule that divides by the gradient's size soon brings a few small layers up to scale.
    limit = 1e-7 if patient.adapts and len(layers) <= 6 else 1e-4
    if (norm := norms[layer.weights]) < limit * norms[largest]:
        yield Finding(
            kind="vanishing_gradient",
            path=owner_of(layer.weights),
            problem=f"The gradient of its weights has the norm {norm:.2g}, against "
            f"{norms[largest]:.2g} at {owner_of(largest)}. It fades on its way back, so the first "
            "layers hardly learn.",
            numbers={"norm": norm, "ratio": norm / norms[largest]},
            source=source_of(layer.output),
            advice="Start with weights that keep the scale (Glorot(), or He() before a rectifier), "
            "use Rectifier in place of Logistic, or look for a step between that loses the signal.",
        )
