"""A loop of no steps. An output that is not fed back has no row then to show its shape."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply


def without_steps(node: Apply, run: Callable[..., Any], inputs: Sequence[Any]) -> list[Any]:
    """Return the outputs of the ``Scan`` that ``run`` computes. A step on zeros shows shapes."""
    op, info = node.op, node.op.info
    results = list(run(*inputs))
    stacks = range(op.n_tap_outs, op.n_tap_outs + info.n_nit_sot)
    if all(node.outputs[i].ndim == 1 for i in stacks):
        return results
    one, over_time = np.ones_like(inputs[0]), inputs[1 : 1 + info.n_seqs + op.n_tap_outs]
    longer = [np.concatenate([x, np.zeros((1, *x.shape[1:]), x.dtype)]) for x in over_time]
    # The step may advance a generator in place.
    carried = copy.deepcopy(op.outer_untraced_sit_sot(inputs))
    try:
        trial = run(one, *longer, *carried, *[one] * len(stacks), *op.outer_non_seqs(inputs))
    except (ValueError, IndexError, AssertionError, ArithmeticError):
        # Zeros may be no valid input, and a step that is not taken must not fail.
        return results
    for i, length in zip(stacks, op.outer_nitsot(inputs), strict=True):
        results[i] = np.zeros((int(length), *trial[i].shape[1:]), trial[i].dtype)
    return results
