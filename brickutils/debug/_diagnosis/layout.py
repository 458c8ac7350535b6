"""Which axis of each source counts the examples."""

from collections.abc import Mapping, Sequence

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.data._streams.parts import batch_size_of, labels_of, parts_of
from brickutils.data.transformers import TimeMajor
from brickutils.graph._means import BATCH_AXIS

Arrays = Mapping[Variable, np.ndarray]
# A source that is not in it, such as a scalar, is the same for all examples.
Layout = dict[Variable, int]


def layouts_of(arrays: Arrays, stream: object) -> list[Layout]:
    """Return each layout that a batch may have, the likeliest first. Usually there is one."""
    shapes = {x: array.shape for x, array in arrays.items() if np.ndim(array)}
    parts, labels = parts_of(stream), labels_of(stream)
    known = {x: axis for x in shapes if (axis := _stated_axis(x, shapes[x], labels)) is not None}
    shapes = {x: shape for x, shape in shapes.items() if x in known or not BATCH_AXIS.is_on(x)}
    if not shapes:
        return []
    sizes = [n for n in next(iter(shapes.values()))[:2] if all(n in x[:2] for x in shapes.values())]
    asked = [n for n in map(batch_size_of, parts) if n in sizes]
    stated = [shapes[x][axis] for x, axis in known.items() if shapes[x][axis] in sizes]
    is_time_major = any(isinstance(x, TimeMajor) for x in parts)
    found: list[Layout] = []
    for size in asked[:1] or stated[:1] or sizes:
        for order in ((1, 0), (0, 1)) if is_time_major else ((0, 1), (1, 0)):
            axes = {
                x: [i for i in order if shape[i : i + 1] == (size,)] for x, shape in shapes.items()
            }
            layout = {x: known[x] if known.get(x) in own else own[0] for x, own in axes.items()}
            found += [] if layout in found else [layout]
    return found


def _stated_axis(
    x: Variable, shape: tuple[int, ...], labels: Mapping[str, Sequence[str] | None]
) -> int | None:
    if BATCH_AXIS.is_on(x):
        return BATCH_AXIS.of(x)
    names = tuple(labels.get(x.name) or ())
    return names.index("batch") if "batch" in names and len(names) == len(shape) else None


def count_of(arrays: Arrays, layout: Layout) -> int:
    return next((arrays[x].shape[axis] for x, axis in layout.items()), 1)


def first_examples(arrays: Arrays, layout: Layout, count: int) -> Arrays:
    cut = {x: np.take(arrays[x], range(count), axis) for x, axis in layout.items()}
    return {**arrays, **cut}
