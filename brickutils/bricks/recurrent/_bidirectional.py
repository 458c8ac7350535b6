"""A transition that reads a sequence in both directions."""

import copy
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks._core.applications import BoundApplication, application
from brickutils.bricks._core.interfaces import Initializable
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.recurrent._base import BaseRecurrent


class Bidirectional(Initializable):
    """Two copies of ``prototype``, ``forward`` and ``backward``, joined on the last axis.

    The second runs in reverse, and its results are turned around to line up with the first's.
    """

    @lazy()
    def __init__(self, prototype: BaseRecurrent, **kwargs: Any) -> None:
        self.prototype = prototype
        forward, backward = copy.deepcopy(prototype), copy.deepcopy(prototype)
        forward.name, backward.name = "forward", "backward"
        super().__init__(children=[forward, backward, *kwargs.pop("children", ())], **kwargs)

    @application
    def apply(self, *args: object, **kwargs: object) -> list[Variable]:
        """Takes what the prototype's ``apply`` does."""
        forward = self.children[0].apply(*args, as_list=True, **kwargs)
        backward = self.children[1].apply(*args, as_list=True, reverse=True, **kwargs)
        both = zip(forward, backward, strict=True)
        return [pt.concatenate([first, second[::-1]], axis=-1) for first, second in both]

    @apply.delegate
    def apply_delegate(self) -> BoundApplication:
        return self.children[0].apply

    def get_dim(self, name: str) -> int:
        return self.children[0].get_dim(name) * (2 if name in self.apply.outputs else 1)
