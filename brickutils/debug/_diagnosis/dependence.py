"""What depends on what, found by changing a part of a batch and seeing what else changes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import CAReduce
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.bricks.recurrent import Bidirectional
from brickutils.debug._diagnosis.anatomy import Anatomy, is_mask, op_of
from brickutils.debug._diagnosis.layout import Arrays, Layout, count_of
from brickutils.debug._diagnosis.tape import Program, Trace
from brickutils.debug._findings import Finding
from brickutils.debug._origins import enclosing, source_of
from brickutils.engine._record import STACKS
from brickutils.engine._versions import READS
from brickutils.graph._annotations import get_application_call
from brickutils.graph.roles import BATCH_NORM_MINIBATCH_ESTIMATE, INPUT, has_roles

_BATCH_NORM = re.compile(r"batch.?norm|(?<![a-z])bn(?![a-z])", re.IGNORECASE)
# How far ahead a model may be asked to predict.
_HORIZON = 8


@dataclass
class Experiment:
    """A batch and its ``baseline``, which has kept `watched`, to compare other batches with."""

    body: Anatomy
    program: Program
    arrays: Arrays
    baseline: Trace

    def changed_by(self, changes: Arrays, kept: list[Variable]) -> dict[Variable, np.ndarray]:
        """Mark the entries of ``kept`` that differ once ``changes`` are made to the batch."""
        pinned = {x: self.baseline.history[x] for x in self._pinned}
        trace = self.program.run(Trace({**self.arrays, **changes}, set(kept), pinned=pinned))
        # A brick's input is the same array as the output before it.
        marks: dict[tuple[int, ...], np.ndarray | None] = {}
        found = {}
        for x in kept:
            if (key := tuple(map(id, trace.history[x]))) not in marks:
                marks[key] = _differences(self.baseline[x], trace[x])
            if (changed := marks[key]) is not None:
                found[x] = changed
        return found

    @cached_property
    def _pinned(self) -> list[Variable]:
        return held_still(self.body)


def _differences(old: np.ndarray | None, new: np.ndarray | None) -> np.ndarray | None:
    if old is None or new is None or old.shape != new.shape or not old.size:
        return None
    if old.dtype.kind != "f":
        return np.asarray(old != new)
    # A mask's huge scores say nothing of how large the others are.
    sizes = abs(old)
    with np.errstate(all="ignore"):
        return np.asarray(abs(old - new) > 1e-5 * sizes.max(where=sizes < 1e8, initial=0))


def held_still(body: Anatomy) -> list[Variable]:
    """Return the draws, and the statistics of batch normalization, be it a script's own."""
    found = [x for x in body.order if has_roles(x, [BATCH_NORM_MINIBATCH_ESTIMATE])]
    for x in body.order:
        if isinstance(op_of(x), CAReduce) and x in body.fed and x in body.before_layers:
            brick = enclosing(x)[0]
            names = [frame[2] for stack in STACKS.of(x)[:1] for frame in stack[-2:]]
            names += [brick.name, type(brick).__name__] if brick else []
            if _BATCH_NORM.search(" ".join([*names, (source_of(x) or "").partition(": ")[2]])):
                found.append(x)
    return [*body.draws, *found]


def _outputs(body: Anatomy) -> list[Variable]:
    """Return what a model gives for each example. A cost of its own may compare examples."""
    late = body.upstream(
        [x.prediction for x in body.meetings], lambda x: x not in body.before_layers
    )
    named = [
        x for x in late if get_application_call(x) or isinstance(op_of(x), Softmax | LogSoftmax)
    ]
    found = {*named, *(layer.data for layer in body.layers)}
    return body.sorted(x for x in found if x in body.fed and x.ndim)


def _other_values(array: np.ndarray, axis: int, where: tuple[slice, ...]) -> np.ndarray:
    """Return ``array`` with other values at ``where``, which are as valid as its own."""
    changed = array.copy()
    if array.dtype.kind in "iu":
        changed[where] = np.where(array < array.max(), array + 1, array.min())[where]
    else:
        changed[where] = np.roll(array, 1, axis)[where]
    return changed


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, part)


def batch_mixing(trial: Experiment, layouts: list[Layout]) -> Iterator[Finding]:
    """Where it is in doubt which axis counts the examples, they must mix along each."""
    found = []
    for layout in layouts:
        if count_of(trial.arrays, layout) < 2 or not (finding := _mixing(trial, layout)):
            return
        found.append(finding)
    yield from found[:1]


def _mixing(trial: Experiment, layout: Layout) -> Finding | None:
    body, count = trial.body, count_of(trial.arrays, layout)

    def changed(part: slice, kept: list[Variable]) -> dict[Variable, np.ndarray]:
        axes = {x: axis for x, axis in layout.items() if not is_mask(x)}
        changes = {x: _other_values(trial.arrays[x], i, _along(i, part)) for x, i in axes.items()}
        return trial.changed_by(changes, kept)

    outputs = _outputs(body)
    first = changed(slice(1), outputs)
    if not any(_is_spread(marks, count) for marks in first.values()):
        return _stretched(trial, count)
    fed = [x for x in body.order if x in body.fed and hasattr(x.type, "dtype")]
    trial = replace(
        trial, baseline=trial.program.run(Trace(trial.arrays, {*fed, *held_still(body)}))
    )
    first, others = changed(slice(1), fed), changed(slice(1, None), fed)
    mixed = {x for x in first.keys() & others.keys() if (first[x] & others[x]).any()}
    # Scores of each example against each are meant so, and mixup mixes the targets too.
    wrong = [x for x in outputs if x in mixed and not _is_pairwise(body, x, first[x], count)]
    if not wrong or any(x.target in mixed for x in body.meetings):
        return None
    start = body.sorted(body.upstream(wrong[:1], mixed.__contains__))[0]
    if _is_meant(body, start, wrong[0]):
        return None
    before = body.upstream([start], lambda x: x in first and _is_scattered(first[x], count))
    reshaped = [x for x in body.sorted(before) if isinstance(op_of(x), Reshape)]
    share = float((first[wrong[0]] & others[wrong[0]]).mean())
    return body.finding_at(
        reshaped[0] if reshaped else start,
        "batch_mixing",
        "One example's result depends on the other examples of its batch: changing one of "
        f"{count} changed {first[wrong[0]].mean():.0%} of the values that follow. The model will "
        "answer otherwise in another batch.",
        "This reshape scatters the examples. To exchange axes, use transpose."
        if reshaped
        else "Check the axis of each mean, sum or softmax here. Sequences are (time, batch, "
        "features).",
        changed=first[wrong[0]].mean(),
        shared=share,
    )


def _is_meant(body: Anatomy, start: Variable, output: Variable) -> bool:
    """Whether given weights join the examples, as in a graph, or they serve another source's."""
    is_product = isinstance(op_of(start), Dot) and start not in body.layer_of
    if is_product and not body.modelled.issuperset(body.parents[start]):
        return True
    own, beside = body.upstream([start]), body.upstream([output], lambda x: x is not start)
    others = beside.intersection(body.features)
    return bool(others) and own.isdisjoint(others) and output not in body.before_layers


def _is_spread(marks: np.ndarray, count: int) -> bool:
    """Whether more has changed than is one example's, or it has changed in several examples."""
    return marks.mean() > 1.0001 / count or _is_scattered(marks, count)


def _is_scattered(marks: np.ndarray, count: int) -> bool:
    axes = [i for i, size in enumerate(marks.shape) if size == count]
    return bool(axes) and all(np.moveaxis(marks, i, 0)[1:].any() for i in axes)


def _is_pairwise(body: Anatomy, x: Variable, marks: np.ndarray, count: int) -> bool:
    widths = {n for layer in body.layers for n in layer.weights.get_value(borrow=True).shape}
    is_square = sum(n % count == 0 and n not in widths for n in marks.shape) > 1
    return x not in body.before_layers and is_square


def _stretched(trial: Experiment, count: int) -> Finding | None:
    """Find a column that meets a row, which compares each prediction with every target."""
    for meeting in trial.body.meetings:
        values = [trial.baseline[x] for x in meeting]
        sizes = [0 if value is None else value.size for value in values]
        if sizes == [count, count, count**2] and not isinstance(op_of(meeting.output), READS):
            return trial.body.finding_at(
                meeting.output,
                "batch_mixing",
                f"A column meets a row, so each of {count} predictions is compared with all "
                f"{count} targets. The model can then learn only their mean.",
                "Give both one shape: y[:, None] makes a column, and y[:, 0] a vector.",
                pairs=count**2,
                examples=count,
            )
    return None


def sees_the_future(trial: Experiment, layout: Layout) -> Iterator[Finding]:
    body = trial.body
    for source, (axis, trimmed, reason) in _causal_sources(trial, layout).items():
        array = trial.arrays[source]
        steps = array.shape[axis]
        lengths, cut = {steps, steps - trimmed}, max(2, steps // 4)
        if steps - trimmed <= cut:
            continue
        changes = {
            source: _other_values(array, layout.get(source, axis), _along(axis, slice(cut, None)))
        }
        outputs = [x for x in _outputs(body) if x not in body.before_layers]
        outputs = outputs or [x.prediction for x in body.meetings]
        count = count_of(trial.arrays, layout)
        marks = trial.changed_by(changes, outputs)
        if not (wrong := [x for x in marks if _is_early(marks[x], lengths, cut, count)]):
            continue
        upstream = body.upstream(wrong[:1]) - body.in_loops
        named = [x for x in body.sorted(upstream) if x in body.fed and get_application_call(x)]
        kept = {*named, *wrong, *held_still(body)}
        wider = replace(trial, baseline=trial.program.run(Trace(trial.arrays, kept)))
        marks = wider.changed_by(changes, [*named, wrong[0]])
        start = next(x for x in marks if _is_early(marks[x], lengths, cut, count))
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
        return all(marks[_along(i, slice(cut))].any() for i in axes)
    if marks.ndim and marks.shape[0] in {count * n for n in lengths}:
        rows = marks.reshape(len(marks), -1).any(1)
        return bool(rows.reshape(-1, count)[:cut].any() and rows.reshape(count, -1)[:, :cut].any())
    return False


def _causal_sources(trial: Experiment, layout: Layout) -> Mapping[Variable, tuple[int, int, str]]:
    """Return the sources whose future is not to be seen.

    Each comes with its axis of time, how many steps fewer the model's results have, and the reason.
    """
    body, found = trial.body, {}
    attending = [x for x in body.order if getattr(_brick_of(x), "causal", False) and x in body.fed]
    first = trial.baseline[attending[0]] if attending else None
    for x in body.features:
        array = trial.arrays[x]
        axes = [i for i in range(array.ndim) if i != layout.get(x)]
        if first is not None and x in body.upstream(attending[:1]):
            fitting = [i for i in axes if array.shape[i] - len(first) in (0, 1)]
            for i in fitting[:1] if len(fitting) == 1 else ():
                found[x] = i, array.shape[i] - len(first), "the model has causal attention"
        reason = "each step is to predict a later one"
        for target in (trial.arrays[y] for y in body.targets if y is not x):
            found.update((x, (i, 0, reason)) for i in axes if _is_ahead(target, array, i))
        for whole, part in _target_slices(trial, x):
            for i, (steps, fewer) in enumerate(zip(whole.shape, part.shape, strict=True)):
                fitting = [j for j in axes if array.shape[j] == steps]
                is_late = np.array_equal(whole[_along(i, slice(steps - fewer, None))], part)
                if 0 < steps - fewer <= _HORIZON and is_late and len(fitting) == 1:
                    found[x] = fitting[0], steps - fewer, reason
    return found


def _brick_of(x: Variable) -> object:
    return getattr(get_application_call(x), "brick", None)


def _is_ahead(target: np.ndarray, source: np.ndarray, axis: int) -> bool:
    """Whether each step of ``target`` is a later step of ``source``."""
    if source.shape[:-1] == target.shape and source.ndim > axis + 1:
        source = source[..., 0] if source.shape[-1] == 1 else source.argmax(-1)
    if target.shape != source.shape or np.mean(target == source) > 0.8:
        return False
    for shift in range(1, min(_HORIZON + 1, source.shape[axis] - 1)):
        ahead, early = source[_along(axis, slice(shift, None))], target[_along(axis, slice(-shift))]
        # Padding may stand where the last step's target was.
        if np.mean((ahead == early) | (ahead == 0)) > 0.98 and np.mean(ahead != 0) > 0.2:
            return True
    return False


def _slices(body: Anatomy) -> list[Variable]:
    reached = body.upstream(x.target for x in body.meetings)
    return [x for x in body.sorted(reached) if isinstance(op_of(x), READS[0]) and x in body.fed]


def _target_slices(trial: Experiment, source: Variable) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for x in _slices(trial.body):
        whole, part = trial.baseline[trial.body.parents[x][0]], trial.baseline[x]
        if whole is None or part is None or whole.ndim != part.ndim:
            continue
        if source in trial.body.upstream([x]):
            yield whole, part


def watched(body: Anatomy) -> set[Variable]:
    """Return what the baseline of an `Experiment` has to keep."""
    slices = [y for x in _slices(body) for y in (x, body.parents[x][0])]
    attending = [x for x in body.order if getattr(_brick_of(x), "causal", False) and x in body.fed]
    met = [x for meeting in body.meetings for x in meeting]
    return {*_outputs(body), *held_still(body), *slices, *attending[:1], *met}
