"""Plates: axes along which sites are independent, and which may be subsampled."""

from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NoReturn

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.arguments import checked_count
from brickutils.engine._dtypes import as_dtype, floatx
from brickutils.engine._random import RandomStream
from brickutils.engine._types import Scalar, Size


@dataclass(frozen=True, eq=False)
class Frame:
    """A plate as a site sees it: an entry of ``cond_indep_stack``.

    Attributes:
        dim: Its axis of the batch shape, counted from the right.
        size: How many elements that axis has, of the ``full_size`` that the plate has.
        index: Which of those they are.
    """

    name: str
    dim: int
    size: Size
    full_size: Size
    index: Variable

    @property
    def vectorized(self) -> bool:
        """Always true, as a plate holds its elements along an axis, and is no loop."""
        return True

    @property
    def is_subsampled(self) -> bool:
        """Whether the axis may hold only some of the elements."""
        if isinstance(self.size, Variable) or isinstance(self.full_size, Variable):
            return self.size is not self.full_size
        return self.size < self.full_size

    @property
    def scale(self) -> Scalar:
        """``full_size / size``, which makes a sum over the batch unbiased."""
        if not self.is_subsampled:
            return 1.0
        if isinstance(self.size, Variable) or isinstance(self.full_size, Variable):
            return as_dtype(self.full_size, floatx()) / as_dtype(self.size, floatx())
        return self.full_size / self.size

    def __repr__(self) -> str:
        return f"Frame({self.name!r}, dim={self.dim}, size={self.size}, full_size={self.full_size})"


class PlateStack:
    """The plates of one run of a model: those that are open, and all that have been.

    Attributes:
        whole: The names of those that are to hold all their elements, whatever their batch size.
    """

    whole: Collection[str] = ()

    def __init__(self, rng: RandomStream) -> None:
        self.open: list[Frame] = []
        self.known: dict[str, Frame] = {}
        self._axes: dict[plate, int] = {}
        self._rng = rng

    def enter(self, given: "plate") -> Frame:
        """Open a plate. A name that comes again has the same elements, and an object its axis."""
        name, size, batch_size, dim = given.name, given.size, given.batch_size, given.dim
        batch_size = None if name in self.whole else batch_size
        if any(frame.name == name for frame in self.open):
            raise ValueError(f"The plate {name!r} is inside itself. Give one another name.")
        taken = {frame.dim: frame.name for frame in self.open}
        if dim is not None and dim in taken:
            raise ValueError(
                f"The plates {taken[dim]!r} and {name!r} are both on the axis {dim}. "
                "Give one another dim=."
            )
        axes = [dim or self._axes.get(given, -1), *range(-1, -len(taken) - 2, -1)]
        dim = next(axis for axis in axes if axis not in taken)
        self._axes.setdefault(given, dim)
        is_whole = batch_size is None or batch_size is size
        if earlier := self.known.get(name):
            pairs = [(size, earlier.full_size), (batch_size, earlier.size)]
            differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
            if differs or not (is_whole or earlier.is_subsampled):
                raise ValueError(
                    f"The plate {name!r} had the size {earlier.full_size} and the batch size "
                    f"{earlier.size}; now it has {size} and {batch_size}. Give one another name."
                )
        # A symbolic size is not taken over, as it may be known only inside a loop.
        if earlier and (earlier.is_subsampled or isinstance(earlier.size, int)):
            frame = replace(earlier, dim=dim)
        elif is_whole:
            frame = Frame(name, dim, size, size, pt.arange(size, dtype="int64"))
        else:
            frame = Frame(name, dim, batch_size, size, self._rng.choice(size, batch_size))
        self.known.setdefault(name, frame)
        self.open.append(frame)
        return frame


plate_stack: ContextVar[PlateStack | None] = ContextVar("plate_stack", default=None)


class plate:
    """A context in which sites are independent along one axis. It gives the elements' indices.

    Each distribution inside is expanded to the plate. With ``batch_size``, the indices are a new
    random subset at each step, and the sites' log-probabilities are scaled by ``size /
    batch_size``. Where a data stream does the subsampling, pass ``batch_size=x.shape[0]`` and leave
    the indices unused.

    Args:
        name: What the plate is called in traces and messages.
        size: The number of its elements, such as the examples of the dataset. It may be symbolic.
        batch_size: How many of them a step uses. ``None`` means all.
        dim: The axis of the batch shape, counted from the right. By default the outermost plate has
            -1, the next -2, and so on. A plate that is entered again keeps its axis if that is
            free.
    """

    def __init__(
        self, name: str, size: Size, batch_size: Size | None = None, *, dim: int | None = None
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"A plate's name comes first, and is a string; got {name!r}.")
        if dim is not None and not (isinstance(dim, Integral) and dim < 0):
            raise ValueError(f"The plate {name!r} counts dim from the right, as in -1; got {dim}.")
        self.name, self.dim = name, dim
        self.size = self._count("size", size)
        self.batch_size = None if batch_size is None else self._count("batch_size", batch_size)
        if type(self.size) is type(self.batch_size) is int and self.batch_size >= self.size:
            self.batch_size = None

    def __enter__(self) -> Variable:
        stack = plate_stack.get() or PlateStack(RandomStream())
        frame = stack.enter(self)
        self._stack, self._token = stack, plate_stack.set(stack)
        return frame.index

    def __exit__(self, *exception: object) -> None:
        self._stack.open.pop()
        plate_stack.reset(self._token)
        del self._token

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"The plate {self.name!r} holds all its elements along one axis, so there is no loop "
            "over it. Write `with prob.plate(...) as index:`, or loop over range()."
        )

    def _count(self, what: str, value: Size) -> Size:
        if isinstance(value, Variable) and not value.ndim and "int" in value.dtype:
            return value
        return checked_count(f"The {what} of the plate {self.name!r}", value)
