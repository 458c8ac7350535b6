"""What a brick is handed, to say how PyTorch stores its parameters."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from pytensor.graph.basic import Variable


class PyTorchModule(Protocol):
    """The entries of a state dictionary that lie at a brick's path. See `Brick.from_pytorch`.

    Names are PyTorch's, from that module down, such as ``"weight"`` or ``"out_proj.bias"``.
    No method raises or changes the model: faults are collected, and reported together.
    """

    def __contains__(self, name: str) -> bool:
        """Whether there is such an entry."""

    def fill(
        self, variable: Variable, *names: str, convert: Callable[..., np.ndarray] | None = None
    ) -> None:
        """Fill ``variable`` from the entries ``names``.

        ``convert`` gets their arrays, and returns the value. Without it, the one entry is taken as
        it is.
        """

    def hand_down(self, name: str, *new_names: str) -> None:
        """Give an entry or a module, if it is there, a new name, such as that of a child.

        For several new names, each entry is cut into equal parts along its first axis.
        """

    def ignore(self, *names: str) -> None:
        """Pass over these entries, if they are there."""

    def refuse(self, reason: str) -> None:
        """Say why PyTorch's module cannot fill this brick, and what to do."""
