"""What kinds of brick have in common: seeds, initialization schemes, dimensions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.config import config
from brickutils.bricks._core.base import Brick, own_parameters_in
from brickutils.bricks._core.laziness import lazy
from brickutils.bricks.initialization import NdarrayInitialization, Shape
from brickutils.engine._ops.expressions import l2_norm
from brickutils.engine._random import RandomStream
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_shared_variable, shared_floatx_nans, whole_sizes
from brickutils.graph._paths import all_bricks, path_of
from brickutils.graph.roles import BIAS, WEIGHT, VariableRole, add_role


class _NoScheme(ValueError, AttributeError):
    """Also the ``AttributeError`` that comes of asking ``None`` to initialize."""


class DefaultSeeds:
    """A class's ``seed_rng``, which starts again whenever ``config.default_seed`` is set."""

    def __init__(self) -> None:
        self.rng: np.random.RandomState | None = None
        self._stamp: object = None

    def __get__(self, instance: object, owner: type | None = None) -> np.random.RandomState:
        stamp = config.stamp("default_seed")
        if self.rng is None or stamp != self._stamp:
            self.rng, self._stamp = np.random.RandomState(config.default_seed), stamp
        return self.rng


class Activation(Brick):
    """A function that is applied to each entry of its input."""


class Feedforward(Brick):
    """A brick with one input and one output, of the sizes ``input_dim`` and ``output_dim``."""


class RNGMixin:
    """Gives a brick the NumPy generator that initializes it."""

    seed_rng = DefaultSeeds()
    _seed: int | None = None
    _rng: np.random.RandomState | None = None

    @property
    def seed(self) -> int:
        """The seed of `rng`. Where none was given, it is drawn from ``seed_rng`` on first use."""
        if self._seed is None:
            self._seed = int(self.seed_rng.randint(2**31 - 1))
        return self._seed

    @seed.setter
    def seed(self, value: int | None) -> None:
        if self._seed is not None:
            raise AttributeError(f"The seed is already {self._seed}. Assign to rng instead.")
        self._seed = value

    @property
    def rng(self) -> np.random.RandomState:
        """The generator that the parent has pushed, or else one from `seed`."""
        if self._rng is None:
            self._rng = np.random.RandomState(self.seed)
        return self._rng

    @rng.setter
    def rng(self, rng: np.random.RandomState) -> None:
        self._rng = rng


class Initializable(RNGMixin, Brick):
    """A brick that hands its generator and its initialization schemes down to its children.

    Nearly every brick with parameters is one, and takes these options through its ``**kwargs``. A
    child that has a scheme of its own keeps it, and the others take their parent's. All draw from
    the parent's generator, so it is the top brick's ``seed`` that counts.

    Args:
        weights_init: The scheme that draws the weights, such as ``Glorot()``. With ``None``, it
            comes from a parent, or else `fit` chooses one; ``initialize()`` refuses to guess.
        biases_init: The same for the biases, such as ``Constant(0)``.
        use_bias: ``False`` leaves out the biases of a built-in brick and of its layers. With
            ``None`` there are biases, and each child keeps its own setting. A brick that you write
            has to read `use_bias`, or hand it to its children, itself.
        seed: Seeds `rng`, the NumPy generator that draws the first values. With ``None``, each
            brick gets another seed, drawn from ``config.default_seed``.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    has_biases = True
    _use_bias: bool | None = None
    # Whether ``use_bias=False`` is meant for all bricks below, as it has no biases itself.
    _has_biases_below = False
    # The schemes that came from a parent, and so give way to the next that come.
    _inherited: Mapping[str, NdarrayInitialization] = {}

    @lazy()
    def __init__(
        self,
        weights_init: NdarrayInitialization | None = None,
        biases_init: NdarrayInitialization | None = None,
        use_bias: bool | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if biases_init is not None and not self.has_biases:
            raise ValueError(f"A {type(self).__name__} has no biases, so it takes no biases_init.")
        self.weights_init: Any = weights_init
        self.biases_init: Any = biases_init
        if use_bias is not None:
            self.use_bias = use_bias
        if seed is not None:
            self.seed = seed

    @property
    def use_bias(self) -> bool:
        """Whether the brick has biases."""
        return self._use_bias is None or self._use_bias

    @use_bias.setter
    def use_bias(self, value: bool) -> None:
        self._use_bias = value

    def _push_initialization_config(self) -> None:
        for child in self.children:
            if isinstance(child, Initializable):
                child.rng = self.rng
                self._push_scheme("weights_init", child)
                if child.has_biases:
                    self._push_scheme("biases_init", child)

    def _push_scheme(self, name: str, child: "Initializable") -> None:
        scheme, present = getattr(self, name), getattr(child, name, None)
        is_own = present and present is not child._inherited.get(name)
        if scheme and not (is_own and self._respects(child)):
            setattr(child, name, scheme)
            child._inherited = {**child._inherited, name: scheme}

    def push_allocation_config(self) -> None:
        if self._has_biases_below and not self.use_bias:
            self._drop_biases_below()
        super().push_allocation_config()

    def _drop_biases_below(self) -> None:
        self._push_use_bias([x for x in all_bricks(self.children) if isinstance(x, Initializable)])

    def _push_use_bias(self, children: Sequence[Any]) -> None:
        """Hand down ``use_bias`` where it was chosen; otherwise the children keep their own."""
        if self._use_bias is not None:
            for child in children:
                child.use_bias = self._use_bias

    def _add_parameter(self, name: str, shape: Sequence[Any], role: VariableRole) -> Variable:
        shape = whole_sizes(shape)
        if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
            raise ValueError(
                f"{path_of(self)}/{name} cannot have the shape {tuple(shape)}. "
                "Give the brick its dimensions as whole numbers."
            )
        parameter = shared_floatx_nans(shape, name=name)
        add_role(parameter, role)
        self.parameters.append(parameter)
        return parameter

    def _fill(self, weights: Variable, scheme_name: str) -> None:
        """Initialize a parameter, or the one behind an expression; a tied one is its owner's."""
        for parameter in own_parameters_in(weights, self)[:1]:
            self._scheme(scheme_name, parameter).initialize(parameter, self.rng)

    def _scheme(self, name: str, parameter: Variable) -> NdarrayInitialization:
        scheme = getattr(self, name)
        if isinstance(scheme, type) or not hasattr(scheme, "initialize"):
            example = "Constant(0)" if name == "biases_init" else "Glorot()"
            raise _NoScheme(
                f"{path_of(parameter)} cannot be initialized, as {name} is {scheme!r}. "
                f"Pass a scheme, such as {name}={example}, to this brick or to one above it."
            )
        return scheme


class LinearLike(Initializable):
    """A brick with the weights ``W`` and, if ``use_bias``, the biases ``b``.

    A subclass may override ``W`` or ``b`` with a property that computes it from ``parameters``, as
    weight normalization does.
    """

    _norms: dict[str, Variable]

    @property
    def W(self) -> Variable:
        """The weights."""
        return self._parameter(0)

    @W.setter
    def W(self, value: Variable) -> None:
        raise AttributeError(
            f"{path_of(self)}: W cannot be assigned. To tie it, assign to parameters[0]; to "
            "change its value, call W.set_value."
        )

    @property
    def b(self) -> Variable:
        """The biases."""
        if not self.use_bias:
            raise AttributeError(f"{path_of(self)} has no biases, as use_bias is False.")
        return self._parameter(1)

    def _parameter(self, index: int) -> Variable:
        if not self.parameters:
            raise AttributeError(f"{path_of(self)} has no parameters yet. Call allocate() first.")
        return self.parameters[index]

    def _allocate_linear(self, weights: Shape, biases: Shape, role: VariableRole = WEIGHT) -> None:
        """Create ``W`` and ``b`` in these shapes, with their norms as auxiliary variables."""
        self._add_parameter("W", weights, role)
        if self.use_bias:
            self._add_parameter("b", biases, BIAS)
        self._norms = {}
        for parameter in self.parameters:
            self._add_norm(parameter.name, parameter)

    def _add_norm(self, name: str, weights: Variable) -> None:
        self.add_auxiliary_variable(l2_norm([weights]), name=f"{name}_norm")
        self._norms[name] = self.auxiliary_variables[-1]

    def _before_applying(self) -> None:
        """The norm of a parameter that is no longer used would bring that into the graph."""
        for name, norm in list(getattr(self, "_norms", {}).items()):
            weights = getattr(self, name, None)
            if not isinstance(weights, Variable) or norm not in self.auxiliary_variables:
                continue
            if not _stored_in(norm) <= _stored_in(weights):
                self._add_norm(name, weights)
                place = self.auxiliary_variables.index(norm)
                self.auxiliary_variables[place] = self.auxiliary_variables.pop()

    def _initialize(self) -> None:
        # Biases are drawn first, so that a seed gives the values that it gave in Blocks.
        if self.use_bias:
            self._fill(self.b, "biases_init")
        self._fill(self.W, "weights_init")


def _stored_in(expression: Variable) -> set[Variable]:
    return set(filter(is_shared_variable, variables_of([expression])))


class Random(Brick):
    """A brick that draws random numbers in its graph, from `theano_rng`.

    Args:
        theano_seed: Seeds the draws. With ``None``, each brick gets another seed, drawn from
            ``config.default_seed``.
        **kwargs: The options of every `Brick`, such as ``name``.
    """

    seed_rng = DefaultSeeds()
    _theano_seed: int | None = None
    _theano_rng: RandomStream | None = None

    def __init__(self, theano_seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.theano_seed = theano_seed

    @property
    def theano_seed(self) -> int:
        """The seed of `theano_rng`. Where none was given, it is drawn from ``seed_rng``."""
        if self._theano_seed is None:
            self._theano_seed = int(self.seed_rng.randint(2**31 - 1))
        return self._theano_seed

    @theano_seed.setter
    def theano_seed(self, value: int | None) -> None:
        if self._theano_seed is not None:
            raise AttributeError(
                f"The seed is already {self._theano_seed}. Assign to theano_rng instead."
            )
        self._theano_seed = value

    @property
    def theano_rng(self) -> RandomStream:
        """The brick's random stream."""
        if self._theano_rng is None:
            self._theano_rng = RandomStream(self.theano_seed)
        return self._theano_rng

    @theano_rng.setter
    def theano_rng(self, rng: RandomStream) -> None:
        self._theano_rng = rng
