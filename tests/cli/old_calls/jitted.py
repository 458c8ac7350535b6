"""Numba must know NumPy's functions, however a project names them."""

import numba
import numpy as np
from numpy import zeros


@numba.njit
def one():
    return len(zeros(1)) + len(np.empty(0))
