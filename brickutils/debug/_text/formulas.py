"""Graphs as formulas: `pprint`, and the printers that can be assigned to it."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import pytensor.printing
from pytensor.graph.basic import Variable
from pytensor.graph.op import Op
from pytensor.printing import (
    DefaultPrinter,
    IgnorePrinter,
    OperatorPrinter,
    PatternPrinter,
    Printer,
)

from brickutils._util.collections import pack, pairs
from brickutils._util.patterns import numbered
from brickutils.debug._labels import chosen_name
from brickutils.debug._sources import GraphSource, outputs_of
from brickutils.engine._traversal import nodes_of, room_to_recurse
from brickutils.graph._annotations import bricks_of
from brickutils.graph._paths import Addresses, path_of

__all__ = [
    "DefaultPrinter", "FunctionPrinter", "IgnorePrinter", "LeafPrinter", "MemberPrinter",
    "OperatorPrinter", "PPrinter", "PatternPrinter", "PrinterState", "pp", "pprint",
]  # fmt: skip


class PrinterState(pytensor.printing.PrinterState):
    """What printers hand down to each other; ``pprinter`` prints an operand.

    Args:
        props: A dictionary of attributes to start with.
        **more_props: Further attributes, by name.
    """

    def clone(self, props: dict[str, Any] | None = None, **more_props: Any) -> Self:
        """Return a copy with some attributes changed."""
        state = copy.copy(self)
        # What was printed under the old attributes may read otherwise under the new.
        state.__dict__.update(props or {}, **more_props, memo={})
        return state


Condition = Callable[[PrinterState, Variable], object]


class LeafPrinter(pytensor.printing.LeafPrinter):
    """Prints a variable as its name or path, and not as what computes it."""

    def process(self, output: Variable, pstate: PrinterState) -> str:
        if bricks_of(output) and not chosen_name(output):
            return path_of(output)
        return super().process(output, pstate)


class FunctionPrinter(pytensor.printing.FunctionPrinter):
    """Prints an operation as a call, as in ``squash(x)``.

    Args:
        *names: The function's name, or one for each output of the operation. They may also come as
            a list.
        keywords: Attributes of the Op, to show as keyword arguments.
    """

    def __init__(self, *names: Any, keywords: Sequence[str] = ()) -> None:
        if names and not isinstance(names[0], str):
            names, keywords = names[0], names[1] if len(names) > 1 else keywords
        super().__init__(list(names), list(keywords or ()))

    def process(self, output: Variable, pstate: PrinterState) -> str:
        _check_names(self, output)
        return super().process(output, pstate)


class MemberPrinter(Printer):
    """Prints an operation as an attribute of its operand, as in ``x.T``.

    Args:
        *names: The attribute's name, or one for each output of the operation.
    """

    def __init__(self, *names: str) -> None:
        self.names = names

    def process(self, output: Variable, pstate: PrinterState) -> str:
        _check_names(self, output)
        operand = pstate.pprinter.process(output.owner.inputs[0], pstate)
        return f"{operand}.{self.names[output.index]}"


def _check_names(printer: FunctionPrinter | MemberPrinter, output: Variable) -> None:
    kind = type(printer).__name__
    if output.owner is None:
        raise TypeError(f"No operation computes {output}, so a {kind} cannot print it.")
    if output.index >= len(printer.names):
        raise ValueError(
            f"{output.owner.op} has {len(output.owner.outputs)} outputs, and its {kind} has the "
            f"names {list(printer.names)}. Give it one for each output."
        )


class _Names(Printer):
    def __init__(self, names: Mapping[Variable, str]) -> None:
        self.names = names

    def process(self, output: Variable, pstate: PrinterState) -> str:
        return self.names[output]


class PPrinter(Printer):
    """Turns graphs into formulas. Of the printers that fit a variable, the last assigned wins.

    >>> import pytensor.tensor as pt
    >>> from brickutils.bricks import Linear
    >>> output = pt.exp(Linear(3, 2, use_bias=False).apply(pt.matrix("x")))
    >>> pprint.clone_assign(pt.exp, MemberPrinter("exp"))(output)
    '(x \\\\dot /linear/W).exp'
    """

    _state: PrinterState | None = None

    def __init__(self) -> None:
        self.printers: list[tuple[Condition, Printer]] = []

    def assign(self, condition: Op | type | Condition, printer: Printer) -> None:
        """Use ``printer`` for an Op, a class of Op, or where ``condition(state, variable)``."""
        self.printers.insert(0, (_as_condition(condition), printer))

    def clone(self) -> Self:
        """Return a copy, whose assignments leave this one alone."""
        twin = copy.copy(self)
        twin.printers, twin._state = list(self.printers), None
        return twin

    def clone_assign(self, condition: Op | type | Condition, printer: Printer) -> Self:
        """Return a copy with one more printer."""
        twin = self.clone()
        twin.assign(condition, printer)
        return twin

    def process(self, r: Variable, pstate: Any = None) -> str:
        """Return the formula of ``r``. ``pstate`` is a state, or a dictionary of its attributes."""
        pstate = self._state if pstate is None else pstate
        if not hasattr(pstate, "pprinter"):
            given = pstate if pstate is None or isinstance(pstate, Mapping) else vars(pstate)
            # Some of PyTensor's printers, as that of a transpose, do not hand the state on.
            bound = self.clone()
            pstate = bound._state = PrinterState(given, pprinter=bound)
        for condition, printer in self.printers:
            if condition(pstate, r):
                return printer.process(r, pstate)
        raise ValueError(
            f"No printer was assigned for {r}. Start from pprint.clone(), or first assign "
            "DefaultPrinter() under a condition that is always true."
        )

    def process_graph(
        self,
        inputs: Variable | Sequence[Variable],
        outputs: GraphSource,
        updates: Any = None,
        display_inputs: bool = False,
    ) -> str:
        """Return a line for each named intermediate, then each update, then each output."""
        updates, outputs = pairs(updates), outputs_of(outputs)
        given = [*pack(inputs), *(target for target, _ in updates)]
        results = [*outputs, *(value for _, value in updates)]
        nodes = nodes_of(results, set(given))
        named = [x for node in nodes for x in node.outputs if x.name]
        used = {*(x for node in nodes for x in node.inputs), *(value for _, value in updates)}
        early = [x for x in named if x in used]
        leaves = list(dict.fromkeys([*given, *named]))
        addresses = Addresses(leaves)
        printed = {x: LeafPrinter().process(x, PrinterState()) for x in leaves}
        spelt = [addresses.of(x) if text == path_of(x) else text for x, text in printed.items()]
        names = dict(zip(leaves, numbered(spelt), strict=True))
        brief = self.clone_assign(lambda state, x: x in names and x is not state.own, _Names(names))

        def formula(x: Variable, defines: bool = True) -> str:
            return brief.process(x, {"own": x if defines and x not in given else None})

        lines = ["inputs: " + ", ".join(names[x] for x in given)] if display_inputs else []
        with room_to_recurse(results):
            lines += [f"{names[x]} = {formula(x)}" for x in early]
            lines += [f"{names[x]} <- {formula(new, defines=False)}" for x, new in updates]
            for number, x in enumerate(outputs):
                name = names[x] if x in named and x not in early else f"out[{number}]"
                start = "return " if len(outputs) == 1 else f"{name} = "
                lines.append(start + formula(x, defines=x not in early))
        return "\n".join(lines)

    def __call__(self, obj: GraphSource, *args: Any, **kwargs: Any) -> str:
        """Take ``(obj)``, ``(obj, state)``, or the arguments of `process_graph`."""
        state = args[0] if len(args) == 1 else None
        if (args or kwargs) and not isinstance(state, Mapping | pytensor.printing.PrinterState):
            return self.process_graph(obj, *args, **kwargs)
        outputs = outputs_of(obj)
        with room_to_recurse(outputs):
            return "\n".join(self.process(output, state) for output in outputs)


def _as_condition(condition: Op | type | Condition) -> Condition:
    if isinstance(condition, Op):
        return lambda _, x: x.owner is not None and x.owner.op == condition
    if isinstance(condition, type):
        return lambda _, x: x.owner is not None and isinstance(x.owner.op, condition)
    if str(getattr(condition, "__module__", "")).startswith("pytensor."):
        raise TypeError(
            f"{condition.__name__} builds a graph, and is no Op. Assign the printer to the Op of "
            "its result, as in result.owner.op, or to that Op's class."
        )
    return condition


def _is_given(state: PrinterState, x: Variable) -> bool:
    """Whether ``x`` is a parameter, or has a name and is not the state's ``target``."""
    if x.owner is None:
        return bool(bricks_of(x))
    return x.name is not None and getattr(state, "target", x) is not x


pp = pprint = PPrinter()
"""The ready `PPrinter`: ``pprint(x)``, or ``pp(x)``, returns the formula of a variable."""
# PyTensor's knows the built-in Ops, and hands their operands back to the state's printer.
pprint.assign(lambda _, x: True, pytensor.printing.pprint)
pprint.assign(_is_given, LeafPrinter())
