"""Sources whose numbers are far too large or too small."""

import math
from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Variable

from brickutils.data._adapting.columns import COLUMNS
from brickutils.debug._diagnosis.anatomy import Anatomy, is_mask, op_of, owner_of
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._diagnosis.units import Values, by_unit
from brickutils.debug._findings import Finding
from brickutils.graph._annotations import get_application_call
from brickutils.graph._bn import Normalizer


def input_scale(patient: Patient, body: Anatomy, values: Values) -> Iterator[Finding]:
    """It is judged where a layer takes it, since the graph itself may have scaled it."""
    for layer in body.layers:
        if layer.kind != "linear" or layer.data in body.after_layers:
            continue
        sources = [x for x in body.features if x in body.upstream([layer.data])]
        rows = by_unit(layer.data, values(layer.data)).astype("float64")
        if rows.size and any(map(is_mask, body.inputs)):
            # Padding may have any value.
            rows = rows[(rows != rows.min()).any(1) | (rows.min() >= 0)]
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
        own = by_unit(x, values(x)) if x.ndim == 2 else np.zeros(0)
        own = own if own.size else np.concatenate([*map(np.ravel, values(x))])[:, None]
        columns = abs(own.astype("float64")).mean(0)
        what, advice = (
            "It",
            "Scale it: divide pixels by their largest value, or standardize each column.",
        )
        if columns.max() > 10 * np.median(columns) and columns.max() > 30 > np.median(columns):
            worst, names = int(columns.argmax()), COLUMNS.of(x)
            what = f"Its column {names[worst] if len(names or ()) == len(columns) else worst!r}"
            own, advice = (
                own[:, worst],
                "Standardize each column: subtract its mean, and divide by its deviation.",
            )
        yield _badly_scaled(
            body, x, own, f"{what} reaches {owner_of(layer.weights)}", effect, advice
        )
    for meeting in (x for x in body.meetings if isinstance(op_of(x.output), ps.Sub)):
        sources = [x for x in body.targets if x in body.upstream([meeting.target])]
        wanted, given = values(meeting.target), values(meeting.prediction)
        if sources and wanted and given:
            size = float(np.mean(abs(wanted[0])))
            # A linear model scales its steps with the error.
            is_deep = any(x.data in body.after_layers for x in body.layers)
            if is_deep and size > max(1000, 10 * np.mean(abs(given[0]))):
                advice = "Train on standardized targets, and scale the predictions back."
                effect = "which a model that starts near 0 is slow to reach"
                yield _badly_scaled(body, sources[0], wanted[0], "It is a target", effect, advice)


def _badly_scaled(
    body: Anatomy, x: Variable, rows: np.ndarray, role: str, effect: str, advice: str
) -> Finding:
    low, high, mean, std = (float(f(rows)) for f in (np.min, np.max, np.mean, np.std))
    return body.finding_at(
        x,
        "input_scale",
        f"{role} with values from {low:.4g} to {high:.4g} (mean {mean:.3g}, standard "
        f"deviation {std:.3g}), {effect}.",
        advice,
        low=low,
        high=high,
        mean=mean,
        std=std,
    )


def _is_normalized(body: Anatomy, output: Variable) -> bool:
    near = body.downstream([output], lambda x: body.moved_from(x) or isinstance(op_of(x), ps.Add))
    calls = filter(None, map(get_application_call, near))
    return any(isinstance(call.brick, Normalizer) for call in calls)
