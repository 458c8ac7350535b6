"""Names for the plain values that pass between the layers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Number = int | float | np.number
Shape = tuple[int, ...]
# What a stream gives: a value for each source, in the order of the sources or by their names.
# A value is whatever the user's dataset holds.
Data = tuple[Any, ...]
Batch = Mapping[str, Any]
