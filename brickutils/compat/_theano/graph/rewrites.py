"""A script's own rewrites. Those of its own Ops act, as such an Op may be only a marker."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import FromFunctionNodeRewriter, NodeRewriter, node_rewriter

from brickutils.engine._ops.shortcuts import Replaceable
from brickutils.engine._traversal import nodes_of
from brickutils.engine._types import Variables

Rewrite: TypeAlias = Callable[[Apply], object]


class _LocalOptimizer(FromFunctionNodeRewriter):
    def __init__(self, rewrite: Rewrite, tracks: Sequence[Op | type[Op]] | None) -> None:
        def of_graph_and_node(fgraph: FunctionGraph, node: Apply) -> object:
            return rewrite(node)

        super().__init__(of_graph_and_node, tracks or None)
        self.rewrite, self.__name__ = rewrite, rewrite.__name__


def local_optimizer(
    tracks: Sequence[Op | type[Op]] | None, inplace: bool = False
) -> Callable[[Rewrite], NodeRewriter]:
    """Make a rewrite of a function of one node."""
    return lambda rewrite: _LocalOptimizer(rewrite, tracks)


def OpRemove(op: Op) -> NodeRewriter:
    """Return a rewrite that replaces the outputs of ``op`` by its inputs."""
    return node_rewriter([op])(lambda fgraph, node: list(node.inputs))


def register(lopt: object, *tags: str, **options: object) -> object:
    """Have a rewrite act on the script's own Ops that it tracks. A tag first gives a decorator."""
    if isinstance(lopt, str):
        return register
    if isinstance(lopt, _LocalOptimizer):
        for tracked in lopt.tracks() or ():
            kind = tracked if isinstance(tracked, type) else type(tracked)
            if issubclass(kind, Replaceable):
                _add(kind, lopt.rewrite, None if tracked is kind else tracked)
    return lopt


def _add(kind: type[Replaceable], rewrite: Rewrite, only: object) -> None:
    earlier = kind.replacement

    # As a method, its code is part of the key of a cached program.
    def replacement(self: Replaceable, node: Apply) -> Variables | None:
        is_tracked = only is None or self == only
        return earlier(self, node) or (_result(rewrite, node) if is_tracked else None)

    kind.replacement = replacement  # type: ignore[method-assign]


def _result(rewrite: Rewrite, node: Apply) -> Variables | None:
    try:
        results = rewrite(node)
    except Exception:
        # Theano went on too. The rewrite may ask for `clients`, which no variable has here.
        return None
    if not isinstance(results, list | tuple) or len(results) != len(node.outputs):
        return None
    for new, old in zip(results, node.outputs, strict=True):
        if not isinstance(new, Variable) or _form(new) != _form(old):
            return None
    # One that only tunes the Op, as to work in place, would never come to an end.
    if any(isinstance(x.op, Replaceable) for x in nodes_of(results, set(node.inputs))):
        return None
    return list(results)


def _form(x: Variable) -> tuple[object, object]:
    return getattr(x.type, "dtype", x.type), getattr(x.type, "ndim", None)
