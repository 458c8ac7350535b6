"""Random changes that an image and its mask undergo together."""

from abc import abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from brickutils._util.types import Data
from brickutils.data._arrays import ragged, stacked
from brickutils.data._settings import Rng, config
from brickutils.data._streams.parts import labels_of
from brickutils.data._streams.protocol import Upstream
from brickutils.data.transformers._base import Transformer


class _Augmenting(Transformer):
    """Makes one draw for each example, and applies it to each source that holds images."""

    state_attributes = ("rng",)
    # Sets a class's draws apart from those of the scheme and of its kin, which have the same seed.
    _salt: int

    def __init__(
        self,
        data_stream: Upstream,
        which_sources: Sequence[str] | None,
        rng: Rng | None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("axis_labels", labels_of(data_stream) or None)
        super().__init__(data_stream, **kwargs)
        self.which_sources = (which_sources,) if isinstance(which_sources, str) else which_sources
        self._check_sources(self.which_sources or (), "which_sources")
        self.rng = np.random.default_rng([config.default_seed, self._salt]) if rng is None else rng

    @abstractmethod
    def _changed(self, images: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Return new images, given a row of two numbers from [0, 1) for each."""

    def transform_example(self, example: Data) -> Data:
        chosen, draws = self._images_among(example), self.rng.random((1, 2))
        return tuple(
            self._changed(np.asarray(x)[None], draws)[0] if i in chosen else x
            for i, x in enumerate(example)
        )

    def transform_batch(self, batch: Data) -> Data:
        chosen = self._images_among([next(iter(x), None) if np.iterable(x) else x for x in batch])
        result, draws = list(batch), self.rng.random((len(batch[chosen[0]]), 2))
        for i in chosen:
            if (images := stacked(batch[i])).dtype != object:
                result[i] = self._changed(images, draws)
            else:
                pairs = zip(images, draws[:, None], strict=True)
                result[i] = ragged([self._changed(np.asarray(x)[None], y)[0] for x, y in pairs])
        return tuple(result)

    def _images_among(self, example: Sequence[Any]) -> list[int]:
        """Return the positions of the sources to change."""
        sources, wanted = tuple(self.data_stream.sources), self.which_sources
        shapes = {name: stacked(x).shape for name, x in zip(sources, example, strict=True)}
        chosen = [x for x in sources if (len(shapes[x]) >= 2 if wanted is None else x in wanted)]
        sizes = {shapes[name][-2:] for name in chosen}
        if len(sizes) != 1 or len(sizes.pop()) < 2:
            raise ValueError(
                f"{type(self).__name__} needs images of one height and width, and the sources of "
                f"an example have the shapes {shapes}. Name the images in which_sources."
            )
        for name in chosen:
            shape, labels = shapes[name], labels_of(self.data_stream).get(name)
            seems_last = len(shape) == 3 and shape[2] in (1, 3, 4) and shape[0] > 4
            if labels[-1] == "channel" if labels and labels[-1] else seems_last and not wanted:
                raise ValueError(
                    f"{type(self).__name__} needs the axes (channel, height, width), and an "
                    f"example of {name!r} has the shape {shape}. Move the channels first, as "
                    "np.moveaxis(images, -1, -3) does; if they are, name it in which_sources."
                )
        return [sources.index(name) for name in chosen]


class RandomFlip(_Augmenting):
    """Mirrors each image from left to right, or leaves it, at random.

    Args:
        data_stream: A stream of examples or batches, whose images end with the height and the
            width.
        probability: The chance that an example is flipped, from 0 to 1.
        vertical: Whether to turn images upside down instead.
        which_sources: The names of the sources to flip, all alike, such as an image and its mask.
            ``None`` means those whose examples have at least two axes.
        rng: The NumPy generator to draw from. ``None`` makes one from ``config.default_seed``.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    _salt = 1

    def __init__(
        self,
        data_stream: Upstream,
        probability: float = 0.5,
        *,
        vertical: bool = False,
        which_sources: Sequence[str] | None = None,
        rng: Rng | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_stream, which_sources, rng, **kwargs)
        if not 0 <= probability <= 1:
            raise ValueError(f"probability must be from 0 to 1; got {probability!r}.")
        self.probability, self.vertical = probability, vertical

    def _changed(self, images: np.ndarray, draws: np.ndarray) -> np.ndarray:
        # Each direction has its own number, so that one flip of each is independent.
        result, flips = images.copy(), draws[:, int(self.vertical)] < self.probability
        result[flips] = np.flip(images[flips], -2 if self.vertical else -1)
        return result


class RandomCrop(_Augmenting):
    """Pads each image on all sides, and cuts its former size out of that at a random place.

    Args:
        data_stream: A stream of examples or batches, whose images end with the height and the
            width.
        padding: The margin on each side, in pixels, and so the furthest that an image moves.
        fill: The value of the new pixels.
        which_sources: The names of the sources to move, all alike, such as an image and its mask.
            ``None`` means those whose examples have at least two axes.
        rng: The NumPy generator to draw from. ``None`` makes one from ``config.default_seed``.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.
    """

    _salt = 2
    padding: int
    fill: float

    def __init__(
        self,
        data_stream: Upstream,
        padding: int,
        *,
        fill: float = 0,
        which_sources: Sequence[str] | None = None,
        rng: Rng | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_stream, which_sources, rng, **kwargs)
        if not isinstance(padding, Integral) or padding < 0:
            raise ValueError(f"padding must be a whole number from 0 up; got {padding!r}.")
        self.padding, self.fill = int(padding), fill

    def _changed(self, images: np.ndarray, draws: np.ndarray) -> np.ndarray:
        size, padding = images.shape[-2:], self.padding
        if padding >= max(size):
            raise ValueError(
                f"A padding of {padding} could move images of {size} wholly out of view. It is "
                "the margin in pixels, such as 4, and not the size to cut."
            )
        if images.dtype.kind != "f" and np.asarray(self.fill).astype(images.dtype) != self.fill:
            raise ValueError(f"Images of {images.dtype} cannot hold fill={self.fill!r}. Cast them.")
        widths = [(0, 0)] * (images.ndim - 2) + [(padding, padding)] * 2
        padded = np.pad(images, widths, constant_values=self.fill)
        top, left = (draws * (2 * padding + 1)).astype(int).T
        windows = np.lib.stride_tricks.sliding_window_view(padded, size, (-2, -1))
        return windows[np.arange(len(images)), ..., top, left, :, :]
