"""Finding the replacements that a gradient, taken before them, would not follow."""

from collections.abc import Container, Iterable, Sequence

import pytensor.scalar as ps
from pytensor.graph.basic import Variable
from pytensor.tensor.shape import Shape, SpecifyShape

from brickutils.engine._loops.loop import COMPUTES, Loop, is_backward_pass, loop_of
from brickutils.engine._ops.routes import scalar_op_of
from brickutils.engine._traversal import variables_of
from brickutils.graph._paths import path_of


def check_loop_gradients(variables: Sequence[Variable], replaced: Container[Variable]) -> None:
    """Refuse to change a step of which a gradient among ``variables`` holds a bare copy."""
    origins = {loop.origin for loop in differentiated_loops(variables)}
    loops = {loop: None for x in variables if (loop := loop_of(x)) and loop.origin in origins}
    if inside := [x for loop in loops for x in changing_in(loop) if x in replaced]:
        raise gradient_refusal(inside)


def differentiated_loops(variables: Sequence[Variable]) -> list[Loop]:
    """Return the loops whose gradients are among ``variables``, or feed one that is."""
    todo = [x for x in variables if x.owner and is_backward_pass(x.owner)]
    seen = set(todo)
    loops: dict[Loop, None] = {}
    for variable in todo:
        if loop := COMPUTES.of(variable):
            loops[loop] = None
        if variable.owner:
            todo += [x for x in variable.owner.inputs if x not in seen]
            seen.update(variable.owner.inputs)
    return list(loops)


def changing_in(loop: Loop) -> list[Variable]:
    """Return what changes from step to step, in nested loops too."""
    own = loop.dependents()
    inner_loops = set(filter(None, map(loop_of, own)))
    return [*own, *(x for inner in inner_loops for x in changing_in(inner))]


def bends(old: Variable, new: Variable) -> bool:
    """Whether ``new`` is more than ``old`` plus something, so that a gradient would change."""

    def uses_old(x: Variable) -> bool:
        shapes = {y for y in variables_of([x]) if y.owner and isinstance(y.owner.op, Shape)}
        return old in variables_of([x], shapes)

    while new is not old and uses_old(new):
        terms = [i for i, x in enumerate(new.owner.inputs) if uses_old(x)]
        kind = scalar_op_of(new)
        is_minuend = isinstance(kind, ps.Sub) and terms == [0]
        is_shift = is_minuend or isinstance(kind, ps.Add | ps.Identity | ps.Cast)
        if len(terms) > 1 or not (is_shift or isinstance(new.owner.op, SpecifyShape)):
            return True
        new = new.owner.inputs[terms[0]]
    return False


def gradient_refusal(replaced: Iterable[Variable]) -> ValueError:
    paths = ", ".join(sorted(set(map(path_of, replaced))))
    return ValueError(
        f"The graph holds a gradient that was taken through {paths}, and would not be that of the "
        "new graph. Do the surgery on the cost alone, and take the gradient after it."
    )
