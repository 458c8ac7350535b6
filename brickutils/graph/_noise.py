"""Dropout and Gaussian noise, put into a graph and taken out again."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable

from brickutils.engine._dtypes import as_dtype, float_dtype, floatx
from brickutils.engine._loops.loop import PER_SEQUENCE
from brickutils.engine._random import RandomStream, get_rng, new_generators, size_tuple
from brickutils.engine._record import KEPT, Field, Pointer
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._surgery import stale_gradients
from brickutils.graph._surgery.replacing import Surgery
from brickutils.graph.roles import DROPOUT, add_role, has_roles

# What stands for a variable without dropout.
REPLACEMENT_OF: Pointer[Variable] = Pointer("replacement_of", None)
_IS_MASK = Field("is_dropout_mask", False, surgery=KEPT, cloning=KEPT)
_IS_NOISY = Field("has_added_noise", False, surgery=KEPT, cloning=KEPT)
# On a variable with dropout or noise: the chance to drop, or the deviation.
NOISE_LEVEL: Field[TensorLike | None] = Field("noise_level", None, surgery=KEPT, cloning=KEPT)
# On one that `apply_dropout` or `apply_noise` has put in, as opposed to a brick.
IS_PUT_IN = Field("is_put_in", False, surgery=KEPT, cloning=KEPT)
# On what stands where dropout or noise was switched off: the variable with it.
_IN_TRAINING: Pointer[Variable | None] = Pointer("in_training", None)


def get_dropout_mask(
    shape: ShapeLike,
    probability: TensorLike,
    rng: RandomStream | None = None,
    seed: int | None = None,
) -> Variable:
    """Return a floatX mask that is 0 with the chance ``probability``, else 1/(1 - probability).

    Each call of a compiled function draws a new mask. `without_dropout` turns the mask into ones.

    Args:
        shape: The mask's shape, which may be symbolic, as ``x.shape`` is.
        probability: The chance of a zero, at least 0 and below 1. It may be a shared variable.
        rng: The `RandomStream` to draw from. ``None`` makes a new one.
        seed: Seeds that new stream. With ``None``, it gets a seed of its own from
            ``config.default_seed``.

    >>> from brickutils import function
    >>> mask = function([], get_dropout_mask((1000,), 0.75, seed=1))()
    >>> np.unique(mask)
    array([0., 4.])
    """
    shape = size_tuple(shape)
    kept, share = _draw_kept(shape, probability, get_rng(rng, seed), floatx())
    return _marked(kept / share, pt.ones(shape, floatx()), probability)


def apply_dropout(
    computation_graph: ComputationGraph,
    variables: Iterable[Variable],
    drop_prob: TensorLike,
    rng: RandomStream | None = None,
    seed: int | None = None,
    custom_divisor: TensorLike | None = None,
    *,
    per_sequence: bool = False,
) -> ComputationGraph:
    """Return a graph in which entries of some variables are zeroed at random.

    Each result has the role `DROPOUT`, and the variable that it replaces as ``tag.replacement_of``.

    Args:
        computation_graph: The graph to start from, which stays as it is.
        variables: The variables of that graph to drop entries of, as `find` gives them.
        drop_prob: The chance that an entry is zeroed, at least 0 and below 1. It may be a shared
            variable.
        rng: The `RandomStream` to draw from. ``None`` makes a new one.
        seed: Seeds that new stream. With ``None``, it gets a seed of its own from
            ``config.default_seed``.
        custom_divisor: What the other entries are divided by. ``None`` means ``1 - drop_prob``,
            which keeps the mean.
        per_sequence: For a variable inside a loop, drop the same entries at every step. By default
            each step draws anew.
    """
    rng = get_rng(rng, seed)
    noisy = {
        x: dropped(x, drop_prob, rng, per_sequence, custom_divisor) for x in _listed(variables)
    }
    for x in noisy.values():
        IS_PUT_IN.set(x, True)
    return computation_graph.replace(noisy)


def dropped(
    variable: Variable,
    probability: TensorLike,
    rng: RandomStream,
    per_sequence: bool,
    divisor: TensorLike | None = None,
) -> Variable:
    """Return ``variable`` with dropout, marked such that it can be taken out again."""
    dtype = float_dtype(variable)
    with new_generators() as generators:
        kept, share = _draw_kept(variable.shape, probability, rng, dtype)
    for generator in generators:
        PER_SEQUENCE.set(generator, per_sequence)
    # A gradient multiplies by the mask itself, so `without_dropout` has to know that too.
    mask = kept / (share if divisor is None else as_dtype(divisor, dtype))
    _IS_MASK.set(mask, True)
    REPLACEMENT_OF.set(mask, pt.ones_like(variable, dtype))
    return _marked(variable * mask, variable, probability)


def without_dropout(graph: ComputationGraph | Variable | Iterable[Variable]) -> Any:
    """Return a graph without what `Dropout`, `apply_dropout` and `get_dropout_mask` put in.

    Args:
        graph: A variable, a list of them, or a graph or a model. It stays as it is. The result is a
            variable, a list or a `ComputationGraph`.

    >>> from brickutils import function
    >>> x = pt.vector("x")
    >>> function([x], without_dropout(x * get_dropout_mask(x.shape, 0.5)))([1.0, 2.0])
    array([1., 2.])
    """
    return changed_as_given(graph, lambda whole: _quiet(whole, _is_dropout, _undropped))


def changed_as_given(
    graph: ComputationGraph | Variable | Iterable[Variable],
    change: Callable[[ComputationGraph], ComputationGraph],
) -> Any:
    """Apply ``change``, and return a graph for a graph, a variable for one, and else a list."""
    if isinstance(graph, ComputationGraph):
        return change(graph)
    outputs = change(ComputationGraph(graph)).outputs
    return outputs[0] if isinstance(graph, Variable) else outputs


def _is_dropout(x: Variable) -> bool:
    return has_roles(x, [DROPOUT]) or _IS_MASK.of(x)


def _quiet(
    graph: ComputationGraph,
    is_noisy: Callable[[Variable], bool],
    plain: Callable[[Variable], Variable],
) -> ComputationGraph:
    for loop in stale_gradients.differentiated_loops(graph.all_variables):
        hidden = [
            x for x in stale_gradients.changing_in(loop) if is_noisy(x) and not _IS_MASK.of(x)
        ]
        if hidden:
            raise stale_gradients.gradient_refusal(map(REPLACEMENT_OF.of, hidden))
    # Outside of loops a gradient does follow, as its masks are replaced too.
    images = {x: plain(x) for x in graph.all_variables if is_noisy(x)}
    return graph.with_outputs(Surgery(graph.outputs, images).outputs)


def noise_switched_off(graph: ComputationGraph) -> ComputationGraph:
    """Take out dropout and noise, but note where they were."""

    def plain(noisy: Variable) -> Variable:
        copy = REPLACEMENT_OF.of(noisy).copy()
        copy.name = noisy.name
        _IN_TRAINING.set(copy, noisy)
        return copy

    return _quiet(graph, lambda x: _is_dropout(x) or _IS_NOISY.of(x), plain)


def noise_switched_on(graph: ComputationGraph) -> ComputationGraph:
    """Put back what `noise_switched_off` took out."""
    # A mask comes into view only once its product is back.
    while noisy := {x: y for x in graph.all_variables if (y := _IN_TRAINING.of(x)) is not None}:
        graph = graph.with_outputs(Surgery(graph.outputs, noisy).outputs)
    return graph


def apply_noise(
    computation_graph: ComputationGraph,
    variables: Iterable[Variable],
    level: TensorLike,
    seed: int | None = None,
) -> ComputationGraph:
    """Return a graph in which Gaussian noise is added to some variables.

    Args:
        computation_graph: The graph to start from, which stays as it is.
        variables: The variables of that graph that get noise, such as its weights.
        level: The standard deviation of the noise. It may be a shared variable.
        seed: Seeds the draws. With ``None``, they get a seed of their own from
            ``config.default_seed``.
    """
    rng = get_rng(seed=seed)
    noisy = {
        x: x + rng.normal(x.shape, std=level, dtype=float_dtype(x)) for x in _listed(variables)
    }
    for plain, x in noisy.items():
        _IS_NOISY.set(x, True)
        IS_PUT_IN.set(x, True)
        _note_level(x, level)
        REPLACEMENT_OF.set(x, plain)
    return computation_graph.replace(noisy)


def _listed(variables: Variable | Iterable[Variable]) -> list[Variable]:
    listed = [variables] if isinstance(variables, Variable | str) else list(variables)
    if strays := [item for item in listed if not isinstance(item, Variable)]:
        raise TypeError(f"Expected variables, got {strays[0]!r}. For a path, use find.")
    return listed


def _draw_kept(
    shape: ShapeLike, probability: TensorLike, rng: RandomStream, dtype: str
) -> tuple[Variable, Variable]:
    """Return the mask of zeros and ones, and the share of ones to expect."""
    if isinstance(probability, Constant):
        probability = probability.data
    if isinstance(probability, Variable):
        share = as_dtype(1, dtype) - as_dtype(probability, dtype)
    elif np.all((np.asarray(probability) >= 0) & (np.asarray(probability) < 1)):
        share = as_dtype(1 - np.asarray(probability), dtype)
    else:
        raise ValueError(f"The chance to drop must be at least 0 and below 1; got {probability}.")
    return rng.binomial(shape, p=share, dtype=dtype), share


def _marked(dropped: Variable, plain: Variable, probability: TensorLike) -> Variable:
    add_role(dropped, DROPOUT)
    REPLACEMENT_OF.set(dropped, plain)
    _note_level(dropped, probability)
    return dropped


def _note_level(noisy: Variable, level: TensorLike) -> None:
    # An expression is not kept, as it would point into a graph that surgery leaves behind.
    is_expression = isinstance(level, Variable) and not isinstance(level, Constant | SharedVariable)
    NOISE_LEVEL.set(noisy, None if is_expression else level)


def level_of(noisy: Variable) -> float | None:
    """Return the present chance of dropout, or the deviation of noise, if it is one number."""
    level = NOISE_LEVEL.of(noisy)
    if isinstance(level, Constant | SharedVariable):
        level = level.data if isinstance(level, Constant) else level.get_value()
    array = np.asarray(level)
    # By way of its text, so that a float32 0.1 stays 0.1.
    return None if level is None or array.ndim else float(str(array))


def _undropped(dropped: Variable) -> Variable:
    """Return what stands for ``dropped``, under the name that a user may have given it."""
    plain = REPLACEMENT_OF.of(dropped)
    return plain if dropped.name is None else plain.copy(dropped.name)
