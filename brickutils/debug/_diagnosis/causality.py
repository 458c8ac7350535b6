"""Steps that depend on later ones, in a model that is to predict those."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.bricks.recurrent import Bidirectional
from brickutils.debug._diagnosis.anatomy import Anatomy, Meeting, op_of
from brickutils.debug._diagnosis.dependence import Experiment, along, other_values
from brickutils.debug._diagnosis.layout import Layout, count_of
from brickutils.debug._findings import Finding
from brickutils.engine._versions import READS
from brickutils.graph._annotations import get_application_call
from brickutils.graph.roles import INPUT, has_roles

# How far ahead a model may be asked to predict.
_HORIZON = 8
_PREDICTS = "each step is to predict a later one"


class Evidence(NamedTuple):
    """That the predictions in ``meetings`` are not to see later steps of ``source``.

    Attributes:
        axis: That of time, in the source.
        trimmed: How many steps fewer the predictions have.
    """

    source: Variable
    axis: int
    trimmed: int
    meetings: list[Meeting]
    reason: str


def watched(body: Anatomy) -> set[Variable]:
    """Return what the baseline of the experiment has to keep."""
    slices = [y for x in _slices(body) for y in (x, body.parents[x][0])]
    return {*slices, *_causal_inputs(body)[:1]}


def sees_the_future(trial: Experiment, layout: Layout) -> Iterator[Finding]:
    body, count = trial.body, count_of(trial.arrays, layout)
    for source, axis, trimmed, meetings, reason in {
        x.source: x for x in _evidence(trial, layout)
    }.values():
        array = trial.arrays[source]
        steps = array.shape[axis]
        lengths, early = {steps, steps - trimmed}, max(2, (steps - trimmed) // 4)
        # A prediction may see all that comes before its target.
        if (cut := early + max(trimmed - 1, 0)) >= steps - bool(trimmed):
            continue
        changes = {
            source: other_values(array, layout.get(source, axis), along(axis, slice(cut, None)))
        }
        marks = trial.changed_by(changes, [x.prediction for x in meetings])
        if not (wrong := [x for x in marks if _is_early(marks[x], lengths, early, count)]):
            continue
        upstream = [
            x for x in body.sorted(body.upstream(wrong[:1]) - body.in_loops) if x in body.fed
        ]
        wider = trial.keeping(upstream)
        marks = wider.changed_by(changes, [x for x in upstream if hasattr(x.type, "dtype")])
        if _has_an_encoder(body, marks, wrong[0], lengths, count):
            continue
        named = [x for x in marks if get_application_call(x)]
        start = next((x for x in named if _is_early(marks[x], lengths, early, count)), wrong[0])
        yield body.finding_at(
            _to_blame(body, start),
            "sees_the_future",
            f"Changing {source.name!r} from step {cut} on changed its results at earlier steps, "
            f"though {reason}. The cost will look good, and the model will fail when it has to "
            "go step by step.",
            "Make it causal: causal=True in attention, padding on the left only in a convolution, "
            "and no backward pass, pooling or normalization over time.",
            step=cut,
            steps=steps,
        )


def _has_an_encoder(
    body: Anatomy,
    marks: Mapping[Variable, np.ndarray],
    prediction: Variable,
    lengths: set[int],
    count: int,
) -> bool:
    """Whether layers of its own sum up the whole sequence for the model, as in an autoencoder."""
    sizes = lengths | {count * n for n in lengths}
    timeless = {x for x, changed in marks.items() if sizes.isdisjoint(changed.shape)}
    direct, every = (
        body.upstream([prediction], test) for test in (lambda x: x not in timeless, None)
    )
    apart = [x for x in body.layers if x.kind != "lookup" and x.output in every - direct]
    return any(x.output in body.in_loops or x.output not in timeless for x in apart)


def _to_blame(body: Anatomy, x: Variable) -> Variable:
    """Return ``x``, or a variable of the brick around it, if that has made the choice."""
    call = get_application_call(x)
    if call and call.caller and isinstance(call.caller.brick, Bidirectional):
        later = body.sorted(body.downstream([x]))
        return next((y for y in later if _brick_of(y) is call.caller.brick), x)
    return body.parents[x][0] if call and has_roles(x, [INPUT]) else x


def _is_early(marks: np.ndarray, lengths: set[int], cut: int, count: int) -> bool:
    """Whether something before the step ``cut`` has changed, along whichever axis is time."""
    if axes := [i for i, size in enumerate(marks.shape) if size in lengths]:
        return all(marks[along(i, slice(cut))].any() for i in axes)
    if marks.ndim and marks.shape[0] in {count * n for n in lengths}:
        rows = marks.reshape(len(marks), -1).any(1)
        return bool(rows.reshape(-1, count)[:cut].any() and rows.reshape(count, -1)[:, :cut].any())
    return False


def _evidence(trial: Experiment, layout: Layout) -> Iterator[Evidence]:
    body, attending = trial.body, _causal_inputs(trial.body)[:1]
    first = trial.baseline[attending[0]] if attending else None

    def meetings_with(x: Variable) -> list[Meeting]:
        reached = body.downstream([x])
        return [meeting for meeting in body.meetings if meeting.target in reached]

    for x in body.features:
        array = trial.arrays[x]
        axes = [i for i in range(array.ndim) if i != layout.get(x)]
        if first is not None and x in body.upstream(attending):
            fitting = [i for i in axes if array.shape[i] - len(first) in (0, 1)]
            if len(fitting) == 1:
                trimmed = array.shape[fitting[0]] - len(first)
                yield Evidence(
                    x, fitting[0], trimmed, body.meetings, "the model has causal attention"
                )
        for y, i in itertools.product(body.targets, axes):
            if y is not x and _is_ahead(trial.arrays[y], array, i):
                yield Evidence(x, i, 0, meetings_with(y), _PREDICTS)
        for y, i in itertools.product(_slices(body), axes):
            whole, part = trial.baseline[body.parents[y][0]], trial.baseline[y]
            if whole is not None and part is not None and (n := _steps_cut(array, i, whole, part)):
                yield Evidence(x, i, n, meetings_with(y), _PREDICTS)


def _steps_cut(source: np.ndarray, axis: int, whole: np.ndarray, part: np.ndarray) -> int:
    """Return how many first steps ``part`` lacks, if ``whole`` is ``source`` transposed."""
    for i in range(whole.ndim) if whole.ndim == part.ndim else ():
        steps = np.moveaxis(whole, i, 0)
        count = len(steps) - part.shape[i]
        is_late = 0 < count <= _HORIZON and np.array_equal(steps[count:], np.moveaxis(part, i, 0))
        if is_late and np.array_equal(steps.ravel(), np.moveaxis(source, axis, 0).ravel()):
            return count
    return 0


def _causal_inputs(body: Anatomy) -> list[Variable]:
    return [x for x in body.order if getattr(_brick_of(x), "causal", False) and x in body.fed]


def _brick_of(x: Variable) -> object:
    return getattr(get_application_call(x), "brick", None)


def _is_ahead(target: np.ndarray, source: np.ndarray, axis: int) -> bool:
    """Whether each step of ``target`` is a later step of ``source``."""
    if source.shape[:-1] == target.shape and source.ndim > axis + 1:
        source = source[..., 0] if source.shape[-1] == 1 else source.argmax(-1)
    if target.shape != source.shape or np.mean(target == source) > 0.8:
        return False
    for shift in range(1, min(_HORIZON + 1, source.shape[axis] - 1)):
        ahead, early = source[along(axis, slice(shift, None))], target[along(axis, slice(-shift))]
        # Padding may stand where the last step's target was.
        if np.mean((ahead == early) | (ahead == 0)) > 0.98 and np.mean(ahead != 0) > 0.2:
            return True
    return False


def _slices(body: Anatomy) -> list[Variable]:
    reached = body.upstream(x.target for x in body.meetings)
    return [x for x in body.sorted(reached) if isinstance(op_of(x), READS[0]) and x in body.fed]
