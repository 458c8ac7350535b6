"""The NumPy back end, which starts at once. The others fall back on it for single Ops."""

import copy
import functools
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.link.vm import VM, VMLinker
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.math import add, mul

from brickutils.engine._backends.base import Backend
from brickutils.engine._backends.commits import commit, stores
from brickutils.engine._backends.idle_loops import without_steps
from brickutils.engine._ops.whole_arrays import direct_call, on_whole_arrays
from brickutils.engine._passes.rewriting import rewritten
from brickutils.engine._traversal import nodes_of
from brickutils.engine._types import Storage, Variables
from brickutils.engine._versions import linked_in

# NumPy's limit on the operands of one ufunc, the result included.
_MAX_OPERANDS = 32


def fitted_to_numpy(node: Apply) -> Op:
    """Return the Op, or a copy that needs neither a compiler nor a Python loop over entries."""
    if type(node.op) is Blockwise:
        op = copy.copy(node.op)
        op.__class__ = _Blockwise
    elif isinstance(node.op, Scan) and node.op.mode is None:
        op = linked_in(node.op, BACKEND.mode())
        op.__class__ = _Scan
    else:
        op = on_whole_arrays(node)
    return op


class _Scan(Scan):
    def perform(self, node: Apply, inputs: list[Any], outputs: list[Storage]) -> None:
        if inputs[0]:
            return super().perform(node, inputs, outputs)

        def run(*values: Any) -> list[Any]:
            cells: list[Storage] = [[None] for _ in outputs]
            Scan.perform(self, node, list(values), cells)
            return [value for (value,) in cells]

        for cell, value in zip(outputs, without_steps(node, run, inputs), strict=True):
            cell[0] = value


class _NotPickled(functools.partial[Any]):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()


class _Blockwise(Blockwise):
    """PyTensor's leaves a closure on its node. Linking makes a new one, so a pickle needs none."""

    def _create_node_gufunc(self, node: Apply, impl: str | None) -> _NotPickled:
        return _NotPickled(super()._create_node_gufunc(node, impl))


def _with_few_operands(node: Apply) -> Variables | None:
    if len(terms := node.inputs) < _MAX_OPERANDS or node.op not in (add, mul):
        return None
    while len(terms) > 1:
        terms = [node.op(*terms[: _MAX_OPERANDS - 1]), *terms[_MAX_OPERANDS - 1 :]]
    return terms


class _Linker(VMLinker):
    required_rewrites = ()

    def reduce_storage_allocations(self, *args: object) -> tuple[()]:
        """Let no scalars share storage: it saves a few bytes, and planning it is quadratic."""
        return ()

    def make_vm(self, nodes: list[Apply], thunks: list[Any], *others: Any) -> VM:
        *_, compute_map, _ = others
        thunks[:] = [_quicker(*pair, compute_map) for pair in zip(nodes, thunks, strict=True)]
        vm = super().make_vm(nodes, thunks, *others)
        # PyTensor's own stores one update after another, and can be interrupted between them.
        vm.perform_updates = functools.partial(
            _update, vm.output_storage, vm.inp_storage_and_out_idx
        )
        return vm


def _quicker(node: Apply, thunk: Any, compute_map: dict[Variable, Storage]) -> Any:
    """Return a thunk that gives the same. On small arrays, ``Elemwise`` mostly prepares."""
    if (function := direct_call(node)) is None:
        return thunk
    function = np.errstate(all="ignore")(function)
    (output,), is_done, dtype = thunk.outputs, compute_map[node.out], node.out.type.numpy_dtype
    cells = [
        (cell, sum(x.broadcastable)) for cell, x in zip(thunk.inputs, node.inputs, strict=True)
    ]

    def quick() -> None:
        values = []
        for (value,), units in cells:
            # Another axis of the size 1 must not be stretched, which PyTensor checks.
            if value.shape.count(1) > units:
                return thunk()
            values.append(value)
        result = np.asarray(function(*values), dtype)
        output[0], is_done[0] = result if result.flags.owndata else result.copy(), True

    vars(quick).update(vars(thunk))
    return quick


def _update(results: list[Storage], targets: list[tuple[Storage, int]]) -> list[Any]:
    outputs = [cell[0] for cell in results]
    commit(stores(targets, outputs))
    return outputs


class NumPy(Backend):
    """Each Op's own Python code, one after another."""

    def linker(self) -> VMLinker:
        return _Linker(use_cloop=False, c_thunks=False)

    def finished(self, outputs: Variables) -> Variables:
        return rewritten(outputs, _with_few_operands)

    def optimized(self, inputs: Variables, outputs: Variables) -> Variables:
        outputs = super().optimized(inputs, outputs)
        for node in nodes_of(outputs):
            node.op = fitted_to_numpy(node)
        return outputs


BACKEND = NumPy()
