"""The image functions of ``scipy.misc``. All but uint8 is stretched to fill 0 to 255."""

import numbers
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .binary import below

if TYPE_CHECKING:
    from PIL.Image import Image

_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}
_CHANNELS = {"RGB": 3, "YCbCr": 3, "RGBA": 4, "CMYK": 4}


def _pillow() -> Any:
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("The images of scipy.misc need Pillow: pip install Pillow") from error
    return Image


def _filter(name: str) -> int:
    if name not in _FILTERS:
        raise ValueError(f"interp is {name!r}. Choose from {', '.join(_FILTERS)}.")
    return _FILTERS[name]


def bytescale(
    data: ArrayLike,
    cmin: float | None = None,
    cmax: float | None = None,
    high: float = 255,
    low: float = 0,
) -> NDArray[np.uint8]:
    """Map ``cmin`` to ``low`` and ``cmax`` to ``high``. They default to the data's extremes."""
    values = np.asarray(data)
    if values.dtype == np.uint8:
        return values
    if not 0 <= low <= high <= 255:
        raise ValueError(f"low is {low} and high is {high}, but need 0 <= low <= high <= 255.")
    if values.dtype.kind != "f":
        values = values.astype(float)
    least = values.min() if cmin is None else cmin
    span = float((values.max() if cmax is None else cmax) - least)
    if span < 0:
        raise ValueError(f"cmax is {-span} below cmin. Swap them.")
    scaled = (values - float(least)) * ((high - low) / (span or 1)) + low
    return (scaled.clip(low, high) + 0.5).astype(np.uint8)


def toimage(
    arr: ArrayLike,
    high: float = 255,
    low: float = 0,
    cmin: float | None = None,
    cmax: float | None = None,
    pal: ArrayLike | None = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> "Image":
    """Make an image of a matrix, or of an array whose first axis of 3, or else of 4, is colour."""
    values = np.asarray(arr)
    colours = [i for n in (3, 4) for i, size in enumerate(values.shape) if size == n]
    if values.dtype.kind == "c" or not (values.ndim == 2 or (values.ndim == 3 and colours)):
        raise ValueError(
            f"An array of {values.dtype} with the shape {values.shape} is no image. "
            "Give a real matrix, or three axes of which one has 3 or 4 channels."
        )
    if values.ndim == 3:
        values = np.moveaxis(values, colours[0] if channel_axis is None else channel_axis, 2)
        mode = mode or ("RGB" if values.shape[2] == 3 else "RGBA")
        if _CHANNELS.get(mode) != values.shape[2]:
            raise ValueError(f"The mode {mode!r} does not fit {values.shape[2]} channels.")
        pixels: NDArray[Any] = bytescale(values, cmin, cmax, high, low)
    elif mode in (None, "L", "P"):
        pixels = bytescale(values, cmin, cmax, high, low)
    elif mode == "F":
        pixels = values.astype(np.float32)
    elif mode == "1":
        pixels = np.packbits(values > high, axis=1)
    elif mode == "I":
        least = float(values.min() if cmin is None else cmin)
        span = float(values.max() if cmax is None else cmax) - least
        pixels = ((values * 1.0 - least) * (high - low) / span + low).astype(np.uint32)
    else:
        raise ValueError(f"The mode {mode!r} does not fit a matrix. Choose from L, P, F, I, 1.")
    image = _pillow().frombytes(mode or "L", values.shape[1::-1], pixels.tobytes())
    if image.mode in ("L", "P") and (pal is not None or mode == "P"):
        greys = np.arange(256).repeat(3)
        image.putpalette(np.asarray(greys if pal is None else pal, np.uint8).tobytes())
    return image


def fromimage(im: "Image", flatten: bool = False, mode: str | None = None) -> NDArray[Any]:
    """Return an image's pixels, with a palette looked up. ``flatten`` gives grey, as floats."""
    if not isinstance(im, _pillow().Image):
        raise TypeError(f"fromimage needs an image of Pillow, not {type(im).__name__}.")
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode not in (None, im.mode):
        im = im.convert(mode)
    if flatten or im.mode == "1":
        im = im.convert("F" if flatten else "L")
    return np.array(im)


def imread(name: str | IO[Any], flatten: bool = False, mode: str | None = None) -> NDArray[Any]:
    with _pillow().open(below(name)) as image:
        return fromimage(image, flatten, mode)


def imsave(name: str | IO[Any], arr: ArrayLike, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(below(name), format)


def imresize(
    arr: ArrayLike, size: float | Sequence[float], interp: str = "bilinear", mode: str | None = None
) -> NDArray[Any]:
    """Resize to a percentage (an integer), a fraction (a float), or a height and a width."""
    image = toimage(arr, mode=mode)
    if isinstance(size, numbers.Real | float):
        factor = size / 100 if isinstance(size, numbers.Integral) else float(size)
        size = [image.height * factor, image.width * factor]
    return fromimage(image.resize((int(size[1]), int(size[0])), _filter(interp)))


def imrotate(arr: ArrayLike, angle: float, interp: str = "bilinear") -> NDArray[Any]:
    """Turn by ``angle`` degrees, against the clock."""
    return fromimage(toimage(arr).rotate(angle, _pillow().Resampling(_filter(interp))))
