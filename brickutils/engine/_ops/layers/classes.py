"""The logarithm of a softmax at the right class, which is minus the cross-entropy."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.special import LogSoftmax

from brickutils.engine._dtypes import are_reals
from brickutils.engine._ops.expressions import in_range
from brickutils.engine._ops.logarithms import Log
from brickutils.engine._ops.recipes import marked
from brickutils.engine._ops.shortcuts import Shortcut, is_only_first, or_zeros
from brickutils.engine._traversal import behind_copies
from brickutils.engine._types import Variables


def values_at(scores: Variable, classes: Variable) -> Variable:
    """Pick from the last axis of ``scores`` the entry of each of ``classes``."""
    if classes.ndim != scores.ndim - 1 or not classes.dtype.startswith(("int", "uint")):
        raise TypeError(
            f"Class indices for scores of rank {scores.ndim} must be integers of rank "
            f"{scores.ndim - 1}; got {classes.dtype} of rank {classes.ndim}. "
            "A column of labels needs .flatten()."
        )
    rows = scores if scores.ndim == 2 else scores.reshape((-1, scores.shape[-1]))
    # Indexing would broadcast a single label over the whole batch.
    labels = pt.specify_shape(pt.cast(classes.flatten(), "int64"), (rows.shape[0],))
    labels = in_range(labels, rows.shape[1], "class")
    picked = rows[pt.arange(rows.shape[0]), labels]
    _mark(picked, scores, labels)
    return picked if scores.ndim == 2 else picked.reshape(tuple(classes.shape))


def _mark(picked: Variable, logs: Variable, labels: Variable) -> None:
    """Mark ``picked``, which has an entry of each row of ``logs``, if logits lie behind those."""
    while True:
        logs = behind_copies(logs)
        if not (logs.owner and isinstance(logs.owner.op, Log) and logs.owner.op.steps):
            break
        logs = logs.owner.inputs[1]
    if logs.owner and isinstance(op := logs.owner.op, LogSoftmax) and op.axis == (logs.ndim - 1,):
        (logits,) = logs.owner.inputs
        if are_reals(logits, picked):
            marked(picked, PickedLogSoftmax(), [logits, labels])


def _rows(x: Variable) -> Variable:
    return x if x.ndim == 2 else x.reshape((-1, x.shape[-1]))


class PickedLogSoftmax(Shortcut):
    """Takes logits and a vector with a label for each row. It gives the softmax too."""

    __props__ = ()

    def make_node(self, logits: Variable, labels: Variable) -> Apply:
        picked = pt.tensor(dtype=logits.dtype, shape=labels.type.shape)
        return Apply(self, [logits, labels], [picked, logits.type()])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        logits, labels = inputs
        logs = pt.special.log_softmax(logits, axis=-1)
        return [_rows(logs)[pt.arange(labels.shape[0]), labels], pt.exp(logs)]

    def source_of_size(self, node: Apply, output: int, axis: int) -> tuple[Variable, int]:
        return node.inputs[1 - output], axis

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True], [False, False]]

    def pullback(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Variables:
        if is_only_first(cotangents):
            found = PickedLogSoftmaxGradient()(
                outputs[1], inputs[1], or_zeros(cotangents[:1], outputs[:1])[0]
            )
        else:
            found = super().pullback(inputs, outputs, cotangents)[0]
        return [found, DisconnectedType()()]


class PickedLogSoftmaxGradient(Shortcut):
    """Takes the softmax, the labels, and the gradient of what was picked."""

    __props__ = ()

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def definition(self, inputs: Sequence[Variable]) -> Variables:
        shares, labels, slope = inputs
        spread = _rows(shares) * -slope[:, None]
        return [spread[pt.arange(labels.shape[0]), labels].inc(slope).reshape(shares.shape)]

    def source_of_size(self, node: Apply, output: int, axis: int) -> tuple[Variable, int]:
        return node.inputs[0], axis
