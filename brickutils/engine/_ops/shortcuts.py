"""Ops that are only a faster way to compute some graph."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import pytensor
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.type import Type

from brickutils._util.locking import settings_lock
from brickutils.engine._types import Array, Storage


class Shortcut(Op):
    """An Op that a back end without a form for it replaces by its definition."""

    def definition(self, inputs: Sequence[Variable]) -> list[Variable]:
        """Return the outputs, as computed by ordinary Ops."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: list[Array], outputs: list[Storage]) -> None:
        """Run the definition, where no pass has put that in its place."""
        with settings_lock, pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
            results = _compiled(self, *(x.type for x in node.inputs))(*inputs)
        for output, result in zip(outputs, results, strict=True):
            output[0] = result


@functools.lru_cache(maxsize=32)
def _compiled(op: Shortcut, *types: Type) -> Callable[..., list[Array]]:
    inputs = [kind() for kind in types]
    compiled = pytensor.function(inputs, op.definition(inputs), on_unused_input="ignore")
    return np.errstate(all="ignore")(compiled)
