"""What is noted of a stream's examples as they go by."""

import math
from collections.abc import Mapping

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Variable
from pytensor.tensor.special import LogSoftmax, Softmax

from brickutils._util.norms import norm_of
from brickutils._util.types import Batch
from brickutils.debug._diagnosis.anatomy import Anatomy, is_mask, op_of
from brickutils.debug._diagnosis.layout import Layout, layouts_of
from brickutils.engine._ops.logarithms import Log

# With fewer examples, any pattern may be chance.
FEW = 8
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
        except (LookupError, ArithmeticError, ValueError, TypeError):
            # Whoever feeds this batch to the graph will say what is wrong with it.
            self.is_full = True

    def _add(self, batch: Batch) -> None:
        if self._layout is None:
            self._layout = self._begin(batch)
        rows = _by_example(batch, self._layout)
        self.constants = {x: one for x, one in self.constants.items() if _are_all(rows[x], one)}
        for x in list(self.labels):
            if x not in rows or (classes := _classes(rows[x])) is None:
                del self.labels[x]
            else:
                self.labels[x].append(classes)
        if self.count < self._limit:
            reals = [x for x in rows if rows[x].dtype.kind == "f" and x not in self.with_nan]
            self.with_nan += [x for x in reals if np.isnan(rows[x].min())]
            self.fingerprints += self._fingerprints_of(rows)
        self.count += len(next(iter(rows.values()), ()))
        limit = _MOST_LABELS if self.labels or self.constants else self._limit
        self.is_full = not rows or self.count >= limit

    def _fingerprints_of(self, rows: Mapping[Variable, np.ndarray]) -> list[int]:
        """One input under two masks is two examples, and under a mask of zeros none."""
        masks = [_texts(array) for x, array in rows.items() if is_mask(x)]
        texts = [_texts(rows[x]) for x in self.body.features if x in rows]
        examples = zip(*masks, *texts, strict=True) if texts else ()
        return [hash(x) for x in examples if all(x[: len(masks)])]

    def _begin(self, batch: Batch) -> Layout:
        """Note what the first batch shows, and return the axes of the sources to follow."""
        body = self.body
        given = {x: np.asarray(batch[x.name]) for x in body.inputs if x.name in batch}
        layout = next(iter(layouts_of(given, self._stream)), {})
        layout = {
            x: axis
            for x, axis in layout.items()
            if x in (*body.features, *body.targets) or is_mask(x)
        }
        for x, rows in _by_example(batch, layout).items():
            if not is_mask(x):
                self.constants[x] = rows[0].copy()
            if x in body.features and _is_one_hot(rows):
                self.one_hot.add(x)
            if x in body.features and x.dtype.startswith("float"):
                self.is_rich |= rows[0].size >= 16 and len(np.unique(rows[0])) >= 8
                self.sizes[x] = norm_of(rows.astype(float)) / math.sqrt(rows.size)
        return layout


def _by_example(batch: Batch, layout: Layout) -> dict[Variable, np.ndarray]:
    return {x: np.asarray(batch[x.name]).swapaxes(0, axis) for x, axis in layout.items()}


def _texts(rows: np.ndarray) -> list[bytes]:
    """Return each example without what may differ between its copies: its dtype and padding."""
    return [row.tobytes().rstrip(b"\0") for row in rows.astype("float32", copy=False)]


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
