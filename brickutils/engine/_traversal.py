"""Walks over PyTensor graphs of any depth."""

from collections.abc import Callable, Container, Iterable
from contextlib import AbstractContextManager

from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import tensor_copy

from brickutils._util.config import config
from brickutils._util.stack import change_recursion_limit
from brickutils.engine._types import Variables

# From a variable to what takes its place in a new graph.
Image = Callable[[Variable], Variable]
# PyTensor's recursive walks take up to this many Python frames per variable.
_FRAMES_PER_VARIABLE = 8


def nodes_of(outputs: Iterable[Variable], known: Container[Variable] = ()) -> list[Apply]:
    """Return the nodes that compute ``outputs`` from ``known``, in the order that Theano used.

    Old scripts unpack lists of variables by position, so the order is fixed here: depth first,
    from the first output, and from each node's last input.
    """
    done: dict[Apply, None] = {}
    stack = [(output.owner, False) for output in reversed(list(outputs)) if output not in known]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            done[node] = None
        elif node is not None and node not in done:
            stack.append((node, True))
            stack += [(variable.owner, False) for variable in node.inputs if variable not in known]
    return list(done)


def variables_of(outputs: Iterable[Variable], known: Container[Variable] = ()) -> list[Variable]:
    """Return the inputs of each node in topological order, each once, and then ``outputs``."""
    outputs = list(outputs)
    inputs = [variable for node in nodes_of(outputs, known) for variable in node.inputs]
    return list(dict.fromkeys([*inputs, *outputs]))


def users_of(
    order: Iterable[Apply], outputs: Iterable[Variable]
) -> dict[Variable, list[Apply | None]]:
    """Return the nodes that use each variable of a sorted graph; ``None`` for being an output."""
    users: dict[Variable, list[Apply | None]] = {}
    for node in order:
        for x in node.inputs:
            users.setdefault(x, []).append(node)
        users.update((x, []) for x in node.outputs)
    for x in outputs:
        users.setdefault(x, []).append(None)
    return users


def behind_copies(variable: Variable) -> Variable:
    """Return the variable that ``variable`` is a renamed copy of, or itself."""
    while variable.owner is not None and variable.owner.op == tensor_copy:
        variable = variable.owner.inputs[0]
    return variable


def room_to_recurse(outputs: Iterable[Variable]) -> AbstractContextManager[None]:
    """Return a context in which PyTensor's recursive walks fit the graph of ``outputs``."""
    size = sum(1 for _ in ancestors(outputs))
    return change_recursion_limit(config.recursion_limit + _FRAMES_PER_VARIABLE * size)


def clone_with(
    outputs: Iterable[Variable], images: dict[Variable, Variable], known: Iterable[Variable] = ()
) -> Variables:
    """Rebuild what depends on the keys of ``images``, and add what was rebuilt to ``images``.

    The variables in ``known`` stay as they are, whatever they depend on.
    """
    outputs = list(outputs)
    for node in nodes_of(outputs, {*images, *known}):
        if any(variable in images for variable in node.inputs):
            inputs = [images.get(variable, variable) for variable in node.inputs]
            rebuilt = node.clone_with_new_inputs(inputs, strict=False)
            for old, new in zip(node.outputs, rebuilt.outputs, strict=True):
                images.setdefault(old, new)
    return [images.get(output, output) for output in outputs]


class CloneImage:
    """The `Image` that made ``clone`` of ``original``, as far as it bears on ``parts``.

    It is read off the two graphs, side by side, down to where ``parts`` branch off.

    Attributes:
        is_whole: Whether the graphs were alike all the way, as after a rewrite they are not.
    """

    def __init__(self, original: Variable, clone: Variable, parts: Iterable[Variable]) -> None:
        self._images: dict[Variable, Variable] = {}
        self.is_whole = True
        ends, todo = set(ancestors(parts)), [(original, clone)]
        while todo:
            old, new = todo.pop()
            if old is new or old in self._images or (old.owner is None and old not in ends):
                continue
            self._images[old] = new
            if old in ends:
                continue
            if new.owner and _kind(old.owner) == _kind(new.owner):
                self._images.update(zip(old.owner.outputs, new.owner.outputs, strict=True))
                todo += zip(old.owner.inputs, new.owner.inputs, strict=True)
            else:
                self.is_whole = False

    def __call__(self, variable: Variable) -> Variable:
        return clone_with([variable], self._images)[0]


def _kind(node: Apply) -> tuple[type, int, int]:
    return type(node.op), len(node.inputs), len(node.outputs)
