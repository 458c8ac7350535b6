"""The geometry of windows that slide over images, which convolution and pooling share.

A size is a whole number, a symbolic scalar, or ``None`` where it is unknown.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.types import Shape
from brickutils.engine._dtypes import floatx
from brickutils.engine._types import Sizes, TensorLike

BorderMode = str | tuple[int, ...]
# One number for all the spatial axes, or one for each.
PerAxis = int | Sequence[int]

TOO_SMALL = (
    "The window does not fit into the padded images. "
    "Use larger images, a smaller window, or more padding"
)


def per_axis(name: str, value: PerAxis, ndim: int, least: int = 1) -> tuple[int, ...]:
    """Return one whole number for each spatial axis. A single number stands for all of them.

    >>> per_axis("step", 2, ndim=3)
    (2, 2, 2)
    """
    entries = list(value) if isinstance(value, Sequence | np.ndarray) else [value] * ndim
    are_whole = all(isinstance(entry, int | np.integer) and entry >= least for entry in entries)
    if len(entries) != ndim or not are_whole:
        raise ValueError(
            f"{name} is {value!r}. Give a whole number of at least {least}, "
            f"or one for each of the {ndim} spatial axes."
        )
    return tuple(int(entry) for entry in entries)


def checked_border_mode(border_mode: Any, ndim: int) -> BorderMode:
    """Return the padding of each axis, or the mode's name where that depends on the filters."""
    if not isinstance(border_mode, str):
        return per_axis("border_mode", border_mode, ndim, least=0)
    if border_mode not in ("valid", "half", "full"):
        raise ValueError(
            f"border_mode is {border_mode!r}. Choose 'valid', 'half' or 'full', "
            "or give the padding as whole numbers."
        )
    return (0,) * ndim if border_mode == "valid" else border_mode


def checked_groups(groups: int) -> int:
    if not isinstance(groups, int | np.integer) or groups < 1:
        raise ValueError(f"groups is {groups!r}. Give a whole number of at least 1.")
    return int(groups)


def dilated(window: Sizes, dilation: Shape) -> tuple[Any, ...]:
    """Return how far a filter reaches along each axis.

    >>> dilated((3, 3, None), (1, 2, 2))
    (3, 5, None)
    """
    axes = zip(window, dilation, strict=True)
    return tuple(k if k is None or gap == 1 else (k - 1) * gap + 1 for k, gap in axes)


def exchanged(filters: Any, shape: Shape, groups: int) -> Any:
    """Let filters and channels change places within each group, in an array or a variable."""
    if groups == 1:
        return filters.swapaxes(0, 1)
    count, channels, *window = shape
    grouped = filters.reshape((groups, count // groups, channels, *window)).swapaxes(1, 2)
    return grouped.reshape((groups * channels, count // groups, *window))


def padding_of(border_mode: BorderMode, window: Sizes) -> tuple[Any, ...]:
    """Return how many zeros go on both ends of each axis."""
    if not isinstance(border_mode, str):
        return border_mode
    return tuple(k if k is None else k // 2 if border_mode == "half" else k - 1 for k in window)


def window_counts(size: Sizes, window: Sizes, step: Shape, padding: Shape) -> tuple[Any, ...]:
    """Return how many whole windows fit along each axis.

    >>> window_counts((28, None), (5, 5), (2, 2), (0, 0))
    (12, None)
    """
    counts = tuple(
        None if n is None or k is None else (n + 2 * pad - k) // stride + 1
        for n, k, stride, pad in zip(size, window, step, padding, strict=True)
    )
    if any(isinstance(count, int | np.integer) and count < 1 for count in counts):
        raise ValueError(
            f"{TOO_SMALL}: the images are {tuple(size)}, the window is {tuple(window)} "
            f"and the padding is {tuple(padding)}."
        )
    return counts


def differ(first: Sizes, second: Sizes) -> bool:
    """Say whether two shapes disagree on an axis that both know."""
    return any(None not in pair and pair[0] != pair[1] for pair in zip(first, second, strict=True))


def shape_of(variable: Variable) -> tuple[Any, ...]:
    """Return the shape as numbers where the type knows them, and as symbolic scalars elsewhere.

    Args:
        variable: A symbolic tensor of any rank.
    """
    return tuple(variable.shape[i] if n is None else n for i, n in enumerate(variable.type.shape))


def as_floats(*operands: TensorLike) -> list[Variable]:
    """Cast to the widest float type among ``operands``, so that integers widen nothing."""
    tensors = [pt.as_tensor_variable(operand) for operand in operands]
    if any(x.dtype.startswith("complex") for x in tensors):
        raise TypeError("Convolution and pooling take real numbers. Pass each part on its own.")
    floats = [x.dtype for x in tensors if x.dtype.startswith("float")] or [floatx()]
    return [pt.cast(x, np.result_type("float32", *floats).name) for x in tensors]
