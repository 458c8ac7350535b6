"""Activation functions, and the softmax."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks._core.applications import ApplicationCall, application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import Activation
from brickutils.bricks._core.wrappers import WithExtraDims
from brickutils.bricks._labels import Labels, checked_smoothing
from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.engine._ops.entropies import cross_entropy
from brickutils.engine._ops.expressions import rectify
from brickutils.engine._ops.layers.gelu import gelu


class Identity(Activation):
    """``x``, unchanged."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Act on each entry of an input of any shape. The shape stays."""
        return input_


class Tanh(Activation):
    """``tanh(x)``."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Act on each entry of an input of any shape. The shape stays."""
        return pt.tanh(input_)


class Logistic(Activation):
    """The sigmoid, ``1 / (1 + exp(-x))``."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Act on each entry of an input of any shape. The shape stays."""
        return pt.sigmoid(input_)


class Softplus(Activation):
    """``log(1 + exp(x))``."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Act on each entry of an input of any shape. The shape stays."""
        return pt.softplus(input_)


class Rectifier(Activation):
    """The ReLU, ``max(x, 0)``."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Act on each entry of an input of any shape. The shape stays."""
        return rectify(input_)


class LeakyRectifier(Activation):
    """``x`` where it is positive, and ``leak · x`` elsewhere.

    Args:
        leak: The slope for negative inputs.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    def __init__(self, leak: float = 0.01, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.leak = leak

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Act on each entry of an input of any shape. The shape stays."""
        return pt.switch(input_ > 0, input_, as_dtype(self.leak, float_dtype(input_)) * input_)


class GELU(Activation):
    """``x · Φ(x)``, where ``Φ`` is the standard normal distribution function.

    Args:
        approximate: Take ``(1 + tanh(√(2/π) · (x + 0.044715 x³))) / 2`` for ``Φ(x)``, as GPT-2
            does.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    def __init__(self, approximate: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.approximate = approximate

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Act on each entry of an input of any shape. The shape stays."""
        return gelu(as_dtype(input_, float_dtype(input_)), self.approximate)


class Softmax(Brick):
    """Turns the logits on the last axis into probabilities: ``exp(x) / Σ exp(x)``."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Map logits of the shape (..., classes) to probabilities of the same shape."""
        return pt.special.softmax(input_, axis=-1)

    @application(inputs=["input_"], outputs=["output"])
    def log_probabilities(self, input_: Variable) -> Variable:
        """Return the logarithms of the probabilities, without overflow."""
        return pt.special.log_softmax(input_, axis=-1)

    @application(inputs=["y", "x"], outputs=["output"])
    def categorical_cross_entropy(
        self,
        application_call: ApplicationCall,
        y: Variable,
        x: Variable,
        *,
        ignore_label: int | None = None,
        label_smoothing: float = 0.0,
    ) -> Variable:
        """Return the cross-entropy of each example, in the shape of ``x`` without its last axis.

        Args:
            y: Class indices, such as (batch,), or else a distribution for each example, shaped like
                ``x``.
            x: Logits, such as (batch, classes).
            ignore_label: Examples with this label cost 0. For the mean of the others, use
                `CategoricalCrossEntropy`.
            label_smoothing: The share of each target that is spread evenly over all classes.
        """
        labels, smoothing = Labels(self, y, ignore_label), checked_smoothing(label_smoothing)
        log_probabilities = self.log_probabilities(x)
        application_call.add_auxiliary_variable(log_probabilities.copy("log_probabilities"))
        targets = self._targets_of_classes(labels.classes, log_probabilities)
        return self._of_batch(labels.zeroed(cross_entropy(log_probabilities, targets, smoothing)))

    def _of_batch(self, costs: Variable) -> Variable:
        return costs


class NDimensionalSoftmax(Softmax):
    """A `Softmax` whose applications take ``extra_ndim``, the number of axes before the batch."""

    decorators = [WithExtraDims()]
