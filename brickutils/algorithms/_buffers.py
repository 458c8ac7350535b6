"""The shared variables that a step updates beside the parameters, and what is known of them."""

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils.engine._record import KEPT, Field
from brickutils.engine._variables import shared_floatx, shared_floatx_zeros_matching
from brickutils.graph.roles import ALGORITHM_BUFFER, add_role

# The parameter of which the variable is a memory.
FOR_PARAMETER: Field[SharedVariable] = Field("for_parameter", None, surgery=KEPT, cloning=KEPT)
# The step rule that updates it.
RULE: Field[object] = Field("rule", None, surgery=KEPT, cloning=KEPT)
# Whether it rides on the step for someone else, who saves it.
IS_ACCUMULATOR = Field("is_accumulator", False, surgery=KEPT, cloning=KEPT)
# Whether a NaN in it does no harm, as a step rule is yet to remove that.
MAY_BE_NONFINITE = Field("may_be_nonfinite", False, surgery=KEPT, cloning=KEPT)


def owner_of(variable: SharedVariable) -> SharedVariable:
    """Return the parameter of which ``variable`` is a buffer, or else itself."""
    return FOR_PARAMETER.of(variable) if FOR_PARAMETER.is_on(variable) else variable


def no_parameter(key: object) -> TypeError:
    """Return the error of a rule that has been given a step under a plain key."""
    return TypeError(
        f"This step rule needs the parameter itself, and got {key!r}. "
        "Use the shared variables as the keys of the steps."
    )


def buffer(parameter: Variable, name: str, scalar: bool = False) -> Variable:
    """Return zeros in which a rule remembers something about ``parameter``."""
    if not isinstance(parameter, Variable):
        raise no_parameter(parameter)
    if scalar:
        variable = shared_floatx(0, name, dtype=parameter.dtype)
    else:
        variable = shared_floatx_zeros_matching(parameter, name, dtype=parameter.dtype)
    FOR_PARAMETER.set(variable, parameter)
    add_role(variable, ALGORITHM_BUFFER)
    return variable
