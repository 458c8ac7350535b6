"""Small synthetic datasets, drawn from the default seed."""

from typing import Any

import numpy as np

from brickutils.data.datasets import IndexableDataset
from brickutils.data.settings import config, default_rng


class Spiral(IndexableDataset):
    """Points on ``classes`` interleaved spiral arms that turn ``cycles`` times.

    The sources are ``features`` (n, 2), ``position`` along the arm, from 0 to 1, and ``label``.
    """

    def __init__(
        self,
        num_examples: int = 1000,
        classes: int = 1,
        cycles: float = 1.0,
        noise: float = 0.0,
        **kwargs: Any,
    ) -> None:
        rng = default_rng()
        position = rng.uniform(size=num_examples)
        label = rng.randint(classes, size=num_examples)
        angle = 2 * np.pi * (cycles * position + label / classes)
        features = ((2 * position + 1) / 3 * np.array([np.sin(angle), np.cos(angle)])).T
        features = features + noise * rng.normal(size=features.shape)
        data = {"features": features.astype(config.floatX), "position": position, "label": label}
        super().__init__(data, **kwargs)


class SwissRoll(IndexableDataset):
    """Points on a sheet that is rolled up in three dimensions.

    The sources are ``features`` (n, 3), and ``position`` (n, 2) on the sheet, from 0 to 1.
    """

    def __init__(self, num_examples: int = 1000, noise: float = 0.0, **kwargs: Any) -> None:
        rng = default_rng()
        position = rng.uniform(size=(2, num_examples))
        angle = 1.5 * np.pi * (1 + 2 * position[0])
        features = np.array([angle * np.cos(angle), 21 * position[1], angle * np.sin(angle)]).T
        features = features + noise * rng.normal(size=features.shape)
        data = {"features": features.astype(config.floatX), "position": position.T}
        super().__init__(data, **kwargs)
