"""Roles: what a variable is for. They form a hierarchy, so a `WEIGHT` is also a `PARAMETER`."""

import re
from collections.abc import Iterable

from pytensor.graph.basic import Variable

from brickutils.engine._record import KEPT, Field

_ROLES: Field[list["VariableRole"]] = Field("roles", [], surgery=KEPT, cloning=KEPT)


class VariableRole:
    """The base of all roles. Roles of one class are equal."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return re.sub("(?<=.)(?=[A-Z])", "_", type(self).__name__.removesuffix("Role")).upper()


def roles_of(variable: Variable) -> list[VariableRole]:
    """Return the most specific roles of a variable: `WEIGHT`, say, without `PARAMETER`.

    Args:
        variable: Any variable. One without roles gives an empty list.
    """
    return _ROLES.of(variable)


def add_role(var: Variable, role: VariableRole) -> None:
    """Give a variable a role, in place of any more general one that it has.

    Args:
        var: The variable, which is changed in place.
        role: One of this module's constants, such as `WEIGHT`.
    """
    if not has_roles(var, [role]):
        kept = [old for old in roles_of(var) if not isinstance(role, type(old))]
        _ROLES.set(var, [*kept, role])


def has_roles(var: Variable, roles: Iterable[VariableRole], match_all: bool = False) -> bool:
    """Whether a variable has one of some roles.

    Args:
        var: Any variable.
        roles: A list of roles. A more specific one counts too: a `WEIGHT` is a `PARAMETER`.
        match_all: Require all of the roles.
    """
    own = roles_of(var)
    found = (any(isinstance(held, type(role)) for held in own) for role in roles)
    return all(found) if match_all else any(found)


class InputRole(VariableRole):
    """An input of an application."""


class OutputRole(VariableRole):
    """An output of an application."""


class CostRole(VariableRole):
    """A quantity to minimize."""


class PersistentRole(VariableRole):
    """State that belongs in a checkpoint."""


class ParameterRole(PersistentRole):
    """A value to be learned."""


class AuxiliaryRole(VariableRole):
    """A by-product, such as a norm to monitor."""


class WeightRole(ParameterRole):
    """A parameter that multiplies."""


class BiasRole(ParameterRole):
    """A parameter that is added."""


class InitialStateRole(ParameterRole):
    """The learned first state of a recurrent brick."""


class FilterRole(WeightRole):
    """The filters of a convolution."""


class DropoutRole(VariableRole):
    """A variable with dropout; ``tag.replacement_of`` stands for it in evaluation."""


class CollectedRole(VariableRole):
    """A parameter's slice of the vector that `collect_parameters` makes."""


class CollectorRole(ParameterRole):
    """The vector that `collect_parameters` makes."""


class AlgorithmStateRole(VariableRole):
    """State of a training algorithm."""


class AlgorithmHyperparameterRole(AlgorithmStateRole):
    """A step rule's setting, such as a learning rate."""


class AlgorithmBufferRole(AlgorithmStateRole):
    """A step rule's memory of earlier steps."""


class BatchNormPopulationStatisticsRole(PersistentRole):
    """A statistic that batch normalization uses at inference."""


class BatchNormPopulationMeanRole(BatchNormPopulationStatisticsRole):
    """The population's mean."""


class BatchNormPopulationStdevRole(BatchNormPopulationStatisticsRole):
    """The population's standard deviation."""


class BatchNormGraphVariableRole(VariableRole):
    """An intermediate result of batch normalization."""


class BatchNormOffsetRole(BatchNormGraphVariableRole):
    """What batch normalization subtracts."""


class BatchNormDivisorRole(BatchNormGraphVariableRole):
    """What batch normalization divides by."""


class BatchNormMinibatchEstimateRole(BatchNormGraphVariableRole):
    """A statistic of the present batch."""


class BatchNormScaleParameterRole(ParameterRole):
    """The learned scale of batch normalization."""


class BatchNormShiftParameterRole(BiasRole):
    """The learned shift of batch normalization."""


INPUT = InputRole()
OUTPUT = OutputRole()
COST = CostRole()
PERSISTENT = PersistentRole()
PARAMETER = ParameterRole()
AUXILIARY = AuxiliaryRole()
WEIGHT = WeightRole()
BIAS = BiasRole()
INITIAL_STATE = InitialStateRole()
FILTER = FilterRole()
DROPOUT = DropoutRole()
COLLECTED = CollectedRole()
COLLECTOR = CollectorRole()
ALGORITHM_STATE = AlgorithmStateRole()
ALGORITHM_HYPERPARAMETER = AlgorithmHyperparameterRole()
ALGORITHM_BUFFER = AlgorithmBufferRole()
BATCH_NORM_POPULATION_STATISTICS = BatchNormPopulationStatisticsRole()
BATCH_NORM_POPULATION_MEAN = BatchNormPopulationMeanRole()
BATCH_NORM_POPULATION_STDEV = BatchNormPopulationStdevRole()
BATCH_NORM_GRAPH_VARIABLE = BatchNormGraphVariableRole()
BATCH_NORM_OFFSET = BatchNormOffsetRole()
BATCH_NORM_DIVISOR = BatchNormDivisorRole()
BATCH_NORM_MINIBATCH_ESTIMATE = BatchNormMinibatchEstimateRole()
BATCH_NORM_SCALE_PARAMETER = BatchNormScaleParameterRole()
BATCH_NORM_SHIFT_PARAMETER = BatchNormShiftParameterRole()
