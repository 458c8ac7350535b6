"""Sequences of convolutions, activations and pooling, which work out each other's sizes."""

import math
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks._composition.sequences import Sequence, Step
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import Activation, Feedforward, Initializable
from brickutils.bricks._core.laziness import NoneAllocation, lazy
from brickutils.bricks._core.stages import ALLOCATION
from brickutils.bricks.conv._convolutions import Convolutional
from brickutils.bricks.conv._pooling import MaxPooling
from brickutils.bricks.conv._spatial import Dims, Sizes, Spatial
from brickutils.engine._ops.windows import PerAxis, shape_of
from brickutils.graph._paths import all_bricks, path_of


class _SpatialSequence(Spatial, Sequence, Initializable, Feedforward):
    """A sequence that takes ``num_channels`` channels of the size ``image_size``."""

    num_channels: int
    image_size: Sizes | None

    @property
    def num_output_channels(self) -> int | None:
        """The number of channels that the last layer gives."""
        return self.get_dim("output")[0]

    def _output_dim(self) -> Dims:
        raise NotImplementedError

    def _output_of(self, layer: Any) -> Dims:
        """Return the channels and the size that ``layer`` gives, as far as they are known yet."""
        try:
            return (layer.num_output_channels, *layer.get_dim("output")[1:])
        except (TypeError, ValueError):
            if not any(ALLOCATION.lacking(x, x.allocation_args) for x in all_bricks(layer)):
                raise
            return (getattr(layer, "num_filters", None), *self._sizes("image_size", None))

    def _hand_down(self, child: Brick, *names: str) -> None:
        for name in names:
            setattr(child, name, getattr(self, name))
        self._push_use_bias([child])

    def get_dim(self, name: str) -> Dims:
        if name == "input_":
            return (self.num_channels or None, *self._sizes("image_size", self.image_size))
        if name == "output":
            if not self.allocation_config_pushed:
                # The hook alone, so that what is set after this question is still pushed.
                self._push_allocation_config()
            return self._output_dim()
        return super().get_dim(name)


class ConvolutionalSequence(_SpatialSequence):
    """Applies ``layers`` in turn, and tells each the channels and the size of its input.

    ``apply`` takes (batch, num_channels, rows, columns). ``get_dim("output")`` gives the shape of
    one example of its result.

    Args:
        layers: Convolutions, poolings, normalizations and activations, as bricks or applications. A
            brick of your own is an `Activation`, or else takes ``num_channels`` and ``image_size``,
            and offers ``num_output_channels`` and ``get_dim``.
        num_channels: The number of input channels.
        batch_size: Has no effect: any batch size works.
        image_size: The rows and columns of the input, with ``None`` for what is unknown.
        border_mode: The padding of every convolution, as in `Convolutional`. With ``None``, each
            keeps its own.
        tied_biases: Whether every convolution has one bias for each filter. With ``None``, each
            keeps its own setting.
        **kwargs: The options of `Initializable`. ``weights_init``, ``biases_init`` and ``use_bias``
            go to every layer.

    >>> layers = [Convolutional((5, 5), 20), MaxPooling((2, 2))]
    >>> ConvolutionalSequence(layers, 1, image_size=(28, 28)).get_dim("output")
    (20, 12, 12)
    """

    # For each layer, `_unknowns` at the last push.
    _were_unknown: Iterable[object] = ()

    @lazy(allocation=["num_channels"])
    def __init__(
        self,
        layers: Iterable[Step],
        num_channels: int,
        batch_size: int | None = None,
        image_size: Sizes | None = (None, None),
        border_mode: str | PerAxis | None = None,
        tied_biases: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(layers, **kwargs)
        self.layers = [method.brick for method in self.application_methods]
        self.num_channels = num_channels
        self.batch_size = batch_size
        self.image_size = image_size
        self.border_mode = border_mode
        self.tied_biases = tied_biases

    def _shaping_layers(self) -> list[Any]:
        return [layer for layer in self.layers if not isinstance(layer, Activation)]

    def _push_allocation_config(self) -> None:
        channels: int | None = self.num_channels
        size = self._sizes("image_size", self.image_size)
        chosen = [key for key in ("border_mode", "tied_biases") if getattr(self, key) is not None]
        for layer in self._shaping_layers():
            if "num_output_channels" not in dir(layer):
                raise TypeError(
                    f"{path_of(layer)} has no num_output_channels, so the size of what follows is "
                    "unknown. Apply it after the sequence, or derive it from Activation if it "
                    "keeps the shape."
                )
            self._hand_down(layer, "batch_size", *chosen)
            layer.num_channels, layer.image_size = channels or NoneAllocation, size
            layer.push_allocation_config()
            output = self._output_of(layer)
            channels, size = output[0], output[1:]
        self._were_unknown = [_unknowns(layer) for layer in self._shaping_layers()]

    def _hand_on_late_sizes(self) -> None:
        """Fill in what was unknown at the push. What has been set since then stays."""
        channels: int | None = self.num_channels
        size = self._sizes("image_size", self.image_size)
        for layer, unknown in zip(self._shaping_layers(), self._were_unknown, strict=False):
            channels = layer.num_channels or channels or NoneAllocation
            own = self._sizes("image_size", layer.image_size)
            size = tuple(n or late for n, late in zip(own, size, strict=True))
            if size != own or (channels and not layer.num_channels):
                layer.num_channels, layer.image_size = channels, size
            if unknown != _unknowns(layer):
                layer.push_allocation_config()
            output = self._output_of(layer)
            channels, size = output[0], output[1:]
        self._were_unknown = [_unknowns(layer) for layer in self._shaping_layers()]

    def allocate(self) -> None:
        if self.allocation_config_pushed:
            self._hand_on_late_sizes()
        super().allocate()

    def _output_dim(self) -> Dims:
        self._hand_on_late_sizes()
        layers = self._shaping_layers()
        return tuple(layers[-1].get_dim("output")) if layers else self.get_dim("input_")


def _unknowns(layer: Any) -> tuple[list[str], list[bool]]:
    """Return which lazy arguments of ``layer`` are unknown, and which sizes of its input."""
    sizes = () if layer.image_size is None else layer.image_size
    return ALLOCATION.lacking(layer, layer.allocation_args), [n is None for n in sizes]


_INPUT_SETTINGS = ("num_channels", "batch_size", "image_size")
_FILTER_SETTINGS = (
    "filter_size",
    "num_filters",
    "border_mode",
    "tied_biases",
    "dilation",
    "groups",
)


class ConvolutionalActivation(_SpatialSequence):
    """A `Convolutional`, kept as ``convolution``, and then an activation.

    Args:
        activation: A brick such as ``Rectifier()``, or its application.
        filter_size: The rows and columns of a filter.
        num_filters: The number of output channels.
        num_channels: The number of input channels.
        batch_size: Has no effect: any batch size works.
        image_size: The rows and columns of the input, or ``None`` if they are unknown.
        step: The distance between the convolution's windows.
        border_mode: The padding: ``"valid"``, ``"half"``, ``"full"`` or a number, as in
            `Convolutional`.
        tied_biases: One bias for each filter; if false, one for each entry that the convolution
            gives.
        dilation: The distance between the pixels that neighbouring entries of a filter meet.
        groups: Into how many separate parts the channels and the filters are cut.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    _convolution_class: type[Convolutional] = Convolutional

    @lazy(allocation=["filter_size", "num_filters", "num_channels"])
    def __init__(
        self,
        activation: Step,
        filter_size: PerAxis,
        num_filters: int,
        num_channels: int,
        batch_size: int | None = None,
        image_size: Sizes | None = None,
        step: PerAxis = 1,
        border_mode: str | PerAxis = "valid",
        tied_biases: bool = True,
        dilation: PerAxis = 1,
        groups: int = 1,
        **kwargs: Any,
    ) -> None:
        self.convolution = self._convolution_class()
        super().__init__([self.convolution, activation], **kwargs)
        self.filter_size = filter_size
        self.num_filters = num_filters
        self.num_channels = num_channels
        self.batch_size = batch_size
        self.image_size = image_size
        self.step = step
        self.border_mode = border_mode
        self.tied_biases = tied_biases
        self.dilation = dilation
        self.groups = groups

    def _push_allocation_config(self) -> None:
        self._hand_down(self.convolution, "step", *_INPUT_SETTINGS, *_FILTER_SETTINGS)

    def _output_dim(self) -> Dims:
        return self.convolution.get_dim("output")


class ConvolutionalLayer(_SpatialSequence):
    """A `ConvolutionalActivation`, kept as ``convolution``, then a `MaxPooling`, as ``pooling``.

    Args:
        activation: A brick such as ``Rectifier()``, or its application.
        filter_size: The rows and columns of a filter.
        num_filters: The number of output channels.
        pooling_size: The rows and columns of a pooling window.
        num_channels: The number of input channels.
        conv_step: The distance between the convolution's windows.
        pooling_step: The distance between the pooling windows. ``None`` means their size.
        batch_size: Has no effect: any batch size works.
        image_size: The rows and columns of the input, or ``None`` if they are unknown.
        border_mode: The padding: ``"valid"``, ``"half"``, ``"full"`` or a number, as in
            `Convolutional`.
        tied_biases: One bias for each filter; if false, one for each entry that the convolution
            gives.
        dilation: The distance between the pixels that neighbouring entries of a filter meet.
        groups: Into how many separate parts the channels and the filters are cut.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.

    >>> from brickutils.bricks import Tanh
    >>> ConvolutionalLayer(Tanh(), (5, 5), 20, (2, 2), 1, image_size=(28, 28)).get_dim("output")
    (20, 12, 12)
    """

    _convolution_class: type[ConvolutionalActivation] = ConvolutionalActivation
    _pooling_class: type[MaxPooling] = MaxPooling

    @lazy(allocation=["filter_size", "num_filters", "pooling_size", "num_channels"])
    def __init__(
        self,
        activation: Step,
        filter_size: PerAxis,
        num_filters: int,
        pooling_size: PerAxis,
        num_channels: int,
        conv_step: PerAxis = 1,
        pooling_step: PerAxis | None = None,
        batch_size: int | None = None,
        image_size: Sizes | None = None,
        border_mode: str | PerAxis = "valid",
        tied_biases: bool = True,
        dilation: PerAxis = 1,
        groups: int = 1,
        **kwargs: Any,
    ) -> None:
        self.convolution, self.pooling = self._convolution_class(activation), self._pooling_class()
        super().__init__([self.convolution, self.pooling], **kwargs)
        self.convolution.name = f"{self.name}_convolution"
        self.pooling.name = f"{self.name}_pooling"
        self.filter_size = filter_size
        self.num_filters = num_filters
        self.pooling_size = pooling_size
        self.num_channels = num_channels
        self.conv_step = conv_step
        self.pooling_step = pooling_step
        self.batch_size = batch_size
        self.image_size = image_size
        self.border_mode = border_mode
        self.tied_biases = tied_biases
        self.dilation = dilation
        self.groups = groups

    def _push_allocation_config(self) -> None:
        self._hand_down(self.convolution, *_INPUT_SETTINGS, *_FILTER_SETTINGS)
        self.convolution.step = self.conv_step
        self.convolution.push_allocation_config()
        self.pooling.pooling_size, self.pooling.step = self.pooling_size, self.pooling_step
        self.pooling.input_dim = self._output_of(self.convolution)

    def _output_dim(self) -> Dims:
        return self.pooling.get_dim("output")


class Flattener(Brick):
    """Turns each example into a vector, as between convolutions and an `MLP`."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Map (batch, ...) to (batch, features), with all entries of an example in one row."""
        # Not `flatten`, which cannot tell the width of an empty batch.
        batch_size, *rest = shape_of(pt.as_tensor_variable(input_))
        return pt.reshape(input_, (batch_size, math.prod(rest)))


def get_conv_activation(brick: Brick, conv: ModuleType | None = None) -> Brick:
    """Return the activation brick that follows a convolution.

    Args:
        brick: A ``ConvolutionalActivation`` or a ``ConvolutionalLayer``, for images or volumes.
        conv: Has no effect. Old scripts pass the module that the brick came from.

    >>> from brickutils.bricks import Tanh
    >>> get_conv_activation(ConvolutionalLayer(Tanh(), (3, 3), 8, (2, 2), 1)).name
    'tanh'
    """
    if isinstance(brick, ConvolutionalLayer):
        brick = brick.convolution
    if not isinstance(brick, ConvolutionalActivation):
        culprit = path_of(brick) if isinstance(brick, Brick) else repr(brick)
        raise TypeError(
            f"{culprit} is a {type(brick).__name__}, which has no activation of its own. "
            "Pass a ConvolutionalActivation or a ConvolutionalLayer."
        )
    return brick.application_methods[-1].brick
