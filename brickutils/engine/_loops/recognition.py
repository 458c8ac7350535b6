"""Telling from its graph whether a loop runs a classic cell.

The graph decides, not the brick. So whatever changes the step, be it a subclass, an activation
or surgery, leaves the general loop; and surgery on the inputs or the weights keeps the fast one.
"""

from collections.abc import Iterator, Sequence

import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.subtensor import Subtensor

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._loops.loop import Loop
from brickutils.engine._ops.recurrence.cells import ACTIVATIONS, LAYOUTS, Cell
from brickutils.engine._ops.recurrence.ops import Recurrence
from brickutils.engine._traversal import behind_copies, nodes_of


def fused_results(loop: Loop) -> list[Variable] | None:
    """Return the results of ``loop`` as those of a `Recurrence`, if it is one."""
    if not _is_plain(loop):
        return None
    sequences = [entry["input"] for entry in loop.sequences]
    initial = [info["initial"] for info in loop.outputs_info if info]
    dtype, masks = initial[0].dtype, [x for x in sequences if x.ndim == 2]
    if dtype not in ("float32", "float64") or any(any(x.broadcastable[1:]) for x in sequences):
        return None
    if any(x.dtype != dtype or x.broadcastable != (False, False) for x in initial):
        return None
    slices = dict(zip(loop.placeholders, sequences, strict=False))
    for cell in _candidates(loop, len(sequences) - len(masks), bool(masks)):
        inputs = [pt.matrix(dtype=dtype) for _ in cell.layout.inputs]
        inputs += [pt.vector(dtype=x.dtype) for x in masks[:1]]
        states = [pt.matrix(dtype=dtype) for _ in initial]
        weights = [pt.tensor(dtype=dtype, shape=(None,) * len(x)) for x in cell.layout.weights]
        bound = dict(zip(states, loop.placeholders[len(sequences) :], strict=True))
        if (
            _matches(cell.step(*inputs, *states, *weights), loop.outputs, bound, set(weights))
            and all(bound[x] in slices for x in inputs)
            and len({bound[x] for x in inputs}) == len(sequences)
            and loop.dependents().isdisjoint(bound[x] for x in weights)
        ):
            ordered = [as_dtype(slices[bound[x]], dtype) for x in inputs]
            ordered = [x[::-1] for x in ordered] if loop.options.get("go_backwards") else ordered
            results = Recurrence(cell)(*ordered, *initial, *(bound[x] for x in weights))
            return [states.copy() for states in results[:-1]]
    return None


def _is_plain(loop: Loop) -> bool:
    """Say whether the loop feeds each output back, over whole sequences, and does no more."""
    return bool(
        loop.outputs
        and loop.n_steps is None
        and loop.condition is None
        and not loop.updates
        and loop.options.get("truncate_gradient", -1) == -1
        and all(x["taps"] == [0] and x["input"].ndim in (2, 3) for x in loop.sequences)
        and all(x and x["taps"] == [-1] for x in loop.outputs_info)
        and all(x and type(x["initial"].type) is pt.TensorType for x in loop.outputs_info)
    )


def _candidates(loop: Loop, inputs: int, masked: bool) -> Iterator[Cell]:
    for kind, layout in LAYOUTS.items():
        if (len(layout.inputs), layout.states) != (inputs, len(loop.outputs)):
            continue
        if kind == "simple":
            yield from (Cell(kind, masked, activation) for activation in ACTIVATIONS)
            continue
        # The first gate ends where the size of the state does.
        cuts = [x for x in nodes_of(loop.outputs, loop.invariants()) if isinstance(x.op, Subtensor)]
        bounds = [int(x.data) for cut in cuts for x in cut.inputs[1:] if isinstance(x, Constant)]
        if dim := min((bound for bound in bounds if bound > 0), default=0):
            yield Cell(kind, masked, dim=dim)


def _matches(
    patterns: Sequence[Variable],
    variables: Sequence[Variable],
    bound: dict[Variable, Variable],
    weights: set[Variable],
) -> bool:
    """Say whether the graphs are alike but for copies, and note what stands for each pattern."""
    stack = list(zip(patterns, variables, strict=True))
    while stack:
        pattern, variable = stack.pop()
        if pattern in weights and pattern not in bound:
            # With its copies, since gradients may be asked for those.
            bound[pattern] = variable
            unsized = variable.type.clone(shape=(None,) * variable.ndim)
            if unsized != pattern.type or any(variable.broadcastable):
                return False
            continue
        variable = behind_copies(variable)
        if isinstance(pattern, Constant):
            if not pattern.equals(variable):
                return False
        elif (wanted := pattern.owner) is None:
            if bound.setdefault(pattern, variable) is not variable:
                return False
            if variable.dtype != pattern.dtype or variable.ndim != pattern.ndim:
                return False
        elif not (node := variable.owner) or (node.op, node.nin) != (wanted.op, wanted.nin):
            return False
        elif bound.get(pattern) is not variable:
            bound[pattern] = variable
            stack += zip(wanted.inputs, node.inputs, strict=True)
    return True
