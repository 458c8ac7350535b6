"""The mode of the Numba back end."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace
from pytensor.link.basic import JITLinker
from pytensor.scan.op import Scan

from brickutils.engine.numba_backend.forms import call, fast_form, performed
from brickutils.engine.numba_backend.program import Form, program_of
from brickutils.engine.numba_backend.rewrites import REWRITES
from brickutils.engine.numba_backend.scans import looped

# glibc hands freed memory back to the system, and each step would fault its arrays in again. Once
# it has seen a block this large freed, it keeps up to twice as much. The block is never touched.
np.empty(2**25 - 2**16, np.uint8)


class ProgramLinker(JITLinker):
    """Links a graph as one Python function."""

    # Tells `compiler_for` that nothing here needs C.
    c_thunks = False

    def fgraph_convert(self, fgraph: FunctionGraph, order: list[Apply], **kwargs: Any) -> Any:
        return program_of(fgraph, order, _form)

    def jit_compile(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        return fn

    def create_thunk_inputs(self, storage_map: Any) -> list[Any]:
        return [storage_map[x] for x in self.fgraph.inputs]

    def create_jitable_thunk(
        self, compute_map: Any, order: Any, inputs: Any, outputs: Any, storage_map: Any
    ) -> Any:
        # PyTensor's own thunk would blame the first output's node for any error.
        program = self.fgraph_convert(self.fgraph, order)
        return [lambda: program(*[cell[0] for cell in inputs])], order[-1:], program


def _form(node: Apply) -> Form:
    if isinstance(node.op, Scan):
        return call(node, looped(node, _step_program(node.op)))
    return fast_form(node) or performed(node)


def _step_program(op: Scan) -> Callable[..., Any]:
    inputs = [x.type() for x in op.inner_inputs]
    given = dict(zip(op.inner_inputs, inputs, strict=True))
    # PyTensor 3.0 does not freeze the step.
    frozen = hasattr(op.fgraph, "bind")
    outputs = op.fgraph.bind(given) if frozen else clone_replace(op.inner_outputs, given)
    return pytensor.function(inputs, outputs, mode(), on_unused_input="ignore").vm.jit_fn


def mode() -> Mode:
    """Return the mode of the Numba back end."""
    return Mode(ProgramLinker(), REWRITES)
