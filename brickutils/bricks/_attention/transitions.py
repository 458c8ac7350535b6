"""A recurrent transition joined to an attention, or to none."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup, dict_subset, pack
from brickutils.bricks._attention.content import AbstractAttention
from brickutils.bricks._composition.parallel import Distribute
from brickutils.bricks._core.applications import BoundApplication, application
from brickutils.bricks._core.interfaces import Initializable
from brickutils.bricks._core.laziness import NoneAllocation
from brickutils.bricks.recurrent import BaseRecurrent, recurrent
from brickutils.engine._types import Size


class AbstractAttentionRecurrent(BaseRecurrent):
    """The base of recurrent bricks that a sequence generator can drive.

    A step has two halves, `take_glimpses` and `compute_states`, and the generator emits an output
    between them.
    """

    @application
    @abstractmethod
    def apply(self, **kwargs: Any) -> Variable | Sequence[Variable]:
        """Return the states and the glimpses at all steps."""

    @application
    @abstractmethod
    def take_glimpses(self, **kwargs: Variable | None) -> Variable | Sequence[Variable]:
        """Return the new glimpses, given the previous states and glimpses, and the contexts."""

    @application
    @abstractmethod
    def compute_states(self, **kwargs: Variable | None) -> Variable | Sequence[Variable]:
        """Return the new states, given the inputs, the previous states and the new glimpses."""


class AttentionRecurrent(AbstractAttentionRecurrent, Initializable):
    """A recurrent brick that looks at a sequence before each step, and adds that to its inputs.

    Args:
        transition: The recurrent brick, such as a `GatedRecurrent`.
        attention: What takes the glimpses of the sequence, such as a `SequenceContentAttention`.
        distribute: What adds a glimpse to the inputs. ``None`` maps the first glimpse linearly to
            each sequence of ``transition`` but the mask.
        add_contexts: If true, ``apply`` takes the attended sequence and its mask as two new
            arguments. If false, they are contexts of ``transition`` already.
        attended_name: The keyword of the attended sequence. ``None`` means ``"attended"``, or
            without ``add_contexts``, the first context of ``transition``.
        attended_mask_name: The keyword of its mask. ``None`` means ``"attended_mask"``, or without
            ``add_contexts``, the second context.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    _has_biases_below = True

    def __init__(
        self,
        transition: BaseRecurrent,
        attention: AbstractAttention,
        distribute: Distribute | None = None,
        add_contexts: bool = True,
        attended_name: str | None = None,
        attended_mask_name: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._sequence_names = list(transition.apply.sequences)
        self._state_names = list(transition.apply.states)
        self._context_names = list(transition.apply.contexts)
        self._glimpse_names = list(attention.take_glimpses.outputs)
        if not add_contexts and len(self._context_names) < 2:
            raise ValueError(
                f"With add_contexts=False, {transition.name} needs the attended sequence and its "
                f"mask as its first two contexts; it has {self._context_names}."
            )
        defaults = ["attended", "attended_mask"] if add_contexts else self._context_names
        self.attended_name = attended_name or defaults[0]
        self.attended_mask_name = attended_mask_name or defaults[1]
        self.preprocessed_attended_name = f"preprocessed_{self.attended_name}"
        if add_contexts:
            self._context_names += [self.attended_name, self.attended_mask_name]
        if distribute is None:
            targets = [name for name in self._sequence_names if "mask" not in name]
            distribute = Distribute(targets, self._glimpse_names[0])
        self.transition, self.attention, self.distribute = transition, attention, distribute
        self.add_contexts = add_contexts
        children = [transition, attention, distribute, *kwargs.pop("children", ())]
        super().__init__(children=children, **kwargs)
        self.previous_glimpses_needed = [
            name for name in self._glimpse_names if name in attention.take_glimpses.inputs
        ]

    def _push_allocation_config(self) -> None:
        self.attention.state_dims = self.transition.get_dims(self.attention.state_names)
        self.attention.attended_dim = self.get_dim(self.attended_name)
        if self.attention.attended_dim is NoneAllocation:
            # If the transition does not know it either, allocating says what is missing.
            with suppress(ValueError):
                known = self.transition.get_dim(self.attended_name)
                self.attention.attended_dim = known or NoneAllocation
        self.distribute.source_dim = self.attention.get_dim(self.distribute.source_name)
        self.distribute.target_dims = self.transition.get_dims(self.distribute.target_names)

    @application
    def take_glimpses(self, **kwargs: Variable | None) -> Variable | Sequence[Variable]:
        return self.attention.take_glimpses(
            kwargs[self.attended_name],
            kwargs.get(self.preprocessed_attended_name),
            kwargs.get(self.attended_mask_name),
            **dict_subset(kwargs, [*self.attention.state_names, *self.previous_glimpses_needed]),
        )

    @take_glimpses.property("outputs")
    def take_glimpses_outputs(self) -> list[str]:
        return self._glimpse_names

    @application
    def compute_states(self, **kwargs: Variable | None) -> list[Variable]:
        shared = self.distribute.apply(
            as_dict=True, **dict_subset(kwargs, self.distribute.apply.inputs)
        )
        step = self.transition.apply
        own = dict_subset(kwargs, [*step.sequences, *step.states, *step.contexts], must_have=False)
        outputs = step(iterate=False, as_dict=True, **{**own, **shared})
        return [outputs[name] for name in self._state_names]

    @compute_states.property("outputs")
    def compute_states_outputs(self) -> list[str]:
        return self._state_names

    @recurrent
    def do_apply(self, **kwargs: Variable | None) -> list[Variable]:
        """Like `apply`, given the preprocessed sequence too."""
        step = self.do_apply
        self._only(kwargs, dedup([*step.sequences, "mask", *step.states, *step.contexts]))
        glimpses = self.take_glimpses(as_dict=True, **kwargs)
        return [*self.compute_states(as_list=True, **{**kwargs, **glimpses}), *glimpses.values()]

    @do_apply.property("sequences")
    def do_apply_sequences(self) -> list[str]:
        return self._sequence_names

    @do_apply.property("contexts")
    def do_apply_contexts(self) -> list[str]:
        return [*self._context_names, self.preprocessed_attended_name]

    @do_apply.property("states")
    def do_apply_states(self) -> list[str]:
        return [*self._state_names, *self._glimpse_names]

    @do_apply.property("outputs")
    def do_apply_outputs(self) -> list[str]:
        return [*self._state_names, *self._glimpse_names]

    @application
    def apply(self, **kwargs: Any) -> list[Variable]:
        preprocessed = self.attention.preprocess(kwargs[self.attended_name])
        return self.do_apply(**{self.preprocessed_attended_name: preprocessed, **kwargs})

    @apply.delegate
    def apply_delegate(self) -> BoundApplication:
        return self.do_apply

    @apply.property("contexts")
    def apply_contexts(self) -> list[str]:
        return self._context_names

    @application
    def initial_states(self, batch_size: Size, **kwargs: Any) -> list[Variable]:
        # These two need not be applications, so they are not asked for lists.
        return [
            *pack(self.transition.initial_states(batch_size, **kwargs)),
            *pack(self.attention.initial_glimpses(batch_size, kwargs[self.attended_name])),
        ]

    @initial_states.property("outputs")
    def initial_states_outputs(self) -> list[str]:
        return self.do_apply.states

    def get_dim(self, name: str) -> int:
        of_attention = {glimpse: glimpse for glimpse in self._glimpse_names}
        of_attention[self.preprocessed_attended_name] = "preprocessed_attended"
        if self.add_contexts:
            of_attention[self.attended_name] = "attended"
            of_attention[self.attended_mask_name] = "attended_mask"
        if name in of_attention:
            return self.attention.get_dim(of_attention[name])
        return self.transition.get_dim(name)


class FakeAttentionRecurrent(AbstractAttentionRecurrent, Initializable):
    """Gives a plain recurrent brick the methods of one that attends. It has no glimpses.

    Args:
        transition: The recurrent brick that does all the work.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    def __init__(self, transition: BaseRecurrent, **kwargs: Any) -> None:
        super().__init__(children=[transition, *kwargs.pop("children", ())], **kwargs)
        self.transition = transition
        self.state_names = transition.apply.states
        self.context_names = transition.apply.contexts
        self.glimpse_names: list[str] = []

    @application
    def apply(self, *args: Variable, **kwargs: Any) -> Variable | Sequence[Variable]:
        return self.transition.apply(*args, **kwargs)

    @apply.delegate
    def apply_delegate(self) -> BoundApplication:
        return self.transition.apply

    @application
    def compute_states(self, *args: Variable, **kwargs: Variable | None) -> list[Variable]:
        outputs = self.transition.apply(*args, iterate=False, as_dict=True, **kwargs)
        return [outputs[name] for name in self.state_names]

    @compute_states.property("outputs")
    def compute_states_outputs(self) -> list[str]:
        return self.state_names

    @application(outputs=[])
    def take_glimpses(self, *args: Variable, **kwargs: Variable | None) -> list[Variable]:
        return []

    @application
    def initial_states(
        self, batch_size: Size, *args: Variable, **kwargs: Any
    ) -> Variable | Sequence[Variable]:
        return self.transition.initial_states(batch_size, *args, **kwargs)

    @initial_states.property("outputs")
    def initial_states_outputs(self) -> list[str]:
        return self.state_names

    def get_dim(self, name: str) -> int:
        return self.transition.get_dim(name)
