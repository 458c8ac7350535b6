"""Walking and copying graphs, with lists in Theano's order where PyTensor has generators."""

from collections.abc import Iterable, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import basic
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.replace import clone_replace

from brickutils._util.collections import pack, pairs
from brickutils.engine import function
from brickutils.engine._record import KEPT, Field
from brickutils.engine._traversal import nodes_of, room_to_recurse
from brickutils.engine._types import TensorLike, Updates
from brickutils.engine._variables import is_graph_input
from brickutils.graph._surgery.replacing import Surgery

Blockers = Iterable[Variable] | None
_TEST_VALUE: Field[object] = Field("test_value", None, surgery=KEPT, cloning=KEPT)


def ancestors(variable_list: Iterable[Variable], blockers: Blockers = None) -> list[Variable]:
    """Return the variables and all that they are computed from, depth first from the last."""
    stack, blocked = list(variable_list), set(blockers or ())
    found: dict[Variable, None] = {}
    while stack:
        if (variable := stack.pop()) not in found:
            found[variable] = None
            if variable.owner and variable not in blocked:
                stack += reversed(variable.owner.inputs)
    return list(found)


def inputs(variable_list: Iterable[Variable], blockers: Blockers = None) -> list[Variable]:
    """Return the ancestors that are not computed: inputs, shared variables and constants."""
    return [x for x in ancestors(variable_list, blockers) if x.owner is None]


def variables(i: Iterable[Variable], o: Iterable[Variable]) -> list[Variable]:
    """Return the variables between the inputs ``i`` and the outputs ``o``."""
    return ancestors(o, i)


def io_toposort(inputs: Iterable[Variable], outputs: Iterable[Variable]) -> list[Apply]:
    """Return the nodes between ``inputs`` and ``outputs``, each after those that it needs."""
    return nodes_of(outputs, set(inputs))


def ops(i: Iterable[Variable], o: Iterable[Variable]) -> set[Apply]:
    """Return the nodes between the inputs ``i`` and the outputs ``o``."""
    return set(io_toposort(i, o))


def equal_computations(
    xs: Sequence[Variable],
    ys: Sequence[Variable],
    in_xs: Sequence[Variable] | None = None,
    in_ys: Sequence[Variable] | None = None,
) -> bool:
    """Say whether each pair is computed in the same way, taking ``in_xs`` for ``in_ys``."""
    if isinstance(xs, Variable) or isinstance(ys, Variable):
        raise TypeError("equal_computations takes two lists of variables, even of one each.")
    with room_to_recurse(xs):
        return basic.equal_computations(list(xs), list(ys), list(in_xs or ()), list(in_ys or ()))


def is_same_graph(var1: Variable, var2: Variable, givens: Updates | None = None) -> bool:
    """Say whether both compute the same in the same way, once ``givens`` are replaced."""
    first, second = clone([var1, var2], givens)
    return equal_computations([first], [second])


def clone(
    output: Variable | Sequence[Variable],
    replace: Updates | None = None,
    strict: bool = True,
    share_inputs: bool = True,
    copy_inputs: bool | None = None,
) -> Variable | Sequence[Variable]:
    """Copy the graph of one output or of a list, making all replacements at once."""
    if not isinstance(replace, dict | list | tuple | None):
        raise ValueError(f"replace must be a dict or a list of pairs, not {replace!r}.")
    outputs = pack(output)
    if not (share_inputs if copy_inputs is None else copy_inputs):
        outputs = clone_replace(outputs, pairs(replace), copy_inputs_over=False)
    elif not replace:
        outputs = clone_replace(outputs)
    else:
        wanted = {old: _replacement(old, new, strict) for old, new in pairs(replace)}
        # By way of stand-ins, so that no replacement is applied to another.
        between = {old: _stand_in(new) for old, new in wanted.items()}
        outputs = Surgery(outputs, between).outputs
        outputs = Surgery(outputs, {between[old]: new for old, new in wanted.items()}).outputs
    return outputs if isinstance(output, list | tuple) else outputs[0]


def _stand_in(variable: Variable) -> Variable:
    # The update that a loop makes moves only to a variable that is shared.
    return variable.clone() if isinstance(variable, SharedVariable) else variable.type()


def _replacement(old: Variable, new: TensorLike, strict: bool) -> Variable:
    if not isinstance(new, Variable):
        return old.type.filter_variable(new)
    tensors = isinstance(old.type, pt.TensorType) and isinstance(new.type, pt.TensorType)
    if strict and tensors and (old.dtype, old.ndim) != (new.dtype, new.ndim):
        raise TypeError(
            f"{old} is a {old.type}, and cannot be replaced by a {new.type}. "
            "Cast the replacement, or pass strict=False."
        )
    return new


def get_test_value(v: TensorLike) -> np.ndarray:
    """Compute the value of ``v`` from the ``tag.test_value`` of its inputs."""
    v = pt.as_tensor_variable(v)
    if isinstance(v, Constant):
        return v.data
    free = list(filter(is_graph_input, inputs([v])))
    if lacking := [x for x in free if not _TEST_VALUE.is_on(x)]:
        raise AttributeError(f"Set tag.test_value on {lacking} first.")
    values = map(_TEST_VALUE.of, free)
    return function(free, v, no_default_updates=True, backend="numpy")(*values)
