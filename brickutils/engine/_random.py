"""Random streams with Theano's methods, and the updates that advance them."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable, RNGConsumerOp
from pytensor.tensor.random.type import random_generator_type

from brickutils._util.config import config
from brickutils._util.types import Shape
from brickutils.engine._dtypes import as_dtype, float_dtype, floatx
from brickutils.engine._types import Array, ShapeLike, Size, Storage, TensorLike, Variables

# One of PyTensor's distributions. It returns the next generator and the values.
Draw = Callable[..., Variables]
# Sets unseeded streams apart from the stream that is seeded with the default seed.
_UNSEEDED = 2**31
_collectors: ContextVar[tuple[list[SharedVariable], ...]] = ContextVar("collectors", default=())


@functools.lru_cache(maxsize=1)
def _unseeded_streams(stamp: Hashable) -> Iterator[int]:
    """Number the streams that have no seed, from 0 again for each new ``stamp`` of the default."""
    return itertools.count()


class RandomStream:
    """A source of symbolic draws, each with a generator of its own.

    Methods take the size first: a number, a tuple that may hold variables, or a variable's
    ``shape``. A function from `brickutils.function` draws anew on each call. The methods' ``ndim``
    and ``nstreams`` are accepted as in Theano, and not needed.

    Args:
        seed: One whole number or several. Streams with ``None`` are independent of each other, and
            draw the same in each run of a script; setting ``config.default_seed`` starts their
            series again.
    """

    def __init__(self, seed: int | Sequence[int] | None = None) -> None:
        self._generators: list[SharedVariable] = []
        if seed is None:
            key = (_UNSEEDED, next(_unseeded_streams(config.stamp("default_seed"))))
            self._seeds = np.random.SeedSequence(config.default_seed, spawn_key=key)
        else:
            self._seeds = np.random.SeedSequence(seed)

    def seed(self, seed: int | Sequence[int] | None = None) -> None:
        """Restart all draws, from ``seed`` or else from the seed that the stream has."""
        entropy, key = (self._seeds.entropy, self._seeds.spawn_key) if seed is None else (seed, ())
        self._seeds = np.random.SeedSequence(entropy, spawn_key=key)
        for generator in self._generators:
            generator.set_value(self._next_generator(), borrow=True)

    def uniform(
        self,
        size: ShapeLike | None = None,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: str | None = None,
        nstreams: int | None = None,
    ) -> Variable:
        """Draw evenly between ``low`` and ``high``."""
        dtype = dtype or floatx()
        low, high = as_dtype(low, dtype), as_dtype(high, dtype)
        return low + (high - low) * self._standard(pt.random.uniform, size, dtype, low, high)

    def normal(
        self,
        size: ShapeLike | None = None,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: str | None = None,
        nstreams: int | None = None,
    ) -> Variable:
        """Draw from a Gaussian. Gradients reach ``avg`` and ``std``."""
        dtype = dtype or floatx()
        avg, std = as_dtype(avg, dtype), as_dtype(std, dtype)
        return avg + std * self._standard(pt.random.normal, size, dtype, avg, std)

    def binomial(
        self,
        size: ShapeLike | None = None,
        n: TensorLike = 1,
        p: TensorLike = 0.5,
        ndim: int | None = None,
        dtype: str = "int64",
        nstreams: int | None = None,
    ) -> Variable:
        """Draw the number of successes in ``n`` trials of chance ``p``."""
        p = as_dtype(p, float_dtype(p) if isinstance(p, Variable) else floatx())
        if isinstance(n, int) and n == 1:
            # Rounding to float32 can give a uniform draw of exactly 1, but never one of 0.
            successes = self._standard(pt.random.uniform, size, p.dtype, p) <= p
        else:
            successes = self._draw(pt.random.binomial, n, p, size=size_tuple(size))
        return disconnected_grad(pt.cast(successes, dtype))

    def multinomial(
        self,
        size: ShapeLike | None = None,
        n: int = 1,
        pvals: TensorLike | None = None,
        ndim: int | None = None,
        dtype: str = "int64",
        nstreams: int | None = None,
    ) -> Variable:
        """Count ``n`` draws from each row of ``pvals``; one draw gives one-hot rows."""
        if pvals is None:
            raise TypeError("multinomial needs pvals=, with the probabilities on the last axis.")
        chances = pt.as_tensor_variable(pvals)
        cumulative = pt.cumsum(as_dtype(chances, float_dtype(chances)), axis=-1)
        rows = tuple(chances.shape)[:-1] if size is None else size_tuple(size)
        points = self._standard(pt.random.uniform, (n, *rows), cumulative.dtype)
        # Scaling by the total keeps a row whose sum rounds below 1 from coming up empty.
        chosen = (cumulative < (points * cumulative[..., -1])[..., None]).sum(axis=-1)
        counts = pt.eq(chosen[..., None], pt.arange(chances.shape[-1])).sum(axis=0)
        return disconnected_grad(pt.cast(counts, dtype))

    def gamma(
        self, size: ShapeLike | None = None, shape: TensorLike = 1.0, dtype: str | None = None
    ) -> Variable:
        """Draw from the gamma distribution of scale 1. No gradient reaches ``shape``."""
        dtype = dtype or floatx()
        shape = disconnected_grad(as_dtype(shape, dtype))
        size = tuple(shape.shape) if size is None else size_tuple(size)
        draw = self._draw(pt.random.gamma, shape, scale=as_dtype(1, dtype), size=size, dtype=dtype)
        return disconnected_grad(draw)

    def poisson(
        self, size: ShapeLike | None = None, lam: TensorLike = 1.0, dtype: str = "int64"
    ) -> Variable:
        """Draw counts whose mean is ``lam``."""
        lam = as_dtype(lam, float_dtype(lam) if isinstance(lam, Variable) else "float64")
        size = tuple(lam.shape) if size is None else size_tuple(size)
        counts = self._draw(pt.random.poisson, disconnected_grad(lam), size=size)
        return disconnected_grad(pt.cast(counts, dtype))

    def choice(self, size: Size, count: Size) -> Variable:
        """Draw ``count`` distinct indices below ``size``, in a time that grows with ``count``."""
        if not isinstance(size, Variable) and not isinstance(count, Variable):
            _check_choice(size, count)
        return self._draw(_distinct_indices, as_dtype(size, "int64"), size=(count,))

    def _standard(
        self, draw: Draw, size: ShapeLike | None, dtype: str, *shaping: Variable
    ) -> Variable:
        """Draw with the parameters 0 and 1; without a size, in the shape of ``shaping``."""
        size = tuple(pt.broadcast_shape(*shaping)) if size is None else size_tuple(size)
        zero, one = as_dtype(0, dtype), as_dtype(1, dtype)
        return self._draw(draw, zero, one, size=size, dtype=dtype)

    def _draw(self, draw: Draw, *parameters: TensorLike, **kwargs: object) -> Variable:
        generator = pytensor.shared(self._next_generator(), borrow=True)
        for collector in (self._generators, *_collectors.get()):
            collector.append(generator)
        return draw(*parameters, rng=generator, return_next_rng=True, **kwargs)[1]

    def _next_generator(self) -> np.random.Generator:
        return np.random.default_rng(self._seeds.spawn(1)[0])


class DistinctIndices(RandomVariable):
    """Indices below a bound, which differ along the last axis.

    That axis is part of the size, so a larger size gives independent rows, as for any other draw.
    """

    name = "distinct_indices"
    signature = "()->()"
    dtype = "int64"

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, bound: Array, size: Shape) -> Array:
        indices = np.empty(size, "int64")
        bounds = np.broadcast_to(bound, (*indices.shape[:-1], 1))[..., 0]
        for row in np.ndindex(bounds.shape):
            _check_choice(int(bounds[row]), size[-1])
            # NumPy shuffles the whole range only where that is a bounded multiple of the count.
            indices[row] = rng.choice(int(bounds[row]), size[-1], replace=False)
        return indices


_distinct_indices = DistinctIndices()


def _check_choice(size: int, count: int) -> None:
    if not 0 <= count <= size:
        raise ValueError(f"count must be from 0 to size, {size}, as no index repeats; got {count}.")


def size_tuple(size: Any) -> Any:
    """Return a number, a sequence or a symbolic shape as a tuple. ``None`` stays."""
    if size is None:
        return None
    ndim = size.ndim if isinstance(size, Variable) else int(np.iterable(size))
    return tuple(size) if ndim else (size,)


def get_rng(rng: RandomStream | None = None, seed: int | None = None) -> RandomStream:
    """Return a `RandomStream`: the given one, or else a new one.

    Args:
        rng: A stream to return as it is. NumPy's generators are refused, as they cannot draw in a
            graph.
        seed: Seeds the new stream. With ``None``, it gets a seed of its own from
            ``config.default_seed``.

    >>> from brickutils import function
    >>> draw = function([], get_rng(seed=1).uniform((3,)))
    >>> bool((draw() != draw()).all())
    True
    """
    if rng is None:
        return RandomStream(seed)
    if isinstance(rng, np.random.RandomState | np.random.Generator) or not hasattr(rng, "binomial"):
        raise TypeError(
            f"rng must be a symbolic random stream, not {type(rng).__name__}. "
            "Make one with get_rng(seed=...), or pass seed= instead."
        )
    return rng


def generator_updates(
    outputs: Iterable[Variable], blockers: Iterable[Variable] = ()
) -> dict[SharedVariable, Variable]:
    """Map each shared generator that ``outputs`` draw from to its state after those draws."""
    origin: dict[Variable, Variable] = {}
    updates = {}
    for node in toposort(outputs, blockers):
        if isinstance(node.op, RNGConsumerOp):
            for before, after in node.op.update(node).items():
                origin[after] = generator = origin.get(before, before)
                if isinstance(generator, SharedVariable):
                    updates[generator] = after
    return updates


@contextmanager
def new_generators() -> Iterator[list[SharedVariable]]:
    """Collect the generators of the draws that are made inside the block."""
    generators: list[SharedVariable] = []
    token = _collectors.set((*_collectors.get(), generators))
    try:
        yield generators
    finally:
        _collectors.reset(token)


def draw_key(generator: Variable) -> Variable:
    """Draw the integer from which `step_generator` derives the generators of one loop."""
    return pt.random.integers(0, 2**62, rng=generator, return_next_rng=True)[1]


class StepGenerator(Op):
    """The generator that a key and a step's number determine."""

    __props__ = ()

    def make_node(self, key: Size, step: Size) -> Apply:
        inputs = [as_dtype(key, "int64"), as_dtype(step, "int64")]
        return Apply(self, inputs, [random_generator_type()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[Storage]) -> None:
        outputs[0][0] = np.random.default_rng([int(number) for number in inputs])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [False]]


step_generator = StepGenerator()
