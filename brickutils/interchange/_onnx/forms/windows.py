"""The forms of convolution and pooling.

ONNX Runtime has most of their nodes in float32 alone. What those cannot do is written as a lookup
of each window's entries, followed by a product or a reduction, and so keeps its dtype.
"""

import math
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable

from brickutils.engine._passes.sizes import Origins, size_of
from brickutils.engine._types import Size, Variables
from brickutils.engine.convolution import (
    Convolution,
    ConvolutionFilterGradient,
    ConvolutionInputGradient,
    ConvolutionOp,
)
from brickutils.engine.pooling import Pool, PoolingOp, Unpool
from brickutils.interchange._onnx.writer import Value, Writer, lower


def _shape(x: Variable, writer: Writer) -> list[Size]:
    """Return the sizes, as numbers where the types or the parameters tell them."""
    origins = (Origins().of(x, axis) for axis in range(x.ndim))
    sizes = [size_of(*found) if isinstance(found, tuple) else found for found in origins]
    values = writer.compute(sizes)
    return [n if y.data is None else int(y.data) for n, y in zip(sizes, values, strict=True)]


def _values(sizes: Sequence[Size], writer: Writer) -> Value:
    return writer.vector(writer.compute([pt.as_tensor_variable(n) for n in sizes]))


def _are_fixed(sizes: Sequence[Size]) -> bool:
    return all(isinstance(n, int) for n in sizes)


def _members(
    size: Sequence[Size],
    counts: Sequence[Size],
    window: Sequence[Size],
    step: Sequence[int],
    padding: Sequence[Size],
    dilation: Sequence[int],
) -> tuple[Variable, Variable]:
    """Return as (entries, windows) the position of the nearest pixel, and whether it is inside."""
    ndim = len(size)
    positions, inside = pt.constant(0, dtype="int64"), pt.constant(np.array(True))
    for axis, n in enumerate(size):
        entries, starts = (pt.arange(x[axis], dtype="int64") for x in (window, counts))
        places = entries[:, None] * dilation[axis] + (starts * step[axis] - padding[axis])
        places = places.dimshuffle([{axis: 0, ndim + axis: 1}.get(i, "x") for i in range(2 * ndim)])
        positions = positions * n + pt.clip(places, 0, n - 1)
        inside = inside & (places >= 0) & (places < n)
    shape = math.prod(window), math.prod(counts)
    return positions.reshape(shape), inside.reshape(shape)


def _with_zero(planes: Variable) -> Variable:
    """Add an entry to the last axis, at which all the padding is read."""
    zeros = pt.zeros((*(planes.shape[i] for i in range(planes.ndim - 1)), 1), planes.dtype)
    return pt.concatenate([planes, zeros], -1)


def _summed_back(entries: Variable, members: Variable, size: Size) -> Variable:
    """Add the entries of all windows to the pixels that they lie at, and drop the padding."""
    leading = [entries.shape[i] for i in range(entries.ndim - 2)]
    return pt.zeros([*leading, size + 1], entries.dtype)[..., members].inc(entries)[..., :-1]


def _flipped(op: ConvolutionOp, filters: Value) -> Value:
    ndim = len(op.step)
    bounds = [-1] * ndim, [np.iinfo("int64").min] * ndim, range(2, 2 + ndim), [-1] * ndim
    return filters.then("Slice", *bounds) if op.flip else filters


class _Unfolding:
    """A convolution as matrix products, given the shapes of its three arrays."""

    def __init__(
        self, op: ConvolutionOp, images: list[Size], filters: list[Size], maps: list[Size]
    ) -> None:
        self.images, self.filters, self.maps, self.groups = images, filters, maps, op.groups
        self.pixels, self.counts = math.prod(images[2:]), math.prod(maps[2:])
        padding, dilation = op.padding(filters[2:]), op.dilation
        positions, inside = _members(images[2:], maps[2:], filters[2:], op.step, padding, dilation)
        self.members = pt.switch(inside, positions, self.pixels)[:: -1 if op.flip else 1]
        self.width, self.height = math.prod(filters[1:]), filters[0] // self.groups

    def columns(self, images: Variable) -> Variable:
        planes = _with_zero(images.reshape((*self.images[:2], self.pixels)))
        return planes[:, :, self.members].reshape(self._by_group(self.width))

    def weights(self, filters: Variable) -> Variable:
        return filters.reshape((self.groups, self.height, self.width))

    def rows(self, maps: Variable) -> Variable:
        return maps.reshape(self._by_group(self.height))

    def folded(self, columns: Variable) -> Variable:
        entries = columns.reshape((*self.images[:2], math.prod(self.filters[2:]), self.counts))
        return _summed_back(entries, self.members, self.pixels).reshape(self.images)

    def _by_group(self, count: Size) -> tuple[Size, ...]:
        return self.images[0], self.groups, count, self.counts


def _settings(op: ConvolutionOp, window: Sequence[Size]) -> dict[str, object]:
    settings: dict[str, object] = {"strides": op.step, "dilations": op.dilation, "group": op.groups}
    return settings | ({"kernel_shape": window} if _are_fixed(window) else {})


@lower.register(Convolution)
def _convolution(
    op: Convolution, node: Apply, writer: Writer, images: Value, filters: Value
) -> Value | list[Value]:
    kernel = _shape(node.inputs[1], writer)
    if images.dtype != "float32":
        shape = _shape(node.inputs[0], writer)
        unfolding = _Unfolding(op, shape, kernel, maps := list(op._maps_shape(shape, kernel)))
        product = unfolding.weights(node.inputs[1]) @ unfolding.columns(node.inputs[0])
        return writer.compute([product.reshape(maps)])
    padding = op.padding(kernel[2:])
    if not _are_fixed(padding):
        images = images.then("Pad", _values([0, 0, *padding] * 2, writer))
        padding = (0,) * len(padding)
    return images.then("Conv", _flipped(op, filters), pads=padding * 2, **_settings(op, kernel[2:]))


def _own_size(node: Apply) -> Variables:
    return [node.inputs[2][axis] for axis in range(len(node.op.step))]


@lower.register(ConvolutionInputGradient)
def _transposed(
    op: ConvolutionOp, node: Apply, writer: Writer, maps: Value, filters: Value, size: Value
) -> Value | list[Value]:
    kernel, ndim = _shape(node.inputs[1], writer), len(op.step)
    if maps.dtype != "float32":
        shape = _shape(node.inputs[0], writer)
        images = list(op.images_shape(shape, kernel, _own_size(node)))
        unfolding = _Unfolding(op, images, kernel, shape)
        columns = unfolding.weights(node.inputs[1]).mT @ unfolding.rows(node.inputs[0])
        return writer.compute([unfolding.folded(columns)])
    # The size may be free, which no attribute can say. So it is cut out of the largest there is.
    whole = maps.then("ConvTranspose", _flipped(op, filters), **_settings(op, kernel[2:]))
    whole = whole.then("Pad", [0] * (ndim + 4) + [n - 1 for n in op.step])
    start = _values(op.padding(kernel[2:]), writer)
    return whole.then("Slice", start, start + size.cast("int64"), range(2, 2 + ndim))


@lower.register(ConvolutionFilterGradient)
def _filter_gradient(op: ConvolutionOp, node: Apply, writer: Writer, *inputs: Value) -> list[Value]:
    images, maps = (_shape(x, writer) for x in node.inputs[:2])
    kernel = list(op.filters_shape(images, maps, _own_size(node)))
    unfolding = _Unfolding(op, images, kernel, maps)
    products = unfolding.rows(node.inputs[1]) @ unfolding.columns(node.inputs[0]).mT
    return writer.compute([products.sum(0).reshape(kernel)])


@lower.register(PoolingOp)
def _pooling(
    op: PoolingOp, node: Apply, writer: Writer, images: Value, values: Value
) -> Value | list[Value]:
    has_node = op.ignore_border and node.inputs[0].ndim - 2 == len(op.window) <= 3
    if isinstance(op, Pool) and has_node:
        settings = {"kernel_shape": op.window, "strides": op.step, "pads": op.padding * 2}
        if op.mode == "max" and images is values:
            # ONNX Runtime's maximum passes over a NaN, and is never below the lowest number. So
            # it is asked too whether a window has a NaN (2), or else anything above -inf (1).
            kinds = images.then("IsNaN").cast("float32") * 2 + (images > -np.inf).cast("float32")
            kinds, top = (x.then("MaxPool", **settings) for x in (kinds, images))
            return (kinds > 1).where(np.nan, (kinds < 1).where(-np.inf, top))
        if op.mode != "max" and values.dtype == "float32":
            mean = values.then("AveragePool", count_include_pad=int(op.divisor > 0), **settings)
            return mean * math.prod(op.window) if op.mode == "sum" else mean
    return writer.compute([_by_members(op, _shape(node.inputs[0], writer), *node.inputs)])


def _by_members(op: PoolingOp, shape: list[Size], images: Variable, values: Variable) -> Variable:
    ndim, pooled = len(op.window), op.pooled_shape(shape)
    size, counts, count = shape[-ndim:], pooled[-ndim:], math.prod(shape[:-ndim])
    pixels = math.prod(size)
    positions, inside = _members(size, counts, op.window, op.step, op.padding, [1] * ndim)
    planes = values.reshape((count, math.prod(counts) if isinstance(op, Unpool) else pixels))
    if op.mode == "max":
        best = images.reshape((count, pixels))[:, positions].argmax(1)
        winners = pt.arange(count)[:, None], positions[best, pt.arange(math.prod(counts))]
        if isinstance(op, Pool):
            return planes[winners].reshape(pooled)
        return pt.zeros((count, pixels), values.dtype)[winners].inc(planes).reshape(shape)
    members = pt.switch(inside, positions, pixels)
    divisor = pt.cast(op.divisor or inside.sum(0), values.dtype)
    if isinstance(op, Pool):
        return (_with_zero(planes)[:, members].sum(1) / divisor).reshape(pooled)
    return _summed_back((planes / divisor)[:, None], members, pixels).reshape(shape)
