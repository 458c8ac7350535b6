"""The meanings that bricks had in Blocks, where the native ones differ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils import bricks
from brickutils._util.stack import user_frame, warn
from brickutils.bricks import _cost as cost
from brickutils.bricks import conv, conv3d, generation
from brickutils.bricks._core import interfaces
from brickutils.bricks._core.base import Parameters
from brickutils.compat._blocks.meanings import convolutions, transitions
from brickutils.compat._blocks.spellings.recurrence import ask_for_each_state
from brickutils.compat._patching import StandsForNative, same_signature, with_descendants
from brickutils.compat._vintages.averaging import is_only_averaged
from brickutils.compat._vintages.changes import MEAN_ENTROPY
from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.graph._annotations import BrickAnnotation, add_annotation, annotations_of
from brickutils.graph._paths import path_of
from brickutils.graph.roles import PARAMETER, add_role


class _Params:
    """``brick.params``. Later scripts use the name freely, so what are no parameters stay apart."""

    def __get__(self, brick: bricks.Brick | None, owner: type | None = None) -> Any:
        if brick is None:
            return self
        if "params" in vars(brick):
            return vars(brick)["params"]
        return brick.parameters

    def __set__(self, brick: bricks.Brick, value: Any) -> None:
        is_list = isinstance(value, list | tuple | Parameters)
        if is_list and all(x is None or isinstance(x, Variable) for x in value):
            vars(brick).pop("params", None)
            brick.parameters = value
        else:
            vars(brick)["params"] = value


class _LastingSeeds:
    """The generator of a native ``seed_rng``, which setting the default seed does not restart."""

    def __init__(self, owner: type) -> None:
        self.native = vars(owner)["seed_rng"]

    def __get__(self, instance: object, owner: type | None = None) -> np.random.RandomState:
        return self.native.rng or self.native.__get__(instance)


class Brick(bricks.Brick, metaclass=StandsForNative):
    """It broadcasts, counts negative indices from the end, and may apply any other brick."""

    params = _Params()
    _overrules = True

    def _on_applying_stranger(self, brick: BrickAnnotation) -> None:
        warn(self._stranger_message(brick))

    def _on_stray_keywords(self, strays: list[str], known: list[str]) -> None:
        warn(f"{path_of(self)} takes the states and contexts {known}, and ignores {strays}.")

    def _counted_from_zero(self, indices: Variable, kind: str) -> Variable:
        return indices

    def _aligned(self, named: Mapping[str, Variable], ndim: int, advice: str) -> list[Variable]:
        return list(named.values())

    def _aligned_in_time(self, sequences: Mapping[str, Variable]) -> list[Variable]:
        """The first sequence gave the number of steps, and the others could be longer."""
        (name, first), *others = sequences.items()
        if not others:
            return [first]
        check = CheckAndRaise(ValueError, f"{path_of(self)}: a sequence is shorter than {name}")
        long_enough = [x.shape[0] >= first.shape[0] for _, x in others]
        return [check(x, *long_enough) for x in sequences.values()]

    def _as_weights(self, y: Variable) -> Variable:
        return y

    def _entry_for_entry(self, y: Variable, y_hat: Variable) -> Variable:
        return y

    def _adopt(self, parameter: Variable) -> None:
        add_role(parameter, PARAMETER)
        if type(self) not in map(type, annotations_of(parameter)):
            add_annotation(parameter, self)

    def _follow_replacements(self, before: Sequence[object]) -> None:
        pass


class RNGMixin(interfaces.RNGMixin, metaclass=StandsForNative):
    """Its ``seed_rng`` reads the default seed once."""

    seed_rng: Any = _LastingSeeds(interfaces.RNGMixin)


class Initializable(bricks.Initializable, RNGMixin, Brick):
    """One that only holds other bricks leaves them their biases."""

    def _drop_biases_below(self) -> None:
        pass


class Bias(bricks.Bias, Initializable):
    """It adds its bias whatever ``use_bias`` says."""

    def _adds(self) -> bool:
        return True


class Bidirectional(bricks.Bidirectional, Initializable):
    """The backward initial state comes last, so the halves of a row are one step apart."""

    def _turned_states(self, states: Variable) -> Variable:
        return states[::-1]


class Random(bricks.Random, Brick):
    """A brick that draws random numbers. Its ``seed_rng`` reads the default seed once."""

    seed_rng: Any = _LastingSeeds(bricks.Random)


class BaseRecurrent(bricks.BaseRecurrent, Brick):
    """A subclass may define ``initial_state``, which is asked for one state at a time."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        ask_for_each_state(cls)


class Softmax(bricks.Softmax, Brick):
    """Before August 2015, its cross-entropy is the mean over the batch."""

    def _of_batch(self, costs: Variable) -> Variable:
        # The wrapper for further axes needs a value for each example.
        if hasattr(self, "decorators") or (verdict := MEAN_ENTROPY.verdict()).is_settled_as_new:
            return costs
        if not is_only_averaged(user_frame()[0]):
            verdict.meet()
        return costs.mean() if verdict.is_old else costs


class BinaryCrossEntropy(cost.BinaryCrossEntropy, Brick):
    """Its targets may be any numbers."""

    def _as_probabilities(self, y: Variable) -> Variable:
        return y


class MisclassificationRate(cost.MisclassificationRate, Brick):
    """A label may be of any dtype, and one that is no class counts as a mistake."""

    def _true_scores(self, y: Variable, y_hat: Variable) -> Variable:
        lowest = as_dtype(-np.inf, float_dtype(y_hat))
        whole = pt.clip(pt.cast(y, "int64"), 0, y_hat.shape[-1] - 1)
        return pt.switch(pt.eq(whole, y), super()._true_scores(whole, y_hat), lowest)


class ConvolutionalSequence(conv.ConvolutionalSequence, Initializable):
    """A layer may tell its number of output channels by ``num_filters``."""

    def _push_allocation_config(self) -> None:
        for layer in self.layers:
            if not hasattr(type(layer), "num_output_channels") and hasattr(layer, "num_filters"):
                vars(layer).setdefault("num_output_channels", layer.num_filters)
        super()._push_allocation_config()


class BeamSearch(generation.BeamSearch, metaclass=StandsForNative):
    """The width may come first; it had to be the batch size of the inputs, which it now is."""

    @same_signature(generation.BeamSearch.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if args and not isinstance(args[0], Variable) and (args[1:] or "samples" in kwargs):
            self.beam_size, args = args[0], args[1:]
        elif "beam_size" in kwargs:
            self.beam_size = kwargs.pop("beam_size")
        super().__init__(*args, **kwargs)

    def _check_copies(self, contexts: object, states: object, width: int) -> None:
        pass


def _for_volumes() -> list[str]:
    """Add the 3-D bricks under other names, as theirs are those of the 2-D ones."""
    made = dict(globals())
    with_descendants(made, conv3d)
    found = {f"{name}3d": x for name, x in made.items() if x is not globals().get(name)}
    for name, older in found.items():
        older.__qualname__ = name
    globals().update(found)
    return list(found)


__all__ = with_descendants(globals(), bricks, conv, generation)
__all__ += _for_volumes()
convolutions.date_defaults(globals())
transitions.date_parameters(globals())
# The children that these make for themselves are old ones too.
for _parent, _attribute, _child in (
    ("LookupFeedback", "_table_class", "LookupTable"),
    ("SoftmaxEmitter", "_softmax_class", "NDimensionalSoftmax"),
    ("SequenceGenerator", "_attending_class", "AttentionRecurrent"),
):
    setattr(globals()[_parent], _attribute, globals()[_child])
