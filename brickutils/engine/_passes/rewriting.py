"""One walk from the inputs up, which applies a rule to each node and merges equal ones."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.type import Type

from brickutils.engine._types import Storage, Variables

# What to put in the place of a node's outputs, if anything.
Rule = Callable[[Apply], Sequence[Variable] | None]
# Comparing larger constants would cost more than merging them saves.
_MAX_MERGED = 4096
# Is told of each node that a pass has been through, with the variables that take its place.
observer: ContextVar[Callable[[Apply, Variables], None] | None] = ContextVar(
    "observer", default=None
)


class Retype(Op):
    """An identity whose result has a given type, since a type says which axes broadcast."""

    __props__ = ("type",)
    view_map = {0: [0]}

    def __init__(self, type: pt.TensorType) -> None:
        self.type = type

    def make_node(self, x: Variable) -> Apply:
        return Apply(self, [x], [self.type()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[Storage]) -> None:
        outputs[0][0] = inputs[0]


def is_tensor(x: Variable) -> bool:
    return type(x.type) is pt.TensorType


def fresh(kind: Type) -> Variable:
    """Return a new variable. To call the type would also look at the stack, which is slow."""
    return kind.make_variable()


def rebuilt(node: Apply, inputs: Sequence[Variable]) -> Variables:
    """Return the outputs of ``node`` on other inputs of the same types."""
    return Apply(node.op, inputs, [fresh(x.type) for x in node.outputs]).outputs


def of_arrays(rule: Callable[[Variable], Variable | None]) -> Rule:
    """Return a `Rule` from one for the result of a node that gives one array."""

    def applied(node: Apply) -> Variables | None:
        is_array = len(node.outputs) == 1 and is_tensor(node.outputs[0])
        return None if not is_array or (new := rule(node.outputs[0])) is None else [new]

    return applied


def rewritten(outputs: Iterable[Variable], rule: Rule, *, again: bool = False) -> Variables:
    """Return ``outputs`` after ``rule``, which with ``again`` also sees the nodes that it makes."""
    return Rewriter(rule, again=again)(outputs)


class Rewriter:
    """Builds a graph anew, where it changes.

    Args:
        rule: Sees a node whose inputs have been rewritten and merged.
        opening: Sees a node first, as it was. Inputs that its result does not use are not visited.
        images: What to put in the place of some variables, without a look at it.
    """

    def __init__(
        self,
        rule: Rule = lambda node: None,
        opening: Rule = lambda node: None,
        images: Mapping[Variable, Variable] | None = None,
        again: bool = False,
    ) -> None:
        self._rule, self._opening, self._again = rule, opening, again
        self._images = dict(images or {})
        self._images |= {x: x for x in self._images.values() if x not in self._images}
        self._built: dict[Hashable, Sequence[Variable]] = {}
        # To hash an Op is slow, so each gets a number. It is held, so that its id stays its own.
        self._ops: dict[int, tuple[int, Op]] = {}
        self._numbers: dict[Op, int] = {}
        self._constants: dict[Hashable, Variable] = {}

    def __call__(self, outputs: Iterable[Variable], is_ruled: bool = True) -> Variables:
        """Return what takes the place of ``outputs``."""
        outputs, images, tell = list(outputs), self._images, observer.get()
        opened: dict[Apply, Sequence[Variable] | None] = {}
        stack = outputs[::-1]
        while stack:
            if (x := stack[-1]) in images:
                stack.pop()
            elif (node := x.owner) is None:
                images[x] = self._constants.setdefault(_identity_of(x), x)
            else:
                if node not in opened:
                    opened[node] = self._opening(node)
                needs = opened[node] or node.inputs
                if missing := [y for y in needs if y not in images]:
                    stack += reversed(missing)
                    continue
                ready = [images[y] for y in needs]
                results = ready if opened[node] else self._merged(node, ready, is_ruled)
                for old, new in zip(node.outputs, results, strict=True):
                    images[old] = self._like(old, new)
                if tell:
                    tell(node, [images[old] for old in node.outputs])
        return [images[x] for x in outputs]

    def _merged(self, node: Apply, inputs: Variables, is_ruled: bool) -> Sequence[Variable]:
        if (known_op := self._ops.get(id(node.op))) is None:
            known_op = self._ops[id(node.op)] = (
                self._numbers.setdefault(node.op, len(self._numbers)),
                node.op,
            )
        key = known_op[0], *inputs
        if (known := self._built.get(key)) is not None:
            return known
        outputs = node.outputs if inputs == node.inputs else rebuilt(node, inputs)
        self._built[key] = outputs
        # A rule's result may be made from the very node that it replaces.
        self._images.update(zip(outputs, outputs, strict=True))
        if is_ruled and (found := self._rule(outputs[0].owner)) is not None:
            self._built[key] = self(found, self._again)
        return self._built[key]

    def _like(self, old: Variable, new: Variable) -> Variable:
        if new.type is old.type or not is_tensor(old):
            return new
        if new.dtype != old.dtype:
            (new,) = self([pt.cast(new, old.dtype)], self._again)
        if new.type.broadcastable != old.type.broadcastable:
            (new,) = self([Retype(old.type)(new)], False)
        return new


def _identity_of(leaf: Variable) -> Hashable:
    if not isinstance(leaf, Constant):
        return leaf
    if isinstance(leaf.data, np.ndarray | np.generic) and leaf.data.size <= _MAX_MERGED:
        return leaf.type, leaf.data.shape, leaf.data.tobytes()
    return leaf.type if leaf.data is None else leaf
