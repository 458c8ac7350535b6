"""Bricks that are applied one after another."""

from collections import abc
from operator import setitem
from typing import Any

from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup, pack
from brickutils.bricks._core.applications import BoundApplication, application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import Feedforward, Initializable
from brickutils.bricks._core.keeping import blank_copy
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._dense.linear import Linear
from brickutils.engine._types import TensorLike
from brickutils.graph._paths import path_of

Step = Brick | BoundApplication


def _of_child(index: int, name: str) -> property:
    return property(
        lambda self: getattr(self.children[index], name),
        lambda self, size: setattr(self.children[index], name, size),
    )


def _of_dims(i: int) -> property:
    return property(lambda self: self.dims[i], lambda self, size: setitem(self.dims, i, size))


class Sequence(Brick):
    """Applies bricks one after another, each to the outputs of the one before.

    It sets no sizes, and hands down no initialization schemes: give each brick its own.

    Args:
        application_methods: The steps in order. Each is a brick, which stands for its ``apply``, or
            another application, such as ``softmax.log_probabilities``.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    def __init__(self, application_methods: abc.Iterable[Step], **kwargs: Any) -> None:
        self.application_methods = [_application_of(step) for step in application_methods]
        children = dedup(method.brick for method in self.application_methods)
        super().__init__(children=[*children, *kwargs.pop("children", ())], **kwargs)

    @application
    def apply(self, *args: TensorLike) -> Variable | abc.Sequence[Variable]:
        """Take the inputs of the first step, and return the outputs of the last."""
        outputs = args
        for method in self.application_methods:
            outputs = method(*pack(outputs))
        return outputs

    @apply.property("inputs")
    def apply_inputs(self) -> list[str]:
        return self.application_methods[0].inputs

    @apply.property("outputs")
    def apply_outputs(self) -> list[str]:
        return self.application_methods[-1].outputs


class FeedforwardSequence(Sequence, Feedforward):
    """A `Sequence` with the input size of its first brick and the output size of its last."""

    input_dim = _of_child(0, "input_dim")
    output_dim = _of_child(-1, "output_dim")


class MLP(FeedforwardSequence, Initializable):
    """Linear layers, ``linear_0`` and on, each followed by its activation.

    ``apply`` maps (..., dims[0]) to (..., dims[-1]).

    Args:
        activations: For each layer, a brick such as ``Tanh()``, an application, or ``None`` to
            leave its output as it is.
        dims: The size of the input, and then of each layer's output: one more than there are
            activations.
        prototype: The brick that each layer is a copy of. ``None`` means a `Linear`.
        **kwargs: The options of `Initializable`. ``weights_init``, ``biases_init`` and ``use_bias``
            go to every layer.

    >>> from brickutils.bricks import Tanh
    >>> [child.name for child in MLP([Tanh(), None], [784, 100, 10]).children]
    ['linear_0', 'tanh', 'linear_1']
    """

    input_dim = _of_dims(0)
    output_dim = _of_dims(-1)

    @lazy(allocation=["dims"])
    def __init__(
        self,
        activations: abc.Sequence[Step | None],
        dims: abc.Sequence[int],
        prototype: Brick | None = None,
        **kwargs: Any,
    ) -> None:
        self.activations: abc.Sequence[Any] = activations
        self.prototype = Linear() if prototype is None else prototype
        self.linear_transformations: list[Any] = []
        for i in range(len(activations)):
            self.linear_transformations.append(layer := blank_copy(self.prototype))
            layer.name = f"{type(layer).__name__.lower()}_{i}"
        layers = zip(self.linear_transformations, activations, strict=True)
        super().__init__([step for layer in layers for step in layer if step is not None], **kwargs)
        self.dims: list[Any] = list(dims) if dims else [None] * (len(activations) + 1)

    def _push_allocation_config(self) -> None:
        layers = self.linear_transformations
        if len(self.dims) != len(layers) + 1 or None in self.dims:
            raise ValueError(
                f"{path_of(self)} has {len(layers)} activations, so it needs {len(layers) + 1} "
                f"dims: the input's, and each layer's. Got {self.dims}."
            )
        for layer, input_dim, output_dim in zip(layers, self.dims, self.dims[1:], strict=False):
            layer.input_dim, layer.output_dim = input_dim, output_dim
        self._push_use_bias(layers)


def _application_of(step: Step) -> BoundApplication:
    method = step if isinstance(step, BoundApplication) else getattr(step, "apply", None)
    if not isinstance(method, BoundApplication):
        raise TypeError(f"Expected a brick, such as Tanh(), or its application; got {step!r}.")
    return method
