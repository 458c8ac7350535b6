"""Distinct names for variables."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pytensor.graph.basic import Variable
from pytensor.tensor.basic import tensor_copy

from brickutils._util.patterns import numbered
from brickutils.engine._record import copy_record
from brickutils.graph._annotations import ANNOTATIONS, SHORT_NAME, annotations_of, bricks_of
from brickutils.graph._paths import locate, path_of


def keep_path(original: Variable, derived: Variable) -> Variable:
    """Give ``derived`` the path of ``original``, whatever it is named, and return it."""
    if bricks_of(original):
        ANNOTATIONS.set(derived, annotations_of(original))
        SHORT_NAME.set(derived, locate(original).leaf)
    return derived


def renamed(variable: Variable, name: str | None) -> Variable:
    """Return a copy of ``variable`` under ``name``, with its roles, path and aggregation."""
    copy = tensor_copy(variable)
    copy_record(variable, copy)
    copy.name = name
    return keep_path(variable, copy)


def uniquify_names(variables: Iterable[Variable]) -> list[Variable]:
    """Return ``variables`` in the same order, under names that are all distinct.

    A variable whose name is unique comes back as it is. The others come back as copies, named by
    their path and, where that repeats too, by ``[i]``. Copies keep their roles and aggregation.

    Args:
        variables: Those that need names of their own, such as the ones to monitor. They are not
            changed.

    >>> import pytensor.tensor as pt
    >>> from brickutils.bricks import MLP
    >>> mlp = MLP([None, None], [4, 3, 2])
    >>> mlp.allocate()
    >>> weights = [linear.W for linear in mlp.children]
    >>> uniquify_names([*weights, pt.scalar("x"), pt.scalar("x"), pt.scalar("cost")])
    [/mlp/linear_0/W, /mlp/linear_1/W, x[0], x[1], cost]
    """
    variables = list(variables)
    counts = Counter(variable.name for variable in variables)
    unique = {name for name, count in counts.items() if count == 1 and name is not None}
    names = iter(numbered([path_of(v) for v in variables if v.name not in unique], unique))
    return [v if v.name in unique else renamed(v, next(names)) for v in variables]


def uniqueify_names_last_resort(variables: Iterable[Variable]) -> list[Variable]:
    """Return copies, grouped by name in order of first appearance, each named ``name[i]``.

    Args:
        variables: Those to rename, all of which get a number. One without a name is called
            ``unnamed``.

    >>> import pytensor.tensor as pt
    >>> uniqueify_names_last_resort([pt.scalar("a"), pt.scalar("b"), pt.scalar("a")])
    [a[0], a[1], b[0]]
    """
    groups = defaultdict(list)
    for variable in variables:
        groups["unnamed" if variable.name is None else variable.name].append(variable)
    named = [(x, f"{name}[{i}]") for name, group in groups.items() for i, x in enumerate(group)]
    return [renamed(variable, name) for variable, name in named]
