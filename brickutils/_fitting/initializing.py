"""Giving the parameters that have no values yet their first ones."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.config import config
from brickutils.bricks import (
    GELU,
    BaseRecurrent,
    Initializable,
    LeakyRectifier,
    LinearLike,
    LookupTable,
    Rectifier,
)
from brickutils.bricks._core.base import Brick
from brickutils.bricks._core.stages import INITIALIZATION
from brickutils.bricks.initialization import (
    Constant,
    Glorot,
    He,
    IsotropicGaussian,
    NdarrayInitialization,
    Orthogonal,
    Rng,
    Shape,
)
from brickutils.engine._variables import holds_zeros, is_shared_variable, is_unset
from brickutils.graph import ComputationGraph, all_bricks
from brickutils.graph._annotations import bricks_of
from brickutils.graph._paths import lineage
from brickutils.graph._surgery.replacing import operands_of
from brickutils.graph.roles import INPUT, OUTPUT, VariableRole, has_roles

_RECTIFIERS = (Rectifier, LeakyRectifier, GELU)


class _OrthogonalGates(NdarrayInitialization):
    """Each square part of a matrix is orthogonal. A vector, such as a peephole's, is zero."""

    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        if len(shape) != 2 or shape[1] % shape[0]:
            return _by_rank(len(shape)).generate(rng, shape)
        square = (shape[0], shape[0])
        return np.hstack([Orthogonal().generate(rng, square) for _ in range(shape[1] // shape[0])])


def _by_rank(ndim: int) -> NdarrayInitialization:
    return Glorot() if ndim > 1 else Constant(0)


def initialize_unset(graph: ComputationGraph) -> None:
    """Initialize the parameters that have no values: by their bricks' schemes, or by defaults."""
    blank = {x for p in graph.parameters for brick in bricks_of(p) for x in _placeholders(brick)}
    unset = [x for x in graph.parameters if x in blank or is_unset(x)]
    owners = dedup(above for x in unset for brick in bricks_of(x) for above in lineage(brick))
    tops = dedup(top for x in owners if isinstance(top := lineage(x)[0], Brick))
    held = [x for brick in all_bricks(tops) for x in brick.parameters]
    rectified = _before_rectifiers(graph) if unset else set()

    def initialize(brick: Brick) -> None:
        for child in filter(owners.__contains__, brick.children):
            initialize(child)
        INITIALIZATION.check(brick, brick.initialization_args)
        with _default_schemes(brick, brick in rectified):
            brick._initialize()
        brick.initialized = True

    with _keeping([x for x in dedup([*graph.shared_variables, *held]) if x not in blank]):
        for top in tops:
            if not top.initialization_config_pushed:
                top.push_initialization_config()
            initialize(top)
    rng = np.random.RandomState(config.default_seed)
    for parameter in filter(is_unset, unset):
        _by_rank(parameter.ndim).initialize(parameter, rng)


def _placeholders(brick: object) -> Sequence[Variable]:
    """Return the zeros that a brick has allocated for its own ``_initialize`` to fill."""
    if not isinstance(brick, Brick) or brick.initialized or brick._is_loaded:
        return ()
    zeros = brick._allocated_zeros
    # A subclass that only allocates means its values, whatever `_initialize` it inherits.
    author = next(x for x in type(brick).__mro__ if {"_allocate", "_initialize"} & set(vars(x)))
    is_untouched = zeros and all(
        holds_zeros(x) if x in zeros else is_shared_variable(x) and is_unset(x)
        for x in brick.parameters
    )
    return zeros if is_untouched and "_initialize" in vars(author) else ()


@contextmanager
def _keeping(variables: list[Variable]) -> Iterator[None]:
    """A brick fills all of its parameters, and some may have been loaded."""
    kept = {
        x: x.get_value(borrow=True) for x in variables if is_shared_variable(x) and not is_unset(x)
    }
    try:
        yield
    finally:
        for variable, value in kept.items():
            if variable.get_value(borrow=True) is not value:
                variable.set_value(value, borrow=True)


@contextmanager
def _default_schemes(brick: Brick, is_rectified: bool) -> Iterator[None]:
    defaults = {"weights_init": _for_weights(brick, is_rectified), "biases_init": Constant(0)}
    lacking = [x for x in defaults if isinstance(brick, Initializable) and not getattr(brick, x)]
    for name in lacking:
        setattr(brick, name, defaults[name])
    try:
        yield
    finally:
        for name in lacking:
            setattr(brick, name, None)


def _for_weights(brick: Brick, is_rectified: bool) -> NdarrayInitialization:
    if isinstance(brick, LookupTable):
        return IsotropicGaussian(brick.dim**-0.5)
    if isinstance(brick, BaseRecurrent):
        return _OrthogonalGates()
    return He() if is_rectified else Glorot()


def _before_rectifiers(graph: ComputationGraph) -> set[object]:
    """Return the linear bricks whose outputs reach a rectifier before any other weights."""

    def is_of(x: Variable, role: VariableRole, kinds: tuple[type, ...]) -> bool:
        return has_roles(x, [role]) and any(isinstance(brick, kinds) for brick in bricks_of(x))

    todo = [x for x in graph.all_variables if is_of(x, INPUT, _RECTIFIERS)]
    seen, found = set(todo), set[object]()
    for x in todo:
        if is_of(x, OUTPUT, (LinearLike,)):
            found.update(bricks_of(x))
        elif not is_of(x, OUTPUT, (BaseRecurrent, *_RECTIFIERS)):
            todo += (new := [y for y in operands_of(x) if y not in seen])
            seen.update(new)
    return found
