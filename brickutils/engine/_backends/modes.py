"""The PyTensor mode of each back end."""

import copy
import functools
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from pytensor.tensor.special import Softmax

from brickutils.engine._commits import commit, stores
from brickutils.engine._locking import settings_lock
from brickutils.engine._ops.shortcuts import EXPAND_SHORTCUTS, Shortcut
from brickutils.engine._passes.fidelity import UNSOUND, SayOutright, Unseal
from brickutils.engine._passes.laziness import KeepInBranches
from brickutils.engine._passes.stability import Stabilize
from brickutils.engine._record import STACKS

# The environment variable that numbers the ranks of one machine, so that each takes its own device.
LOCAL_RANK = "BRICKUTILS_LOCAL_RANK"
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

    def __call__(self, *arrays: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.function(*(np.asarray(x, self.dtype) for x in arrays))


def inlined(node: Apply) -> list[Variable]:
    """Return the graph that a `Shortcut` or an ``OpFromGraph``, such as ``Softmax``, stands for."""
    if isinstance(node.op, Shortcut):
        return node.op.definition(node.inputs)
    # PyTensor 3.0 keeps the frozen graph beside a mutable one.
    inner = getattr(node.op, "_frozen_fgraph", node.op.fgraph)
    return inner.bind(dict(zip(inner.inputs, node.inputs, strict=True)))


class Inline(GraphRewriter):
    """Opens each ``OpFromGraph``, but for those that a back end ``keeps``."""

    def __init__(self, keeps: Callable[[Apply], Any] | None = None) -> None:
        super().__init__()
        self.keeps = keeps

    def apply(self, fgraph: FunctionGraph) -> None:
        def is_closed(node: Apply) -> bool:
            return isinstance(node.op, OpFromGraph) and not (self.keeps and self.keeps(node))

        while nodes := list(filter(is_closed, fgraph.toposort())):
            for node in nodes:
                fgraph.replace_all(zip(node.outputs, inlined(node), strict=True), reason="inlined")


def fitted_to_numpy(node: Apply) -> Op:
    """Return the Op, or a copy that needs neither a compiler nor a Python loop over entries."""
    op = node.op
    if isinstance(op, Scan) and op.mode is None:
        op = copy.copy(op)
        op.mode = mode_of("numpy")
    elif isinstance(op, Elemwise) and (kind := type(op.scalar_op)) in _WHOLE_ARRAY_FORMS:
        op = copy.copy(op)
        dtype = None if kind in (ps.Cast, ps.Second) else node.outputs[0].dtype
        op.ufunc = _WholeArrays(_WHOLE_ARRAY_FORMS[kind], dtype)
    return op


class _ForgetStacks(GraphRewriter):
    """Rewrites join the recorded stacks of what they merge, which can double them at each step.

    Failures are explained from the graph as it was written, which keeps its own.
    """

    def apply(self, fgraph: FunctionGraph) -> None:
        for variable in fgraph.variables:
            STACKS.set(variable, [])


def rewrites(include: list[str], exclude: list[str]) -> RewriteDatabaseQuery:
    """Return those of PyTensor's rewrites, held to the graph as written and made stable."""
    return RewriteDatabaseQuery(include, exclude=[*exclude, *UNSOUND]).register(
        (_ForgetStacks(), -10),
        # After what is moved out of loops, and before the first algebra.
        (KeepInBranches(), 0.06),
        (Stabilize(), 0.07),
        (SayOutright(), 0.08),
        # Again for what was inlined since, until nested sums have been flattened.
        (SayOutright(), 47.5),
        (Unseal(), 48.5),
    )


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
    def reduce_storage_allocations(self, *args: Any) -> tuple[()]:
        """Let no scalars share storage: it saves a few bytes, and planning it is quadratic."""
        return ()

    def make_vm(self, *args: Any, **kwargs: Any) -> Any:
        vm = super().make_vm(*args, **kwargs)
        # PyTensor's own stores one update after another, and can be interrupted between them.
        vm.perform_updates = functools.partial(
            _update, vm.output_storage, vm.inp_storage_and_out_idx
        )
        return vm


def _update(results: list[list[Any]], targets: list[tuple[list[Any], int]]) -> list[Any]:
    outputs = [cell[0] for cell in results]
    commit(stores(targets, outputs))
    return outputs


def _numpy_mode(query: RewriteDatabaseQuery) -> Mode:
    linker = _Linker(use_cloop=False, c_thunks=False)
    return Mode(linker, query.register(EXPAND_SHORTCUTS, (_FitToNumpy(), 1000)))


def mode_of(backend: str) -> Mode:
    """Return the mode of a back end."""
    if backend == "numba":
        # Importing Numba takes a while, so only those who need it pay.
        return importlib.import_module("brickutils.engine._backends.numba.linker").mode()
    if backend == "jax":
        return importlib.import_module("brickutils.engine._backends.jax").jax_mode()
    if backend != "numpy":
        raise ValueError(f"There is no back end {backend!r}; choose jax, numba or numpy.")
    # Without C, a fused loop runs element by element in Python, and nothing works in place.
    slower = ["fusion", "cxx_only", "BlasOpt", "inplace"]
    return _numpy_mode(rewrites(["fast_run"], slower))


def deep_graph_mode() -> Mode:
    """Return a NumPy mode with only such rewrites as take linear time."""
    # The last name is for PyTensor after 3.0, which would leave the step of a loop as it is.
    query = rewrites(["merge", "scan_inner_graph"], [])
    return _numpy_mode(query.register((Inline(_is_softmax), -0.4)))


def _is_softmax(node: Apply) -> bool:
    return isinstance(node.op, Softmax)


@contextmanager
def compiler_for(mode: Any) -> Iterator[None]:
    """The context to compile in. Even a mode without C would build C helpers."""
    without_c = getattr(getattr(mode, "linker", None), "c_thunks", None) is False
    flags = {"cxx": ""} if without_c else {}
    with settings_lock, pytensor.config.change_flags(**flags), np.errstate(all="ignore"):
        yield
