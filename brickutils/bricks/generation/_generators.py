"""The brick that generates a sequence, or says what a given one costs."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.collections import dict_subset
from brickutils.bricks._attention.content import AbstractAttention
from brickutils.bricks._attention.transitions import (
    AbstractAttentionRecurrent,
    AttentionRecurrent,
    FakeAttentionRecurrent,
)
from brickutils.bricks._composition.parallel import Fork
from brickutils.bricks._core.applications import ApplicationCall, BoundApplication, application
from brickutils.bricks._core.guards import TIME_MAJOR
from brickutils.bricks._core.interfaces import Initializable
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.generation._readouts import AbstractReadout
from brickutils.bricks.recurrent import BaseRecurrent, recurrent
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._ops.entropies import weighted
from brickutils.engine._types import Size
from brickutils.graph.roles import COST, add_role


class BaseSequenceGenerator(Initializable):
    """Generates outputs one by one, and says what given ones cost.

    A step has three parts. The attention, if any, takes glimpses from the previous states. The
    readout emits an output, from those states, the new glimpses and the previous output. Then the
    new output goes through ``fork`` to ``transition``, which advances the states.

    Args:
        readout: What emits outputs, gives their costs, and turns them into feedback; see `Readout`.
        transition: An `AttentionRecurrent`, or a `FakeAttentionRecurrent` for a model without
            attention.
        fork: What maps the feedback of an output to each input of ``transition``.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    _has_biases_below = True

    @lazy()
    def __init__(
        self,
        readout: AbstractReadout,
        transition: AbstractAttentionRecurrent,
        fork: Fork,
        **kwargs: Any,
    ) -> None:
        children = [readout, fork, transition, *kwargs.pop("children", ())]
        super().__init__(children=children, **kwargs)
        self.readout, self.transition, self.fork = readout, transition, fork

    @property
    def _state_names(self) -> list[str]:
        return list(self.transition.compute_states.outputs)

    @property
    def _context_names(self) -> list[str]:
        return list(self.transition.apply.contexts)

    @property
    def _glimpse_names(self) -> list[str]:
        return list(self.transition.take_glimpses.outputs)

    def _push_allocation_config(self) -> None:
        # The sizes of the glimpses may come from the transition.
        self.transition.push_allocation_config()
        self.readout.source_dims = self.get_dims(self.readout.source_names)
        self.readout.push_allocation_config()
        (feedback,) = self.readout.feedback.outputs
        self.fork.input_dim = self.readout.get_dim(feedback)
        self.fork.output_dims = self.transition.get_dims(self.fork.apply.outputs)

    @application
    def cost(
        self,
        application_call: ApplicationCall,
        outputs: Variable,
        mask: Variable | None = None,
        **kwargs: Variable | None,
    ) -> Variable:
        """Return the cost of given sequences: summed over time, and averaged over the batch.

        Args:
            outputs: The true sequences: (time, batch) for classes, or (time, batch, features).
            mask: (time, batch), and 0 at the padding, which costs nothing.
            **kwargs: The contexts, such as ``attended`` and ``attended_mask``, and any states to
                start from.
        """
        costs = self.cost_matrix(outputs, mask=mask, **kwargs)
        cost = costs.sum(axis=0).mean()
        add_role(cost, COST)
        mean = costs.mean() if mask is None else costs.sum() / as_dtype(mask.sum(), costs.dtype)
        application_call.add_auxiliary_variable(mean, [COST], "per_sequence_element")
        return cost

    @application
    def cost_matrix(
        self,
        application_call: ApplicationCall,
        outputs: Variable,
        mask: Variable | None = None,
        **kwargs: Variable | None,
    ) -> Variable:
        """Return the cost of each step of given sequences, as (time, batch).

        Args:
            outputs: The true sequences: (time, batch) for classes, or (time, batch, features).
            mask: (time, batch), and 0 at the padding, which costs nothing.
            **kwargs: The contexts, such as ``attended`` and ``attended_mask``, and any states to
                start from.
        """
        known = [*self._state_names, *self._glimpse_names, *self._context_names]
        kwargs = self._only(kwargs, known)
        if mask is not None:
            outputs, mask = self._aligned({"outputs": outputs, "mask": mask}, 2, TIME_MAJOR)
        feedback = self.readout.feedback(outputs)
        inputs = self.fork.apply(feedback, as_dict=True)
        masks = {} if mask is None else {"mask": mask}
        results = self.transition.apply(
            return_initial_states=True, as_dict=True, **masks, **inputs, **kwargs
        )
        # An output is read from the states before it, and from the glimpses that those took.
        seen = {name: results[name][:-1] for name in self._state_names}
        seen.update({name: results[name][1:] for name in self._glimpse_names})
        first = self.readout.feedback(self.readout.initial_outputs(outputs.shape[1]))
        contexts = dict_subset(kwargs, self._context_names, must_have=False)
        previous = pt.concatenate([first[None], feedback[:-1]])
        readouts = self.readout.readout(feedback=previous, **seen, **contexts)
        costs = self.readout.cost(readouts, outputs)
        for name, variable in seen.items():
            application_call.add_auxiliary_variable(variable.copy(), name=name)
            application_call.add_auxiliary_variable(results[name][-1], name=f"{name}_final_value")
        return costs if mask is None else weighted(as_dtype(mask, costs.dtype), costs)

    @recurrent(sequences=[])
    def generate(self, outputs: Variable, **kwargs: Variable | None) -> list[Variable]:
        """Draw sequences, as in ``generate(n_steps=20, batch_size=4)``.

        It returns the states, ``outputs``, the glimpses and ``costs``, each (time, batch, ...).
        Contexts, such as ``attended``, are given by name.
        """
        self._only(kwargs, [*self.generate.states, *self.generate.contexts])
        states = dict_subset(kwargs, self._state_names)
        contexts = dict_subset(kwargs, self._context_names, must_have=False)
        earlier = dict_subset(kwargs, self._glimpse_names)
        glimpses = self.transition.take_glimpses(as_dict=True, **states, **earlier, **contexts)
        feedback = self.readout.feedback(outputs)
        readouts = self.readout.readout(feedback=feedback, **states, **glimpses, **contexts)
        emitted = self.readout.emit(readouts)
        inputs = self.fork.apply(self.readout.feedback(emitted), as_dict=True)
        advanced = self.transition.compute_states(
            as_list=True, **inputs, **states, **glimpses, **contexts
        )
        return [*advanced, emitted, *glimpses.values(), self.readout.cost(readouts, emitted)]

    @generate.property("states")
    def generate_states(self) -> list[str]:
        return [*self._state_names, "outputs", *self._glimpse_names]

    @generate.property("outputs")
    def generate_outputs(self) -> list[str]:
        return [*self._state_names, "outputs", *self._glimpse_names, "costs"]

    @generate.delegate
    def generate_delegate(self) -> BoundApplication:
        return self.transition.apply

    @application
    def initial_states(self, batch_size: Size, *args: object, **kwargs: object) -> list[Variable]:
        """Return the states, the output and the glimpses that generation starts from."""
        states = self.transition.initial_states(batch_size, *args, as_dict=True, **kwargs)
        states["outputs"] = self.readout.initial_outputs(batch_size)
        return [states[name] for name in self.generate.states]

    @initial_states.property("outputs")
    def initial_states_outputs(self) -> list[str]:
        return self.generate.states

    def get_dim(self, name: str) -> int:
        if name in (*self._state_names, *self._context_names, *self._glimpse_names):
            return self.transition.get_dim(name)
        return self.readout.get_dim(name)


class SequenceGenerator(BaseSequenceGenerator):
    """A recurrent model that reads its own last output, such as a language model or a decoder.

    ``cost`` scores given outputs, which are (time, batch), for training. ``generate`` draws new
    ones.

    Args:
        readout: What emits outputs, gives their costs, and turns them into feedback; see `Readout`.
        transition: Any recurrent brick, such as a `GatedRecurrent`.
        attention: What looks at a second sequence before each step, such as a
            `SequenceContentAttention`. With ``None`` there is no such sequence.
        add_contexts: With an attention, take that sequence as ``attended``, and its mask as
            ``attended_mask``. If false, they are the first two contexts of ``transition``.
        **kwargs: The options of `Initializable`, and a ``fork`` in place of the linear one of
            `BaseSequenceGenerator`.
    """

    _attending_class: type[AttentionRecurrent] = AttentionRecurrent

    def __init__(
        self,
        readout: AbstractReadout,
        transition: BaseRecurrent,
        attention: AbstractAttention | None = None,
        add_contexts: bool = True,
        **kwargs: Any,
    ) -> None:
        inputs = [name for name in transition.apply.sequences if "mask" not in name]
        kwargs.setdefault("fork", Fork(inputs))
        attending: AbstractAttentionRecurrent
        if attention is None:
            attending = FakeAttentionRecurrent(transition, name="with_fake_attention")
        else:
            attending = self._attending_class(
                transition, attention, add_contexts=add_contexts, name="att_trans"
            )
        super().__init__(readout, attending, **kwargs)
