"""The Numba back end and its linker."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.basic import JITLinker
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise

from brickutils.engine._backends.base import Backend
from brickutils.engine._backends.commits import Call, commit, stores, update_targets
from brickutils.engine._backends.numba import forms
from brickutils.engine._backends.numba.kernels.threads import team_in_use
from brickutils.engine._backends.numba.overwriting import Overwriting
from brickutils.engine._backends.numba.passes import passes
from brickutils.engine._backends.numba.program import Form, program_of
from brickutils.engine._backends.numba.scans import looped
from brickutils.engine._types import Storage
from brickutils.engine._versions import step_of

# glibc hands freed memory back to the system, and each step would fault its arrays in again. Once
# it has seen a block this large freed, it keeps up to twice as much. The block is never touched.
np.empty(2**25 - 2**16, np.uint8)


class ProgramLinker(JITLinker):
    """Links a graph as one Python function."""

    # Tells `compiler_for` that nothing here needs C.
    c_thunks = False

    def fgraph_convert(
        self, fgraph: FunctionGraph, order: list[Apply], **kwargs: object
    ) -> Callable[..., list[Any]]:
        return program_of(fgraph, order, _forms)

    def jit_compile(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        return fn

    def create_thunk_inputs(self, storage_map: dict[Variable, Storage]) -> list[Any]:
        return [storage_map[x] for x in self.fgraph.inputs]

    def create_jitable_thunk(
        self, computed: object, order: list[Apply], inputs: list[Storage], *others: object
    ) -> tuple[object, ...]:
        # PyTensor's own thunk would blame the first output's node for any error.
        program = self.fgraph_convert(self.fgraph, order)
        updates = update_targets(self.fgraph, inputs)
        return [_step(program, inputs, updates)], order[-1:], program


def _step(
    program: Callable[..., Any], inputs: list[Storage], updates: list[tuple[Storage, int]]
) -> Callable[[], list[Any]]:
    """Return a thunk that changes the shared variables all together, or else none of them."""

    def thunk() -> list[Any]:
        calls: list[Call] = []
        undo: list[Call] = []
        try:
            outputs = program(*[cell[0] for cell in inputs], calls, undo)
            calls += stores(updates, outputs)
            calls.append((undo.clear,))
            with team_in_use:
                commit(calls)
        except BaseException:
            commit(reversed(undo))
            raise
        return outputs

    vars(thunk).update(need_update_inputs=False)
    return thunk


def _forms(node: Apply, fate: Overwriting | None) -> list[Form]:
    if fate is Overwriting.POSTPONED:
        return [forms.postponed(node)]
    if fate is Overwriting.NOTED:
        return [forms.note_for_undo(node), _form(node)]
    if fate is None:
        return [_form(node)]
    if type(node.op) is Elemwise:
        fresh = [x.type() for x in node.outputs]
        return [_form(Apply(Elemwise(node.op.scalar_op), node.inputs, fresh))]
    form = _form(node)
    template = form.template
    for positions in node.op.destroy_map.values():
        for i in positions:
            template = template.replace(f"{{a[{i}]}}", f"deepcopy({{a[{i}]}})")
    return [dataclasses.replace(form, template=template)]


def _form(node: Apply) -> Form:
    if isinstance(node.op, Scan):
        return forms.call(node, looped(node, _step_program(node.op)))
    return forms.fast_form(node) or forms.performed(node)


def _step_program(op: Scan) -> Callable[..., Any]:
    return pytensor.function(*step_of(op), BACKEND.mode(), on_unused_input="ignore").vm.jit_fn


class Numba(Backend):
    """A Python program of kernels."""

    notice = "Compiling with Numba; later runs of this model use its cache."

    def passes(self) -> RewriteDatabaseQuery:
        return passes(self.has_form)

    def linker(self) -> ProgramLinker:
        return ProgramLinker()

    def has_form(self, node: Apply) -> bool:
        return forms.fast_form(node) is not None


BACKEND = Numba()
