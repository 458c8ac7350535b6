"""The passes of the Numba back end: PyTensor's, with fusion and overwriting fitted to kernels."""

import warnings
from collections.abc import Callable

import pytensor
import pytensor.scalar as ps
from pytensor.compile.mode import optdb
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.destroyhandler import inplace_candidates
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.rewriting.elemwise import InplaceElemwiseOptimizer

from brickutils.engine._backends.numba.choices import SealBranches
from brickutils.engine._backends.numba.kernels.scalars import Formula
from brickutils.engine._backends.numba.program import is_single
from brickutils.engine._passes.fidelity import Unseal
from brickutils.engine._passes.inlining import Inline
from brickutils.engine._passes.pipeline import pipeline


class _Fuse(GraphRewriter):
    """Fuses elementwise operations, but for those that no kernel can compute."""

    def apply(self, fgraph: FunctionGraph) -> None:
        SealBranches().apply(fgraph)
        # Told of no compiler, PyTensor keeps to a ufunc's 32 operands, and warns. None is called.
        with pytensor.config.change_flags(cxx="g++"), warnings.catch_warnings():
            # Beyond a thousand operands it leaves an expression in parts, which is as correct.
            warnings.filterwarnings("ignore", "Loop fusion failed")
            optdb["elemwise_fusion"].query("+fusion", "-cxx_only").rewrite(fgraph)
        Unseal().apply(fgraph)
        for node in fgraph.toposort():
            fused = isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, ps.Composite)
            if fused and not (formula := Formula(node)).is_supported:
                _take_apart(fgraph, node, formula)


def _take_apart(fgraph: FunctionGraph, node: Apply, formula: Formula) -> None:
    values = dict(zip(formula.inputs, node.inputs, strict=True))
    for part in formula.nodes:
        results = Elemwise(part.op)(*(values.get(x, x) for x in part.inputs), return_list=True)
        values.update(zip(part.outputs, results, strict=True))
    results = [values.get(x, x) for x in formula.outputs]
    fgraph.replace_all(zip(node.outputs, results, strict=True), reason="unfused")


class _Overwrite(InplaceElemwiseOptimizer):
    """Also overwrites an operand whose type knows fewer sizes than the result's."""

    def filter_candidate_pairs(
        self, fgraph: FunctionGraph, node: Apply, protected: set[Variable]
    ) -> list[tuple]:
        candidates = inplace_candidates(fgraph, node.inputs, protected_inputs=protected)
        return [
            ((j, result), (node.inputs.index(x), x))
            for j, result in enumerate(node.outputs)
            for x in candidates
            if (x.dtype, x.broadcastable) == (result.dtype, result.broadcastable)
            and not is_single(x)
        ]


def passes(has_form: Callable[[Apply], bool]) -> RewriteDatabaseQuery:
    """Return the pipeline with fusion and overwriting of our own."""
    replaced = ["elemwise_fusion", "inplace_elemwise"]
    # Inner graphs are rewritten when their programs are made.
    unwanted = ["cxx_only", "BlasOpt", "scan_inner_graph", "ofg_inner_graph"]
    own = (Inline(has_form), 47), (_Fuse(), 49.05), (_Overwrite(), 50.5)
    return pipeline(["fast_run"], replaced + unwanted).register(*own)
