"""Class labels of which one value is to be ignored, and the share by which they are smoothed."""

from numbers import Integral

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks._core.base import Brick
from brickutils.engine._dtypes import as_dtype
from brickutils.graph._paths import path_of


class Labels:
    """The targets ``y`` of ``brick``. In ``classes``, class 0 stands in for each ignored label."""

    def __init__(self, brick: Brick, y: Variable, ignored: int | None) -> None:
        self.classes, self._kept = y, None
        if ignored is None:
            return
        if not isinstance(ignored, Integral):
            raise TypeError(f"{path_of(brick)}: ignore_label is one integer; got {ignored!r}.")
        y = pt.as_tensor_variable(y)
        if not y.dtype.startswith(("int", "uint")):
            raise TypeError(
                f"{path_of(brick)}: ignore_label needs class indices, and got targets of "
                f"{y.dtype}. Declare labels with lvector, or give distributions a mask."
            )
        y = as_dtype(y, "int64")
        self._kept = pt.neq(y, int(ignored))
        self.classes = pt.switch(self._kept, y, 0)

    def zeroed(self, values: Variable) -> Variable:
        """Return ``values``, one for each label, with 0 for those that are ignored."""
        if self._kept is None:
            return values
        if values.ndim != self._kept.ndim:
            raise TypeError("ignore_label needs class indices, with one axis less than the scores.")
        return pt.switch(self._kept, values, as_dtype(0, values.dtype))

    def mean(self, values: Variable) -> Variable:
        """Return the mean of ``values`` over the labels that are kept, or 0 if none is."""
        if self._kept is None:
            return values.mean()
        return self.zeroed(values).sum() / as_dtype(pt.maximum(self._kept.sum(), 1), values.dtype)


def checked_smoothing(share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError(f"label_smoothing is a share, from 0 to 1; got {share}.")
    return float(share)
