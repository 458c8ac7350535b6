"""Attention: from states and an attended sequence to glimpses of it."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.attributes import alias
from brickutils.bricks._activations import Tanh
from brickutils.bricks._composition import sequences
from brickutils.bricks._composition.parallel import Parallel
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.guards import TIME_MAJOR
from brickutils.bricks._core.interfaces import Feedforward, Initializable
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._dense.linear import Linear
from brickutils.engine._dtypes import as_dtype, float_dtype
from brickutils.engine._types import Size


class AbstractAttention(Brick):
    """The base of attentions that look at a sequence for each step of a recurrent brick.

    What an attention finds there is called its glimpses.

    Args:
        state_names: The states of the recurrent brick that decide where to look, such as
            ``["states"]``.
        state_dims: The size of each of those states. An `AttentionRecurrent` fills it in.
        attended_dim: The number of features of the sequence that is looked at.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    @lazy(allocation=["state_names", "state_dims", "attended_dim"])
    def __init__(
        self,
        state_names: Sequence[str],
        state_dims: Sequence[int],
        attended_dim: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.state_names = state_names
        self.state_dims = state_dims
        self.attended_dim = attended_dim

    @application(inputs=["attended"], outputs=["preprocessed_attended"])
    def preprocess(self, attended: Variable) -> Variable:
        """Return what can be computed from ``attended`` once, before all steps."""
        return attended

    @application
    @abstractmethod
    def take_glimpses(
        self,
        attended: Variable,
        preprocessed_attended: Variable | None = None,
        attended_mask: Variable | None = None,
        **kwargs: Variable,
    ) -> Variable | Sequence[Variable]:
        """Return the glimpses, given the states, and any earlier glimpses it needs, by name."""

    @abstractmethod
    def initial_glimpses(
        self, batch_size: Size, attended: Variable
    ) -> Variable | Sequence[Variable]:
        """Return what stands for the glimpses before the first step."""

    def get_dim(self, name: str) -> int:
        if name in ("attended", "preprocessed_attended"):
            return self.attended_dim
        return 0 if name == "attended_mask" else super().get_dim(name)


class GenericSequenceAttention(AbstractAttention):
    """Attention over the time axis of a sequence."""

    @application
    def compute_weights(self, energies: Variable, attended_mask: Variable | None) -> Variable:
        """Return the softmax of ``energies`` over unmasked time steps; zeros if all are masked."""
        if attended_mask is None:
            return pt.special.softmax(energies, axis=0)
        mask = as_dtype(attended_mask, energies.dtype)
        # The lowest float, and not minus infinity, which would give NaN where all is masked.
        lowest = as_dtype(np.finfo(energies.dtype).min, energies.dtype)
        return mask * pt.special.softmax(pt.switch(mask > 0, energies, lowest), axis=0)

    @application
    def compute_weighted_averages(self, weights: Variable, attended: Variable) -> Variable:
        """Return the sum over time of ``attended``, weighted by ``weights`` (time, batch)."""
        return (weights[..., None] * attended).sum(axis=0)


class SequenceContentAttention(GenericSequenceAttention, Initializable):
    """Additive attention: each time step's energy comes from its content and the states.

    The softmax of the energies gives the weights. The glimpses are ``weighted_averages``, which is
    (batch, attended_dim), and ``weights``, which is (batch, time).

    Args:
        match_dim: The size to which the states and the sequence are mapped, to be added.
        state_transformer: The brick of which a copy maps each state. ``None`` means a `Linear`
            without a bias.
        attended_transformer: The brick that maps the sequence. ``None`` means a `Linear`.
        energy_computer: The brick that makes one number of each sum. ``None`` means a
            `ShallowEnergyComputer`.
        **kwargs: ``state_names`` and ``attended_dim``, as for `AbstractAttention`, and the options
            of `Initializable`.
    """

    _has_biases_below = True

    @lazy(allocation=["match_dim"])
    def __init__(
        self,
        match_dim: int,
        state_transformer: Brick | None = None,
        attended_transformer: Brick | None = None,
        energy_computer: Brick | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.match_dim = match_dim
        self.state_transformer = state_transformer or Linear(use_bias=False)
        self.state_transformers = Parallel(
            self.state_names, prototype=self.state_transformer, name="state_trans"
        )
        self.attended_transformer: Any = attended_transformer or Linear(name="preprocess")
        self.energy_computer: Any = energy_computer or ShallowEnergyComputer(name="energy_comp")
        own = [self.state_transformers, self.attended_transformer, self.energy_computer]
        self.children = [*own, *self.children]

    def _push_allocation_config(self) -> None:
        self.state_transformers.input_names = self.state_names
        self.state_transformers.input_dims = self.state_dims
        self.state_transformers.output_dims = [self.match_dim] * len(self.state_names)
        self.attended_transformer.input_dim = self.attended_dim
        self.attended_transformer.output_dim = self.match_dim
        self.energy_computer.input_dim, self.energy_computer.output_dim = self.match_dim, 1

    @application
    def compute_energies(
        self,
        attended: Variable,
        preprocessed_attended: Variable | None,
        states: Mapping[str, Variable],
    ) -> Variable:
        """Return the energies, of the shape (time, batch)."""
        if preprocessed_attended is None:
            preprocessed_attended = self.preprocess(attended)
        queries = self.state_transformers.apply(as_list=True, **states)
        return self.energy_computer.apply(sum(queries, preprocessed_attended))[..., 0]

    @application(outputs=["weighted_averages", "weights"])
    def take_glimpses(
        self,
        attended: Variable,
        preprocessed_attended: Variable | None = None,
        attended_mask: Variable | None = None,
        **states: Variable,
    ) -> tuple[Variable, Variable]:
        if attended_mask is not None:
            named = {"attended": attended, "attended_mask": attended_mask}
            _, attended_mask = self._aligned(named, 2, TIME_MAJOR)
        energies = self.compute_energies(attended, preprocessed_attended, states)
        weights = self.compute_weights(energies, attended_mask)
        return self.compute_weighted_averages(weights, attended), weights.T

    @take_glimpses.property("inputs")
    def take_glimpses_inputs(self) -> list[str]:
        return ["attended", "preprocessed_attended", "attended_mask", *self.state_names]

    @application(outputs=["weighted_averages", "weights"])
    def initial_glimpses(self, batch_size: Size, attended: Variable) -> list[Variable]:
        sizes = self.attended_dim, attended.shape[0]
        return [pt.zeros((batch_size, size), float_dtype(attended)) for size in sizes]

    @application(inputs=["attended"], outputs=["preprocessed_attended"])
    def preprocess(self, attended: Variable) -> Variable:
        return self.attended_transformer.apply(attended)

    def get_dim(self, name: str) -> int:
        if name == "weighted_averages":
            return self.attended_dim
        return 0 if name == "weights" else super().get_dim(name)


class ShallowEnergyComputer(sequences.Sequence, Initializable, Feedforward):
    """``tanh``, and then a `Linear`: what gives `SequenceContentAttention` its energies.

    Args:
        use_bias: Whether the `Linear` has a bias. One would cancel in the softmax that follows.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    input_dim = alias("linear.input_dim")
    output_dim = alias("linear.output_dim")

    @lazy()
    def __init__(self, use_bias: bool = False, **kwargs: Any) -> None:
        self.linear = Linear(use_bias=use_bias)
        super().__init__([Tanh(), self.linear], **kwargs)
