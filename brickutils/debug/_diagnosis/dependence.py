"""What depends on what, found by changing a part of a batch and seeing what else changes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import CAReduce
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils.debug._diagnosis.anatomy import Anatomy, is_mask, op_of
from brickutils.debug._diagnosis.layout import Arrays, Layout, count_of
from brickutils.debug._diagnosis.tape import Program, Trace
from brickutils.debug._findings import Finding
from brickutils.debug._origins import enclosing, source_of
from brickutils.engine._record import STACKS
from brickutils.engine._versions import READS
from brickutils.graph._annotations import get_application_call
from brickutils.graph.roles import BATCH_NORM_MINIBATCH_ESTIMATE, has_roles

_BATCH_NORM = re.compile(r"batch.?norm|(?<![a-z])bn(?![a-z])", re.IGNORECASE)


@dataclass
class Experiment:
    """A batch and its ``baseline``, which has kept `watched`, to compare other batches with.

    Attributes:
        pinned: What `held_still` gives, which the baseline has kept too.
    """

    body: Anatomy
    program: Program
    arrays: Arrays
    baseline: Trace
    pinned: list[Variable]

    def changed_by(self, changes: Arrays, kept: list[Variable]) -> dict[Variable, np.ndarray]:
        """Mark the entries of ``kept`` that differ once ``changes`` are made to the batch."""
        pinned = {x: self.baseline.history[x] for x in self.pinned}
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

    def keeping(self, variables: Iterable[Variable]) -> "Experiment":
        """Return the same experiment, with a baseline that has the values of ``variables``."""
        baseline = self.program.run(Trace(self.arrays, {*variables, *self.pinned}))
        return replace(self, baseline=baseline)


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


def other_values(array: np.ndarray, axis: int, where: tuple[slice, ...]) -> np.ndarray:
    """Return ``array`` with other values at ``where``, which are as valid as its own."""
    changed = array.copy()
    if array.dtype.kind in "iu":
        changed[where] = np.where(array < array.max(), array + 1, array.min())[where]
    else:
        changed[where] = np.roll(array, 1, axis)[where]
    return changed


def along(axis: int, part: slice) -> tuple[slice, ...]:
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
        changes = {x: other_values(trial.arrays[x], i, along(i, part)) for x, i in axes.items()}
        return trial.changed_by(changes, kept)

    outputs = _outputs(body)
    first = changed(slice(1), outputs)
    if not any(_is_spread(marks, count) for marks in first.values()):
        return _stretched(trial, count)
    fed = [x for x in body.order if x in body.fed and hasattr(x.type, "dtype")]
    trial = trial.keeping(fed)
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


def watched(body: Anatomy) -> set[Variable]:
    """Return what the baseline of an `Experiment` has to keep."""
    met = [x for meeting in body.meetings for x in meeting]
    return {*_outputs(body), *met}
