"""Names for the values that graphs are built from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.types import Number

# A variable, or what PyTensor makes a constant of.
TensorLike: TypeAlias = Variable | Number | np.ndarray | Sequence["TensorLike"]
# A setting that may be fixed, or else shared or computed, such as a learning rate.
Scalar: TypeAlias = Variable | float
Size: TypeAlias = Variable | int
ShapeLike: TypeAlias = Size | Sequence[Size]
# A shape that need not be known: a size may be symbolic, or ``None``.
Sizes: TypeAlias = Sequence[Size | None]
# The new value of each shared variable: as the layers pass it on, and as users may give it.
UpdatePairs: TypeAlias = list[tuple[Variable, Variable]]
Updates: TypeAlias = Mapping[Variable, TensorLike] | Iterable[tuple[Variable, TensorLike]]
Variables: TypeAlias = list[Variable]
Array: TypeAlias = np.ndarray
# A list of one item, in which PyTensor keeps the value of a variable of any type.
Storage: TypeAlias = list[Any]
