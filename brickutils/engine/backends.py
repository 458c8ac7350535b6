"""The PyTensor mode of each back end."""

import copy
import functools
import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.vm import VMLinker
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import add, mul

from brickutils.engine.shortcuts import EXPAND_SHORTCUTS, Shortcut

# NumPy's limit on the operands of one ufunc, the result included.
_MAX_OPERANDS = 32
# For these, PyTensor would call Python once for each entry of an array. It casts the result.
_WHOLE_ARRAY_FORMS: dict[type, Callable[..., Any]] = {
    ps.Add: lambda *terms: functools.reduce(np.add, terms),
    ps.Mul: lambda *factors: functools.reduce(np.multiply, factors),
    ps.Cast: np.array,
    ps.Identity: np.array,
    ps.Second: lambda like, value: np.broadcast_arrays(like, value)[1].copy(),
    ps.Clip: np.clip,
    ps.Softplus: lambda x: np.logaddexp(0, x),
}


class _WholeArrays:
    """A NumPy function where ``Elemwise`` expects a ufunc."""

    nout = 1

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arrays: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.function(*arrays)


def inlined(node: Apply) -> list[Variable]:
    """Return the graph that a `Shortcut` or an ``OpFromGraph``, such as ``Softmax``, stands for."""
    if isinstance(node.op, Shortcut):
        return node.op.definition(node.inputs)
    # PyTensor 3.0 keeps the frozen graph beside a mutable one.
    inner = getattr(node.op, "_frozen_fgraph", node.op.fgraph)
    return inner.bind(dict(zip(inner.inputs, node.inputs, strict=True)))


def fitted_to_numpy(op: Op) -> Op:
    """Return ``op``, or a copy that needs neither a compiler nor a Python loop over entries."""
    if isinstance(op, Scan) and op.mode is None:
        op = copy.copy(op)
        op.mode = mode_of("numpy")
    elif isinstance(op, Elemwise) and type(op.scalar_op) in _WHOLE_ARRAY_FORMS:
        op = copy.copy(op)
        op.ufunc = _WholeArrays(_WHOLE_ARRAY_FORMS[type(op.scalar_op)])
    return op


class _ForgetStacks(GraphRewriter):
    """Rewrites join the recorded stacks of what they merge, which can double them at each step.

    Failures are explained from the graph as it was written, which keeps its own.
    """

    def apply(self, fgraph: FunctionGraph) -> None:
        for variable in fgraph.variables:
            variable.tag.trace = []


FORGET_STACKS = (_ForgetStacks(), -10)


class _FitToNumpy(GraphRewriter):
    """The last rewrite of the NumPy back end: no compiler, and no Python loop over entries."""

    def apply(self, fgraph: FunctionGraph) -> None:
        while nodes := [node for node in fgraph.toposort() if isinstance(node.op, OpFromGraph)]:
            for node in nodes:
                fgraph.replace_all(zip(node.outputs, inlined(node), strict=True), reason="inlined")
        for node in fgraph.toposort():
            if node.op in (add, mul) and len(node.inputs) >= _MAX_OPERANDS:
                terms, width = list(node.inputs), _MAX_OPERANDS - 1
                while len(terms) > 1:
                    terms = [node.op(*terms[:width]), *terms[width:]]
                fgraph.replace(node.outputs[0], terms[0], reason="too many operands")
        for node in fgraph.apply_nodes:
            node.op = fitted_to_numpy(node.op)


class _Linker(VMLinker):
    def reduce_storage_allocations(self, *args: Any) -> tuple[()]:
        """Let no scalars share storage: it saves a few bytes, and planning it is quadratic."""
        return ()


def _numpy_mode(rewrites: RewriteDatabaseQuery) -> Mode:
    linker = _Linker(use_cloop=False, c_thunks=False)
    return Mode(linker, rewrites.register(FORGET_STACKS, EXPAND_SHORTCUTS, (_FitToNumpy(), 1000)))


def mode_of(backend: str) -> Mode:
    """Return the mode of a back end."""
    if backend == "numba":
        # Importing Numba takes a while, so only those who need it pay.
        return importlib.import_module("brickutils.engine.numba_backend.linker").mode()
    if backend == "jax":
        return importlib.import_module("brickutils.engine.jax_backend").jax_mode()
    if backend != "numpy":
        raise ValueError(f"There is no back end {backend!r}; choose jax, numba or numpy.")
    # Without C, a fused loop runs element by element in Python, and nothing works in place.
    slower = ["fusion", "cxx_only", "BlasOpt", "inplace"]
    return _numpy_mode(RewriteDatabaseQuery(["fast_run"], exclude=slower))


def deep_graph_mode() -> Mode:
    """Return a NumPy mode with only such rewrites as take linear time."""
    return _numpy_mode(RewriteDatabaseQuery(["merge"]))


def compiler_for(mode: Any) -> AbstractContextManager[Any]:
    """Return the context to compile in. Even a mode without C would build C helpers."""
    without_c = getattr(getattr(mode, "linker", None), "c_thunks", None) is False
    return pytensor.config.change_flags(cxx="") if without_c else nullcontext()
