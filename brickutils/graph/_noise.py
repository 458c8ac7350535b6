"""Dropout and Gaussian noise, put into a graph and taken out again."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pytensor.tensor as pt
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


def get_dropout_mask(
    shape: ShapeLike,
    probability: TensorLike,
    rng: RandomStream | None = None,
    seed: int | None = None,
) -> Variable:
    """Return a floatX mask that is 0 with the chance ``probability``, else 1/(1 - probability).

    ``shape`` may be symbolic, and ``probability`` a shared variable. Each call of a compiled
    function draws a new mask. `without_dropout` turns the mask into ones.

    >>> from brickutils import function
    >>> mask = function([], get_dropout_mask((1000,), 0.75, seed=1))()
    >>> np.unique(mask)
    array([0., 4.])
    """
    shape = size_tuple(shape)
    kept, share = _draw_kept(shape, probability, get_rng(rng, seed), floatx())
    return _marked(kept / share, pt.ones(shape, floatx()))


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
    """Return a graph in which entries of ``variables`` are zeroed with the chance ``drop_prob``.

    The others are divided by ``1 - drop_prob``, or by ``custom_divisor``. Each result has the role
    `DROPOUT`, and the variable that it replaces as ``tag.replacement_of``.

    A variable inside a loop gets a new mask at each step, or with ``per_sequence`` one for all.
    """
    rng = get_rng(rng, seed)
    replacements = {}
    for variable in _listed(variables):
        dtype = float_dtype(variable)
        with new_generators() as generators:
            kept, share = _draw_kept(variable.shape, drop_prob, rng, dtype)
        for generator in generators:
            PER_SEQUENCE.set(generator, per_sequence)
        divisor = share if custom_divisor is None else as_dtype(custom_divisor, dtype)
        # A gradient multiplies by the mask itself, so `without_dropout` has to know that too.
        mask = kept / divisor
        _IS_MASK.set(mask, True)
        REPLACEMENT_OF.set(mask, pt.ones_like(variable, dtype))
        replacements[variable] = _marked(variable * mask, variable)
    return computation_graph.replace(replacements)


def without_dropout(graph: ComputationGraph | Variable | Iterable[Variable]) -> Any:
    """Return ``graph`` without what `apply_dropout` and `get_dropout_mask` put in.

    A graph or a model gives a `ComputationGraph`, a variable a variable, and a list a list.

    >>> from brickutils import function
    >>> x = pt.vector("x")
    >>> function([x], without_dropout(x * get_dropout_mask(x.shape, 0.5)))([1.0, 2.0])
    array([1., 2.])
    """
    whole = graph if isinstance(graph, ComputationGraph) else ComputationGraph(graph)
    for loop in stale_gradients.differentiated_loops(whole.all_variables):
        if hidden := [x for x in stale_gradients.changing_in(loop) if has_roles(x, [DROPOUT])]:
            raise stale_gradients.gradient_refusal(map(REPLACEMENT_OF.of, hidden))
    # Outside of loops a gradient does follow, as its masks are replaced too.
    dropped = [x for x in whole.all_variables if has_roles(x, [DROPOUT]) or _IS_MASK.of(x)]
    undropped = {x: _undropped(x) for x in dropped}
    plain = whole.with_outputs(Surgery(whole.outputs, undropped).outputs)
    if isinstance(graph, ComputationGraph):
        return plain
    return plain.outputs[0] if isinstance(graph, Variable) else plain.outputs


def apply_noise(
    computation_graph: ComputationGraph,
    variables: Iterable[Variable],
    level: TensorLike,
    seed: int | None = None,
) -> ComputationGraph:
    """Return a graph in which ``variables`` have Gaussian noise of the deviation ``level``."""
    rng = get_rng(seed=seed)
    noise = {x: rng.normal(x.shape, std=level, dtype=float_dtype(x)) for x in _listed(variables)}
    return computation_graph.replace({x: x + added for x, added in noise.items()})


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


def _marked(dropped: Variable, plain: Variable) -> Variable:
    add_role(dropped, DROPOUT)
    REPLACEMENT_OF.set(dropped, plain)
    return dropped


def _undropped(dropped: Variable) -> Variable:
    """Return what stands for ``dropped``, under the name that a user may have given it."""
    plain = REPLACEMENT_OF.of(dropped)
    return plain if dropped.name is None else plain.copy(dropped.name)
