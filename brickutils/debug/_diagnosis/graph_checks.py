"""A graph in the wrong precision, or in the wrong mode."""

from collections.abc import Iterator

from pytensor.graph.basic import Variable

from brickutils.debug._diagnosis.anatomy import Anatomy
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._findings import Finding
from brickutils.debug._origins import source_of
from brickutils.graph._bn import BY_POPULATION, normalizer_of
from brickutils.graph._noise import REPLACEMENT_OF
from brickutils.graph._paths import origin_of, path_of
from brickutils.graph.roles import DROPOUT, has_roles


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
