"""Replacing variables, such that all that hangs on them follows into the new graph."""

import itertools
from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterable, Mapping, MutableMapping, Sequence
from typing import TypeAlias

from pytensor.graph.basic import Variable

from brickutils.engine import _record as record
from brickutils.engine._gradients import TAKEN, Taken
from brickutils.engine._loops.loop import loop_of, target_after
from brickutils.engine._ops.logarithms import Log, log_of
from brickutils.engine._record import KEPT, RENEWED, Field
from brickutils.graph._annotations import (
    ANNOTATIONS,
    Annotation,
    BrickAnnotation,
    CallAnnotation,
    annotations_of,
    get_application_call,
)
from brickutils.graph._surgery import attachments
from brickutils.graph._surgery.attachments import MOVES, Target
from brickutils.graph._surgery.stale_gradients import bends, check_loop_gradients
from brickutils.graph.roles import OUTPUT, has_roles

REPLACES_OUTPUT_OF: Field[CallAnnotation | None] = Field(
    "replaces_output_of", None, surgery=RENEWED, cloning=KEPT
)
_Node: TypeAlias = Variable | Annotation
_surgeries = itertools.count()


class Surgery:
    """One replacement of variables in the graph of ``outputs``, which itself is left as it is.

    What does not depend on a replaced variable is shared by the old graph and the new.
    Replacements apply in topological order; each sees the earlier ones, and in each the replaced
    variable stands for what it would have been. ``outer`` is the surgery that this one
    serves, by rebuilding one of its replacements.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        replacements: Mapping[Variable, Variable],
        outer: "Surgery | None" = None,
    ) -> None:
        self._replacements = replacements
        # Each variable as rebuilt on the new graph, and what then takes its place there.
        self._rebuilt: dict[Variable, Variable] = {}
        self._images: MutableMapping[Variable, Variable] = (
            ChainMap({}, outer._images) if outer else {}
        )
        # Shared, so that what both a replacement and the graph use is built once.
        self._built: dict[tuple[Hashable, ...], list[Variable]] = outer._built if outer else {}
        self._order: dict[Variable, None] = {}
        self._dependents: defaultdict[_Node, list[_Node]] = defaultdict(list)
        self._annotations: dict[Annotation, bool] = {}
        self._survey(outputs)
        if replacements:
            check_loop_gradients(list(self._order), replacements)
        self._stale = self._find_stale()
        for variable in self._order:
            self._settle(variable)
        self.outputs = [self.image(output) for output in outputs]
        self._move_attachments()
        self.unused = [variable for variable in replacements if variable not in self._order]
        self.differentiated = self._follow_gradients() if replacements else []

    def image(self, variable: Variable) -> Variable:
        """Return what takes the place of ``variable`` in the new graph."""
        return self._images.get(variable, variable)

    def _survey(self, outputs: Sequence[Variable]) -> None:
        """Put the graph and its attachments in order, and note what depends on what."""
        found = self._visit(outputs)
        self._moves = attachments.moves_among(found)
        for variable in found:
            attached = record.pointed_at(variable)
            self._link(attached, variable)
            for annotation in annotations_of(variable):
                if annotation not in self._annotations:
                    self._annotations[annotation] = not isinstance(annotation, BrickAnnotation)
                    self._link(own := self._attached(annotation).values(), annotation)
                    attached += own
                # An input cannot be rebuilt, so its annotations have to stay what they are.
                self._annotations[annotation] &= variable.owner is not None
                self._link([annotation], variable)
            found += self._visit(attached)

    def _attached(self, annotation: Annotation) -> dict[Hashable, Variable]:
        attached = attachments.attached_to_annotation(annotation)
        return {key: self._moves.get(key, x) for key, x in attached.items()}

    def _visit(self, roots: Sequence[Variable]) -> list[Variable]:
        """Add what ``roots`` need to the order, depth first, and return what was new."""
        added = []
        stack = [(root, False) for root in reversed(roots)]
        while stack:
            variable, expanded = stack.pop()
            if variable in self._order or variable in self._images:
                continue
            if expanded:
                self._order[variable] = None
                added.append(variable)
            else:
                record.catch_up([variable])
                self._link(operands := operands_of(variable), variable)
                stack += [(variable, True), *((operand, False) for operand in operands)]
        return added

    def _link(self, sources: Iterable[_Node], dependent: _Node) -> None:
        for source in sources:
            self._dependents[source].append(dependent)

    def _find_stale(self) -> set[_Node]:
        """Return the variables to rebuild, and the annotations whose attachments change."""
        changed = [x for x in self._dependents if x in self._replacements or self.image(x) is not x]
        stale = set()
        while changed:
            for dependent in self._dependents[changed.pop()]:
                can_change = isinstance(dependent, Annotation) or dependent.owner
                if can_change and dependent not in stale:
                    stale.add(dependent)
                    changed.append(dependent)
        return stale

    def _settle(self, variable: Variable) -> None:
        if variable in self._stale and variable not in self._rebuilt:
            self._rebuild(variable)
        self._images[variable] = self._rebuilt.get(variable, variable)
        if variable in self._replacements:
            inside = Surgery([self._replacements[variable]], {}, self)
            self._images[variable] = image = inside.outputs[0]
            call = has_roles(variable, [OUTPUT]) and get_application_call(variable)
            if image.owner and (call := REPLACES_OUTPUT_OF.of(variable) or call):
                REPLACES_OUTPUT_OF.set(image, call)

    def _rebuild(self, variable: Variable) -> None:
        loop, node = loop_of(variable), variable.owner
        inputs = [self.image(operand) for operand in operands_of(variable)]
        if (key := (loop or node, *inputs)) not in self._built:
            if loop:
                self._built[key] = loop.mapped(self.image).build().results
            elif isinstance(node.op, Log):
                # Other logits may lie behind the probabilities now, or none.
                self._built[key] = [log_of(inputs[0], node.op.complement)]
            else:
                self._built[key] = node.clone_with_new_inputs(inputs, strict=False).outputs
        new_loop = loop and loop_of(self._built[key][0])
        for old, new in zip(loop.results if loop else node.outputs, self._built[key], strict=True):
            # A new loop, or a node whose types changed, has outputs without names or tags.
            new.name = old.name
            record.copy_record(old, new)
            self._rebuilt[old] = new
        if new_loop:
            new_loop.claim_results()

    def _follow_gradients(self) -> list[Variable]:
        """Return the replaced variables that a gradient went through, and move its note of them."""
        moved: dict[int, tuple[Variable, ...]] = {}
        found: dict[Variable, None] = {}
        for variable in self._order:
            if not (taken := TAKEN.of(variable)):
                continue
            wrt, through = taken
            if wrt in self._replacements and bends(wrt, self._replacements[wrt]):
                found[wrt] = None
            if id(through) not in moved:
                moved[id(through)] = tuple(self._rebuilt.get(x, x) for x in through)
                found.update({x: None for x in through if x in self._replacements})
            if variable in self._rebuilt:
                wrt = self._rebuilt.get(wrt, wrt)
                TAKEN.set(self._rebuilt[variable], Taken(wrt, moved[id(through)]))
        return list(found)

    def _move_attachments(self) -> None:
        generation = next(_surgeries)
        copies, moves = {}, {}
        for annotation, can_copy in self._annotations.items():
            if annotation in self._stale:
                images = {
                    key: target_after(x, self.image) if isinstance(key, Target) else self.image(x)
                    for key, x in self._attached(annotation).items()
                }
                if can_copy:
                    copies[annotation] = attachments.moved_annotation(annotation, images)
                else:
                    moves[annotation] = {key: (generation, x) for key, x in images.items()}
        outputs = set(self.outputs)
        for variable in self._rebuilt.values():
            tells_all = variable in outputs or loop_of(variable)
            told = moves if tells_all else [a for a in annotations_of(variable) if a in moves]
            if moved := {key: move for a in told for key, move in moves[a].items()}:
                MOVES.set(variable, MOVES.of(variable) | moved)
            if annotations := annotations_of(variable):
                ANNOTATIONS.set(variable, [copies.get(old, old) for old in annotations])
            record.move_record(variable, self.image)


def operands_of(variable: Variable) -> list[Variable]:
    """Return what ``variable`` is computed from, which for a loop's result includes the step."""
    if loop := loop_of(variable):
        return loop.operands
    return variable.owner.inputs if variable.owner else []
