"""Emitters, which turn readouts into outputs, and the bricks that feed outputs back."""

from abc import abstractmethod
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks._activations import NDimensionalSoftmax, Softmax
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import Initializable, Random
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._dense.lookup import LookupTable
from brickutils.engine._dtypes import floatx
from brickutils.engine._types import Size


class AbstractEmitter(Brick):
    """Draws outputs from readouts, and says what given outputs cost."""

    # Set by the `Readout`.
    readout_dim: int

    @abstractmethod
    def emit(self, readouts: Variable) -> Variable:
        """Return the outputs of one step."""

    @abstractmethod
    def cost(self, readouts: Variable, outputs: Variable) -> Variable:
        """Return the cost of each output, at one step or at all."""

    @abstractmethod
    def initial_outputs(self, batch_size: Size) -> Variable:
        """Return what is fed back at the first step."""


class AbstractFeedback(Brick):
    """Turns outputs into what the next step is fed."""

    # The size of an output, set by the `Readout`.
    output_dim: int

    @abstractmethod
    def feedback(self, outputs: Variable) -> Variable:
        """Return the feedback of outputs, at one step or at all."""


class TrivialEmitter(AbstractEmitter):
    """Emits the readouts themselves. Its cost is always 0.

    Args:
        readout_dim: The size of a readout, and so of an output. A `Readout` fills it in.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @lazy(allocation=["readout_dim"])
    def __init__(self, readout_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.readout_dim = readout_dim

    @application
    def emit(self, readouts: Variable) -> Variable:
        return readouts

    @application
    def cost(self, readouts: Variable, outputs: Variable) -> Variable:
        return pt.zeros_like(readouts[..., 0])

    @application
    def initial_outputs(self, batch_size: Size) -> Variable:
        return pt.zeros((batch_size, self.readout_dim), floatx())

    def get_dim(self, name: str) -> int:
        return self.readout_dim if name == "outputs" else super().get_dim(name)


class SoftmaxEmitter(AbstractEmitter, Initializable, Random):
    """Draws a class from the softmax of the readouts. Its cost is the negative log-probability.

    Args:
        initial_output: The class that is fed back at the first step, such as a start symbol.
        **kwargs: The options of `Random`, such as ``theano_seed`` and ``name``.
    """

    _softmax_class: type[Softmax] = NDimensionalSoftmax

    def __init__(self, initial_output: int = 0, **kwargs: Any) -> None:
        self.initial_output = initial_output
        self.softmax = self._softmax_class()
        super().__init__(children=[self.softmax, *kwargs.pop("children", ())], **kwargs)

    @application
    def probs(self, readouts: Variable) -> Variable:
        """Return the probability of each class."""
        return self.softmax.apply(readouts)

    @application
    def emit(self, readouts: Variable) -> Variable:
        return self.theano_rng.multinomial(pvals=self.probs(readouts)).argmax(axis=-1)

    @application
    def cost(self, readouts: Variable, outputs: Variable) -> Variable:
        return self.softmax.categorical_cross_entropy(outputs, readouts)

    @application
    def initial_outputs(self, batch_size: Size) -> Variable:
        return pt.full((batch_size,), self.initial_output, "int64")

    def get_dim(self, name: str) -> int:
        return 0 if name == "outputs" else super().get_dim(name)


class TrivialFeedback(AbstractFeedback):
    """Feeds the outputs back as they are.

    Args:
        output_dim: The size of an output. A `Readout` fills it in.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @lazy(allocation=["output_dim"])
    def __init__(self, output_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.output_dim = output_dim

    @application(outputs=["feedback"])
    def feedback(self, outputs: Variable) -> Variable:
        return outputs

    def get_dim(self, name: str) -> int:
        return self.output_dim if name == "feedback" else super().get_dim(name)


class LookupFeedback(AbstractFeedback, Initializable):
    """Feeds back a learned vector for each class.

    Args:
        num_outputs: The number of classes. If ``None``, set the attribute before allocating.
        feedback_dim: The size of each vector. If ``None``, set the attribute before allocating.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    _table_class: type[LookupTable] = LookupTable

    def __init__(
        self, num_outputs: int | None = None, feedback_dim: int | None = None, **kwargs: Any
    ) -> None:
        self.num_outputs = num_outputs
        self.feedback_dim = feedback_dim
        self.lookup: Any = self._table_class(num_outputs, feedback_dim)
        super().__init__(children=[self.lookup, *kwargs.pop("children", ())], **kwargs)

    def _push_allocation_config(self) -> None:
        self.lookup.length, self.lookup.dim = self.num_outputs, self.feedback_dim

    @application
    def feedback(self, outputs: Variable) -> Variable:
        return self.lookup.apply(outputs)

    def get_dim(self, name: str) -> int | None:
        return self.feedback_dim if name == "feedback" else super().get_dim(name)
