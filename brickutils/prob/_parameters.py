"""Parameters that are trained without constraint, and read with one."""

import difflib
from collections.abc import Iterable, Mapping

import numpy as np
import pytensor
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.patterns import Location, nearest
from brickutils.engine._dtypes import as_dtype, floatx
from brickutils.engine._interpreter import Interpreter
from brickutils.engine._record import KEPT, Field
from brickutils.engine._types import TensorLike
from brickutils.graph._paths import path_of
from brickutils.graph.roles import PARAMETER, add_role
from brickutils.prob import constraints
from brickutils.prob.constraints import Constraint
from brickutils.training._values import Assignment, keyed

_CONSTRAINT: Field[Constraint] = Field("constraint", constraints.real, surgery=KEPT, cloning=KEPT)


class Parameters(dict[str, np.ndarray]):
    """Constrained values by key, such as ``scale`` or ``/mlp/linear_0.W``. A path works too."""

    def __missing__(self, name: str) -> np.ndarray:
        if (key := Location.of_key(str(name)).key) in self:
            return self[key]
        raise KeyError(f"There is no parameter {name!r}; the nearest are {nearest(key, self)}.")


def new_parameter(name: str, init: TensorLike, constraint: Constraint) -> SharedVariable:
    """Return the shared variable that ``constraint`` turns into ``init``."""
    if not isinstance(constraint, Constraint) or constraint.is_discrete:
        raise TypeError(
            f"The parameter {name!r} needs a continuous constraint, such as prob.positive; "
            f"got {constraint!r}."
        )
    start = _unconstrained(name, init, constraint)
    # With its shape in its type, an axis of size 1 broadcasts, and mistakes show early.
    parameter = pytensor.shared(start, name, shape=start.shape)
    _CONSTRAINT.set(parameter, constraint)
    add_role(parameter, PARAMETER)
    return parameter


def constrained(parameter: SharedVariable) -> Variable:
    constraint = _CONSTRAINT.of(parameter)
    return parameter if constraint is constraints.real else constraint.constrain(parameter)


def values_of(parameters: Iterable[SharedVariable]) -> Parameters:
    """Return a copy of the constrained value of each of ``parameters``."""
    values, by_key = Interpreter({}), keyed(parameters)
    return Parameters({key: np.array(values[constrained(x)]) for key, x in by_key.items()})


def check_names(parameters: Iterable[SharedVariable], values: Mapping[str, TensorLike]) -> None:
    """Refuse ``values`` that miss their mark. Others, such as those of a guide, may be spare."""
    names = {key: {key, path_of(x)} for key, x in keyed(parameters).items()}
    unset = [key for key, spellings in names.items() if spellings.isdisjoint(values)]
    if unset and len(unset) == len(names):
        raise ValueError(
            f"parameters= names {list(values)}, and the model has none of those. It has {unset}."
        )
    known = set().union(*names.values())
    for name in values:
        if name not in known and (meant := difflib.get_close_matches(name, unset, 1)):
            raise ValueError(
                f"parameters= names {name!r}, which the model lacks, and leaves its {meant[0]!r} "
                "unset. Rename that entry, or leave it out."
            )


def set_values(parameters: Iterable[SharedVariable], values: Mapping[str, TensorLike]) -> None:
    """Set those of ``parameters`` that have a constrained value among ``values``."""
    by_key, raw = keyed(parameters), {}
    for key, parameter in by_key.items():
        for name in {key, path_of(parameter)}.intersection(values):
            raw[key] = _unconstrained(name, values[name], _CONSTRAINT.of(parameter))
    found = Assignment.match(by_key, raw, "parameters=")
    if found.misfits:
        raise ValueError("\n  ".join(["No parameter was set:", *found.misfit_lines()]))
    found.apply()


def _unconstrained(name: str, value: TensorLike, constraint: Constraint) -> np.ndarray:
    values = Interpreter({})
    try:
        given = as_dtype(value, floatx())
        start = np.array(values[constraint.unconstrain(given)], floatx())
        fits = np.all(values[constraint.check(given)]) and np.isfinite(start).all()
    except (KeyError, TypeError, ValueError) as error:
        raise TypeError(
            f"The parameter {name!r} needs a number or an array that fits {constraint}; "
            f"got {value!r:.80}."
        ) from error
    if not fits:
        raise ValueError(
            f"The parameter {name!r} must be finite and lie strictly inside {constraint}; "
            f"got {value!r:.80}."
        )
    return start
