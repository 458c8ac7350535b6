"""Schemes that draw the first values of parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._util.collections import pack
from brickutils.engine._dtypes import floatx
from brickutils.graph._paths import origin_of, path_of
from brickutils.graph.roles import FILTER, has_roles

Rng = np.random.RandomState
Shape = Sequence[int]


class NdarrayInitialization(ABC):
    """A way to fill an array. Subclasses define `generate`."""

    @abstractmethod
    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        """Return a floatX array of ``shape``, drawn from ``rng``, a NumPy ``RandomState``."""

    def initialize(self, var: SharedVariable, rng: Rng, shape: Shape | None = None) -> None:
        """Fill the shared variable ``var``, in its present shape unless given another."""
        try:
            value = self.generate(rng, shape or var.get_value(borrow=True).shape)
        except ValueError as error:
            error.add_note(f"While initializing {path_of(var)} with {self!r}.")
            raise
        var.set_value(np.asarray(value, var.dtype))

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"


class Constant(NdarrayInitialization):
    """The same value everywhere, or a given array.

    Args:
        constant: A number, or an array that broadcasts to the parameter's shape.
    """

    def __init__(self, constant: ArrayLike) -> None:
        self.constant = np.asarray(constant)

    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        return np.full(shape, self.constant, floatx())


class IsotropicGaussian(NdarrayInitialization):
    """Independent Gaussian entries.

    Args:
        std: The standard deviation. It comes first, unlike in NumPy.
        mean: The value around which the entries lie.
    """

    def __init__(self, std: float = 1, mean: float = 0) -> None:
        self.std = std
        self.mean = mean

    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        return rng.normal(self.mean, self.std, shape).astype(floatx())


class Uniform(NdarrayInitialization):
    """Independent uniform entries, from ``mean - width / 2`` to ``mean + width / 2``.

    Args:
        mean: The middle of the interval.
        width: The length of the whole interval. Give either this or ``std``.
        std: The standard deviation, which makes the width ``√12 · std``.
    """

    def __init__(
        self, mean: float = 0.0, width: float | None = None, std: float | None = None
    ) -> None:
        if width is not None and std is None:
            self.width = width
        elif std is not None and width is None:
            self.width = math.sqrt(12) * std
        else:
            raise ValueError("Give Uniform exactly one of width= and std=.")
        self.mean = mean

    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        half = self.width / 2
        return rng.uniform(self.mean - half, self.mean + half, shape).astype(floatx())


class Identity(NdarrayInitialization):
    """A multiple of the identity matrix, which need not be square.

    Args:
        mult: The value on the diagonal. All other entries are 0.
    """

    def __init__(self, mult: float = 1) -> None:
        self.mult = mult

    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        return (self.mult * np.eye(*_matrix_shape(self, shape))).astype(floatx())


class Orthogonal(NdarrayInitialization):
    """A random matrix whose rows or columns, whichever are fewer, are orthogonal.

    Args:
        scale: The length of each of those rows or columns.
    """

    def __init__(self, scale: float = 1) -> None:
        self.scale = scale

    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        rows, columns = _matrix_shape(self, shape)
        matrix = self._rotation(rng, rows)
        if rows != columns:
            rank = min(rows, columns)
            matrix = matrix[:, :rank] @ self._rotation(rng, columns)[:rank]
        return (self.scale * matrix).astype(floatx())

    @staticmethod
    def _rotation(rng: Rng, size: int) -> np.ndarray:
        q, r = np.linalg.qr(rng.randn(size, size))
        return q * np.sign(r.diagonal())


class Sparse(NdarrayInitialization):
    """A matrix in which only a few entries of each row, chosen at random, are filled.

    Args:
        num_init: How many entries of a row are chosen: a count, or a share below 1.
        weights_init: The scheme for the chosen entries.
        sparse_init: The scheme for all others. ``None`` leaves them 0.
    """

    def __init__(
        self,
        num_init: float,
        weights_init: NdarrayInitialization,
        sparse_init: NdarrayInitialization | None = None,
    ) -> None:
        self.num_init = num_init
        self.weights_init = weights_init
        self.sparse_init = sparse_init or Constant(0)

    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        rows, columns = _matrix_shape(self, shape)
        # Rounded, as 0.29 · 100 falls just short of 29.
        count = round(self.num_init * columns, 6) if 0 < self.num_init < 1 else self.num_init
        if not 1 <= count <= columns or (self.num_init > 1 and self.num_init % 1):
            raise ValueError(
                f"num_init must be a count or a share that fills from 1 to {columns} entries "
                f"of a row; got {self.num_init}."
            )
        matrix = self.sparse_init.generate(rng, shape)
        values = self.weights_init.generate(rng, (rows, int(count)))
        for row, filling in zip(matrix, values, strict=True):
            row[rng.choice(columns, len(filling), replace=False)] = filling
        return matrix


class SparseND(Sparse):
    """`Sparse` for a parameter of any rank, such as the filters of a convolution.

    Args:
        axis: One axis or several. The entries that share an index along them count as a row.
        **kwargs: The arguments of `Sparse`, by name.
    """

    def __init__(self, axis: int | Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        axes = np.lib.array_utils.normalize_axis_tuple(pack(self.axis), len(shape))
        row_sizes = [shape[axis] for axis in axes]
        other_sizes = [size for axis, size in enumerate(shape) if axis not in axes]
        matrix = super().generate(rng, (math.prod(row_sizes), math.prod(other_sizes)))
        return np.moveaxis(matrix.reshape(row_sizes + other_sizes), range(len(axes)), axes)


class _FanScaled(NdarrayInitialization):
    """Entries whose variance follows from the number of inputs and outputs of a unit."""

    def __init__(self, gain: float, distribution: str) -> None:
        if distribution not in ("normal", "uniform"):
            raise ValueError(f"distribution must be 'normal' or 'uniform'; got {distribution!r}.")
        self.gain = gain
        self.distribution = distribution

    @abstractmethod
    def _variance(self, fan_in: int, fan_out: int) -> float: ...

    def initialize(self, var: SharedVariable, rng: Rng, shape: Shape | None = None) -> None:
        groups = getattr(origin_of(var), "groups", 1) if has_roles(var, [FILTER]) else 1
        if groups == 1:
            return super().initialize(var, rng, shape)
        # A channel feeds the filters of its own group alone.
        count, *rest = shape or var.get_value(borrow=True).shape
        parts = [self.generate(rng, (count // groups, *rest)) for _ in range(groups)]
        var.set_value(np.concatenate(parts, dtype=var.dtype))

    def generate(self, rng: Rng, shape: Shape) -> np.ndarray:
        if len(shape) > 2:
            # Filters are (filters, channels, ...), whereas a matrix is (inputs, outputs).
            window = math.prod(shape[2:])
            fan_in, fan_out = shape[1] * window, shape[0] * window
        else:
            fan_in, fan_out = (shape[0], shape[-1]) if shape else (1, 1)
        std = self.gain * math.sqrt(self._variance(max(fan_in, 1), max(fan_out, 1)))
        scheme = IsotropicGaussian(std) if self.distribution == "normal" else Uniform(std=std)
        return scheme.generate(rng, shape)


class Glorot(_FanScaled):
    """The variance ``gain² · 2 / (fan_in + fan_out)``, which suits tanh and linear units.

    ``fan_in`` and ``fan_out`` are the numbers of a layer's inputs and outputs. For filters, they
    are the channels in and out, each times the size of the window.

    Args:
        gain: A factor on the standard deviation.
        distribution: What the entries are drawn from: ``"uniform"`` or ``"normal"``.
    """

    def __init__(self, gain: float = 1.0, distribution: str = "uniform") -> None:
        super().__init__(gain, distribution)

    def _variance(self, fan_in: int, fan_out: int) -> float:
        return 2 / (fan_in + fan_out)


class He(_FanScaled):
    """The variance ``gain² · 2 / fan_in``, which suits rectifiers.

    ``fan_in`` is the number of a layer's inputs. For filters, it is the input channels times the
    size of the window.

    Args:
        gain: A factor on the standard deviation.
        distribution: What the entries are drawn from: ``"normal"`` or ``"uniform"``.
    """

    def __init__(self, gain: float = 1.0, distribution: str = "normal") -> None:
        super().__init__(gain, distribution)

    def _variance(self, fan_in: int, fan_out: int) -> float:
        return 2 / fan_in


def _matrix_shape(scheme: NdarrayInitialization, shape: Shape) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(f"{type(scheme).__name__} makes matrices, not the shape {tuple(shape)}.")
    return shape[0], shape[1]
