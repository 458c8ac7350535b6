"""A graph reduced to its bricks, and to what flows between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.shape import Shape, Shape_i

from brickutils.engine._loops.loop import loop_of
from brickutils.engine._variables import is_graph_input
from brickutils.graph._annotations import BrickAnnotation, bricks_of, get_application_call
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._noise import IS_PUT_IN, REPLACEMENT_OF, level_of
from brickutils.graph._paths import all_bricks, lineage, origin_of, path_of
from brickutils.graph._regions import enclosing_bricks
from brickutils.graph.roles import DROPOUT, INPUT, has_roles


@dataclass(eq=False)
class Box:
    """A ``"brick"``, an ``"input"``, an ``"output"``, ``"dropout"``, or a ``"join"`` of flows.

    ``dropout`` says how much it drops, as in ``"p = 0.5"``. A brick may have that too.
    """

    kind: str
    name: str
    detail: str = ""
    parent: "Box | None" = None
    dropout: str = ""

    def chain(self) -> list["Box"]:
        """Return the boxes from the top down to this one."""
        return [*(self.parent.chain() if self.parent else ()), self]


class Flow:
    """The boxes of a graph, or of bricks that have not been applied.

    Attributes:
        boxes: In the order in which data reaches them, a parent before its children.
        bricks: The box of each brick, in that order too.
        variables: The box of each input, and of each variable that surgery has put dropout on.
        edges: Pairs of boxes with one parent, or from a brick to a join just inside it.
    """

    def __init__(self, graph: ComputationGraph, bricks: Iterable[BrickAnnotation] = ()) -> None:
        self.boxes: list[Box] = []
        self.bricks: dict[Any, Box] = {}
        self.variables: dict[Variable, Box] = {}
        self.edges: dict[tuple[Box, Box], None] = {}
        variables = graph.all_variables
        self._enclosing = enclosing_bricks(variables)
        self._dropped = {REPLACEMENT_OF.of(x) for x in variables if _is_put_in_dropout(x)}
        self._sources: dict[Variable, Box | None] = {}
        self._joins: dict[Apply, Box] = {}
        self._stand_ins = _across_loops(variables)
        for output in graph.outputs:
            source = self._trace(output)
            name = output.name or "output"
            self._connect(source, self._add(Box("output", name, str(output.type))))
        used = [brick for variable in variables for brick in bricks_of(variable)]
        for brick in all_bricks([*bricks, *used]):
            self._box_of(brick)

    def _trace(self, output: Variable) -> Box | None:
        """Return the box that ``output`` comes from, having connected all that leads to it."""
        todo = [output]
        while todo:
            feeds = self._feeds(variable := todo[-1])
            if waiting := [x for x in feeds if x not in self._sources]:
                todo += reversed(waiting)
            elif todo.pop() not in self._sources:
                sources = dict.fromkeys(filter(None, map(self._sources.get, feeds)))
                self._sources[variable] = self._merge(variable, list(sources))
        return self._sources[output]

    def _feeds(self, variable: Variable) -> Sequence[Variable]:
        if variable in self._stand_ins:
            return [self._stand_ins[variable]]
        node = variable.owner
        return [] if node is None or isinstance(node.op, Shape | Shape_i) else node.inputs

    def _merge(self, variable: Variable, sources: list[Box]) -> Box | None:
        node = variable.owner
        brick = self._enclosing.get(node)
        if is_graph_input(variable) and variable not in self._stand_ins:
            self.variables[variable] = Box("input", path_of(variable), str(variable.type))
            return self._add(self.variables[variable])
        if has_roles(variable, [DROPOUT]):
            return self._dropout(variable, sources)
        if variable in self._dropped and has_roles(variable, [INPUT]) and len(sources) == 1:
            # It goes through the dropout first, and enters its brick after that.
            return sources[0]
        if brick and (get_application_call(variable) or (sources and not brick.children)):
            target = self._box_of(brick)
        elif len(sources) < 2:
            return sources[0] if sources else None
        elif node in self._joins:
            return self._joins[node]
        else:
            # Without a box of their own, the sums of a residual stack would link all pairs.
            parent = self._box_of(brick) if brick else None
            name = str(node.op).partition("{")[0]
            target = self._joins[node] = self._add(Box("join", name, parent=parent))
        for source in sources:
            self._connect(source, target)
        return target

    def _dropout(self, variable: Variable, sources: list[Box]) -> Box:
        brick, plain = self._enclosing.get(variable.owner), REPLACEMENT_OF.of(variable)
        if brick and not brick.children and not IS_PUT_IN.of(variable):
            box = self._box_of(brick)
        else:
            name = "dropout" if sources or IS_PUT_IN.of(variable) else "dropout mask"
            if IS_PUT_IN.of(variable) and (owner := origin_of(plain)):
                # It stands beside the brick whose input, output or parameter it drops.
                brick = next(reversed(lineage(owner)[:-1]), None)
                name += "" if plain.owner else f" of {plain.name}"
            detail = f"of {path_of(plain)}" if plain.name else ""
            box = self._add(Box("dropout", name, detail, self._box_of(brick) if brick else None))
            self.variables[variable] = box
        box.dropout = dropout_text(variable)
        for source in sources:
            self._connect(source, box)
        return box

    def _box_of(self, brick: BrickAnnotation) -> Box:
        if brick not in self.bricks:
            parent = None
            for link in lineage(brick):
                if link not in self.bricks:
                    box = Box("brick", link.name, type(link).__name__, parent)
                    self.bricks[link] = self._add(box)
                parent = self.bricks[link]
        return self.bricks[brick]

    def _add(self, box: Box) -> Box:
        self.boxes.append(box)
        return box

    def _connect(self, source: Box | None, target: Box) -> None:
        if source is None:
            return
        pairs = zip(source.chain(), target.chain(), strict=False)
        if siblings := next(((a, b) for a, b in pairs if a is not b), None):
            self.edges[siblings] = None
        elif target.kind != "brick" and target.parent is source:
            self.edges[source, target] = None


def dropout_text(variable: Variable) -> str:
    """Say how much of ``variable``, which has the role `DROPOUT`, is dropped."""
    return "p varies" if (chance := level_of(variable)) is None else f"p = {chance:.3g}"


def _is_put_in_dropout(variable: Variable) -> bool:
    return IS_PUT_IN.of(variable) and has_roles(variable, [DROPOUT])


def _across_loops(variables: Iterable[Variable]) -> dict[Variable, Variable]:
    """Map a step's arguments to what they are slices of, and a loop's results into its step."""
    found: dict[Variable, Variable] = {}
    for loop in dict.fromkeys(filter(None, map(loop_of, variables))):
        outside = [entry["input"] for entry in loop.sequences for _ in entry["taps"]]
        outside += [info["initial"] for info in loop.outputs_info if info for _ in info["taps"]]
        found.update(zip(loop.placeholders, outside, strict=False))
        found.update(zip(loop.results, loop.step, strict=False))
    return found
