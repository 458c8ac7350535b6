"""The Numba back end and its linker."""

import copy
import dataclasses
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.link.basic import JITLinker
from pytensor.scan.op import Scan

from brickutils._util.disk_cache import DiskCache
from brickutils.engine._backends.base import Backend
from brickutils.engine._backends.commits import Call, commit, stores, update_targets
from brickutils.engine._backends.numba import forms
from brickutils.engine._backends.numba.fusion import fused
from brickutils.engine._backends.numba.kernels.caching import kernel_cache
from brickutils.engine._backends.numba.kernels.scalars import formula_of
from brickutils.engine._backends.numba.kernels.threads import team_in_use
from brickutils.engine._backends.numba.overwriting import Overwriting, When
from brickutils.engine._backends.numba.program import Form, program_of
from brickutils.engine._backends.numba.scans import looped
from brickutils.engine._passes.loops import in_steps
from brickutils.engine._passes.scheduling import kept_apart, scheduled
from brickutils.engine._types import Storage, Variables
from brickutils.engine._versions import step_of

# glibc hands freed memory back to the system, and each step would fault its arrays in again. Once
# it has seen a block this large freed, it keeps up to twice as much. The block is never touched.
np.empty(2**25 - 2**16, np.uint8)


class ProgramLinker(JITLinker):
    """Links a graph as one Python function."""

    # Tells `compiler_for` that nothing here needs C.
    c_thunks = False
    required_rewrites = ()

    def fgraph_convert(
        self, fgraph: FunctionGraph, order: list[Apply], **kwargs: object
    ) -> Callable[..., list[Any]]:
        mapping = fgraph.update_mapping or {}
        updates = {fgraph.inputs[i]: fgraph.outputs[j] for j, i in mapping.items()}
        return program_of(fgraph.inputs, fgraph.outputs, updates, order, _forms)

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


def _forms(node: Apply, overwriting: Overwriting | None) -> list[Form]:
    pairs, when = overwriting or Overwriting({})
    if isinstance(node.op, Scan):
        return [forms.call(node, looped(node, _step_program(node.op), pairs))]
    if when is When.POSTPONED:
        return [forms.postponed(node, pairs)]
    if pairs and formula_of(node):
        return [forms.elemwise(node, pairs) or forms.performed(node)]
    if pairs:
        op = copy.copy(node.op)
        op.inplace, op.destroy_map = True, {0: [0]}
        node = Apply(op, node.inputs, [x.type() for x in node.outputs])
    form = forms.fast_form(node) or forms.performed(node)
    if node.op.destroy_map and not pairs:
        # A user's own Op may overwrite an operand that others have yet to read.
        template = form.template
        for i in chain(*node.op.destroy_map.values()):
            template = template.replace(f"{{a[{i}]}}", f"deepcopy({{a[{i}]}})")
        form = dataclasses.replace(form, template=template)
    return [forms.note_for_undo(node), form] if when is When.NOTED else [form]


def _step_program(op: Scan) -> Callable[..., Any]:
    inputs, outputs = step_of(op)
    outputs = kept_apart(outputs, ())
    return program_of(inputs, outputs, {}, scheduled(outputs), _forms)


class Numba(Backend):
    """A Python program of kernels."""

    notice = "Compiling with Numba; later runs use its cache"

    def finished(self, outputs: Variables) -> Variables:
        return fused(in_steps(outputs, self.finished))

    def linker(self) -> ProgramLinker:
        return ProgramLinker()

    def caches(self) -> dict[str, DiskCache]:
        return {**super().caches(), "kernels": kernel_cache()}

    def has_form(self, node: Apply) -> bool:
        return forms.fast_form(node) is not None


BACKEND = Numba()
