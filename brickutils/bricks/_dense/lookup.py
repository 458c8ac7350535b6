"""Embeddings."""

from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.attributes import alias
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.interfaces import Feedforward, Initializable
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.engine._ops.expressions import in_range
from brickutils.graph._paths import path_of
from brickutils.graph.roles import WEIGHT


class LookupTable(Initializable, Feedforward):
    """An embedding: each index picks a row of the learned table ``W``, which is (length, dim).

    Args:
        length: The number of rows, such as the size of a vocabulary. Indices count from 0.
        dim: The size of the vector in each row.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.

    >>> import pytensor.tensor as pt
    >>> LookupTable(1000, 16).apply(pt.lmatrix("words")).ndim
    3
    """

    output_dim = alias("dim")

    @lazy(allocation=["length", "dim"])
    def __init__(self, length: int, dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.length = length
        self.dim = dim

    @property
    def W(self) -> Variable:
        """The table, with a row for each index."""
        return self.parameters[0]

    @property
    def input_dim(self) -> int:
        """Always 0: an index has no axis of its own."""
        return 0

    @input_dim.setter
    def input_dim(self, value: int) -> None:
        if value != 0:
            raise ValueError(f"{path_of(self)} takes indices, so its input_dim is 0, not {value}.")

    def _allocate(self) -> None:
        self._add_parameter("W", (self.length, self.dim), WEIGHT)

    def _initialize(self) -> None:
        self._fill(self.W, "weights_init")

    def from_pytorch(self, module: PyTorchModule) -> None:
        module.fill(self.W, "weight")

    @application(inputs=["indices"], outputs=["output"])
    def apply(self, indices: Variable) -> Variable:
        """Map integers of any shape, such as (time, batch), to vectors: (time, batch, dim)."""
        if not indices.dtype.startswith(("int", "uint")):
            raise ValueError(
                f"{path_of(self)} takes integer indices, as from lmatrix(); got {indices.dtype}."
            )
        table = self.W
        rows = in_range(self._counted_from_zero(indices.flatten(), "row"), table.shape[0], "row")
        return table[rows].reshape((*indices.shape, self.dim))

    def get_dim(self, name: str) -> int:
        if name == "indices":
            return 0
        return self.dim if name == "output" else super().get_dim(name)
