"""Transformers of images, whose axes are (channel, height, width)."""

import io
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from brickutils._util.optional import require
from brickutils._util.types import Data
from brickutils.data._arrays import Examples, ragged
from brickutils.data._settings import Rng, default_rng
from brickutils.data._streams.parts import labels_of
from brickutils.data._streams.protocol import Upstream
from brickutils.data.transformers._base import ExpectsAxisLabels
from brickutils.data.transformers._sourcewise import SourcewiseTransformer

_T = TypeVar("_T")
Size = tuple[int, int]
_AXES = ("channel", "height", "width")


class ImagesFromBytes(SourcewiseTransformer):
    """Decodes the contents of image files, such as PNG or JPEG, into (channel, height, width).

    A batch becomes a list of arrays.

    Args:
        data_stream: A stream whose examples are ``bytes``, each a whole file.
        color_mode: The mode of Pillow to convert to, such as ``"L"`` for grey. ``None`` keeps that
            of each file.
        **kwargs: The options of `SourcewiseTransformer`. Name the images in ``which_sources`` if
            there are other sources.
    """

    def __init__(
        self, data_stream: Upstream, color_mode: str | None = "RGB", **kwargs: Any
    ) -> None:
        kwargs.setdefault("produces_examples", data_stream.produces_examples)
        super().__init__(data_stream, **kwargs)
        if color_mode is not None and color_mode not in (modes := _pillow().MODES):
            raise ValueError(f"color_mode must be None or one of {modes}; got {color_mode!r}.")
        self.color_mode = color_mode
        if "axis_labels" not in kwargs:
            axes = _AXES if self.produces_examples else ("batch", *_AXES)
            chosen = {source: axes for source in self.sources if source in self.which_sources}
            self.axis_labels = labels_of(data_stream) | chosen

    def transform_source_example(self, example: object, source_name: str) -> np.ndarray:
        if not isinstance(example, bytes):
            raise TypeError(
                f"ImagesFromBytes needs bytes, and {source_name!r} holds {type(example).__name__}. "
                "Put ToBytes before it, or leave the source out of which_sources."
            )
        try:
            with _pillow().open(io.BytesIO(example)) as image:
                pixels = np.array(image.convert(self.color_mode) if self.color_mode else image)
        except (OSError, SyntaxError) as error:
            raise ValueError(
                f"An example of {source_name!r}, of {len(example)} bytes, is not a whole image "
                f"file ({error}). Replace it, or drop it with Filter."
            ) from error
        return np.atleast_3d(pixels).transpose(2, 0, 1)

    def transform_source_batch(self, batch: Examples, source_name: str) -> list[np.ndarray]:
        return [self.transform_source_example(example, source_name) for example in batch]


class _Imagewise(SourcewiseTransformer, ExpectsAxisLabels):
    """A transformer of each image by itself. A batch stays a list, a ragged vector or an array."""

    def __init__(self, data_stream: Upstream, **kwargs: Any) -> None:
        kwargs.setdefault("produces_examples", data_stream.produces_examples)
        kwargs.setdefault("axis_labels", labels_of(data_stream) or None)
        super().__init__(data_stream, **kwargs)

    @abstractmethod
    def _transform_image(self, image: np.ndarray, source_name: str) -> np.ndarray: ...

    def transform_source_example(self, example: ArrayLike, source_name: str) -> np.ndarray:
        self._verify(source_name)
        return self._transform_image(self._image(example, source_name), source_name)

    def transform_source_batch(self, source: Examples, source_name: str) -> object:
        self._verify(source_name)
        if not isinstance(source, Iterable) or getattr(source, "ndim", None) == 0:
            raise ValueError(
                f"{type(self).__name__} needs a batch of images, and {source_name!r} holds "
                f"{source!r}. Name the images in which_sources."
            )
        images = [self._transform_image(self._image(x, source_name), source_name) for x in source]
        if not isinstance(source, np.ndarray):
            return images
        return ragged(images) if source.dtype == object else np.array(images, source.dtype)

    def _verify(self, source_name: str) -> None:
        expected = _AXES if self.produces_examples else ("batch", *_AXES)
        actual = labels_of(self.data_stream).get(source_name)
        if actual is None or tuple(actual) != tuple(a for a in expected if a != "channel"):
            self.verify_axis_labels(expected, actual, source_name)

    def _may_lack_channels(self, labels: Sequence[str]) -> bool:
        """Whether a matrix is an image. It may also be one channel of a mislaid one."""
        return "channel" not in labels

    def _image(self, example: ArrayLike, source_name: str) -> np.ndarray:
        image = np.asarray(example)
        labels = labels_of(self.data_stream).get(source_name) or ()
        is_plane = image.ndim == 2 and self._may_lack_channels(labels)
        if not (image.ndim == 3 or is_plane) or not image.size:
            raise ValueError(
                f"{type(self).__name__} needs images of the axes {_AXES}, and an example of "
                f"{source_name!r} has the shape {image.shape}. Name the images in which_sources."
            )
        return image


class MinimumImageDimensions(_Imagewise):
    """Enlarges the images that are too small, and keeps their proportions.

    Args:
        data_stream: A stream of examples or batches, whose images are (channel, height, width).
        minimum_shape: The least height and width, in pixels.
        resample: How new pixels are found: ``"nearest"``, ``"bilinear"``, ``"bicubic"`` or
            ``"lanczos"``.
        **kwargs: The options of `SourcewiseTransformer`. Name the images in ``which_sources`` if
            there are other sources.
    """

    def __init__(
        self, data_stream: Upstream, minimum_shape: Size, resample: str = "nearest", **kwargs: Any
    ) -> None:
        super().__init__(data_stream, **kwargs)
        self.minimum_shape = _checked_shape(minimum_shape, "minimum_shape")
        self.resample = _filter(resample, "nearest", "bilinear", "bicubic", "lanczos")

    def transform_source_batch(self, batch: Examples, source_name: str) -> object:
        """Return the enlarged images. The first argument is named ``batch`` here, as in Fuel."""
        return super().transform_source_batch(batch, source_name)

    def _may_lack_channels(self, labels: Sequence[str]) -> bool:
        # All channels are enlarged alike, so no mistake can come of it.
        return True

    def _transform_image(self, image: np.ndarray, source_name: str) -> np.ndarray:
        (height, width), (min_height, min_width) = image.shape[-2:], self.minimum_shape
        if height >= min_height and width >= min_width:
            return image
        size = (
            max(min_width, math.ceil(width * min_height / height)),
            max(min_height, math.ceil(height * min_width / width)),
        )
        return _resampled(image, lambda plane: plane.resize(size, self.resample), self.resample)


class _RandomImagewise(_Imagewise):
    """Draws for the images of the first source, and repeats that for those of the others."""

    state_attributes = ("rng",)
    # While an example or a batch is transformed: its draws, and those that this source has left.
    _draws: tuple[list[Any], list[Any]] | None = None

    def _apply(self, method: Callable[[Any, str], Any], data: Data) -> Data:
        made: list[Any] = []

        def alike(item: object, source_name: str) -> object:
            self._draws = made, made[::-1]
            try:
                return method(item, source_name)
            finally:
                del self._draws

        return super()._apply(alike, data)

    def _shared(self, count: int, draw: Callable[[], list[_T]]) -> list[_T]:
        """Return the draws for the next ``count`` images: an earlier source's, or else new ones."""
        made, left = self._draws or ([], [])
        if len(left) >= count:
            return [left.pop() for _ in range(count)]
        made += (new := draw())
        return new


class RandomFixedSizeCrop(_RandomImagewise):
    """Cuts a window out of each image, at a random place.

    The sources of one example, such as an image and its mask, are cut at the same place, so they
    must have the same height and width.

    Args:
        data_stream: A stream of examples or batches, whose images are (channel, height, width).
        window_shape: The height and the width of the window, in pixels.
        rng: The NumPy generator to draw from. ``None`` makes one from ``config.default_seed``.
        **kwargs: The options of `SourcewiseTransformer`. Name the images in ``which_sources`` if
            there are other sources.
    """

    def __init__(
        self, data_stream: Upstream, window_shape: Size, *, rng: Rng | None = None, **kwargs: Any
    ) -> None:
        super().__init__(data_stream, **kwargs)
        self.window_shape = _checked_shape(window_shape, "window_shape")
        self.rng = default_rng(rng)

    def transform_source_batch(self, source: Examples, source_name: str) -> object:
        if not isinstance(source, np.ndarray) or source.ndim != 4:
            return super().transform_source_batch(source, source_name)
        self._verify(source_name)
        top, left = self._corners(source, source_name, len(source))
        windows = np.lib.stride_tricks.sliding_window_view(source, self.window_shape, (2, 3))
        return windows[np.arange(len(source)), :, top, left]

    def _transform_image(self, image: np.ndarray, source_name: str) -> np.ndarray:
        (top,), (left,) = self._corners(image, source_name, None)
        height, width = self.window_shape
        return image[..., top : top + height, left : left + width].copy()

    def _corners(self, images: np.ndarray, source_name: str, count: int | None) -> np.ndarray:
        """Return the tops and the lefts of the windows, in one image or in ``count`` of them."""
        (rows, columns), size = self._places(images, source_name), images.shape[-2:]

        def draw() -> list[tuple[Any, ...]]:
            # A seed gives the windows of Fuel, which drew in these two orders.
            if count is None:
                return [(self._draw(rows), self._draw(columns), size)]
            lefts, tops = self._draw(columns, count), self._draw(rows, count)
            return [(top, left, size) for top, left in np.transpose([tops, lefts]).tolist()]

        corners = self._shared(1 if count is None else count, draw)
        if other := next((x[2] for x in corners if x[2] != size), None):
            raise ValueError(
                f"{type(self).__name__} cuts all sources of an example at one place, but "
                f"{source_name!r} has the size {size}, and an earlier source {other}. Give them "
                "one size, or crop each with a transformer of its own and which_sources."
            )
        return np.array([x[:2] for x in corners], int).reshape(-1, 2).T

    def _places(self, images: np.ndarray, source_name: str) -> Size:
        rows, columns = np.subtract(images.shape[-2:], self.window_shape) + 1
        if min(rows, columns) < 1:
            raise ValueError(
                f"Cannot cut {self.window_shape} out of an image of {images.shape[-2:]} in "
                f"{source_name!r}. Put MinimumImageDimensions before the crop."
            )
        return rows, columns

    def _draw(self, choices: int, size: int | None = None) -> int | np.ndarray:
        draw = self.rng.integers if isinstance(self.rng, np.random.Generator) else self.rng.randint
        return draw(choices, size=size)


class Random2DRotation(_RandomImagewise):
    """Turns each image by a random angle. The size stays, and what comes into view is 0.

    The sources of one example turn by the same angle. Only ``"nearest"`` keeps a mask's classes.

    Args:
        data_stream: A stream of examples or batches, whose images are (channel, height, width).
        maximum_rotation: The largest angle either way, in radians: above 0, and at most π.
        resample: How new pixels are found: ``"nearest"``, ``"bilinear"`` or ``"bicubic"``.
        rng: The NumPy generator to draw from. ``None`` makes one from ``config.default_seed``.
        **kwargs: The options of `SourcewiseTransformer`. Name the images in ``which_sources`` if
            there are other sources.
    """

    def __init__(
        self,
        data_stream: Upstream,
        maximum_rotation: float = math.pi,
        resample: str = "nearest",
        *,
        rng: Rng | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_stream, **kwargs)
        if not 0 < maximum_rotation <= math.pi:
            raise ValueError(f"maximum_rotation is in radians, in (0, π]; got {maximum_rotation}.")
        self.maximum_rotation = maximum_rotation
        self.resample = _filter(resample, "nearest", "bilinear", "bicubic")
        self.rng = default_rng(rng)

    def _transform_image(self, image: np.ndarray, source_name: str) -> np.ndarray:
        limit = self.maximum_rotation
        (degrees,) = self._shared(1, lambda: [math.degrees(self.rng.uniform(-limit, limit))])
        return _resampled(image, lambda plane: plane.rotate(degrees, self.resample), self.resample)


def _pillow() -> ModuleType:
    return require("PIL.Image", "images")


def _filter(name: str, *choices: str) -> int:
    if str(name).lower() not in choices:
        raise ValueError(f"resample must be one of {choices}; got {name!r}.")
    return int(_pillow().Resampling[name.upper()])


def _checked_shape(shape: Sequence[int], argument: str) -> Size:
    if np.shape(shape) != (2,) or np.asarray(shape).dtype.kind not in "iu" or min(shape) < 1:
        raise ValueError(f"{argument} must be a height and a width, from 1 up; got {shape!r}.")
    return int(shape[0]), int(shape[1])


def _resampled(image: np.ndarray, change: Callable[[Any], Any], resample: int) -> np.ndarray:
    """Apply a function of Pillow images to an array of any dtype and any number of channels."""
    pillow, shape = _pillow(), image.shape[-2:]
    if resample == pillow.Resampling.NEAREST:
        # Moving the pixels' numbers keeps their values exact. 0 marks what lay outside.
        numbers = np.arange(1, math.prod(shape) + 1, dtype="int32").reshape(shape)
        moved = np.asarray(change(pillow.fromarray(numbers)))
        result = image.reshape(*image.shape[:-2], -1)[..., moved - 1]
        result[..., moved == 0] = 0
        return result
    planes = image.reshape(-1, *shape).astype("float32")
    result = np.array([np.asarray(change(pillow.fromarray(plane))) for plane in planes])
    if image.dtype.kind in "iu":
        limits = np.iinfo(image.dtype)
        result = result.round().clip(limits.min, limits.max)
    elif image.dtype == bool:
        result = result >= 0.5
    return result.reshape(image.shape[:-2] + result.shape[1:]).astype(image.dtype)
