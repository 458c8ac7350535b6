"""What is noted of a stream's examples as they go by, and the mistakes that it shows."""

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils._util.norms import norm_of
from brickutils._util.types import Batch
from brickutils.debug._diagnosis.anatomy import Anatomy, op_of
from brickutils.debug._diagnosis.layout import Layout, layouts_of
from brickutils.debug._diagnosis.patient import HELD_OUT
from brickutils.debug._findings import Finding
from brickutils.engine._ops.logarithms import Log
from brickutils.engine._variables import is_shared_variable
from brickutils.engine._versions import READS

# With fewer examples, any pattern may be chance.
_FEW, _FEW_LABELS = 8, 100
_MOST_LABELS = 200_000


class Sample:
    """Notes on the first examples of an epoch. It keeps none of them, but for a constant source's.

    Args:
        limit: How many examples to take a fingerprint of. Labels are cheap, and go on longer.

    Attributes:
        is_whole: Whether it has seen an epoch from its start to its end.
        labels: Each batch's classes, for each source that has a class for each example.
        constants: The one example of each source that has shown no other.
        sizes: The root mean square of each source of real features, in the first batch.
        with_nan: The sources in which a NaN was seen.
        is_rich: Whether an example has so many different numbers that none repeats by chance.
    """

    def __init__(self, body: Anatomy, stream: object, limit: int) -> None:
        self.body, self._stream, self._limit = body, stream, limit
        self._layout: Layout | None = None
        self.count, self.is_whole, self.is_full = 0, False, False
        self.fingerprints: list[int] = []
        self.labels: dict[Variable, list[np.ndarray]] = {x: [] for x in _label_sources(body)}
        self.constants: dict[Variable, np.ndarray] = {}
        self.one_hot: set[Variable] = set()
        self.is_rich = False
        self.sizes: dict[Variable, float] = {}
        self.with_nan: list[Variable] = []

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()

    def __call__(self, batch: Batch) -> None:
        if self.is_full:
            return
        try:
            self._add(batch)
        except (KeyError, ValueError, TypeError):
            # Whoever feeds this batch to the graph will say what is wrong with it.
            self.is_full = True

    def _add(self, batch: Batch) -> None:
        body, is_first = self.body, self._layout is None
        if self._layout is None:
            given = {x: np.asarray(batch[x.name]) for x in body.inputs if x.name in batch}
            self._layout = next(iter(layouts_of(given, self._stream)), {})
        is_noting = self.count < self._limit
        wanted = [
            *self.labels,
            *self.constants,
            *((*body.features, *body.targets) if is_noting else ()),
        ]
        rows = {
            x: np.moveaxis(batch[x.name], axis, 0) if axis else np.asarray(batch[x.name])
            for x, axis in self._layout.items()
            if is_first or x in wanted
        }
        if is_first:
            self.constants = {
                x: rows[x][0].copy() for x in (*body.features, *body.targets) if x in rows
            }
            self.one_hot = {x for x in body.features if x in rows and _is_one_hot(rows[x])}
            floats = [x for x in body.features if x in rows and x.dtype.startswith("float")]
            self.is_rich = any(
                rows[x][0].size >= 16 and len(np.unique(rows[x][0])) >= 8 for x in floats
            )
            self.sizes = {
                x: norm_of(rows[x].astype(float)) / math.sqrt(rows[x].size) for x in floats
            }
        reals = [
            x for x, array in rows.items() if array.dtype.kind == "f" and x not in self.with_nan
        ]
        self.with_nan += [x for x in reals if np.isnan(rows[x].min())]
        self.constants = {x: one for x, one in self.constants.items() if _are_all(rows[x], one)}
        for x in list(self.labels):
            if x not in rows or (classes := _classes(rows[x])) is None:
                del self.labels[x]
            else:
                self.labels[x].append(classes)
        if is_noting and (
            features := [rows[x].astype("float32", copy=False) for x in body.features if x in rows]
        ):
            # Padding differs from batch to batch.
            texts = [[row.tobytes().rstrip(b"\0") for row in array] for array in features]
            self.fingerprints += map(hash, zip(*texts, strict=True))
        self.count += len(next(iter(rows.values()), ()))
        is_open = self.count < (_MOST_LABELS if self.labels or self.constants else self._limit)
        self.is_full = not (is_open and rows)


def _are_all(rows: np.ndarray, one: np.ndarray) -> bool:
    return rows.shape[1:] == one.shape and bool((rows == one).all())


def _is_one_hot(rows: np.ndarray) -> bool:
    is_binary = rows.ndim > 1 and rows.shape[-1] > 1 and ((rows == 0) | (rows == 1)).all()
    return bool(is_binary and (rows.sum(-1) <= 1).all())


def _classes(rows: np.ndarray) -> np.ndarray | None:
    if rows.size == len(rows):
        return rows.flatten() if rows.dtype.kind != "f" or set(rows.flat) <= {-1, 0, 1} else None
    is_one_hot = rows.ndim == 2 and _is_one_hot(rows) and rows.sum() == len(rows)
    return rows.argmax(1) if is_one_hot else None


def _label_sources(body: Anatomy) -> list[Variable]:
    """Return the targets that pick a score, or weigh a logarithm of a probability."""
    kinds = (Log, ps.Log, ps.Softplus, LogSoftmax, Softmax, ps.math.Sigmoid)
    ending = body.upstream([body.cost], lambda x: x not in body.before_layers)
    classifies = any(isinstance(op_of(x), kinds) for x in ending)
    met = [x.target for x in body.meetings if classifies or isinstance(op_of(x.output), ps.Mul)]
    reached = body.upstream(met)
    return [x for x in body.targets if x in reached and "weight" not in str(x.name).lower()]


def constant_input(sample: Sample) -> Iterator[Finding]:
    body, is_over = sample.body, sample.is_whole or sample.is_full
    for x, one in sample.constants.items() if sample.count >= _FEW else ():
        is_flat, is_alone = one.min() == one.max(), body.features == [x]
        if x in body.features:
            # Positions are alike for all, as are weights of 1. Sorted data may yet change.
            is_vector = one.ndim == 1 and one.dtype.kind == "f"
            is_wrong = is_alone or (
                (one.flat[0] != 1 if is_flat else is_vector) and _is_content(body, x)
            )
            is_wrong &= is_over or (one.size > 1 and one.dtype.kind == "f")
        else:
            is_wrong = sample.is_whole and body.targets == [x]
        if is_wrong:
            what = f"is {one.flat[0]:g} everywhere" if is_flat else "is the same for every example"
            yield body.finding_at(
                x,
                "constant_input",
                f"It {what} in the {sample.count:,} examples that were read, so the model can "
                "learn nothing from it.",
                "Look at a batch. An integer division, a cast or a wrong index may have wiped it.",
                examples=sample.count,
                low=one.min(),
                high=one.max(),
            )


def _is_content(body: Anatomy, source: Variable) -> bool:
    """Whether a layer takes ``source`` itself, as opposed to a size that it is told."""

    def is_its_own(x: Variable) -> bool:
        return bool(body.moved_from(x)) or sum(y in body.fed for y in body.parents[x]) == 1

    reached = body.downstream([source], is_its_own)
    is_a_size = re.search("shape|size|len", str(source.name), re.IGNORECASE)
    return not is_a_size and any(layer.data in reached for layer in body.layers)


def label_order(sample: Sample) -> Iterator[Finding]:
    """Yield ``unshuffled_labels`` or ``label_imbalance``."""
    body = sample.body
    for x, batches in sample.labels.items():
        if not batches or not (sample.is_whole or sample.is_full):
            continue
        labels = np.concatenate(batches)
        labels = labels[~np.isin(labels, _ignored_labels(body))]
        if len(labels) < _FEW_LABELS:
            continue
        classes, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
        total, top = int(counts.sum()), counts.argmax()
        if len(classes) == 1:
            continue
        by_chance = float((counts * (counts - 1.0)).sum() / (total * (total - 1.0)))
        alike = _share_of_like_pairs(numbers, max(len(batches[0]), _FEW), len(classes))
        share = counts[top] / total
        if alike - by_chance > 0.3 * (1 - by_chance):
            yield body.finding_at(
                x,
                "unshuffled_labels",
                f"The examples come sorted by class: neighbours have the same label "
                f"{alike:.0%} of the time, where chance would give {by_chance:.0%}. The model "
                "forgets each class while it learns the next.",
                "Shuffle the examples, with ShuffledScheme or as_stream(..., shuffle=True).",
                alike=alike,
                by_chance=by_chance,
            )
        elif share >= (0.9 if len(classes) < 5 else 0.75) and not _is_weighted(body, x):
            yield body.finding_at(
                x,
                "label_imbalance",
                f"{share:.1%} of {total:,} examples have the label {classes[top]:g}. A model "
                "that always answers so is right that often, and its cost is low.",
                "Weigh the cost by class, or draw the rare ones more often, and judge the "
                "model on each class apart.",
                share=share,
                examples=total,
                classes=len(classes),
            )


def _ignored_labels(body: Anatomy) -> list[int]:
    """Return those that the cost compares its labels with, as it does with ``ignore_label``."""
    tests = [x for x in body.downstream(body.targets) if isinstance(op_of(x), ps.EQ | ps.NEQ)]
    given = [z for x in tests for y in body.parents[x] for z in body.made_by(y)]
    found = [
        int(x.data)
        for x in given
        if isinstance(x, Constant) and x.data.ndim == 0 and x.dtype[0] in "iu"
    ]
    return [x for x in found if x not in (0, 1)]


def _share_of_like_pairs(numbers: np.ndarray, size: int, classes: int) -> float:
    groups = np.arange(len(numbers)) // size
    cells = np.unique(groups * classes + numbers, return_counts=True)[1]
    sizes = np.bincount(groups)
    return float((cells * (cells - 1.0)).sum() / (sizes * (sizes - 1.0)).sum())


def _is_weighted(body: Anatomy, labels: Variable) -> bool:
    """Whether the cost gives a class more weight than another, or each example a weight."""
    # A focal cost has a power of the probability for its weight.
    last = body.upstream([body.cost], lambda x: x not in body.before_layers) & body.after_layers
    if any(isinstance(op_of(x), ps.Pow) for x in last):
        return True
    for x in body.downstream([labels]):
        if getattr(x, "ndim", 0) and isinstance(op_of(x), (ps.Mul, ps.Switch, *READS)):
            for given in (y for parent in body.parents[x] for y in body.made_by(parent)):
                if given in body.inputs:
                    if given is not labels and given not in body.features:
                        return True
                elif given not in body.modelled and _is_a_weight(given):
                    return True
    return False


def _is_a_weight(x: Variable) -> bool:
    if not (isinstance(x, Constant) or is_shared_variable(x)) or not hasattr(x.type, "dtype"):
        return False
    value = np.abs(x.data if isinstance(x, Constant) else x.get_value(borrow=True))
    is_identity = value.ndim > 1
    return not is_identity and (len(np.unique(value)) > 1 or bool(2 < value.max() < np.inf))


def leak(training: Sample, held_out: Sample, name: str) -> Iterator[Finding]:
    body, seen, new = training.body, Counter(training.fingerprints), set(held_out.fingerprints)
    if not seen or not new:
        return
    shared = [x for x in new if x in seen]
    share = len(shared) / len(new)
    # Where few examples are possible, a fresh one is as likely to be known as any is to repeat.
    by_chance = 0 if training.is_rich else sum(n for n in seen.values() if n > 1) / seen.total()
    noise = math.sqrt(by_chance * (1 - by_chance) * (1 / len(new) + 2 / seen.total()))
    # Unless its name says otherwise, a monitor of nothing but training examples is meant so.
    if share == 1 and not HELD_OUT.search(name):
        return
    if len(shared) > 2 * _FEW and share > by_chance + 4 * noise + 0.02:
        least = (
            ""
            if len(training.fingerprints) == training.count and training.is_whole
            else "At least "
        )
        yield body.finding_at(
            body.features[0],
            "leak",
            f"{least}{len(shared):,} of {len(new):,} examples ({share:.0%}) of "
            f"{f'the monitor {name!r}' if name else 'a monitor'} are also in the training data, so "
            "its records flatter the model.",
            "Split the data first, and shuffle, copy or augment it only after that.",
            shared=len(shared),
            examples=len(new),
            share=share,
        )


def other_scale(training: Sample, held_out: Sample, name: str) -> Iterator[Finding]:
    for x, size in training.sizes.items():
        other = held_out.sizes.get(x, size)
        if min(training.count, held_out.count) >= _FEW and 0 < 10 * min(size, other) < max(
            size, other
        ):
            yield training.body.finding_at(
                x,
                "input_scale",
                f"Its values have a typical size of {size:.3g} in training, and of {other:.3g} in "
                f"{f'the monitor {name!r}' if name else 'a monitor'}.",
                "Scale both in the same way, with the figures of the training data.",
                training=size,
                held_out=other,
            )
