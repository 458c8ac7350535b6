"""The graph behind some outputs, with all that its annotations hang on it."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable
from pytensor.scan.op import Scan

from brickutils._util.collections import pairs
from brickutils._util.display import Displayed
from brickutils.engine import function
from brickutils.engine._feeding import input_values
from brickutils.engine._loops.loop import Loop, has_lost_step, loop_of, warn_of_lost_step
from brickutils.engine._record import catch_up
from brickutils.engine._traversal import variables_of
from brickutils.engine._types import TensorLike, Updates
from brickutils.engine._variables import is_graph_input, is_shared_variable, shared_floatx
from brickutils.graph import roles
from brickutils.graph._annotations import annotations_of
from brickutils.graph._paths import Addresses, path_of, short_name
from brickutils.graph._surgery.attachments import moved_updates, moves_among
from brickutils.graph._surgery.replacing import Surgery
from brickutils.graph._surgery.stale_gradients import gradient_refusal
from brickutils.graph.roles import AUXILIARY, PARAMETER, has_roles, roles_of


class ComputationGraph(Displayed):
    """All the variables that some outputs are computed from, to be searched and changed.

    Args:
        outputs: One variable, such as a cost, or several.

    Attributes:
        outputs: The given variable or variables, as a list.
        variables: The inputs of each node in topological order, then the outputs. The auxiliary
            variables of an annotation follow the first variable that bears it.
        updates: The updates of all annotations.
    """

    def __init__(self, outputs: Variable | Iterable[Variable]) -> None:
        self.outputs = [outputs] if isinstance(outputs, Variable) else list(outputs)
        if strays := [output for output in self.outputs if not isinstance(output, Variable)]:
            raise TypeError(f"A graph is made from variables; got {type(strays[0]).__name__}.")
        self.variables, self.updates = _with_attachments(variables_of(self.outputs))
        catch_up(self.variables)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self.variables)

    @property
    def inputs(self) -> list[Variable]:
        """The variables that need data: those that are not computed, shared or constant."""
        return [variable for variable in self.variables if is_graph_input(variable)]

    @property
    def intermediary_variables(self) -> list[Variable]:
        """The variables that are neither inputs nor outputs."""
        ends = {*self.inputs, *self.outputs}
        return [variable for variable in self.variables if variable not in ends]

    @property
    def shared_variables(self) -> list[Variable]:
        """The shared variables, other than random generators."""
        return [variable for variable in self.variables if is_shared_variable(variable)]

    @property
    def parameters(self) -> list[Variable]:
        """The shared variables with the role `PARAMETER`."""
        return [variable for variable in self.shared_variables if has_roles(variable, [PARAMETER])]

    @property
    def auxiliary_variables(self) -> list[Variable]:
        """The variables with the role `AUXILIARY`."""
        return [variable for variable in self.variables if has_roles(variable, [AUXILIARY])]

    @property
    def scans(self) -> list[Scan]:
        """The Ops of the outermost loops."""
        nodes = ((loop_of(x), x.owner) for x in self.variables)
        ops = [loop.scan_op if loop else node and node.op for loop, node in nodes]
        return list({id(op): op for op in ops if isinstance(op, Scan)}.values())

    @property
    def scan_variables(self) -> list[Variable]:
        """The variables inside loops, however deeply nested."""
        outside = set(self.variables)
        return [variable for variable in self.all_variables if variable not in outside]

    @cached_property
    def all_variables(self) -> list[Variable]:
        """`variables`, with those inside each loop before its results."""
        found: dict[Variable, None] = {}
        outside = set(self.variables)
        opened: set[Loop] = set()

        def add(variable: Variable) -> None:
            if (loop := loop_of(variable)) and loop not in opened:
                opened.add(loop)
                for inner in _with_attachments(variables_of(loop.step))[0]:
                    if inner not in outside:
                        add(inner)
            elif has_lost_step(variable):
                warn_of_lost_step(variable)
            found[variable] = None

        for variable in self.variables:
            add(variable)
        return list(found)

    def addresses(self) -> dict[Variable, str]:
        """Return for each named variable a pattern with which `find` gives that one alone.

        The patterns do not depend on the order of the graph.

        >>> from brickutils.bricks import Tanh
        >>> first, second = Tanh().apply(pt.vector("x")), Tanh().apply(pt.vector("y"))
        >>> ComputationGraph(second + first).addresses()[second]
        '/tanh@1/output'
        """
        return Addresses(x for x in self.all_variables if short_name(x) is not None).distinct()

    def dict_of_inputs(self) -> dict[str, Variable]:
        """Return the inputs by name."""
        return {variable.name: variable for variable in self.inputs}

    def has_inputs(self, variable: Variable) -> bool:
        """Whether ``variable`` needs data."""
        return any(map(is_graph_input, variables_of([variable])))

    def replace(self, replacements: Updates) -> "ComputationGraph":
        """Return a new graph in which some variables are replaced. This one stays as it is.

        Roles, paths, auxiliary variables, updates and aggregation follow into the new graph. A
        variable that is not in this graph is a ``ValueError``, and so is one that a gradient in
        this graph was taken through.

        Args:
            replacements: A mapping or pairs from variables to what replaces them, which may contain
                the variable itself, as in ``{x: 2 * x}``. They apply from the inputs on, each
                seeing the earlier ones.
        """
        checked = {old: _stand_in(old, new) for old, new in pairs(replacements)}
        surgery = Surgery(self.outputs, checked)
        if surgery.differentiated:
            self._on_differentiated(surgery.differentiated)
        if surgery.unused:
            self._on_absent(
                f"Not in the graph, and so not replaced: {', '.join(map(path_of, surgery.unused))}."
                " After a replacement, pick variables from the new graph."
            )
        return self.with_outputs(surgery.outputs)

    def with_outputs(self, outputs: Iterable[Variable]) -> "ComputationGraph":
        """Return a graph of other outputs. Methods such as `replace` make their results with it."""
        return ComputationGraph(outputs)

    def _on_absent(self, message: str) -> None:
        raise ValueError(message)

    def _on_differentiated(self, variables: list[Variable]) -> None:
        raise gradient_refusal(variables)

    def get_theano_function(
        self, additional_updates: Updates | None = None, **kwargs: Any
    ) -> Callable[..., Any]:
        """Compile a function from `inputs` to `outputs` that applies `updates`.

        Args:
            additional_updates: A mapping or pairs of further updates to apply with each call.
            **kwargs: Options of `brickutils.function`.
        """
        updates = [*self.updates.items(), *pairs(additional_updates)]
        kwargs.setdefault("on_unused_input", "ignore")
        return function(self.inputs, self.outputs, updates=updates, **kwargs)

    def get_snapshot(
        self, data: Mapping[Variable | str, ArrayLike]
    ) -> OrderedDict[Variable, np.ndarray]:
        """Return the value of each variable that has a role.

        Args:
            data: An array for each input, by its name or by the variable itself.
        """
        variables = [variable for variable in self.variables if roles_of(variable)]
        if any(isinstance(key, str) for key in data):
            data = input_values(variables, data)
        compute = function(list(data), variables, on_unused_input="ignore")
        return OrderedDict(zip(variables, compute(*data.values()), strict=True))


def _with_attachments(main: list[Variable]) -> tuple[list[Variable], dict[Variable, Variable]]:
    moves, placed, annotations = moves_among(main), set(main), set()
    variables: list[Variable] = []
    updates: dict[Variable, Variable] = OrderedDict()
    todo = main[::-1]
    while todo:
        variables.append(variable := todo.pop())
        for annotation in reversed(annotations_of(variable)):
            if annotation not in annotations:
                annotations.add(annotation)
                updates.update(moved_updates(annotation, moves))
                auxiliary = [moves.get(x, x) for x in annotation.auxiliary_variables]
                added = [x for x in variables_of(auxiliary, placed) if x not in placed]
                placed.update(added)
                todo += reversed(added)
    return variables, updates


def _stand_in(old: Variable, new: TensorLike) -> Variable:
    if not isinstance(old, Variable):
        raise TypeError(f"Only variables can be replaced; got {old!r}. For a path, use find.")
    if not isinstance(new, Variable):
        new = pt.constant(new, dtype=old.dtype)
    if getattr(old, "ndim", None) != getattr(new, "ndim", None):
        raise TypeError(f"{path_of(old)} is a {old.type}, and cannot be replaced by a {new.type}.")
    return new


def collect_parameters(
    computation_graph: ComputationGraph, parameters: Iterable[Variable]
) -> ComputationGraph:
    """Return a graph in which some parameters are slices of one shared vector.

    The vector has the role `COLLECTOR`. Each slice has the role `COLLECTED`, and its parameter as
    ``replacement_of``.

    Args:
        computation_graph: The graph to start from, which stays as it is.
        parameters: Shared variables of that graph. The vector starts as a copy of their values, in
            this order.
    """
    values = {parameter: parameter.get_value(borrow=True) for parameter in parameters}
    vector = np.concatenate([value.ravel() for value in values.values()])
    collector = shared_floatx(vector, "collected_parameters", dtype=vector.dtype.name)
    roles.add_role(collector, roles.COLLECTOR)
    replacements, start = {}, 0
    for parameter, value in values.items():
        piece = collector[start : start + value.size].reshape(value.shape)
        piece.replacement_of = parameter
        roles.add_role(piece, roles.COLLECTED)
        replacements[parameter] = piece
        start += value.size
    return computation_graph.replace(replacements)
