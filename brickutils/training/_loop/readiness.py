"""Refusing to train parameters that have no values."""

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_shared_variable
from brickutils.graph._paths import path_of
from brickutils.graph.roles import PARAMETER, has_roles
from brickutils.training._loop.algorithm import Algorithm, parameters_of, updates_of


def check_initialized(algorithm: Algorithm, model: object) -> None:
    """Raise `ValueError` if a parameter of either is as its brick allocated it."""
    used = variables_of(x for _, x in updates_of(algorithm) if isinstance(x, Variable))
    parameters = [x for x in used if is_shared_variable(x) and has_roles(x, [PARAMETER])]
    parameters += [*parameters_of(algorithm), *parameters_of(model)]
    if unset := [path_of(p) for p in dedup(parameters) if _is_unset(p)]:
        raise ValueError(
            "These parameters were never initialized, and are all NaN:\n"
            + "".join(f"  {path}\n" for path in sorted(unset))
            + "Call initialize() on their bricks, or load their values, before training."
        )


def _is_unset(parameter: SharedVariable) -> bool:
    value = np.asarray(parameter.get_value(borrow=True))
    return value.dtype.kind == "f" and value.size > 0 and bool(np.isnan(value).all())
