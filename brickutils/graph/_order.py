"""How variables relate: which comes first, and which compute the same."""

import heapq
from collections import defaultdict
from collections.abc import Iterable

from pytensor.graph.basic import Apply, Constant, Variable

from brickutils.engine._traversal import behind_copies, nodes_of


def toposort(variables: Iterable[Variable]) -> list[Variable]:
    """Return exactly ``variables``, each after those that it depends on.

    The sort is stable: the next variable is always the first of the given ones that may come next.

    Args:
        variables: The variables to sort. One may depend on another through variables that are not
            among them.

    >>> import pytensor.tensor as pt
    >>> x = pt.scalar("x")
    >>> y = pt.exp(x).copy("y")
    >>> toposort([(y + 1).copy("z"), x, y])
    [x, y, z]
    """
    variables = list(variables)
    positions = defaultdict(list)
    for position, variable in enumerate(variables):
        positions[variable].append(position)
    waiting: dict[Apply, int] = {}
    consumers = defaultdict(list)
    for node in nodes_of(positions):
        waiting[node] = len(node.inputs)
        for variable in node.inputs:
            consumers[variable].append(node)

    # Variables that were not asked for pass at once; the others wait their turn in `ready`.
    reached = [v for v in {**consumers, **positions} if v.owner is None or not v.owner.inputs]
    ready: list[int] = []
    result = []
    while reached or ready:
        if not reached:
            variable = variables[heapq.heappop(ready)]
            result.append(variable)
            positions[variable].pop()
            if positions[variable]:
                continue
        elif (variable := reached.pop()) in positions:
            for position in positions[variable]:
                heapq.heappush(ready, position)
            continue
        for node in consumers.pop(variable, ()):
            waiting[node] -= 1
            if not waiting[node]:
                reached.extend(node.outputs)
    return result


def equal_computations(a: Variable, b: Variable) -> bool:
    """Whether ``a`` and ``b`` apply the same operations to the same inputs.

    Names, and the copies that bricks make to carry them, do not count.

    Args:
        a: A variable.
        b: The variable to compare it with. Constants are compared by value, and all other inputs by
            identity.

    >>> import pytensor.tensor as pt
    >>> x = pt.vector("x")
    >>> equal_computations(2 * x, 2 * x), equal_computations(2 * x, 3 * x)
    (True, False)
    """
    todo, seen = [(a, b)], set()
    while todo:
        x, y = map(behind_copies, todo.pop())
        if x is y or (x, y) in seen:
            continue
        seen.add((x, y))
        if x.owner is None or y.owner is None:
            if not (isinstance(x, Constant) and isinstance(y, Constant) and x.equals(y)):
                return False
        elif (x.owner.op, x.index, x.owner.nin) != (y.owner.op, y.index, y.owner.nin):
            return False
        else:
            todo.extend(zip(x.owner.inputs, y.owner.inputs, strict=True))
    return True
