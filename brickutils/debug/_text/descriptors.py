"""Descriptions of computations and arrays that are the same in every process."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils.debug._sources import is_graph, outputs_of
from brickutils.engine._descriptions import describe, program_text
from brickutils.graph._paths import path_of


def position_independent_str(variable: Variable) -> str:
    """Describe a variable by its type alone.

    Args:
        variable: Any variable. Its name, and how it is computed, are left out.

    >>> import pytensor.tensor as pt
    >>> position_independent_str(pt.lvector("labels") + 1)
    'variable{type=Vector(int64, shape=(?,))}'
    """
    if not isinstance(variable, Variable):
        raise TypeError(f"Expected a variable; got {type(variable).__name__}.")
    return f"variable{{type={variable.type}}}"


def var_descriptor(obj: Any) -> str:
    """Return one line that fully specifies how ``obj`` is computed, fit to be a cache's key.

    It covers operations with their settings, types, the values of constants, and the paths of
    inputs and shared variables. It leaves out what shared variables hold at the moment, and the
    names of intermediate results. Its length is linear in the size of the graph.

    Args:
        obj: A variable, a graph or a list of them. An array, or any other object, is described by
            its contents.
    """
    if isinstance(obj, np.ndarray | np.generic):
        return f"array({describe(obj)}): {obj.dtype}{obj.shape}"
    return program_text(outputs_of(obj), label=path_of) if is_graph(obj) else describe(obj)
