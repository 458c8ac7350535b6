"""The PyTensor mode that runs a graph as a `Program`."""

import functools
from typing import Any

from pytensor.compile.mode import Mode
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.link.jax.linker import JAXLinker
from pytensor.scan.op import Scan

# Importing these registers their forms.
from brickutils.engine._backends.jax import (
    arrays,  # noqa: F401
    draws,  # noqa: F401
    indexing,  # noqa: F401
    loops,  # noqa: F401
    windows,  # noqa: F401
)
from brickutils.engine._backends.jax.programs import Program
from brickutils.engine._backends.modes import rewrites
from brickutils.engine._ops.shortcuts import EXPAND_SHORTCUTS


class _Linker(JAXLinker):
    # The rewrites tagged "jax" only work around limits that tracing with concrete shapes lacks.
    required_rewrites = ("minimum_compile",)
    # Tells `compiler_for` that nothing here needs C.
    c_thunks = False

    def create_jitable_thunk(
        self, compute_map: Any, order: Any, inputs: Any, outputs: Any, storage_map: Any
    ) -> tuple[Any, ...]:
        program = Program(self.fgraph, inputs, functools.cache(_inner_graph))

        def thunk() -> list[Any]:
            return program()

        vars(thunk).update(inputs=inputs, outputs=outputs, lazy=False)
        vars(thunk).update(reads_device=True, need_update_inputs=False)
        return [thunk], order[-1:], program


def _inner_graph(op: Op) -> tuple[list[Variable], list[Variable]]:
    """Return the inputs and the rewritten outputs of the graph inside ``op``."""
    if hasattr(op.fgraph, "unfreeze"):
        fgraph = op.fgraph.unfreeze()
    else:
        # PyTensor 3.0 leaves it to the linker to rewrite a step.
        fgraph = FunctionGraph(op.inner_inputs, op.inner_outputs, clone=True)
        if isinstance(op, Scan):
            jax_mode().optimizer.rewrite(fgraph)
    return fgraph.inputs, fgraph.outputs


def jax_mode() -> Mode:
    """Return the mode of the JAX back end."""
    # XLA fuses by itself. The other rewrite drops the rows of a loop's results that go unused.
    query = rewrites(["fast_run", "scan_save_mem_no_prealloc"], ["fusion"])
    return Mode(_Linker(), query.register(EXPAND_SHORTCUTS))
