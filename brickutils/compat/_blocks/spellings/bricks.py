"""The older spellings of bricks, initialization schemes, selectors, filters and models."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.bricks import Brick, Convolutional, LookupTable, Parallel
from brickutils.bricks._core import laziness
from brickutils.bricks.conv import ConvolutionalActivation, ConvolutionalLayer
from brickutils.bricks.generation import AbstractAttention, Readout
from brickutils.bricks.initialization import Constant, IsotropicGaussian, Uniform
from brickutils.bricks.select import Selector
from brickutils.compat._patching import Method, add_aliases, add_keywords, offer, wrap
from brickutils.graph import VariableFilter
from brickutils.training import Model


def lazy(
    allocation: Sequence[str] | Callable[..., None] | None = None,
    initialization: Sequence[str] | None = None,
) -> Callable[..., object]:
    """The native ``lazy``. As a bare ``@lazy``, it passes ``None`` for each argument left out."""
    if callable(allocation):
        return _with_optional_arguments(allocation)
    return laziness.lazy(allocation, initialization)


def _with_optional_arguments(init: Callable[..., None]) -> Callable[..., None]:
    spec = inspect.getfullargspec(init)
    required = spec.args[1 : len(spec.args) - len(spec.defaults or ())]

    @functools.wraps(init)
    def lazy_init(self: object, *args: object, **kwargs: object) -> None:
        init(self, *args, **{**dict.fromkeys(required[len(args) :]), **kwargs})

    return lazy_init


def _with_dims_by_name(native: Method, self: Parallel) -> None:
    for attribute in "input_dims", "output_dims":
        if isinstance(dims := getattr(self, attribute), Mapping):
            setattr(self, attribute, [dims[name] for name in self.input_names])
    native(self)


def _with_one_application(
    native: Method, self: VariableFilter, *args: Any, application: object = None, **kwargs: Any
) -> None:
    if application is not None:
        kwargs["applications"] = [application, *(kwargs.get("applications") or ())]
    native(self, *args, **kwargs)


def _get_objective(model: Model) -> Variable:
    if len(model.outputs) != 1:
        raise NotImplementedError(f"A model with {len(model.outputs)} outputs has no objective.")
    return model.outputs[0]


def adapt() -> None:
    add_aliases(Brick, params="parameters")
    add_aliases(LookupTable, lookup="apply")
    wrap(Parallel, "_push_allocation_config", _with_dims_by_name)
    for convolution in Convolutional, ConvolutionalActivation, ConvolutionalLayer:
        add_keywords(convolution, image_shape="image_size")
    add_aliases(Convolutional, image_shape="image_size")
    add_keywords(AbstractAttention, sequence_dim="attended_dim")
    add_keywords(Readout, feedbacker="feedback_brick")
    add_aliases(Readout, feedbacker="feedback_brick")
    add_aliases(Constant, _constant="constant")
    add_aliases(IsotropicGaussian, _mean="mean", _std="std")
    add_aliases(Uniform, _mean="mean", _width="width")
    add_keywords(Selector, "get_parameters", param_name="parameter_name")
    add_aliases(Selector, get_params="get_parameters")
    wrap(VariableFilter, "__init__", _with_one_application)
    add_keywords(Model, "set_parameter_values", param_values="parameter_values")
    add_aliases(Model, get_params="get_parameter_dict", get_param_values="get_parameter_values")
    add_aliases(Model, set_param_values="set_parameter_values")
    offer(Model, get_objective=_get_objective)
