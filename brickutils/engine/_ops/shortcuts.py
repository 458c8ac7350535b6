"""Ops that are only a faster way to compute some graph."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import optdb
from pytensor.gradient import DisconnectedType, pullback
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.type import Type

from brickutils._util.locking import settings_lock
from brickutils.engine._traversal import clone_with
from brickutils.engine._types import Array, Storage, Variables


class Replaceable(Op):
    """An Op that runs by itself, unless it names a graph to take the place of a node."""

    def replacement(self, node: Apply) -> Variables | None:
        return None


class Shortcut(Op):
    """An Op that a back end without a form for it replaces by its definition."""

    def definition(self, inputs: Sequence[Variable]) -> list[Variable]:
        """Return the outputs, as computed by ordinary Ops."""
        raise NotImplementedError

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        """Differentiate the definition, unless a subclass has derived the gradient."""
        return pulled_back(self.definition, inputs, or_zeros(cotangents, outputs))

    def source_of_size(self, node: Apply, output: int, axis: int) -> tuple[Variable, int] | None:
        """Return an input and its axis that have the size of this axis of an output, if any do."""
        return None

    def perform(self, node: Apply, inputs: list[Array], outputs: list[Storage]) -> None:
        """Run the definition, where no pass has put that in its place."""
        with settings_lock, pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
            results = _compiled(self, *(x.type for x in node.inputs))(*inputs)
        for output, result in zip(outputs, results, strict=True):
            output[0] = result


@functools.lru_cache(maxsize=32)
def _compiled(op: Shortcut, *types: Type) -> Callable[..., list[Array]]:
    inputs = [kind() for kind in types]
    compiled = pytensor.function(inputs, op.definition(inputs), on_unused_input="ignore")
    return np.errstate(all="ignore")(compiled)


def or_zeros(cotangents: Sequence[Variable], outputs: Sequence[Variable]) -> Variables:
    """Return the gradient of each output, with zeros for one that the cost does not use."""
    return [
        pt.zeros_like(y) if isinstance(g.type, DisconnectedType) else pt.cast(g, y.dtype)
        for g, y in zip(cotangents, outputs, strict=True)
    ]


def pulled_back(
    function: Callable[[Variables], Variables],
    inputs: Sequence[Variable],
    cotangents: Sequence[Variable],
) -> Variables:
    """Differentiate by stand-ins, as one of ``inputs`` may be computed from another."""
    stand_ins = [x.type() for x in inputs]
    gradients = pullback(function(stand_ins), stand_ins, list(cotangents), None, "ignore")
    return clone_with(gradients, dict(zip(stand_ins, inputs, strict=True)))


def is_only_first(cotangents: Variables) -> bool:
    """Whether the cost uses the first output alone, and not what is saved for the gradient."""
    return [isinstance(x.type, DisconnectedType) for x in cotangents] == [False] + [True] * (
        len(cotangents) - 1
    )


@node_rewriter([Shortcut])
def _opened(fgraph: FunctionGraph, node: Apply) -> Variables:
    return node.op.definition(node.inputs)


# For PyTensor's own modes, as in `eval`, which have no forms. It comes before their work on loops.
optdb.register("shortcuts", in2out(_opened), "fast_run", "fast_compile", position=-0.5)
