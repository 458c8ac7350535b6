"""Pooling: the maximum or the average of each window of each channel."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.bricks._core.applications import application
from brickutils.bricks._core.interfaces import Feedforward, Initializable
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.conv._spatial import Dims, Sizes, Spatial
from brickutils.engine._ops.windows import PerAxis, per_axis
from brickutils.engine.pooling import Pool, pool
from brickutils.graph._paths import path_of


class Pooling(Spatial, Initializable, Feedforward):
    """Reduces each window over the last axes to one number.

    Args:
        mode: ``"max"``, ``"sum"``, or a mean: ``"average_inc_pad"`` counts the padding as zeros,
            and ``"average_exc_pad"`` leaves it out.
        pooling_size: The rows and columns of a window, or one number for both.
        step: The distance between windows. ``None`` means their size, so that they do not overlap.
        input_dim: The channels, rows and columns of the input. Only `get_dim` needs it, and a
            `ConvolutionalSequence` fills it in.
        ignore_border: Drop the partial windows at the far ends. If false, they give outputs too.
        padding: How many rows and columns the windows reach beyond both ends of the image.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @lazy(allocation=["mode", "pooling_size"])
    def __init__(
        self,
        mode: str,
        pooling_size: PerAxis,
        step: PerAxis | None,
        input_dim: Sizes | None,
        ignore_border: bool,
        padding: PerAxis,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode = mode
        self.pooling_size = pooling_size
        self.step = step
        self.input_dim: Any = (None,) * (self.spatial_ndim + 1) if input_dim is None else input_dim
        self.ignore_border = ignore_border
        self.padding = padding

    @property
    def image_size(self) -> Dims:
        """The spatial part of ``input_dim``."""
        return self.get_dim("input_")[-self.spatial_ndim :]

    @image_size.setter
    def image_size(self, value: Sizes | None) -> None:
        self.input_dim = (self.num_channels, *self._sizes("image_size", value))

    @property
    def num_channels(self) -> int | None:
        """The first entry of ``input_dim``."""
        return self.get_dim("input_")[0]

    @num_channels.setter
    def num_channels(self, value: int | None) -> None:
        self.input_dim = (value, *self.image_size)

    @property
    def num_output_channels(self) -> int | None:
        """The same as `num_channels`."""
        return self.num_channels

    def _window(self) -> tuple[int, ...]:
        return per_axis("pooling_size", self.pooling_size, self.spatial_ndim)

    def _before_pooling(self, input_: Variable) -> None:
        """Called with each input, before ``ignore_border`` is read."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Map (batch, channels, rows, columns) to the same axes, with an entry for each window.

        With ``ignore_border``, an axis of the size ``n`` becomes
        ``(n + 2·padding - pooling_size) // step + 1``.
        """
        self._before_pooling(input_)
        with self._naming_errors():
            window = self._window()
            return pool(input_, window, self.step, self.padding, self.mode, self.ignore_border)

    def get_dim(self, name: str) -> Dims:
        if name == "input_":
            dim, ndim = self.input_dim, self.spatial_ndim
            if np.ndim(dim) != 1 or len(dim) <= ndim:
                raise ValueError(
                    f"{path_of(self)}: input_dim is {dim!r}. Give the number of channels, "
                    f"and then the sizes of the {ndim} spatial axes."
                )
            return (*dim[:-ndim], *self._sizes("the end of input_dim", dim[-ndim:]))
        if name == "output":
            with self._naming_errors():
                op = Pool(self.mode, self._window(), self.step, self.padding, self.ignore_border)
                return op.pooled_shape(self.get_dim("input_"))
        return super().get_dim(name)


class MaxPooling(Pooling):
    """The maximum of each window. Where entries tie, the first one gets the gradient.

    Args:
        pooling_size: The rows and columns of a window, or one number for both.
        step: The distance between windows. ``None`` means their size, so that they do not overlap.
        input_dim: The channels, rows and columns of the input. Only `get_dim` needs it, and a
            `ConvolutionalSequence` fills it in.
        ignore_border: Drop the partial windows at the far ends. If false, they give outputs too.
        padding: How many rows and columns the windows reach beyond both ends of the image.
        **kwargs: The options of every `Brick`, such as ``name``.

    >>> MaxPooling((2, 2), input_dim=(20, 24, None)).get_dim("output")
    (20, 12, None)
    """

    @lazy(allocation=["pooling_size"])
    def __init__(
        self,
        pooling_size: PerAxis,
        step: PerAxis | None = None,
        input_dim: Sizes | None = None,
        ignore_border: bool = True,
        padding: PerAxis = (0, 0),
        **kwargs: Any,
    ) -> None:
        super().__init__("max", pooling_size, step, input_dim, ignore_border, padding, **kwargs)


class AveragePooling(Pooling):
    """The mean of each window.

    Args:
        pooling_size: The rows and columns of a window, or one number for both.
        step: The distance between windows. ``None`` means their size, so that they do not overlap.
        input_dim: The channels, rows and columns of the input. Only `get_dim` needs it, and a
            `ConvolutionalSequence` fills it in.
        ignore_border: Drop the partial windows at the far ends. If false, they give outputs too.
        padding: How many rows and columns the windows reach beyond both ends of the image.
        include_padding: Count the padding as zeros. By default the mean is of the real pixels
            alone.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @lazy(allocation=["pooling_size"])
    def __init__(
        self,
        pooling_size: PerAxis,
        step: PerAxis | None = None,
        input_dim: Sizes | None = None,
        ignore_border: bool = True,
        padding: PerAxis = (0, 0),
        include_padding: bool = False,
        **kwargs: Any,
    ) -> None:
        mode = "average_inc_pad" if include_padding else "average_exc_pad"
        super().__init__(mode, pooling_size, step, input_dim, ignore_border, padding, **kwargs)
