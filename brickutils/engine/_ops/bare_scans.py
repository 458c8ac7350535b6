"""Getting one more result from a loop that PyTensor's own ``scan`` has built."""

from collections.abc import Callable
from dataclasses import replace

from pytensor.graph.basic import Variable
from pytensor.scan.op import Scan

from brickutils.engine._versions import inner_graph


def stacked_beside(
    result: Variable, derive: Callable[[Variable], Variable | None]
) -> Variable | None:
    """Return over time what ``derive`` makes of the step's output that ``result`` stacks.

    That is ``None`` if ``derive`` gives it, or if the output is fed back.
    """
    node, op, info = result.owner, result.owner.op, result.owner.op.info
    stacks = op.outer_nitsot_outs(node.outputs)
    if result not in stacks:
        return None
    step = inner_graph(op)
    position = stacks.index(result)
    if (derived := derive(op.inner_nitsot_outs(list(step.outputs))[position])) is None:
        return None
    outputs, inputs = list(step.outputs), list(node.inputs)
    outputs.insert(len(outputs) - info.as_while - info.n_untraced_sit_sot, derived)
    inputs.insert(len(inputs) - info.n_non_seqs, op.outer_nitsot(node.inputs)[position])
    longer = Scan(
        list(step.inputs),
        outputs,
        replace(info, n_nit_sot=info.n_nit_sot + 1),
        mode=op.mode,
        truncate_gradient=op.truncate_gradient,
        name=op.name,
    )
    return longer.outer_nitsot_outs(longer.make_node(*inputs).outputs)[-1]
