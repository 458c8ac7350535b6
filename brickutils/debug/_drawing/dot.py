"""A graph in Graphviz's terms: bricks as nested clusters, and roles as colours."""

from collections import deque
from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.basic import tensor_copy
from pytensor.tensor.type import TensorType

from brickutils._util.optional import require
from brickutils.debug._labels import printable, role_names
from brickutils.engine._traversal import nodes_of, variables_of
from brickutils.engine._versions import IfElse
from brickutils.graph import roles
from brickutils.graph._annotations import BrickAnnotation
from brickutils.graph._flow import dropout_text
from brickutils.graph._paths import lineage, origin_of, path_of
from brickutils.graph._regions import enclosing_bricks

# The first role that a variable has decides.
ROLE_COLORS = {
    roles.COST: "#f5a9a9",
    roles.DROPOUT: "#d9c2f0",
    roles.BIAS: "#ffe9a8",
    roles.PARAMETER: "#ffc978",
    roles.PERSISTENT: "#e6d3b3",
    roles.ALGORITHM_STATE: "#e6d3b3",
    roles.AUXILIARY: "#e3e3e3",
    roles.INPUT: "#d9f0d3",
    roles.OUTPUT: "#d3e5fa",
}
_DATA, _RESULT, _SHARED, _LINE = "#8fd18a", "#8fbcf2", "#bfeaea", "#66707c"
_CLUSTER_FILLS = ("#f4f6f9", "#ffffff")
_BRANCH_COLORS = {"if true": "#1a8a3a", "if false": "#cc2f2f", "either way": "#2f5fcc"}


@dataclass
class Style:
    """The options of `pydotprint` that decide what a drawing shows."""

    colors: Mapping[str, str]
    compact: bool
    with_ids: bool
    high_contrast: bool
    cond_highlight: str | bool | None
    max_label_size: int
    var_with_name_simple: bool
    brick_depth: int | None
    depth: int


def quoted(*lines: str) -> str:
    """Return a DOT string that shows ``lines`` letter for letter."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'


class Drawing:
    """Builds ``graph``, a ``pydot.Dot``, of what lies between ``outputs`` and ``given``.

    Nodes are identified by number. Names appear only in labels, so they can be anything.
    """

    def __init__(
        self,
        outputs: list[Variable],
        labels: Mapping[Variable, str],
        style: Style,
        given: Container[Variable] = (),
    ) -> None:
        self._pydot = require("pydot", "draw")
        self._outputs, self._labels, self._style = set(outputs), labels, style
        self._bricks = enclosing_bricks(variables_of(outputs, given))
        self.nodes = _nearest_nodes(outputs, given, style.depth)
        # A folded brick says what dropout it hides.
        self._dropout: dict[BrickAnnotation, dict[str, None]] = {}
        for node in filter(self._bricks.__contains__, self.nodes):
            if roles.has_roles(dropped := node.outputs[0], [roles.DROPOUT]):
                for brick in lineage(self._bricks[node]):
                    self._dropout.setdefault(brick, {})[dropout_text(dropped)] = None
        self._numbers = {node: number for number, node in enumerate(self.nodes)}
        self.highlighted = _ifelse_among(self.nodes, style.cond_highlight)
        self._branches = _branches(self.highlighted) if self.highlighted else {}
        self._ids: dict[Hashable, str] = {}
        self._clusters: dict[BrickAnnotation, Any] = {}
        self._edges: set[tuple[str, str, str]] = set()
        # Graphviz's older ranking fails on deeply nested clusters.
        self.graph = self._pydot.Dot(
            "G", newrank="true", ranksep=0.28, nodesep=0.3, fontname="Helvetica", fontsize=12
        )
        self.graph.set_node_defaults(fontname="Helvetica", fontsize=10, height=0.3, color=_LINE)
        self.graph.set_edge_defaults(fontname="Helvetica", fontsize=8, arrowsize=0.6, color=_LINE)
        for node in self.nodes:
            self._add(node)
        for output in outputs:
            self._source(output)

    @property
    def node_count(self) -> int:
        """How many operations, variables and folded bricks are drawn."""
        return len(set(self._ids.values()))

    def _add(self, node: Apply) -> None:
        if self._style.compact and node.op == tensor_copy:
            if self._is_shown(node.outputs[0]):
                self._connect(self._source(node.inputs[0]), self._variable(node.outputs[0]))
            else:
                self._ids[node.outputs[0]] = self._source(node.inputs[0])
            return
        target = self._operation(node)
        numbered = len(node.inputs) > 1 and node in self._ids and not _commutes(node)
        for position, variable in enumerate(node.inputs):
            if isinstance(variable, Constant) and node not in self._ids:
                continue
            self._connect(self._source(variable, node), target, f" {position}" if numbered else "")
        for variable in node.outputs:
            if self._is_shown(variable):
                self._connect(target, self._variable(variable))
            else:
                self._ids[variable] = target

    def _is_shown(self, variable: Variable) -> bool:
        return not self._style.compact or variable in self._labels or variable in self._outputs

    def _source(self, variable: Variable, user: Apply | None = None) -> str:
        if isinstance(variable, Constant) and user is not None:
            # One copy for each use, or a constant's edges would cross the whole drawing.
            text = self._labels.get(variable) or _constant_text(variable)
            key, brick = (variable, user), self._bricks.get(user)
            return self._node(key, brick, [text], shape="plaintext", width=0, margin=0.03)
        return self._ids.get(variable) or self._variable(variable)

    def _variable(self, variable: Variable) -> str:
        brick = origin_of(variable) or self._bricks.get(variable.owner)
        name = self._labels.get(variable)
        if name is None and isinstance(variable, Constant):
            name = _constant_text(variable)
        if roles.has_roles(variable, [roles.DROPOUT]):
            name = ", ".join(filter(None, [variable.name, "dropout", dropout_text(variable)]))
        if name is not None and self._style.var_with_name_simple:
            lines = [name]
        else:
            kinds = role_names(variable).lower().removesuffix("dropout").rstrip(", ")
            facts = " · ".join(filter(None, [kinds, _type_text(variable)]))
            lines = [facts] if name is None else [name, facts]
        if variable in self._outputs and (box := self._box(brick)):
            # A result stays in sight, outside the folded brick that computes it.
            result = self._node((variable,), None, lines, shape="box", **self._paint(_RESULT))
            self._connect(box, result)
            return box
        paint = self._paint(self._color_of(variable))
        return self._node(variable, brick, lines, shape="box", **paint)

    def _color_of(self, variable: Variable) -> str | None:
        color = next((c for r, c in ROLE_COLORS.items() if roles.has_roles(variable, [r])), None)
        if variable in self._outputs and not roles.has_roles(variable, [roles.COST]):
            return _RESULT
        if color or variable.owner:
            return color
        return _SHARED if isinstance(variable, SharedVariable) else _DATA

    def _operation(self, node: Apply) -> str:
        op, colors = node.op, self._style.colors
        names = [str(op), str(op).partition("{")[0], *(cls.__name__ for cls in type(op).__mro__)]
        paint = self._paint(next((colors[name] for name in names if name in colors), None))
        lines = [str(op), *([f"id={self._numbers[node]}"] if self._style.with_ids else [])]
        if branch := self._branches.get(node):
            lines.append(branch)
            paint.update(color=_BRANCH_COLORS[branch], penwidth=2.5)
        return self._node(node, self._bricks.get(node), lines, margin=0.03, **paint)

    def _paint(self, color: str | None) -> dict[str, Any]:
        if color is None:
            return {}
        if self._style.high_contrast:
            return {"style": "filled", "fillcolor": quoted(color)}
        return {"color": quoted(color), "penwidth": 2}

    def _node(
        self, key: Hashable, brick: BrickAnnotation | None, lines: list[str], **attributes: object
    ) -> str:
        """Draw ``key`` in ``brick``. Return its node, or the box that it is folded into."""
        if box := self._box(brick):
            return box
        if key not in self._ids:
            self._ids[key] = f"n{len(self._ids)}"
            label = quoted(*map(self._shortened, lines))
            node = self._pydot.Node(self._ids[key], label=label, **attributes)
            self._cluster(brick).add_node(node)
        return self._ids[key]

    def _box(self, brick: BrickAnnotation | None) -> str | None:
        depth = self._style.brick_depth
        if brick is None or depth is None or len(chain := lineage(brick)) <= depth:
            return None
        folded, parent = chain[depth], chain[depth - 1] if depth else None
        lines, color = [path_of(folded), type(folded).__name__], "#e4e8f0"
        if chances := self._dropout.get(folded):
            lines.append(f"dropout, {', '.join(chances)}")
            if not (folded.children or getattr(folded, "parameters", None)):
                color = ROLE_COLORS[roles.DROPOUT]
        return self._node(folded, parent, lines, shape="box3d", **self._paint(color))

    def _cluster(self, brick: BrickAnnotation | None) -> Any:
        if brick is None:
            return self.graph
        if brick not in self._clusters:
            chain = lineage(brick)
            parent = self._cluster(chain[-2] if len(chain) > 1 else None)
            self._clusters[brick] = self._pydot.Cluster(
                str(len(self._clusters)),
                label=quoted(self._shortened(brick.name)),
                labeljust="l",
                style=quoted("rounded,filled"),
                fillcolor=quoted(_CLUSTER_FILLS[1 - len(chain) % 2]),
                color=quoted("#aab3bf"),
            )
            parent.add_subgraph(self._clusters[brick])
        return self._clusters[brick]

    def _connect(self, source: str, target: str, label: str = "") -> None:
        if source != target and (source, target, label) not in self._edges:
            self._edges.add((source, target, label))
            attributes = {"label": quoted(label)} if label else {}
            self.graph.add_edge(self._pydot.Edge(source, target, **attributes))

    def _shortened(self, text: str) -> str:
        """Cut the middle, since a path's end says most."""
        room = self._style.max_label_size - 3
        if len(text) <= room + 3:
            return text
        return f"{text[: room // 2]}...{text[room // 2 - room :]}"


def _nearest_nodes(outputs: list[Variable], given: Container[Variable], depth: int) -> list[Apply]:
    """Return the nodes that are at most ``depth`` operations from an output. Copies are free."""
    nodes = nodes_of(outputs, given)
    if depth < 0:
        return nodes
    reached: set[Apply] = set()
    todo = deque((output, 0) for output in outputs)
    while todo:
        variable, distance = todo.popleft()
        if (node := variable.owner) is None or node in reached or distance >= depth:
            continue
        reached.add(node)
        if node.op == tensor_copy:
            todo.appendleft((node.inputs[0], distance))
        else:
            todo.extend((x, distance + 1) for x in node.inputs)
    return [node for node in nodes if node in reached]


def _ifelse_among(nodes: list[Apply], name: str | bool | None) -> Apply | None:
    """Return the last ``ifelse`` of that name; for ``True``, of any."""
    choices = [x for x in nodes if name and isinstance(x.op, IfElse)]
    return next((x for x in reversed(choices) if name in (True, x.op.name)), None)


def _branches(choice: Apply) -> dict[Apply, str]:
    """Say of the nodes that feed an ``ifelse`` which of its branches need them."""
    middle = 1 + len(choice.outputs)
    true, false = set(nodes_of(choice.inputs[1:middle])), set(nodes_of(choice.inputs[middle:]))
    always = (true & false) | set(nodes_of(choice.inputs[:1]))
    branches = dict.fromkeys(true, "if true") | dict.fromkeys(false, "if false")
    return branches | dict.fromkeys(always, "either way")


def _commutes(node: Apply) -> bool:
    return getattr(getattr(node.op, "scalar_op", None), "commutative", False)


def _type_text(variable: Variable) -> str:
    if not isinstance(variable.type, TensorType):
        return str(variable.type)
    shared = isinstance(variable, SharedVariable)
    shape = np.shape(variable.get_value(borrow=True)) if shared else variable.type.shape
    return f"{variable.dtype} {shape}".replace("None", "?")


def _constant_text(constant: Constant) -> str:
    if np.size(constant.data) > 6:
        return f"constant {np.shape(constant.data)}"
    return " ".join(str(constant.data).split())
