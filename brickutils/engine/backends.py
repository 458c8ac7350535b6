"""The PyTensor mode of each back end."""

import copy
import importlib

from pytensor.compile.mode import Mode, get_mode
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.vm import VMLinker
from pytensor.scan.op import Scan
from pytensor.tensor.math import add, mul

# NumPy's limit on the operands of one ufunc, the result included.
_MAX_OPERANDS = 32


class _FitToNumpy(GraphRewriter):
    """The last rewrite of the NumPy back end, which leaves nothing that needs a compiler."""

    def apply(self, fgraph: FunctionGraph) -> None:
        for node in fgraph.toposort():
            if isinstance(node.op, Scan) and node.op.mode is None:
                node.op = copy.copy(node.op)
                node.op.mode = mode_of("numpy")
            elif node.op in (add, mul) and len(node.inputs) >= _MAX_OPERANDS:
                terms, width = list(node.inputs), _MAX_OPERANDS - 1
                while len(terms) > 1:
                    terms = [node.op(*terms[:width]), *terms[width:]]
                fgraph.replace(node.outputs[0], terms[0], reason="too many operands")


def _numpy_mode(rewrites: RewriteDatabaseQuery) -> Mode:
    linker = VMLinker(use_cloop=False, c_thunks=False)
    return Mode(linker, rewrites.register((_FitToNumpy(), 1000)))


def mode_of(backend: str) -> Mode:
    """Return the mode of a back end."""
    if backend == "numba":
        load_numba_kernels()
        return get_mode("NUMBA")
    if backend != "numpy":
        raise ValueError(f"There is no back end {backend!r}; choose numba or numpy.")
    # Without C, a fused loop runs element by element in Python, and nothing works in place.
    slower = ["fusion", "cxx_only", "BlasOpt", "inplace"]
    return _numpy_mode(RewriteDatabaseQuery(["fast_run"], exclude=slower))


def deep_graph_mode() -> Mode:
    """Return a NumPy mode with only such rewrites as take linear time."""
    return _numpy_mode(RewriteDatabaseQuery(["merge"]))


def load_numba_kernels() -> None:
    """Register the Numba forms of our Ops. It takes a second, so only those who need it pay."""
    importlib.import_module("brickutils.engine.numba_kernels")
