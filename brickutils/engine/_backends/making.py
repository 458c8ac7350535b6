"""Having PyTensor make a function, with our passes in the place of its rewrites.

Its own maker first puts the graph as written into a ``FunctionGraph``, and afterwards compares each
output with each other.
"""

from collections.abc import Callable
from typing import Any

import pytensor
from pytensor.compile.aliasing import add_supervisor_to_fgraph
from pytensor.compile.io import SymbolicInput, SymbolicOutput
from pytensor.compile.maker import FunctionMaker
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.basic import Linker

from brickutils.engine._passes.scheduling import kept_apart, scheduled
from brickutils.engine._traversal import clone_with, variables_of
from brickutils.engine._types import Variables

# From the inputs and the outputs of a graph to the outputs that are to run.
Optimize = Callable[[Variables, Variables], Variables]


class Passes(GraphRewriter):
    """The passes as one rewrite, for a graph that PyTensor has made itself, as of a loop's step."""

    def __init__(self, optimize: Optimize) -> None:
        self.optimize = optimize

    def apply(self, fgraph: FunctionGraph) -> None:
        # On a copy, since the passes may give its nodes other Ops.
        copies = clone_with(fgraph.outputs, {x: x for x in fgraph.variables if x.owner is None})
        for i, new in enumerate(self.optimize(fgraph.inputs, copies)):
            fgraph.change_node_input(*fgraph.get_output_client(i), new, "optimized", check=False)


class BackendMode(Mode):
    """A back end as PyTensor takes it."""

    @classmethod
    def of(cls, linker: Linker, optimize: Optimize) -> "BackendMode":
        return cls(linker, RewriteDatabaseQuery([]).register((Passes(optimize), 0)))

    @property
    def function_maker(self) -> type[FunctionMaker]:
        return _Maker


class _Scheduled(FunctionGraph):
    def toposort(self) -> list[Apply]:
        return super().toposort() if self.orderings() else scheduled(self.outputs)


class _Maker(FunctionMaker):
    mode: Mode
    _is_optimized = False

    @staticmethod
    def check_unused_inputs(
        inputs: list[SymbolicInput], outputs: list[SymbolicOutput], on_unused_input: str | None
    ) -> None:
        results = [
            *(x.variable for x in outputs),
            *(x.update for x in inputs if x.update is not None),
        ]
        used = set(variables_of(results, {x.variable for x in inputs}))
        if any(x.variable not in used and x.update is None for x in inputs):
            FunctionMaker.check_unused_inputs(inputs, outputs, on_unused_input)

    def create_fgraph(
        self,
        inputs: list[SymbolicInput],
        outputs: list[SymbolicOutput],
        accept_inplace: bool = False,
        fgraph: FunctionGraph | None = None,
    ) -> tuple[FunctionGraph, list[SymbolicOutput]]:
        passes = [
            x for x, _ in self.mode.provided_optimizer.extra_rewrites if isinstance(x, Passes)
        ]
        if fgraph is not None or not passes:
            return super().create_fgraph(inputs, outputs, accept_inplace, fgraph)
        updated = [i for i, x in enumerate(inputs) if x.update is not None]
        updates = [inputs[i].update for i in updated]
        results = [*(x.variable for x in outputs), *updates]
        # An input may be a variable from the middle of a graph.
        images = {x.variable: x.variable.type(x.variable.name) for x in inputs if x.variable.owner}
        variables = [images.get(x.variable, x.variable) for x in inputs]
        results = clone_with(results, images) if images else results
        with pytensor.config.change_flags(traceback__limit=0):
            results = passes[0].optimize(variables, results)
        results = kept_apart(results, {variables[i] for i in updated})
        mapping = dict(enumerate(updated, len(outputs)))
        fgraph = _Scheduled(variables, results, clone=False, update_mapping=mapping)
        add_supervisor_to_fgraph(fgraph, inputs, accept_inplace)
        self._is_optimized = True
        return fgraph, [SymbolicOutput(x) for x in updates]

    def prepare_fgraph(self, *args: Any) -> None:
        if not self._is_optimized:
            super().prepare_fgraph(*args)
