"""Labels that come sorted, or that are nearly all of one class."""

from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant, Variable

from brickutils.debug._diagnosis.anatomy import Anatomy, op_of
from brickutils.debug._diagnosis.sample import FEW, Sample
from brickutils.debug._findings import Finding
from brickutils.engine._variables import is_shared_variable
from brickutils.engine._versions import READS

_FEW_LABELS = 100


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
        alike = _share_of_like_pairs(numbers, max(len(batches[0]), FEW), len(classes))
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
