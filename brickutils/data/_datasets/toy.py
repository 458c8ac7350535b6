"""Small datasets that need no download. For a seed, the synthetic ones hold Fuel's points."""

from importlib.resources import files
from typing import Any

import numpy as np

from brickutils.data._datasets.base import IndexableDataset
from brickutils.data._settings import config


class Digits(IndexableDataset):
    """Handwritten digits of 8 by 8 pixels: 1,347 in the split ``"train"``, and 450 in ``"test"``.

    The sources are ``features`` (n, 64), from 0 to 1, and ``targets`` (n,). The images are from
    "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
    Repository, CC BY 4.0), as scikit-learn has them, split at random within each class.

    Args:
        split: ``"train"`` or ``"test"``.
        **kwargs: The options of `IndexableDataset`, such as ``stop`` and ``sources``.

    >>> Digits("test").features.shape
    (450, 64)
    """

    def __init__(self, split: str, **kwargs: Any) -> None:
        if split not in ("train", "test"):
            raise ValueError(f"The splits of Digits are 'train' and 'test'; got {split!r}.")
        with files(__package__).joinpath("digits.npz").open("rb") as file:
            arrays = np.load(file)
            features, targets = arrays[f"{split}_features"], arrays[f"{split}_targets"]
        features = (features / 16).astype(config.floatX)
        super().__init__({"features": features, "targets": targets.astype("int64")}, **kwargs)


class Spiral(IndexableDataset):
    """Points in the plane, on interleaved spiral arms.

    The sources are ``features`` (n, 2) in float32, ``position`` along the arm, from 0 to
    ``cycles``, and ``label``, the number of the arm.

    Args:
        num_examples: How many points to draw.
        classes: The number of arms.
        cycles: How many full turns each arm makes.
        noise: The standard deviation of the Gaussian noise on each coordinate.
        seed: Decides which points are drawn. ``None`` means ``config.default_seed``.
        **kwargs: The options of `IndexableDataset`, such as ``sources``.
    """

    def __init__(
        self,
        num_examples: int = 1000,
        classes: int = 1,
        cycles: float = 1.0,
        noise: float = 0.0,
        *,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        rng = np.random.RandomState(config.default_seed if seed is None else seed)
        position = rng.uniform(0, cycles, num_examples)
        label = rng.randint(classes, size=num_examples)
        radius, angle = (2 * position + 1) / 3, 2 * np.pi * (position + label / classes)
        features = _points(rng, noise, radius * np.sin(angle), radius * np.cos(angle))
        super().__init__({"features": features, "position": position, "label": label}, **kwargs)


class SwissRoll(IndexableDataset):
    """Points on a sheet that is rolled up inside the cube from -1 to 1.

    The sources are ``features`` (n, 3) and ``position`` (n, 2), both in float32. A position is
    along the roll, from 0 to 1, and across it, from -1 to 1.

    Args:
        num_examples: How many points to draw.
        noise: The standard deviation of the Gaussian noise on each coordinate.
        seed: Decides which points are drawn. ``None`` means ``config.default_seed``.
        **kwargs: The options of `IndexableDataset`, such as ``sources``.
    """

    def __init__(
        self,
        num_examples: int = 1000,
        noise: float = 0.0,
        *,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        rng = np.random.RandomState(config.default_seed if seed is None else seed)
        along, across = rng.uniform(0, 1, num_examples), rng.uniform(-1, 1, num_examples)
        radius, angle = (1 + 2 * along) / 3, 1.5 * np.pi * (1 + 2 * along)
        features = _points(rng, noise, radius * np.cos(angle), radius * np.sin(angle), across)
        position = np.column_stack([along, across]).astype("float32")
        super().__init__({"features": features, "position": position}, **kwargs)


def _points(rng: np.random.RandomState, noise: float, *coordinates: np.ndarray) -> np.ndarray:
    exact = np.column_stack(coordinates)
    return (exact + noise * rng.normal(size=exact.shape)).astype("float32")
