"""The one dataset that comes with the package, so that a first run needs no download."""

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
