"""What every brick refuses, where going on would give a wrong number."""

from collections.abc import Mapping
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils.engine._ops.checks import not_negative, same_sizes, shapes_of
from brickutils.engine._ops.entropies import are_distributions
from brickutils.engine._types import TensorLike
from brickutils.graph._annotations import BrickAnnotation
from brickutils.graph._paths import path_of

TIME_MAJOR = "Both are (time, batch, ...), as Padding and then TimeMajor give them"


class Guarded(BrickAnnotation):
    """The checks of `Brick`. Those that run with the graph return the variables to go on with."""

    def _on_applying_stranger(self, brick: BrickAnnotation) -> None:
        raise ValueError(self._stranger_message(brick))

    def _stranger_message(self, brick: BrickAnnotation) -> str:
        return (
            f"{path_of(self)} applies {path_of(brick)}, which is not among its children, and so "
            "is not initialized with it. Add it to `children`."
        )

    def _only(self, kwargs: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
        """Check that no keyword is misspelt, and would be passed over."""
        if strays := [name for name in kwargs if name not in known]:
            self._on_stray_keywords(strays, known)
        return {name: value for name, value in kwargs.items() if name in known}

    def _on_stray_keywords(self, strays: list[str], known: list[str]) -> None:
        raise TypeError(
            f"{path_of(self)} takes {known}, and has no use for {strays}. "
            "Correct their names, or leave them out."
        )

    def _counted_from_zero(self, indices: Variable, kind: str) -> Variable:
        return not_negative(
            indices,
            f"{path_of(self)}: a {kind} index is negative, and so out of range; they count from 0. "
            "Shift the indices, or pad with 0 and use a mask",
        )

    def _aligned(self, named: Mapping[str, Variable], ndim: int, advice: str) -> list[Variable]:
        """Check that the first ``ndim`` axes agree."""
        message = f"{path_of(self)}: the sizes of {' and '.join(named)} differ. {advice}"
        return same_sizes(named, ndim, message)

    def _aligned_in_time(self, sequences: Mapping[str, Variable]) -> list[Variable]:
        """Check that the sequences of a loop, which would end with the shortest, are equal."""
        advice = "A mask and each sequence need the same number of steps, on their first axis"
        return self._aligned(sequences, 1, advice)

    def _entry_for_entry(self, y: Variable, y_hat: Variable) -> Variable:
        """Check that there is a target for each prediction, or one number for all."""
        advice = (
            "A cost needs a target for each entry of the prediction, and stretches neither. "
            "Give both one shape: y[:, None] makes a column of a vector"
        )
        named = {"the target": y, "the prediction": y_hat}
        if y.ndim and y.ndim != y_hat.ndim:
            raise ValueError(f"{path_of(self)} got {shapes_of(named)}. {advice}.")
        return self._aligned(named, y.ndim, advice)[0]

    def _targets_of_classes(self, targets: TensorLike, scores: Variable) -> Variable:
        """Check class indices, or distributions, against ``scores`` for the classes."""
        y = pt.as_tensor_variable(targets)
        if y.ndim == scores.ndim + 1 and y.dtype.startswith("float"):
            raise TypeError(
                f"{path_of(self)} takes the labels first, and then the scores; got {y.dtype} of "
                f"rank {y.ndim}, and then rank {scores.ndim}. Swap the two."
            )
        if y.dtype.startswith("int"):
            y = self._counted_from_zero(y, "class")
        named = {"the targets": y, "the scores": scores}
        if are_distributions(y, scores):
            advice = "Give a weight for each class, or declare labels with one axis less: lvector"
            return self._as_weights(self._aligned(named, y.ndim, advice)[0])
        if not y.dtype.startswith(("int", "uint")) and y.ndim == scores.ndim - 1:
            raise TypeError(
                f"{path_of(self)} got labels of {y.dtype}. Class indices are integers: declare "
                'them with lvector, or cast them with .astype("int64").'
            )
        if 0 < y.ndim == scores.ndim - 1:
            return self._aligned(named, y.ndim, "Each row of scores needs one label")[0]
        return y

    def _as_weights(self, y: Variable) -> Variable:
        message = f"{path_of(self)}: a target is negative. Give each class a weight from 0 up"
        return CheckAndRaise(ValueError, message)(y, ~(y < -1e-6).any())
