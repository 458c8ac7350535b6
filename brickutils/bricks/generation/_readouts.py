"""Readouts: from states, glimpses and feedback to the next output."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.collections import dict_subset
from brickutils.bricks._composition.parallel import Merge
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import Initializable
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._dense.linear import Bias
from brickutils.bricks.generation._emitters import (
    AbstractEmitter,
    AbstractFeedback,
    TrivialEmitter,
    TrivialFeedback,
)
from brickutils.engine._types import Size


class AbstractReadout(Initializable):
    """The base of readouts, which compute a generator's next output from what it knows so far.

    Args:
        source_names: What it reads: any of the generator's states, glimpses and contexts, and
            ``"feedback"`` for the previous output.
        readout_dim: The size of the vector from which an output is emitted, such as the number of
            classes.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    source_dims: Any = None

    @lazy(allocation=["source_names", "readout_dim"])
    def __init__(self, source_names: Sequence[str], readout_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.source_names = source_names
        self.readout_dim = readout_dim

    @abstractmethod
    def readout(self, **kwargs: Variable) -> Variable:
        """Return the readouts, given the sources by name."""

    @abstractmethod
    def emit(self, readouts: Variable) -> Variable:
        """Return the outputs of one step."""

    @abstractmethod
    def cost(self, readouts: Variable, outputs: Variable) -> Variable:
        """Return the cost of each output, at one step or at all."""

    @abstractmethod
    def initial_outputs(self, batch_size: Size) -> Variable:
        """Return what is fed back at the first step."""

    @application
    @abstractmethod
    def feedback(self, outputs: Variable) -> Variable:
        """Return the feedback of outputs, at one step or at all."""


class Readout(AbstractReadout):
    """Merges the sources, applies ``post_merge``, and hands the result to ``emitter``.

    Args:
        emitter: What draws an output and gives its cost, such as a `SoftmaxEmitter`. ``None`` means
            a `TrivialEmitter`.
        feedback_brick: What turns an output into the next step's input, such as a `LookupFeedback`.
            ``None`` means a `TrivialFeedback`.
        merge: What makes one vector of the sources. ``None`` means a `Merge` of copies of
            ``merge_prototype``.
        merge_prototype: The brick that maps each source, unless ``merge`` is given. ``None`` means
            a `Linear` without a bias.
        post_merge: The brick from the merged vector to the readouts. ``None`` means a `Bias`.
        merged_dim: The size of the merged vector. ``None`` means ``readout_dim``.
        **kwargs: ``source_names`` and ``readout_dim``, as for `AbstractReadout`, and the options of
            `Initializable`.
    """

    _has_biases_below = True

    def __init__(
        self,
        emitter: AbstractEmitter | None = None,
        feedback_brick: AbstractFeedback | None = None,
        merge: Merge | None = None,
        merge_prototype: Brick | None = None,
        post_merge: Brick | None = None,
        merged_dim: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.emitter = emitter or TrivialEmitter(self.readout_dim)
        self.feedback_brick = feedback_brick or TrivialFeedback(self.readout_dim)
        self.merge = merge or Merge(self.source_names, prototype=merge_prototype)
        self.post_merge: Any = post_merge or Bias(self.readout_dim)
        self.merged_dim = merged_dim
        own = [self.emitter, self.feedback_brick, self.merge, self.post_merge]
        self.children = [*own, *self.children]

    def _push_allocation_config(self) -> None:
        self.emitter.readout_dim = self.readout_dim
        self.feedback_brick.output_dim = self.get_dim("outputs")
        self.merge.input_names, self.merge.input_dims = self.source_names, self.source_dims
        self.merge.output_dim = self.post_merge.input_dim = self.merged_dim or self.readout_dim
        self.post_merge.output_dim = self.readout_dim

    @application
    def readout(self, **kwargs: Variable) -> Variable:
        merged = self.merge.apply(**dict_subset(kwargs, self.merge.input_names))
        return self.post_merge.apply(merged)

    @application
    def emit(self, readouts: Variable) -> Variable:
        return self.emitter.emit(readouts)

    @application
    def cost(self, readouts: Variable, outputs: Variable) -> Variable:
        return self.emitter.cost(readouts, outputs)

    @application
    def initial_outputs(self, batch_size: Size) -> Variable:
        return self.emitter.initial_outputs(batch_size)

    @application(outputs=["feedback"])
    def feedback(self, outputs: Variable) -> Variable:
        return self.feedback_brick.feedback(outputs)

    def get_dim(self, name: str) -> int:
        if name == "outputs":
            return self.emitter.get_dim(name)
        if name == "feedback":
            return self.feedback_brick.get_dim(name)
        return self.readout_dim if name == "readouts" else super().get_dim(name)
