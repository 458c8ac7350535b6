"""Theano's two random streams, with the methods that the engine's stream lacks."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils.engine._dtypes import as_dtype, floatx
from brickutils.engine._random import RandomStream, size_tuple
from brickutils.engine._types import ShapeLike, Size, TensorLike

DrawSize: TypeAlias = ShapeLike | None
Rank = int | None


class _Stream(RandomStream):
    def __init__(self, seed: int | Sequence[int] | None = None) -> None:
        super().__init__(seed)
        self.default_instance_seed = seed
        self.state_updates: list[tuple[Variable, Variable]] = []

    def updates(self) -> list[tuple[Variable, Variable]]:
        """Return each generator with its next state. Functions apply these by themselves."""
        return list(self.state_updates)

    def _draw(self, *args: Any, **kwargs: Any) -> Variable:
        draw = super()._draw(*args, **kwargs)
        self.state_updates += draw.owner.op.update(draw.owner).items()
        return draw

    def _with_generator(self, draw: Variable) -> Variable:
        draw.update = self.state_updates[-1]
        draw.rng = draw.update[0]
        return draw


def _distinct(stream: RandomStream, weights: Variable, count: TensorLike) -> Variable:
    """Draw ``count`` distinct indices along the last axis, by weight."""
    # The first to arrive, when each waits for an exponential time at the rate of its weight.
    times = -pt.log(stream.uniform(tuple(weights.shape), dtype="float64")) / weights
    message = "more distinct items are asked for than there are"
    count = CheckAndRaise(ValueError, message)(as_dtype(count, "int64"), count <= weights.shape[-1])
    return disconnected_grad(pt.argsort(disconnected_grad(times), axis=-1)[..., :count])


def _sized(size: DrawSize, ndim: Rank) -> tuple[Size, ...] | None:
    """Return a size as a tuple. ``ndim`` tells the length of a vector that does not know it."""
    if ndim is not None and isinstance(size, Variable) and size.ndim == 1:
        return tuple(size[axis] for axis in range(ndim))
    return size_tuple(size)


class RandomStreams(_Stream):
    """The stream of ``theano.tensor.shared_randomstreams``. A draw has its generator as ``rng``."""

    def uniform(  # type: ignore[override]
        self,
        size: DrawSize = None,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        ndim: Rank = None,
        dtype: str | None = None,
    ) -> Variable:
        return self._with_generator(super().uniform(_sized(size, ndim), low, high, dtype=dtype))

    def normal(  # type: ignore[override]
        self,
        size: DrawSize = None,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: Rank = None,
        dtype: str | None = None,
    ) -> Variable:
        return self._with_generator(super().normal(_sized(size, ndim), avg, std, dtype=dtype))

    def binomial(
        self,
        size: DrawSize = None,
        n: TensorLike = 1,
        p: TensorLike = 0.5,
        ndim: Rank = None,
        dtype: str = "int64",
        prob: TensorLike | None = None,
    ) -> Variable:
        p = p if prob is None else prob
        return self._with_generator(super().binomial(_sized(size, ndim), n, p, dtype=dtype))

    def multinomial(  # type: ignore[override]
        self,
        size: DrawSize = None,
        n: Size = 1,
        pvals: TensorLike = (0.5, 0.5),
        ndim: Rank = None,
        dtype: str = "int64",
    ) -> Variable:
        return self._with_generator(super().multinomial(size, n, pvals, dtype=dtype))

    def poisson(  # type: ignore[override]
        self, size: DrawSize = None, lam: TensorLike = 1.0, ndim: Rank = None, dtype: str = "int64"
    ) -> Variable:
        return self._with_generator(super().poisson(_sized(size, ndim), lam, dtype))

    def random_integers(
        self,
        size: DrawSize = None,
        low: TensorLike = 0,
        high: TensorLike = 1,
        ndim: Rank = None,
        dtype: str = "int64",
    ) -> Variable:
        """Draw whole numbers from ``low`` to ``high``, both included."""
        low, high = as_dtype(low, "int64"), as_dtype(high, "int64")
        offset = pt.floor(self.uniform(size, 0, high - low + 1, ndim, "float64")).astype("int64")
        return self._with_generator(disconnected_grad(pt.minimum(low + offset, high).astype(dtype)))

    def permutation(
        self, size: DrawSize = None, n: TensorLike = 1, ndim: Rank = None, dtype: str = "int64"
    ) -> Variable:
        """Draw orders of the numbers below ``n``, on one more axis than ``size`` has."""
        keys = self.uniform((*(_sized(size, ndim) or ()), n), dtype="float64")
        return self._with_generator(disconnected_grad(pt.argsort(keys, axis=-1).astype(dtype)))

    def shuffle_row_elements(self, input: TensorLike) -> Variable:
        """Shuffle the last axis, for each row on its own."""
        x = pt.as_tensor_variable(input)
        order = self.permutation(tuple(x.shape)[:-1], x.shape[-1])
        return self._with_generator(pt.take_along_axis(x, order, axis=-1))

    def choice(
        self,
        size: DrawSize = None,
        a: TensorLike = 2,
        replace: bool = True,
        p: TensorLike | None = None,
        ndim: Rank = None,
        dtype: str = "int64",
    ) -> Variable:
        """Draw from the vector ``a``, or from the numbers below it, with the chances ``p``."""
        a, size = pt.as_tensor_variable(a), _sized(size, ndim) or ()
        count = a.shape[0] if a.ndim else a
        weights = pt.ones((count,)) if p is None else pt.as_tensor_variable(p)
        if not replace:
            chosen = _distinct(self, weights, pt.prod(size, dtype="int64")).reshape(size)
        elif p is None:
            chosen = self.random_integers(size, 0, count - 1)
        else:
            totals = pt.cumsum(disconnected_grad(weights))
            points = self.uniform(size, dtype=totals.dtype) * totals[-1]
            chosen = pt.searchsorted(totals, points.flatten()).reshape(size)
        return self._with_generator((a[chosen] if a.ndim else chosen).astype(dtype))


def _with_checked_size(draw: Callable[..., Variable]) -> Callable[..., Variable]:
    signature = inspect.signature(draw)

    @functools.wraps(draw)
    def checked(*args: object, **kwargs: object) -> Variable:
        given = signature.bind(*args, **kwargs).arguments
        size = given["size"] = _sized(given.get("size"), given.pop("ndim", None))
        if any(not isinstance(n, Variable) and n < 1 for n in size or ()):
            raise ValueError(f"Each size must be at least 1; got {size}.")
        return draw(**given)

    return checked


class MRG_RandomStreams(_Stream):
    """The stream of ``theano.sandbox.rng_mrg``. The back end decides where it draws."""

    def __init__(self, seed: int | Sequence[int] = 12345, use_cuda: bool | None = None) -> None:
        super().__init__(_checked_seed(seed))

    def seed(self, seed: int | Sequence[int] | None = None) -> None:
        super().seed(self.default_instance_seed if seed is None else _checked_seed(seed))

    uniform = _with_checked_size(RandomStream.uniform)
    normal = _with_checked_size(RandomStream.normal)
    binomial = _with_checked_size(RandomStream.binomial)

    def truncated_normal(
        self,
        size: ShapeLike,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: Rank = None,
        dtype: str | None = None,
        nstreams: int | None = None,
    ) -> Variable:
        """Draw from a Gaussian that is cut at two deviations, then widened to have ``std``."""
        dtype, mass = dtype or floatx(), math.erf(math.sqrt(2))
        deviation = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / mass)
        cut = pt.erfinv(self.uniform(size, -mass, mass, ndim, dtype))
        scale = as_dtype(math.sqrt(2) / deviation, dtype) * as_dtype(std, dtype)
        return as_dtype(avg, dtype) + scale * cut

    def multinomial_wo_replacement(
        self,
        size: DrawSize = None,
        n: TensorLike = 1,
        pvals: TensorLike | None = None,
        ndim: Rank = None,
        dtype: str = "int64",
        nstreams: int | None = None,
    ) -> Variable:
        """Draw ``n`` distinct indices for each row of ``pvals``."""
        if pvals is None:
            raise TypeError("Give the probabilities, as a matrix with a row for each draw.")
        if size is not None:
            raise ValueError("The size follows from the rows of pvals and from n. Leave it out.")
        return _distinct(self, pt.as_tensor_variable(pvals), n).astype(dtype)

    def choice(
        self,
        size: ShapeLike = 1,
        a: TensorLike | None = None,
        replace: bool = True,
        p: TensorLike | None = None,
        ndim: Rank = None,
        dtype: str = "int64",
        nstreams: int | None = None,
    ) -> Variable:
        """Draw ``size`` distinct indices for each row of ``p``."""
        if replace:
            raise NotImplementedError("This choice needs replace=False. Or use multinomial.")
        if a is not None:
            raise TypeError("This choice draws indices, so leave a out.")
        return self.multinomial_wo_replacement(None, size, p, dtype=dtype)


def _checked_seed(seed: int | Sequence[int]) -> int | Sequence[int]:
    if isinstance(seed, int | np.integer):
        if seed == 0:
            raise ValueError("The seed of MRG_RandomStreams cannot be 0.")
    elif len(seed) != 6:
        raise TypeError(f"The seed must be one integer or six, not {seed!r}.")
    return seed


def adapt() -> None:
    """A brick's ``theano_rng`` is the engine's stream, and had these draws too."""
    for draw in MRG_RandomStreams.multinomial_wo_replacement, MRG_RandomStreams.truncated_normal:
        setattr(RandomStream, draw.__name__, draw)
