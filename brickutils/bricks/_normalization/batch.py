"""Batch normalization."""

from collections import abc
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.attributes import alias
from brickutils.bricks._composition.sequences import MLP, Sequence, Step
from brickutils.bricks._core.applications import ApplicationCall, application, copy_and_tag
from brickutils.bricks._core.base import own_parameters_in
from brickutils.bricks._core.interfaces import Feedforward, RNGMixin
from brickutils.bricks._core.layouts import PyTorchModule
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.conv._spatial import Dims, Sizes
from brickutils.bricks.initialization import Constant, NdarrayInitialization
from brickutils.engine._dtypes import as_dtype, float_dtype, floatx
from brickutils.engine._loops.loop import is_in_foreign_loop
from brickutils.engine._ops.layers.standardizing import mark_standardized
from brickutils.engine._variables import shared_floatx
from brickutils.graph import roles
from brickutils.graph._annotations import add_annotation
from brickutils.graph._bn import BY_POPULATION, IS_SOURCE, Normalizer
from brickutils.graph._paths import path_of

_EPSILON, _PYTORCH_EPSILON = 1e-4, 1e-5


class BatchNormalization(RNGMixin, Feedforward, Normalizer):
    """Standardizes each feature over the batch, and then scales and shifts it.

        output = scale · (input_ - mean) / stdev + shift

    In inference mode, the default, ``mean`` and ``stdev`` are the stored ``population_mean`` and
    ``population_stdev``. In training mode they are the batch's mean and
    ``√(biased variance + epsilon)``. `graph.for_training` switches a graph to that mode, as `fit`
    does; see also `batch_normalization` and `apply_batch_normalization`.

    Args:
        input_dim: The size of one example, or its shape as a tuple.
        broadcastable: A flag for each axis of an example: whether the entries along it share their
            statistics, scale and shift. With ``None``, each entry has its own.
        conserve_memory: Has no effect. It is accepted for scripts that were written for Blocks.
        epsilon: Added to the batch's variance, so that a constant feature is not divided by zero.
            By default it is 1e-4.
        scale_init: The scheme for the scale. ``None`` means ones.
        shift_init: The scheme for the shift. ``None`` means zeros.
        mean_only: Subtract the mean and add the shift, but neither divide nor scale.
        learn_scale: If false, the scale is no parameter, and stays 1.
        learn_shift: If false, the shift is no parameter, and stays 0.
        seed: Seeds the draws of the two schemes. With ``None``, it comes from
            ``config.default_seed``.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    output_dim = alias("input_dim")
    _training_depth = 0
    _was_given_epsilon = True

    @lazy(allocation=["input_dim"])
    def __init__(
        self,
        input_dim: int | Dims,
        broadcastable: abc.Sequence[bool] | None = None,
        conserve_memory: bool = True,
        epsilon: float = _EPSILON,
        scale_init: NdarrayInitialization | None = None,
        shift_init: NdarrayInitialization | None = None,
        mean_only: bool = False,
        learn_scale: bool = True,
        learn_shift: bool = True,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.input_dim: Any = input_dim
        self.broadcastable = broadcastable
        self.conserve_memory = conserve_memory
        self.epsilon = epsilon
        self._was_given_epsilon = epsilon is not _EPSILON
        self.scale_init = Constant(1) if scale_init is None else scale_init
        self.shift_init = Constant(0) if shift_init is None else shift_init
        self.mean_only = mean_only
        self.learn_scale = learn_scale
        self.learn_shift = learn_shift
        self.seed = seed

    def __enter__(self) -> Self:
        self._training_depth += 1
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._training_depth -= 1

    @property
    def normalization_axes(self) -> tuple[int, ...]:
        """The axes of a batch that the statistics are taken over."""
        return (0, *(axis for axis, shared in enumerate(self._shared_axes(), 1) if shared))

    @property
    def num_channels(self) -> int | None:
        """The size of an example's first axis."""
        return self._example_shape[0]

    @num_channels.setter
    def num_channels(self, value: int) -> None:
        self.input_dim = (value, *(self.image_size or (None, None)))

    num_output_channels = alias("num_channels")

    @property
    def image_size(self) -> Dims:
        """The sizes of an example's other axes."""
        return self._example_shape[1:]

    @image_size.setter
    def image_size(self, value: Sizes) -> None:
        self.input_dim = (self.num_channels, *value)

    @property
    def population_statistics(self) -> list[Variable]:
        """The mean, and the standard deviation unless ``mean_only``. Empty until allocated."""
        if not self.allocated:
            return []
        return [self.population_mean, *([] if self.mean_only else [self.population_stdev])]

    @property
    def _example_shape(self) -> tuple[Any, ...]:
        return tuple(self.input_dim) if np.ndim(self.input_dim) else (self.input_dim or None,)

    def _shared_axes(self) -> tuple[bool, ...]:
        if self.broadcastable is None:
            return (False,) * len(self._example_shape)
        return tuple(self.broadcastable)

    def _statistics_shape(self) -> tuple[int, ...]:
        shared, sizes = self._shared_axes(), self._example_shape
        if len(shared) != len(sizes):
            raise ValueError(
                f"{path_of(self)} has input_dim={self.input_dim} and broadcastable={shared}. "
                "Give one flag for each axis of an example."
            )
        shape = tuple(1 if flag else size for flag, size in zip(shared, sizes, strict=True))
        if not all(isinstance(size, int | np.integer) and size > 0 for size in shape):
            raise ValueError(
                f"{path_of(self)} has input_dim={self.input_dim}. Give a whole number for each "
                "axis that is not broadcastable."
            )
        return shape

    def _allocate(self) -> None:
        shape = self._statistics_shape()

        def held(name: str, value: float, role: roles.VariableRole) -> Variable:
            variable = shared_floatx(np.full(shape, value), name, broadcastable=self._shared_axes())
            roles.add_role(variable, role)
            add_annotation(variable, self)
            return variable

        self.shift = as_dtype(0, floatx())
        self.scale = self.population_stdev = as_dtype(1, floatx())
        if self.learn_shift:
            self.shift = held("batch_norm_shift", np.nan, roles.BATCH_NORM_SHIFT_PARAMETER)
            self.parameters.append(self.shift)
        if self.learn_scale and not self.mean_only:
            self.scale = held("batch_norm_scale", np.nan, roles.BATCH_NORM_SCALE_PARAMETER)
            self.parameters.append(self.scale)
        self.population_mean = held("population_mean", 0, roles.BATCH_NORM_POPULATION_MEAN)
        if not self.mean_only:
            self.population_stdev = held("population_stdev", 1, roles.BATCH_NORM_POPULATION_STDEV)

    def _initialize(self) -> None:
        for parameter in self.parameters:
            scheme = self.shift_init if parameter is self.shift else self.scale_init
            for own in own_parameters_in(parameter, self):
                scheme.initialize(own, self.rng)

    def from_pytorch(self, module: PyTorchModule) -> None:
        """Take the parameters and the running statistics of ``nn.BatchNorm1d`` and its kin.

        PyTorch's files lack the epsilon, which is a part of ``population_stdev``. This brick's is
        used if one was given, and otherwise PyTorch's default, 1e-5.
        """
        is_chosen = self._was_given_epsilon or self.epsilon != _EPSILON
        epsilon = self.epsilon if is_chosen else _PYTORCH_EPSILON

        def padded(value: np.ndarray) -> np.ndarray:
            return value[(..., *[None] * (self.population_mean.ndim - 1))]

        module.ignore("num_batches_tracked")
        module.fill(self.population_mean, "running_mean", convert=padded)
        if self.learn_shift:
            module.fill(self.shift, "bias", convert=padded)
        if self.learn_scale and not self.mean_only:
            module.fill(self.scale, "weight", convert=padded)
        if not self.mean_only:
            stdev = self.population_stdev
            module.fill(stdev, "running_var", convert=lambda x: padded(np.sqrt(x + epsilon)))

    @application(inputs=["input_"], outputs=["output"])
    def apply(
        self, input_: Variable, application_call: ApplicationCall, mask: Variable | None = None
    ) -> Variable:
        """Normalize an input, whose shape stays.

        Args:
            input_: (batch, *input_dim). Further axes in front, such as time, count as the batch
                too.
            mask: Has the axes in front of ``input_dim``. Where it is 0, as for padding, the input
                does not count in the batch's statistics.
        """
        if input_.ndim <= len(self._example_shape):
            raise ValueError(
                f"{path_of(self)} has input_dim={self.input_dim}, and got an input of rank "
                f"{input_.ndim}. Give it a batch, with the examples along the first axis."
            )
        source = pt.cast(input_, float_dtype(input_)).copy()
        IS_SOURCE.set(source, True)
        if mask is not None:
            application_call.metadata["mask"] = self._kept(mask, source)
        if is_in_foreign_loop():
            self.fixed_modes |= {self._training_depth > 0}
        standardized = self.standardize(source, application_call, self._training_depth > 0)
        return standardized * self.scale + self.shift

    def standardize(self, source: Variable, call: ApplicationCall, training: bool) -> Variable:
        """Return ``(source - mean) / stdev``, by the batch's statistics or by the stored ones.

        The graph tools call this to switch the mode of ``call``, an earlier application. In the
        result, the first operand of each operation leads back to ``source``.
        """

        def tagged(value: Variable, role: roles.VariableRole, name: str) -> Variable:
            return copy_and_tag(value, self, call, role, "apply", name)

        def statistic(value: Variable, role: roles.VariableRole, name: str) -> Variable:
            value = tagged(value, role, name)
            if training:
                roles.add_role(value, roles.BATCH_NORM_MINIBATCH_ESTIMATE)
            return value

        kept = call.metadata.get("mask")
        mean = self._batch_mean(source, kept) if training else self.population_mean
        result = source - statistic(mean, roles.BATCH_NORM_OFFSET, "offset")
        if not self.mean_only:
            stdev = self.population_stdev
            if training:
                variance = self._batch_mean(pt.sqr(result), kept)
                stdev = pt.sqrt(variance + as_dtype(self.epsilon, variance.dtype))
            result = result / statistic(stdev, roles.BATCH_NORM_DIVISOR, "divisor")
            if training and kept is None:
                mark_standardized(source, self._axes(source), self.epsilon, [result, mean, stdev])
        result = tagged(result, roles.BATCH_NORM_GRAPH_VARIABLE, "standardized")
        BY_POPULATION.set(result, not training)
        return result

    def _kept(self, mask: Variable, source: Variable) -> Variable:
        """Return for each entry of ``source`` whether it counts."""
        leading = source.ndim - len(self._example_shape)
        if mask.ndim != leading:
            raise ValueError(
                f"{path_of(self)}: the mask needs the {leading} axes that the input has in front "
                f"of input_dim; it has {mask.ndim}."
            )
        advice = "Give the mask the input's leading axes, in their order."
        _, mask = self._aligned({"input_": source, "mask": mask}, leading, advice)
        return pt.broadcast_to(pt.shape_padright(mask, source.ndim - leading), source.shape)

    def _axes(self, x: Variable) -> list[int]:
        leading = x.ndim - len(self._example_shape)
        return [*range(leading), *(leading + axis - 1 for axis in self.normalization_axes[1:])]

    def _batch_mean(self, x: Variable, kept: Variable | None) -> Variable:
        leading, axes = range(x.ndim - len(self._example_shape)), self._axes(x)
        if kept is None:
            return x.mean(axes, keepdims=True).squeeze(tuple(leading))
        kept = as_dtype(kept, x.dtype)
        mean = (x * kept).sum(axes, keepdims=True) / kept.sum(axes, keepdims=True)
        return mean.squeeze(tuple(leading))

    def get_dim(self, name: str) -> int | Dims:
        return self.input_dim if name in ("input", "input_", "output") else super().get_dim(name)


class SpatialBatchNormalization(BatchNormalization):
    """Batch normalization with one mean and one deviation for each channel of an image.

    ``input_dim`` is ``(channels, rows, columns)``, or the like for any other number of axes.
    Only the channels must be known. A `ConvolutionalSequence` fills it in.
    """

    def _shared_axes(self) -> tuple[bool, ...]:
        if not self.image_size:
            raise ValueError(
                f"{path_of(self)} needs an input_dim such as (channels, rows, columns); got "
                f"{self.input_dim}. For vectors, use BatchNormalization."
            )
        return (False, *(True for _ in self.image_size))

    def _allocate(self) -> None:
        self.broadcastable = self._shared_axes()
        super()._allocate()


class BatchNormalizedMLP(MLP):
    """An `MLP` with a `BatchNormalization` before each activation, and by default no biases.

    Args:
        activations: For each layer, a brick, an application or ``None``. Every layer is normalized,
            the last one too.
        dims: The size of the input, and then of each layer's output.
        *args: The ``prototype`` of `MLP`, by position.
        conserve_memory: Has no effect. It is accepted for scripts that were written for Blocks.
        mean_only: The normalizations subtract the mean and shift, but neither divide nor scale.
        learn_scale: If false, their scales stay 1.
        learn_shift: If false, their shifts stay 0.
        **kwargs: The options of `MLP`, such as ``weights_init`` and ``name``.

    >>> from brickutils.bricks import Tanh
    >>> [child.name for child in BatchNormalizedMLP([Tanh()], [4, 2]).children]
    ['linear_0', 'batch_norm_activation_0']
    """

    @lazy(allocation=["dims"])
    def __init__(
        self,
        activations: abc.Sequence[Step | None],
        dims: abc.Sequence[int],
        *args: Any,
        conserve_memory: bool = True,
        mean_only: bool = False,
        learn_scale: bool = True,
        learn_shift: bool = True,
        **kwargs: Any,
    ) -> None:
        self.conserve_memory = conserve_memory
        self.mean_only = mean_only
        self.learn_scale = learn_scale
        self.learn_shift = learn_shift
        normalized = [
            Sequence(
                [BatchNormalization(), *([] if activation is None else [activation])],
                name=f"batch_norm_activation_{i}",
            )
            for i, activation in enumerate(activations)
        ]
        super().__init__(normalized, dims, *args, **{"use_bias": False, **kwargs})

    def _push_allocation_config(self) -> None:
        super()._push_allocation_config()
        for activation, dim in zip(self.activations, self.dims[1:], strict=True):
            normalization = activation.children[0]
            normalization.input_dim = dim
            for option in ("conserve_memory", "mean_only", "learn_scale", "learn_shift"):
                setattr(normalization, option, getattr(self, option))
