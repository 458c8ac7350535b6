"""What the bricks over images and volumes share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from brickutils.bricks._core.base import Brick
from brickutils.graph._paths import path_of

# Sizes as they are given and as they are kept, with ``None`` for each that is unknown.
Sizes = Sequence[int | None]
Dims = tuple[int | None, ...]


class Spatial(Brick):
    """A brick whose input is (batch, channels), followed by ``spatial_ndim`` axes."""

    spatial_ndim = 2

    def _sizes(self, name: str, value: Sizes | None) -> Dims:
        """Return a size for each spatial axis, with ``None`` for each that is unknown."""
        if value is None:
            return (None,) * self.spatial_ndim
        if not (
            isinstance(value, Sequence | np.ndarray)
            and len(value) == self.spatial_ndim
            and all(n is None or (isinstance(n, int | np.integer) and n > 0) for n in value)
        ):
            raise ValueError(
                f"{path_of(self)}: {name} is {value!r}. Give a whole number of at least 1, "
                f"or None, for each of the {self.spatial_ndim} spatial axes."
            )
        return tuple(None if n is None else int(n) for n in value)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        """Put the path before what the engine, which knows no bricks, finds wrong."""
        try:
            yield
        except ValueError as error:
            if not str(error).startswith(path_of(self)):
                error.args = (f"{path_of(self)}: {error}",)
            raise
