"""The NumPy back end, which starts at once. The others fall back on it for single Ops."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.vm import VM, VMLinker
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import add, mul
from pytensor.tensor.special import Softmax

from brickutils.engine._backends.base import Backend
from brickutils.engine._backends.commits import commit, stores
from brickutils.engine._passes.inlining import Inline
from brickutils.engine._passes.pipeline import pipeline
from brickutils.engine._types import Array, Storage

# NumPy's limit on the operands of one ufunc, the result included.
_MAX_OPERANDS = 32
# For these, PyTensor would call Python once for each entry of an array. It casts the result.
_WHOLE_ARRAY_FORMS: dict[type, Callable[..., Any]] = {
    ps.Add: lambda *terms: functools.reduce(np.add, terms),
    ps.Mul: lambda *factors: functools.reduce(np.multiply, factors),
    ps.Cast: np.array,
    ps.Identity: np.array,
    ps.Second: lambda like, value: np.broadcast_arrays(like, value)[1].copy(),
    # Not numpy.clip, which differs where the bounds cross.
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    ps.Softplus: lambda x: np.logaddexp(0, x),
}


class _WholeArrays:
    """A NumPy function where ``Elemwise`` expects a ufunc."""

    nout = 1

    def __init__(self, function: Callable[..., Any], dtype: str | None) -> None:
        self.function, self.dtype = function, dtype

    def __call__(self, *arrays: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.function(*(np.asarray(x, self.dtype) for x in arrays))


def fitted_to_numpy(node: Apply) -> Op:
    """Return the Op, or a copy that needs neither a compiler nor a Python loop over entries."""
    op = node.op
    if isinstance(op, Scan) and op.mode is None:
        op = copy.copy(op)
        op.mode = BACKEND.mode()
    elif isinstance(op, Elemwise) and (kind := type(op.scalar_op)) in _WHOLE_ARRAY_FORMS:
        op = copy.copy(op)
        dtype = None if kind in (ps.Cast, ps.Second) else node.outputs[0].dtype
        op.ufunc = _WholeArrays(_WHOLE_ARRAY_FORMS[kind], dtype)
    return op


class _FitToNumpy(GraphRewriter):
    """The last rewrite of the NumPy back end: no compiler, and no Python loop over entries."""

    def apply(self, fgraph: FunctionGraph) -> None:
        Inline().apply(fgraph)
        for node in fgraph.toposort():
            if node.op in (add, mul) and len(node.inputs) >= _MAX_OPERANDS:
                terms, width = list(node.inputs), _MAX_OPERANDS - 1
                while len(terms) > 1:
                    terms = [node.op(*terms[:width]), *terms[width:]]
                fgraph.replace(node.outputs[0], terms[0], reason="too many operands")
        for node in fgraph.apply_nodes:
            node.op = fitted_to_numpy(node)


class _Linker(VMLinker):
    def reduce_storage_allocations(self, *args: object) -> tuple[()]:
        """Let no scalars share storage: it saves a few bytes, and planning it is quadratic."""
        return ()

    def make_vm(self, *args: object, **kwargs: object) -> VM:
        vm = super().make_vm(*args, **kwargs)
        # PyTensor's own stores one update after another, and can be interrupted between them.
        vm.perform_updates = functools.partial(
            _update, vm.output_storage, vm.inp_storage_and_out_idx
        )
        return vm


def _update(results: list[Storage], targets: list[tuple[Storage, int]]) -> list[Any]:
    outputs = [cell[0] for cell in results]
    commit(stores(targets, outputs))
    return outputs


class NumPy(Backend):
    """Each Op's own Python code, one after another."""

    def passes(self) -> RewriteDatabaseQuery:
        return self._general().register((_FitToNumpy(), 1000))

    def linker(self) -> VMLinker:
        return _Linker(use_cloop=False, c_thunks=False)

    def _general(self) -> RewriteDatabaseQuery:
        # Without C, a fused loop runs element by element in Python, and nothing works in place.
        return pipeline(["fast_run"], ["fusion", "cxx_only", "BlasOpt", "inplace"])


class ForDeepGraphs(NumPy):
    """NumPy with only such passes as take linear time."""

    def _general(self) -> RewriteDatabaseQuery:
        # Without the last name, the step of a loop may be left as it is.
        return pipeline(["merge", "scan_inner_graph"], []).register((Inline(_is_softmax), -0.4))


def _is_softmax(node: Apply) -> bool:
    return isinstance(node.op, Softmax)


BACKEND = NumPy()
