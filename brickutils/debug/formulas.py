"""Graphs as formulas: `pprint`, and the printers that can be assigned to it."""

import copy
from typing import Any, Self

import pytensor.printing
from pytensor.graph.basic import Variable
from pytensor.printing import (
    DefaultPrinter,
    FunctionPrinter,
    IgnorePrinter,
    OperatorPrinter,
    PatternPrinter,
    Printer,
)

from brickutils.debug.sources import outputs_of
from brickutils.engine.traversal import room_to_recurse
from brickutils.graph.annotations import bricks_of
from brickutils.graph.paths import path_of

__all__ = [
    "DefaultPrinter",
    "FunctionPrinter",
    "IgnorePrinter",
    "LeafPrinter",
    "MemberPrinter",
    "OperatorPrinter",
    "PPrinter",
    "PatternPrinter",
    "PrinterState",
    "pp",
    "pprint",
]


class PrinterState(pytensor.printing.PrinterState):
    """What printers hand down to each other; ``pprinter`` prints an operand."""

    def clone(self, props: dict[str, Any] | None = None, **more_props: Any) -> Self:
        """Return a copy with some attributes changed."""
        state = copy.copy(self)
        state.__dict__.update(props or {}, **more_props)
        return state


class LeafPrinter(pytensor.printing.LeafPrinter):
    """Prints a variable as its path or name, and not as what computes it."""

    def process(self, output: Variable, pstate: PrinterState) -> str:
        return path_of(output) if bricks_of(output) else super().process(output, pstate)


class MemberPrinter(Printer):
    """Prints an operation as an attribute of its operand, as in ``x.T``; one name an output."""

    def __init__(self, *names: str) -> None:
        self.names = names

    def process(self, output: Variable, pstate: PrinterState) -> str:
        if output.owner is None:
            raise TypeError(f"No operation computes {output}, so it has no form as a member.")
        operand = pstate.pprinter.process(output.owner.inputs[0], pstate)
        return f"{operand}.{self.names[output.index]}"


class PPrinter(pytensor.printing.PPrinter):
    """Turns graphs into formulas, with the printers that were given to ``assign``.

    ``assign(condition, printer)`` takes an Op, a class of Op, or a test of the state and the
    variable. ``clone_assign`` does the same to a copy.

    >>> import pytensor.tensor as pt
    >>> from brickutils.bricks import Linear
    >>> output = pt.exp(Linear(3, 2, use_bias=False).apply(pt.matrix("x")))
    >>> pprint.clone_assign(pt.exp, MemberPrinter("exp"))(output)
    '(x \\\\dot /linear/W).exp'
    """

    def process(self, r: Variable, pstate: Any = None) -> str:
        if pstate is None or isinstance(pstate, dict):
            pstate = PrinterState(pstate, pprinter=self)
        return super().process(r, pstate)

    def __call__(self, *args: Any) -> str:
        if len(args) != 1:
            return super().__call__(*args)
        outputs = outputs_of(args[0])
        with room_to_recurse(outputs):
            return "\n".join(map(self.process, outputs))


# A copy, so that what is assigned here leaves PyTensor's own messages alone.
pp = pprint = PPrinter()
pprint.__dict__.update(vars(pytensor.printing.pprint.clone()))
pprint.assign(lambda _, x: x.owner is None and bool(bricks_of(x)), LeafPrinter())
