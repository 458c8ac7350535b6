"""Theano's pooling, under the argument names of each of its versions, and patches of images."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils.compat._patching import either
from brickutils.engine import pooling
from brickutils.engine._types import Size, TensorLike

Sizes: TypeAlias = Sequence[Size] | Variable
Setting: TypeAlias = Sizes | None


def _numbers(sizes: Sizes) -> tuple[int, ...]:
    """Return sizes as Python's numbers. They may be constants of the graph."""
    if isinstance(sizes, Variable) or any(isinstance(n, Variable) for n in sizes):
        return tuple(int(pt.get_underlying_scalar_constant_value(n)) for n in sizes)
    return tuple(sizes)


def _operation(
    window: Sizes, ignore_border: bool, step: Setting, pad: Setting, mode: str
) -> pooling.Pool:
    window = _numbers(window)
    pad = (0,) * len(window) if pad is None else _numbers(pad)
    if any(pad) and (not ignore_border or any(p >= k for p, k in zip(pad, window, strict=False))):
        raise NotImplementedError(
            f"The padding {pad} needs ignore_border=True, and must be smaller than {window}."
        )
    return pooling.Pool(mode, window, None if step is None else _numbers(step), pad, ignore_border)


def pool_2d(
    input: TensorLike,
    ws: Setting = None,
    ignore_border: bool | None = None,
    stride: Setting = None,
    pad: Setting = None,
    mode: str = "max",
    ds: Setting = None,
    st: Setting = None,
    padding: Setting = None,
) -> Variable:
    """Pool over the last axes. Partial windows are kept, unless ``ignore_border``."""
    if (window := either(ws=ws, ds=ds)) is None:
        raise ValueError("Give the size of the window, as in ws=(2, 2).")
    stride, pad = either(stride=stride, st=st), either(pad=pad, padding=padding)
    op = _operation(window, bool(ignore_border), stride, pad, mode)
    images = pt.as_tensor_variable(input)
    if images.ndim < len(op.window):
        raise NotImplementedError(f"A window of {op.window} does not fit {images.ndim} axes.")
    result = pooling.pool(images, op.window, op.step, op.padding, op.mode, op.ignore_border)
    return pt.cast(result, images.dtype) if op.mode == "max" else result


def max_pool_2d_same_size(input: TensorLike, patch_size: Sizes) -> Variable:
    """Keep the maximum of each patch in its place, and set the rest to 0."""
    maxima = pool_2d(input, patch_size, True)
    return pooling.Unpool("max", _numbers(patch_size))(input, maxima)


class Pool:
    """Pooling whose window is given to the constructor, or since Theano 0.9 to the call."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        has_window = "ds" in settings or (args and isinstance(args[0], Sequence))
        names = ["ds", "ignore_border", "st", "padding", "mode"]
        names = names if has_window else ["ignore_border", "mode", "ndim"]
        self.settings = dict(zip(names, args, strict=False), **settings)
        self.settings.pop("ndim", None)

    def __call__(
        self, x: TensorLike, ws: Setting = None, stride: Setting = None, pad: Setting = None
    ) -> Variable:
        return pool_2d(x, ws, stride=stride, pad=pad, **self.settings)

    @staticmethod
    def out_shape(
        imgshape: Iterable[Size | None],
        ws: Setting = None,
        ignore_border: bool = False,
        stride: Setting = None,
        pad: Setting = None,
        ndim: int = 2,
        ds: Setting = None,
        st: Setting = None,
        padding: Setting = None,
    ) -> list[Size | None]:
        stride, pad = either(stride=stride, st=st), either(pad=pad, padding=padding)
        op = _operation(either(ws=ws, ds=ds), ignore_border, stride, pad, "max")
        if len(shape := tuple(imgshape)) < len(op.window):
            raise TypeError(f"A window of {op.window} does not fit the shape {shape}.")
        return list(op.pooled_shape(shape))


def _patches(shape: Sizes, size: Sizes, step: Setting, mode: str) -> tuple[Any, ...]:
    """Return the index that gives (batch, channel, patch row, patch column, row, column)."""
    if mode not in ("valid", "ignore_borders", "wrap_centered"):
        raise NotImplementedError(
            f"mode is {mode!r}. Choose 'valid', 'ignore_borders' or 'wrap_centered'."
        )
    places = []
    for axis in (0, 1):
        n, k, stride = shape[2 + axis], size[axis], (size if step is None else step)[axis]
        if mode == "wrap_centered":
            places.append((pt.arange(0, n, stride)[:, None] + pt.arange(k) - k // 2) % n)
            continue
        if mode == "valid":
            message = "The patches do not cover the images exactly. Try mode='ignore_borders'"
            n = CheckAndRaise(TypeError, message)(n, pt.eq((n - k) % stride, 0), pt.ge(n, k))
        places.append(pt.arange(0, n - k + 1, stride)[:, None] + pt.arange(k))
    return slice(None), slice(None), places[0][:, None, :, None], places[1][None, :, None, :]


def images2neibs(
    ten4: TensorLike, neib_shape: Sizes, neib_step: Setting = None, mode: str = "valid"
) -> Variable:
    """Return the patches of images as rows: by image, channel, row and column."""
    images = pt.as_tensor_variable(ten4)
    patches = images[_patches(images.shape, neib_shape, neib_step, mode)]
    return patches.reshape((-1, neib_shape[0] * neib_shape[1]))


def neibs2images(
    neibs: TensorLike, neib_shape: Sizes, original_shape: Sizes, mode: str = "valid"
) -> Variable:
    """Put the rows of `images2neibs` back, for patches that do not overlap."""
    neibs, shape = pt.as_tensor_variable(neibs), [original_shape[i] for i in range(4)]
    places = pt.zeros(shape, neibs.dtype)[_patches(shape, neib_shape, None, mode)]
    return pt.set_subtensor(places, neibs.reshape(places.shape))
