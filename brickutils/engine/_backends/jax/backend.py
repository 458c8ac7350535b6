"""The JAX back end and its linker."""

import functools
from typing import Any

from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.jax.linker import JAXLinker

from brickutils.engine._backends.base import Backend
from brickutils.engine._backends.jax import forms  # noqa: F401
from brickutils.engine._backends.jax.programs import Program
from brickutils.engine._backends.jax.tracing import lower
from brickutils.engine._types import Storage
from brickutils.engine._versions import inner_graph


class _Linker(JAXLinker):
    required_rewrites = ()
    # Tells `compiler_for` that nothing here needs C.
    c_thunks = False

    def create_jitable_thunk(
        self, computed: object, order: list[Apply], inputs: list[Storage], *others: object
    ) -> tuple[Any, ...]:
        program = Program(self.fgraph, inputs, functools.cache(inner_graph))

        def thunk() -> list[Any]:
            return program()

        vars(thunk).update(reads_device=True, need_update_inputs=False)
        return [thunk], order[-1:], program


class JAX(Backend):
    """A `Program` that XLA compiles."""

    notice = "Compiling with JAX"
    is_silent = True

    def linker(self) -> JAXLinker:
        return _Linker()

    def has_form(self, node: Apply) -> bool:
        return lower.dispatch(type(node.op)) is not lower.dispatch(Op)


BACKEND = JAX()
