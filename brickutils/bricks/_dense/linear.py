"""Affine maps, and maxout."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.attributes import alias
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import Feedforward, Initializable, LinearLike
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.engine._ops.layers.affine import affine
from brickutils.graph.roles import BIAS


class Linear(LinearLike, Feedforward):
    """A fully connected layer: ``input_ · W + b``, over the last axis.

    ``W`` is (input_dim, output_dim), and ``b`` is (output_dim,). A size that is left out can be set
    later, as an attribute, or by a parent.

    Args:
        input_dim: The number of features that come in.
        output_dim: The number of features that go out.
        **kwargs: The options of `Initializable`, such as ``weights_init``, ``use_bias`` and
            ``name``.

    >>> from brickutils.bricks.initialization import Constant, Glorot
    >>> layer = Linear(784, 10, weights_init=Glorot(), biases_init=Constant(0))
    >>> layer.initialize()
    >>> layer.W.get_value().shape
    (784, 10)
    """

    @lazy(allocation=["input_dim", "output_dim"])
    def __init__(self, input_dim: int, output_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_dim = input_dim
        self.output_dim = output_dim

    def _allocate(self) -> None:
        self._allocate_linear((self.input_dim, self.output_dim), (self.output_dim,))

    def from_pytorch(self, module: PyTorchModule) -> None:
        """Take ``nn.Linear``, or the map that a recurrent module applies to its inputs."""
        is_recurrent = "weight_ih" in module
        module.fill(self.W, "weight_ih" if is_recurrent else "weight", convert=np.transpose)
        if self.use_bias and is_recurrent:
            module.fill(self.b, "bias_ih", "bias_hh", convert=np.add)
        elif self.use_bias:
            module.fill(self.b, "bias")

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Map (..., input_dim) to (..., output_dim), with any leading axes, such as the batch."""
        return affine(input_, self.W, self.b if self.use_bias else None)

    def get_dim(self, name: str) -> int:
        if name == "input_":
            return self.input_dim
        return self.output_dim if name == "output" else super().get_dim(name)


class Bias(Feedforward, Initializable):
    """Adds a learned vector: ``input_ + b``.

    Args:
        dim: The size of ``b``, and of the input's last axis.
        **kwargs: The options of `Initializable`, such as ``biases_init`` and ``name``. With
            ``use_bias=False`` there is no ``b``, and the input passes unchanged.
    """

    input_dim = output_dim = alias("dim")

    @lazy(allocation=["dim"])
    def __init__(self, dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dim = dim

    def _allocate(self) -> None:
        if self._adds():
            self._add_parameter("b", (self.dim,), BIAS)

    def _adds(self) -> bool:
        return self.use_bias

    def _initialize(self) -> None:
        for bias in self.parameters[:1]:
            self._fill(bias, "biases_init")

    def from_pytorch(self, module: PyTorchModule) -> None:
        for bias in self.parameters[:1]:
            module.fill(bias, "bias")

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Add ``b`` to an input of the shape (..., dim). The shape stays."""
        return input_ + self.parameters[0] if self.parameters else input_

    def get_dim(self, name: str) -> int:
        return self.dim if name in ("input_", "output") else super().get_dim(name)


class Maxout(Brick):
    """The maximum of each ``num_pieces`` adjacent entries of the last axis.

    Args:
        num_pieces: How many inputs compete for one output. It must divide the size of the last
            axis.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @lazy(allocation=["num_pieces"])
    def __init__(self, num_pieces: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_pieces = num_pieces

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Map (..., features) to (..., features / num_pieces)."""
        *leading, last = input_.shape
        return input_.reshape((*leading, last // self.num_pieces, self.num_pieces)).max(axis=-1)


class LinearMaxout(Initializable, Feedforward):
    """A `Linear` with ``num_pieces`` results for each output, then a `Maxout`.

    Args:
        input_dim: The number of features that come in.
        output_dim: The number of features that go out.
        num_pieces: How many linear functions each output is the maximum of.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    input_dim = alias("linear.input_dim")

    @lazy(allocation=["input_dim", "output_dim", "num_pieces"])
    def __init__(self, input_dim: int, output_dim: int, num_pieces: int, **kwargs: Any) -> None:
        self.linear, self.maxout = Linear(), Maxout()
        children = [self.linear, self.maxout, *kwargs.pop("children", ())]
        super().__init__(children=children, **kwargs)
        self.input_dim = input_dim
        self.output_dim = output_dim
        self.num_pieces = num_pieces

    def _push_allocation_config(self) -> None:
        self.linear.output_dim = self.output_dim * self.num_pieces
        self.maxout.num_pieces = self.num_pieces
        self._push_use_bias([self.linear])

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_: Variable) -> Variable:
        """Map (..., input_dim) to (..., output_dim), with any leading axes, such as the batch."""
        return self.maxout.apply(self.linear.apply(input_))
