"""``map_variables``: asking a function, for each variable of a graph, what takes its place."""

from collections.abc import Callable, Container, Iterable

from pytensor.graph.basic import Apply, Variable

from brickutils.compat._theano.graph.operations import OpFromGraph
from brickutils.compat._theano.graph.walking import clone
from brickutils.engine._record import catch_up
from brickutils.engine._types import Variables
from brickutils.graph._surgery.replacing import Surgery, operands_of

Replacer = Callable[[Variable], Variable]
Replacements = dict[Variable, Variable]
# Replacements that lie within more replacements than this are taken to have no end.
_MAX_NESTING = 100


def map_variables(
    replacer: Replacer, graphs: Iterable[Variable], additional_inputs: object = ()
) -> Variables:
    """Return ``graphs`` with each variable replaced by what ``replacer`` returns for it.

    The inputs come first, all at once. The others follow from the outputs back, into the steps of
    loops too. What a replacement is computed from is mapped in turn, and the replacement itself is
    not. It may use any variable, so ``additional_inputs`` is not needed.
    """
    if isinstance(graphs, Variable):
        raise TypeError(f"map_variables takes a list of variables, even of one: [{graphs}].")
    return _Mapping(replacer).applied(list(graphs))


class _Mapping:
    def __init__(self, replacer: Replacer) -> None:
        self._replacer = replacer
        self._answers: Replacements = {}
        self._opened: dict[Apply, Variables] = {}

    def applied(self, outputs: Variables, kept: Container[Variable] = ()) -> Variables:
        """Map the graph of ``outputs``, but for the inputs that are ``kept``."""
        leaves = [x for x in _in_order(outputs, {}) if x.owner is None and x not in kept]
        if changed := {x: new for x in leaves if (new := self._answer(x)) is not x}:
            outputs = list(clone(outputs, changed))
            self._answers.update({new: new for new in changed.values() if new.owner})
        if not (found := self._of_computed(outputs)):
            return outputs
        # Surgery would replace a replacement that is in the graph too, and not its twin.
        found = {old: _twin(new) if new in found else new for old, new in found.items()}
        # It takes its outputs in order, and each replacement sees the earlier ones.
        first = [x for x in _in_order(outputs, found) if x in found]
        return Surgery([*first, *outputs], found).outputs[len(first) :]

    def _of_computed(self, outputs: Variables) -> Replacements:
        """Ask for each computed variable that is still needed once its users are replaced."""
        written = set(_in_order(outputs, {}))
        found: Replacements = {}
        seen: set[Variable] = set()
        # Those whose replacements are being walked. One that turns up there stands for itself.
        pending: set[Variable] = set()
        # With its depth in replacements, or with `None` once its own has been walked.
        stack: list[tuple[Variable, int | None]] = [(x, 0) for x in reversed(outputs)]
        while stack:
            old, depth = stack.pop()
            if depth is None:
                pending.discard(old)
                continue
            if old.owner is None or (old in seen and old not in pending):
                continue
            source, depth = old, 0 if old in written else depth
            if old in pending:
                pending.remove(old)
            elif (source := self._answer(old)) is not old:
                found[old], depth = source, _deeper(depth, old)
                pending.add(old)
                stack.append((old, None))
            if source is old and (inlined := self._inlined(old)) is not old:
                found[old] = clone(found[old], {old: inlined}) if old in found else inlined
            seen.add(old)
            stack += [(x, depth) for x in _parts(source)]
        return found

    def _answer(self, old: Variable) -> Variable:
        if old not in self._answers:
            self._answers[old] = _checked(old, self._replacer(old))
        return self._answers[old]

    def _inlined(self, variable: Variable) -> Variable:
        """Return an output of an ``OpFromGraph`` as its mapped graph, if that differs."""
        node = variable.owner
        if not isinstance(op := node.op, OpFromGraph):
            return variable
        if node not in self._opened:
            inputs = [x.type() for x in op.inputs]
            body = clone(op.outputs, list(zip(op.inputs, inputs, strict=True)))
            if (mapped := self.applied(list(body), inputs)) == body:
                self._opened[node] = node.outputs
            elif op.has_own_gradient:
                raise NotImplementedError(
                    f"{op} has a gradient of its own, which would not be that of its changed "
                    "graph. Map its outputs first, and make the Op from the result."
                )
            else:
                given = list(zip(inputs, node.inputs, strict=False))
                self._opened[node] = list(clone(mapped, given))
        return self._opened[node][variable.index]


def _parts(variable: Variable) -> Variables:
    catch_up([variable])
    return operands_of(variable)


def _in_order(outputs: Variables, replacements: Replacements) -> Variables:
    """Return the variables, those in loops too, each after its parts and its replacement."""
    order, seen = [], set()
    stack = [(x, False) for x in reversed(outputs)]
    while stack:
        variable, expanded = stack.pop()
        if expanded:
            order.append(variable)
        elif variable not in seen:
            seen.add(variable)
            needed = [*_parts(variable), replacements.get(variable, variable)]
            stack += [(variable, True), *((x, False) for x in reversed(needed))]
    return order


def _twin(variable: Variable) -> Variable:
    return variable.owner.clone().outputs[variable.index]


def _deeper(depth: int, old: Variable) -> int:
    if depth >= _MAX_NESTING:
        raise ValueError(
            f"The replacer goes on replacing parts of its own replacements, such as {old}. "
            "Have it choose variables by a name or a tag that its replacements lack."
        )
    return depth + 1


def _checked(old: Variable, new: object) -> Variable:
    if not isinstance(new, Variable):
        raise TypeError(
            f"The replacer returned {new!r} for {old}. It must return a variable: "
            "the one that it was given, if that is to stay."
        )
    if any(getattr(old.type, x, None) != getattr(new.type, x, None) for x in ("dtype", "ndim")):
        raise TypeError(
            f"The replacer returned a {new.type} for {old}, which is a {old.type}. "
            "Give the replacement the same dtype and number of axes."
        )
    return new
