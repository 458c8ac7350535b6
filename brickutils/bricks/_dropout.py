"""Dropout as a brick."""

from typing import Any

from pytensor.graph.basic import Variable

from brickutils.bricks._core.applications import application
from brickutils.bricks._core.interfaces import Activation, Random
from brickutils.engine._loops.loop import is_in_foreign_loop
from brickutils.engine._types import TensorLike
from brickutils.graph._noise import dropped
from brickutils.graph._paths import path_of


class Dropout(Activation, Random):
    """Zeroes entries at random, and divides the rest by ``1 - probability`` to keep the mean.

    The graph that ``apply`` builds has dropout on. `graph.for_inference` gives a copy with it off,
    which is what `fit` validates with.

    Args:
        probability: The chance that an entry is zeroed, at least 0 and below 1. Give a shared
            variable to change it during training.
        per_sequence: Inside a loop, drop the same entries at every step. By default each step draws
            anew.
        **kwargs: The options of `Random`, such as ``theano_seed`` and ``name``.
    """

    def __init__(self, probability: TensorLike, per_sequence: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if isinstance(probability, int | float) and not 0 <= probability < 1:
            raise ValueError(
                f"The chance to drop must be at least 0 and below 1; got {probability}."
            )
        self.probability = probability
        self.per_sequence = per_sequence

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Drop entries of an input of any shape. The shape stays."""
        if isinstance(self.probability, int | float) and not self.probability:
            return input_
        if is_in_foreign_loop():
            raise ValueError(
                f"{path_of(self)} could not be switched off inside pytensor.scan. "
                "Use brickutils.scan, which takes the same arguments."
            )
        return dropped(input_, self.probability, self.theano_rng, self.per_sequence)
