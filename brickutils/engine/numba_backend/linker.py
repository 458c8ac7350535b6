"""The mode of the Numba back end: its rewrites, and the program that it makes of a graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.basic import JITLinker
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise

from brickutils.engine.backends import inlined
from brickutils.engine.numba_backend.forms import Form, fast_form, performed
from brickutils.engine.numba_backend.scalars import Formula
from brickutils.engine.numba_backend.scans import looped
from brickutils.engine.numba_backend.source import defined


class ProgramLinker(JITLinker):
    """Links a graph as one Python function, with a line for each node."""

    # Tells `compiler_for` that nothing here needs C.
    c_thunks = False

    def fgraph_convert(self, fgraph: FunctionGraph, order: list[Apply], **kwargs: Any) -> Any:
        return _program(fgraph, order)

    def jit_compile(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        return fn

    def create_jitable_thunk(
        self, compute_map: Any, order: Any, inputs: Any, outputs: Any, storage_map: Any
    ) -> Any:
        # PyTensor's own thunk would blame the last node for any error.
        program = _program(self.fgraph, order)

        def thunk() -> Any:
            return list(program(*[cell[0] for cell in inputs]))

        return [thunk], order[-1:], program

    def create_thunk_inputs(self, storage_map: Any) -> list[Any]:
        return [storage_map[x] for x in self.fgraph.inputs]


def _program(fgraph: FunctionGraph, order: list[Apply]) -> Callable[..., Any]:
    namespace: dict[str, Any] = {"np": np}
    names = {x: f"v{i}" for i, x in enumerate(fgraph.inputs)}
    arguments = list(names.values())

    def name(x: Variable) -> str:
        if x not in names:
            names[x] = f"v{len(names)}"
            if isinstance(x, Constant):
                namespace[names[x]] = x.data
        return names[x]

    last_use = {x: node for node in order for x in (*node.outputs, *node.inputs) if x.owner}
    lines = []
    for i, node in enumerate(order):
        form, operands = _form(node), [name(x) for x in node.inputs]
        if isinstance(form, str):
            value = form.format(*operands)
        else:
            namespace[f"op{i}"], value = form, f"op{i}({', '.join(operands)})"
        lines.append(f"{', '.join(map(name, node.outputs))} = {value}")
        used = dict.fromkeys([*node.inputs, *node.outputs])
        if dead := [names[x] for x in used if last_use.get(x) is node and x not in fgraph.outputs]:
            lines.append(f"del {', '.join(dead)}")
    lines.append(f"return ({''.join(f'{name(x)}, ' for x in fgraph.outputs)})")
    return defined("program", arguments, lines, namespace)


def _form(node: Apply) -> Form:
    if isinstance(node.op, Scan):
        return looped(node, _step_program(node.op))
    return fast_form(node) or performed(node)


def _step_program(op: Scan) -> Callable[..., Any]:
    inputs = [x.type() for x in op.inner_inputs]
    given = dict(zip(op.inner_inputs, inputs, strict=True))
    if hasattr(op.fgraph, "bind"):
        outputs = op.fgraph.bind(given)
    else:
        outputs = clone_replace(op.inner_outputs, given)
    return pytensor.function(inputs, outputs, mode(), on_unused_input="ignore").vm.jit_fn


class _Inline(GraphRewriter):
    """Opens each ``OpFromGraph`` that has no kernel, so that its operations can be fused."""

    def apply(self, fgraph: FunctionGraph) -> None:
        def closed() -> list[Apply]:
            nodes = fgraph.toposort()
            return [x for x in nodes if isinstance(x.op, OpFromGraph) and not fast_form(x)]

        while nodes := closed():
            for node in nodes:
                fgraph.replace_all(zip(node.outputs, inlined(node), strict=True), reason="inlined")


class _Unfuse(GraphRewriter):
    """Takes apart a fused expression that no kernel can compute, so that NumPy does each part."""

    def apply(self, fgraph: FunctionGraph) -> None:
        for node in fgraph.toposort():
            fused = isinstance(getattr(node.op, "scalar_op", None), ps.Composite)
            if fused and isinstance(node.op, Elemwise) and not (f := Formula(node)).is_supported:
                values = dict(zip(f.inputs, node.inputs, strict=True))
                for part in f.nodes:
                    operands = [values.get(x, x) for x in part.inputs]
                    results = Elemwise(part.op)(*operands, return_list=True)
                    values.update(zip(part.outputs, results, strict=True))
                results = [values.get(x, x) for x in f.outputs]
                fgraph.replace_all(zip(node.outputs, results, strict=True), reason="unfused")


def mode() -> Mode:
    """Return the mode of the Numba back end."""
    # Inner graphs are rewritten when their programs are made.
    unwanted = ["cxx_only", "BlasOpt", "local_careduce_fusion", "scan_inner_graph", "ofg_inner_graph"]
    rewrites = RewriteDatabaseQuery(["fast_run"], exclude=unwanted)
    # Fusion runs at 48 and 49, and working in place starts at 49.5.
    return Mode(ProgramLinker(), rewrites.register((_Inline(), 47), (_Unfuse(), 49.2)))
