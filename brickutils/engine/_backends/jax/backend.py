"""The JAX back end and its linker."""

import functools
from typing import Any

from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.jax.linker import JAXLinker
from pytensor.scan.op import Scan

from brickutils.engine._backends.base import Backend
from brickutils.engine._backends.jax import forms  # noqa: F401
from brickutils.engine._backends.jax.programs import Program
from brickutils.engine._backends.jax.tracing import lower
from brickutils.engine._passes.pipeline import pipeline
from brickutils.engine._types import Storage
from brickutils.engine._versions import inner_graph, is_frozen


class _Linker(JAXLinker):
    # The rewrites tagged "jax" only work around limits that tracing with concrete shapes lacks.
    required_rewrites = ("minimum_compile",)
    # Tells `compiler_for` that nothing here needs C.
    c_thunks = False

    def create_jitable_thunk(
        self, computed: object, order: list[Apply], inputs: list[Storage], *others: object
    ) -> tuple[Any, ...]:
        program = Program(self.fgraph, inputs, functools.cache(_inner_graph))

        def thunk() -> list[Any]:
            return program()

        vars(thunk).update(reads_device=True, need_update_inputs=False)
        return [thunk], order[-1:], program


def _inner_graph(op: Op) -> FunctionGraph:
    """Return the graph inside ``op``, rewritten."""
    fgraph = inner_graph(op)
    if isinstance(op, Scan) and not is_frozen(op):
        BACKEND.mode().optimizer.rewrite(fgraph)
    return fgraph


class JAX(Backend):
    """A `Program` that XLA compiles."""

    notice = "Compiling with JAX."

    def passes(self) -> RewriteDatabaseQuery:
        # XLA fuses by itself. The other rewrite drops the rows of a loop's results that go unused.
        return pipeline(["fast_run", "scan_save_mem_no_prealloc"], ["fusion"])

    def linker(self) -> JAXLinker:
        return _Linker()

    def has_form(self, node: Apply) -> bool:
        return lower.dispatch(type(node.op)) is not lower.dispatch(Op)


BACKEND = JAX()
