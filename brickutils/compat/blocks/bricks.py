"""The older spellings of bricks, initialization schemes, selectors and filters."""

from collections.abc import Callable, Mapping
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.bricks import Brick, Convolutional, ConvolutionalSequence, LookupTable, Parallel
from brickutils.bricks.base import Parameters
from brickutils.bricks.conv import ConvolutionalActivation, ConvolutionalLayer
from brickutils.bricks.generation import AbstractAttention, BeamSearch, Readout
from brickutils.bricks.initialization import Constant, IsotropicGaussian, Uniform
from brickutils.bricks.select import Selector
from brickutils.compat.patching import add_aliases, add_keywords, wrap
from brickutils.graph import VariableFilter


class _Params:
    """``brick.params``. Later scripts use the name freely, so what are no parameters stay apart."""

    def __get__(self, brick: Any, owner: type | None = None) -> Any:
        if brick is None:
            return self
        if "params" in vars(brick):
            return vars(brick)["params"]
        return brick.parameters

    def __set__(self, brick: Any, value: Any) -> None:
        is_list = isinstance(value, list | tuple | Parameters)
        if is_list and all(x is None or isinstance(x, Variable) for x in value):
            vars(brick).pop("params", None)
            brick.parameters = value
        else:
            vars(brick)["params"] = value


def _with_dims_by_name(native: Callable[..., None], self: Any) -> None:
    for attribute in "input_dims", "output_dims":
        if isinstance(dims := getattr(self, attribute), Mapping):
            setattr(self, attribute, [dims[name] for name in self.input_names])
    native(self)


def _with_num_filters(native: Callable[..., None], self: Any) -> None:
    """A user's layer once told its number of output channels by ``num_filters``."""
    for layer in self.layers:
        if not hasattr(type(layer), "num_output_channels") and hasattr(layer, "num_filters"):
            vars(layer).setdefault("num_output_channels", layer.num_filters)
    native(self)


def _with_beam_size(native: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
    """The width came first; it had to be the batch size of the inputs, which it now is."""
    if args and not isinstance(args[0], Variable) and (args[1:] or "samples" in kwargs):
        self.beam_size, args = args[0], args[1:]
    elif "beam_size" in kwargs:
        self.beam_size = kwargs.pop("beam_size")
    native(self, *args, **kwargs)


def _with_one_application(
    native: Callable[..., None], self: Any, *args: Any, application: Any = None, **kwargs: Any
) -> None:
    if application is not None:
        kwargs["applications"] = [application, *(kwargs.get("applications") or ())]
    native(self, *args, **kwargs)


def adapt() -> None:
    """Add the spellings."""
    Brick.params = _Params()  # type: ignore[attr-defined]
    add_aliases(LookupTable, lookup="apply")
    wrap(Parallel, "_push_allocation_config", _with_dims_by_name)
    for convolution in Convolutional, ConvolutionalActivation, ConvolutionalLayer:
        add_keywords(convolution, image_shape="image_size")
    add_aliases(Convolutional, image_shape="image_size")
    wrap(ConvolutionalSequence, "_push_allocation_config", _with_num_filters)
    add_keywords(AbstractAttention, sequence_dim="attended_dim")
    add_keywords(Readout, feedbacker="feedback_brick")
    add_aliases(Readout, feedbacker="feedback_brick")
    wrap(BeamSearch, "__init__", _with_beam_size)
    add_aliases(Constant, _constant="constant")
    add_aliases(IsotropicGaussian, _mean="mean", _std="std")
    add_aliases(Uniform, _mean="mean", _width="width")
    add_keywords(Selector, "get_parameters", param_name="parameter_name")
    add_aliases(Selector, get_params="get_parameters")
    wrap(VariableFilter, "__init__", _with_one_application)
