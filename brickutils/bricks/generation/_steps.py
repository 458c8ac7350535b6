"""One step of a generator, read from the graph of its samples, so that surgery counts."""

from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.bricks._core.applications import ApplicationCall
from brickutils.engine._loops.loop import PER_SEQUENCE, Loop, loop_of
from brickutils.engine._ops.routes import scalar_op_of
from brickutils.engine._traversal import clone_with, variables_of
from brickutils.engine._variables import is_generator, is_graph_input
from brickutils.graph._annotations import SHORT_NAME, get_application_call
from brickutils.graph._paths import path_of
from brickutils.graph._surgery.replacing import REPLACES_OUTPUT_OF
from brickutils.graph.roles import INPUT, OUTPUT, has_roles


class GeneratorStep:
    """The step of the loop that gave ``samples``, the ``outputs`` of a call of ``generate``.

    Attributes:
        contexts, initial: By name, what all steps are given, and the states before the first.
        current: By name, the stand-ins of the contexts and the states in one step.
        probabilities: Those of the next output.
        chosen: The stand-in of that output.
        following: The next states.
    """

    def __init__(self, samples: Variable) -> None:
        call: Any = get_application_call(samples)
        self._generator, declared, loop = call.brick, call.application, _loop_behind(samples)
        if loop is None:
            raise self._refusal("the samples are not those of its loop")
        if any(map(PER_SEQUENCE.of, loop.generators)):
            raise self._refusal("it cannot keep one dropout mask for a whole sequence")
        outputs = dict(zip(declared.outputs, loop.outputs, strict=False))
        infos = zip(declared.outputs, loop.outputs_info, strict=False)
        initial = {name: info["initial"] for name, info in infos if info}
        self.initial = {name: initial[name] for name in declared.states}
        self.contexts = _contexts(loop, call)
        self.current = {
            name: pt.tensor(name, dtype=x.dtype, shape=(None,) * x.ndim)
            for name, x in {**self.contexts, **self.initial}.items()
        }
        stand_ins = {x: self.current[name] for name, x in self.contexts.items()}
        stand_ins.update(zip(loop.placeholders, map(self.current.get, initial), strict=True))
        drawn, probabilities = self._draw(outputs["outputs"])
        self.chosen = drawn.type()
        self.probabilities, *self.following = clone_with(
            [probabilities, *(outputs[name] for name in self.initial)],
            {**stand_ins, drawn: self.chosen},
        )

    def _draw(self, emitted: Variable) -> tuple[Variable, Variable]:
        """Return the draw that ``emitted`` is a copy of, and the probabilities behind it."""
        emitter, copies = self._generator.readout.emitter, [emitted]
        while isinstance(scalar_op_of(copies[-1]), ps.Identity | ps.Cast):
            copies.append(copies[-1].owner.inputs[0])
        variables = variables_of([emitted])
        if any(_source(x) is emitter.emit and x not in copies for x in variables):
            raise self._refusal("what its emitter draws is changed before it is fed back")
        if not (found := [x for x in variables if _source(x) is getattr(emitter, "probs", False)]):
            raise self._refusal("its outputs are not drawn from its emitter's application probs")
        p = found[-1]
        # A draw weighs the classes by their shares, whatever surgery has left of their sum.
        is_replaced = REPLACES_OUTPUT_OF.is_on(p)
        return copies[-1], p / p.sum(axis=-1, keepdims=True) if is_replaced else p

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"BeamSearch cannot search with {path_of(self._generator)}: {reason}. Give it the "
            "outputs of generate() with no such change; the weights and readouts may be replaced."
        )


def _source(variable: Variable) -> object:
    """Return the application whose output ``variable`` is, or has replaced."""
    call = REPLACES_OUTPUT_OF.of(variable)
    if call is None and has_roles(variable, [OUTPUT]):
        call = get_application_call(variable)
    return call.application if call else None


def _loop_behind(samples: Variable) -> Loop | None:
    # With return_initial_states, the loop gives the last of the parts that are joined.
    while not loop_of(samples) and (
        isinstance(scalar_op_of(samples), ps.Identity)
        or (samples.owner and isinstance(samples.owner.op, pt.basic.Join))
    ):
        samples = samples.owner.inputs[-1]
    return loop_of(samples)


def _contexts(loop: Loop, call: ApplicationCall) -> dict[str, Variable]:
    """Return the declared contexts, then what else is fed or drawn once for all steps."""
    invariants = loop.invariants()
    given = {
        SHORT_NAME.of(x): x
        for x in variables_of(invariants)
        if get_application_call(x) is call and has_roles(x, [INPUT])
    }
    contexts = {name: given[name] for name in call.application.contexts if name in given}
    known = set(contexts.values())
    for x in invariants:
        sources = [y for y in variables_of([x], known) if y not in known and y.owner is None]
        varies = any(is_graph_input(y) or is_generator(y) for y in sources)
        if varies and isinstance(x.type, pt.TensorType):
            contexts[f"context_{len(contexts)}"] = x
    return contexts
