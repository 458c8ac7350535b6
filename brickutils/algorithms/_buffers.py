"""What is known about the shared variables that a step updates, beside the parameters."""

from pytensor.compile.sharedvalue import SharedVariable

from brickutils.engine._record import KEPT, Field

# The parameter of which the variable is a memory.
FOR_PARAMETER: Field[SharedVariable] = Field("for_parameter", None, surgery=KEPT, cloning=KEPT)
# The step rule that updates it.
RULE: Field[object] = Field("rule", None, surgery=KEPT, cloning=KEPT)
# Whether it rides on the step for someone else, who saves it.
IS_ACCUMULATOR = Field("is_accumulator", False, surgery=KEPT, cloning=KEPT)


def owner_of(variable: SharedVariable) -> SharedVariable:
    """Return the parameter of which ``variable`` is a buffer, or else itself."""
    return FOR_PARAMETER.of(variable) if FOR_PARAMETER.is_on(variable) else variable
