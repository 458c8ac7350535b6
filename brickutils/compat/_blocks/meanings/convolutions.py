"""The defaults of convolutions and pooling that depend on a project's date."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.bricks import conv
from brickutils.bricks._core.laziness import NoneAllocation
from brickutils.bricks.conv._spatial import Dims, Spatial
from brickutils.compat._patching import Method, offer, wrap
from brickutils.compat._vintages import changes
from brickutils.compat._vintages.changes import Verdict
from brickutils.compat._vintages.defaults import Defaulted, left_out
from brickutils.engine.pooling import Pool

_TIED, _IGNORED = Defaulted("tied_biases"), Defaulted("ignore_border")


def _init(
    attribute: Defaulted,
    judge: Callable[[], Verdict],
    native: Method,
    self: Spatial,
    *args: Any,
    **kwargs: Any,
) -> None:
    """Both attributes were once false by default. Blocks had no bricks for volumes."""
    native(self, *args, **kwargs)
    if self.spatial_ndim == 2 and attribute.name in left_out(native, args, kwargs):
        verdict = judge()
        attribute.give(self, not verdict.is_old, verdict)


def _push_with_verdict(native: Method, self: conv.ConvolutionalActivation) -> None:
    native(self)
    _hand_down_verdict(self)


def _hand_down_verdict(layer: Any) -> None:
    if inner := getattr(layer, "convolution", None):
        _TIED.give(inner, layer.tied_biases, _TIED.verdict(layer))
        _hand_down_verdict(inner)


def _is_set(size: object) -> bool:
    return size is not None and size is not NoneAllocation


def _allocate(native: Method, self: conv.Convolutional) -> None:
    verdict = _TIED.verdict(self)
    if self.use_bias and _is_set(self.filter_size) and not verdict.is_settled_as_new:
        size: Any = self.get_dim("output")[1:]
        # Untied biases need the size, so a script that gives none had tied ones.
        _TIED.give(self, None in size or not verdict.is_old, verdict)
        if None not in size and math.prod(size) > 1:
            verdict.meet()
    native(self)


def _settle_border(self: conv.Pooling, sizes: Sequence[int | None], is_applied: bool) -> None:
    """Meet the meaning, if an input of these ``sizes`` has a partial window, or may have."""
    verdict = _IGNORED.verdict(self)
    if verdict.is_settled_as_new or not _is_set(self.pooling_size):
        return
    with self._naming_errors():
        whole = Pool(self.mode, self._window(), self.step, self.padding, True)
    if any(whole.padding):
        # Padding never went with partial windows.
        self.ignore_border = True
        return
    partial = Pool(self.mode, whole.window, whole.step, whole.padding, False)
    axes = zip(sizes, whole.window, whole.step, strict=True)
    may_be_partial = any(n < k if n else is_applied and min(k, step) > 1 for n, k, step in axes)
    if may_be_partial or partial.pooled_shape(sizes) != whole.pooled_shape(sizes):
        verdict.meet()


def _get_dim(native: Method, self: conv.Pooling, name: str) -> Dims:
    if name == "output":
        _settle_border(self, self.image_size, is_applied=False)
    return native(self, name)


def _before_pooling(self: conv.Pooling, input_: Variable) -> None:
    known = getattr(getattr(input_, "type", input_), "shape", ())[-2:]
    if len(known) == 2:
        sizes = [n or declared for n, declared in zip(known, self.image_size, strict=False)]
        _settle_border(self, sizes, is_applied=True)


def date_defaults(old: Mapping[str, Any]) -> None:
    """Change the classes that stand for the native ones, which ``old`` has by name."""
    single = functools.partial(_init, _TIED, changes.UNTIED_BIASES.verdict)
    wrap(old["Convolutional"], "__init__", single)
    wrap(old["Convolutional"], "allocate", _allocate)
    offer(old["Convolutional"], tied_biases=_TIED)
    layer, activation = old["ConvolutionalLayer"], old["ConvolutionalActivation"]
    for parent, child in (layer, activation), (activation, old["Convolutional"]):
        wrap(parent, "__init__", functools.partial(_init, _TIED, changes.untied_layers))
        wrap(parent, "_push_allocation_config", _push_with_verdict)
        offer(parent, tied_biases=_TIED, _convolution_class=child)

    for name in "MaxPooling", "AveragePooling":
        pooling = functools.partial(_init, _IGNORED, changes.PARTIAL_WINDOWS.verdict)
        wrap(old[name], "__init__", pooling)
    wrap(old["Pooling"], "get_dim", _get_dim)
    offer(old["Pooling"], ignore_border=_IGNORED, _before_pooling=_before_pooling)
    offer(layer, _pooling_class=old["MaxPooling"])
