"""Copies of one brick, side by side."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.arguments import extract_args
from brickutils.bricks._core.applications import application
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.interfaces import Initializable
from brickutils.bricks._core.keeping import blank_copy
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks._dense.linear import Linear
from brickutils.graph._paths import path_of


class Parallel(Initializable):
    """Transforms each of several inputs with a brick of its own.

    Args:
        input_names: A name for each input. Its output has the same one.
        input_dims: The size of each input, in the order of the names.
        output_dims: The size of each output, in that order.
        prototype: The brick, such as ``Linear()``, of which each input gets a copy.
        child_prefix: The copies are named ``{child_prefix}_{input}``. ``None`` means
            ``"transform"``.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    @lazy(allocation=["input_names", "input_dims", "output_dims"])
    def __init__(
        self,
        input_names: Sequence[str],
        input_dims: Sequence[int],
        output_dims: Sequence[int],
        prototype: Brick,
        child_prefix: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.prototype = prototype
        self.child_prefix = child_prefix or "transform"
        self.input_dims = input_dims
        self.output_dims = output_dims
        self._transforms: list[Brick] = []
        self.input_names = input_names

    @property
    def input_names(self) -> Sequence[str]:
        """The names of the inputs. Setting new ones makes new children."""
        return self._input_names

    @input_names.setter
    def input_names(self, names: Sequence[str]) -> None:
        """The names for which there is a child each. Setting new ones makes new children."""
        self._input_names = names
        # A subclass may set the names before it calls the constructor.
        if "_transforms" not in vars(self):
            return
        wanted = [f"{self.child_prefix}_{name}" for name in names or ()]
        if wanted != [child.name for child in self._transforms]:
            others = [child for child in self.children if child not in self._transforms]
            self._transforms = [blank_copy(self.prototype) for _ in wanted]
            for child, name in zip(self._transforms, wanted, strict=True):
                child.name = name
            self.children = [*self._transforms, *others]

    def _push_allocation_config(self) -> None:
        count = len(self._transforms)
        # Not the copies themselves, since a script may have put other bricks in their places.
        transforms = self.children[:count]
        if any(len(dims or ()) != count for dims in (self.input_dims, self.output_dims)):
            raise ValueError(
                f"{path_of(self)} needs a size in and out for each of {self.input_names}; "
                f"got {self.input_dims} and {self.output_dims}."
            )
        for i, child in enumerate(transforms):
            child.input_dim, child.output_dim = self.input_dims[i], self.output_dims[i]
        self._push_use_bias(transforms)

    @application
    def apply(self, *args: Variable, **kwargs: Variable) -> list[Variable]:
        """Transform each input, given in the order of `input_names` or by name."""
        inputs = extract_args(self.input_names, *args, **kwargs).values()
        return [child.apply(x) for child, x in zip(self.children, inputs, strict=False)]

    @apply.property("inputs")
    def apply_inputs(self) -> Sequence[str]:
        return self.input_names

    @apply.property("outputs")
    def apply_outputs(self) -> Sequence[str]:
        return self.input_names


class Fork(Parallel):
    """Makes several outputs of one input, such as the ``inputs`` and ``gate_inputs`` of a GRU.

    Args:
        output_names: A name for each output.
        input_dim: The size of the input's last axis.
        prototype: The brick of which each output gets a copy. ``None`` means a `Linear`.
        **kwargs: ``output_dims``, the size of each output, and the other options of `Parallel`.

    >>> fork = Fork(["inputs", "gate_inputs"], 8, output_dims=[16, 32])
    >>> [child.name for child in fork.children]
    ['fork_inputs', 'fork_gate_inputs']
    """

    output_names = Parallel.input_names

    @lazy(allocation=["input_dim"])
    def __init__(
        self,
        output_names: Sequence[str],
        input_dim: int,
        prototype: Brick | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("child_prefix", "fork")
        super().__init__(output_names, None, prototype=prototype or Linear(), **kwargs)
        self.input_dim = input_dim

    def _push_allocation_config(self) -> None:
        self.input_dims = [self.input_dim] * len(self.output_names)
        super()._push_allocation_config()

    @application(inputs=["input_"])
    def apply(self, input_: Variable) -> list[Variable]:
        """Map (..., input_dim) to an output for each name, of its size in ``output_dims``."""
        return super().apply(*[input_] * len(self.output_names), as_list=True)

    @apply.property("outputs")
    def apply_outputs(self) -> Sequence[str]:
        return self.output_names


class Distribute(Fork):
    """Adds a transformation of one source to each of several targets.

    Args:
        target_names: The keywords by which ``apply`` takes the targets.
        source_name: The keyword by which it takes the source.
        target_dims: The size of each target, in the order of the names.
        source_dim: The size of the source's last axis.
        prototype: The brick of which each target gets a copy. ``None`` means a `Linear` without a
            bias.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    target_names = Parallel.input_names

    @lazy(allocation=["source_name", "target_dims", "source_dim"])
    def __init__(
        self,
        target_names: Sequence[str],
        source_name: str,
        target_dims: Sequence[int],
        source_dim: int,
        prototype: Brick | None = None,
        **kwargs: Any,
    ) -> None:
        prototype = prototype or Linear(use_bias=False)
        super().__init__(target_names, None, prototype, output_dims=None, **kwargs)
        self.source_name = source_name
        self.target_dims = target_dims
        self.source_dim = source_dim

    def _push_allocation_config(self) -> None:
        self.input_dim, self.output_dims = self.source_dim, self.target_dims
        super()._push_allocation_config()

    @application
    def apply(self, **kwargs: Variable) -> list[Variable]:
        """Return the new targets, given the source and the targets by name."""
        if set(kwargs) != set(self.apply.inputs):
            raise ValueError(f"{path_of(self)} takes {self.apply.inputs}; got {list(kwargs)}.")
        shares = super().apply(kwargs[self.source_name], as_dict=True)
        return [kwargs[name] + share for name, share in shares.items()]

    @apply.property("inputs")
    def apply_inputs(self) -> Sequence[str]:
        return [self.source_name, *self.target_names]

    @apply.property("outputs")
    def apply_outputs(self) -> Sequence[str]:
        return self.target_names


class Merge(Parallel):
    """Transforms each of several inputs to one size, and adds them up.

    Args:
        input_names: A name for each input.
        input_dims: The size of each input, in the order of the names.
        output_dim: The size of the sum's last axis.
        prototype: The brick of which each input gets a copy. ``None`` means a `Linear` without a
            bias.
        **kwargs: The options of `Initializable`, such as ``weights_init`` and ``name``.
    """

    @lazy(allocation=["input_dims", "output_dim"])
    def __init__(
        self,
        input_names: Sequence[str],
        input_dims: Sequence[int],
        output_dim: int,
        prototype: Brick | None = None,
        **kwargs: Any,
    ) -> None:
        prototype = prototype or Linear(use_bias=False)
        super().__init__(input_names, input_dims, None, prototype, **kwargs)
        self.output_dim = output_dim

    def _push_allocation_config(self) -> None:
        self.output_dims = [self.output_dim] * len(self.input_names)
        super()._push_allocation_config()

    @application(outputs=["output"])
    def apply(self, *args: Variable, **kwargs: Variable) -> Variable:
        """Return the sum, (..., output_dim), of inputs given in their order or by name."""
        return pt.add(*super().apply(*args, as_list=True, **kwargs))

    @apply.property("inputs")
    def apply_inputs(self) -> Sequence[str]:
        return self.input_names
