"""Well-known image datasets, found through ``FUEL_DATA_PATH``. Nothing is downloaded."""

from collections.abc import Sequence
from typing import Any

from brickutils.data._datasets.base import DefaultTransformers
from brickutils.data._datasets.hdf5 import H5PYDataset
from brickutils.data._settings import find_in_data_path
from brickutils.data.transformers._sourcewise import Cast, ScaleAndShift


def uint8_pixels_to_floatX(which_sources: Sequence[str]) -> DefaultTransformers:
    """Return the transformers that turn pixels from 0 to 255 into floatX from 0 to 1."""
    chosen = {"which_sources": which_sources}
    return (ScaleAndShift, [1 / 255, 0], chosen), (Cast, ["floatX"], chosen)


_PIXELS = uint8_pixels_to_floatX(("features",))


class _Standard(H5PYDataset):
    """A dataset under a fixed file name, which is by default loaded in memory."""

    filename: str
    _converter: str | None = None
    _in_memory = True

    def __init__(self, which_sets: Sequence[str], **kwargs: Any) -> None:
        try:
            path = find_in_data_path(self.filename)
        except FileNotFoundError as error:
            way = (
                f"put the publisher's files in FOLDER and run: "
                f"brickutils convert {self._converter} FOLDER"
                if self._converter
                else "write its arrays with brickutils.data.converters.fill_hdf5_file. "
                "A file that Fuel made works too."
            )
            raise FileNotFoundError(f"{error} To make it, {way}") from None
        kwargs.setdefault("load_in_memory", self._in_memory)
        super().__init__(path, which_sets, **kwargs)


class MNIST(_Standard):
    """Handwritten digits: ``features`` (n, 1, 28, 28) and ``targets`` (n, 1), both uint8.

    It reads ``mnist.hdf5`` from the folders of ``FUEL_DATA_PATH``; ``brickutils convert`` makes
    that.

    Args:
        which_sets: The splits to read, of ``"train"`` and ``"test"``, as in ``("train",)``.
        **kwargs: The options of `H5PYDataset`, such as ``subset``. ``load_in_memory`` is true by
            default.
    """

    filename = "mnist.hdf5"
    default_transformers = _PIXELS
    _converter = "mnist"


class BinarizedMNIST(_Standard):
    """Handwritten digits without labels: ``features`` (n, 1, 28, 28), of 0 and 1.

    Args:
        which_sets: The splits to read, of ``"train"``, ``"valid"`` and ``"test"``.
        load_in_memory: Read all the examples at once. If false, each batch is read from the file.
        **kwargs: The options of `H5PYDataset`, such as ``subset``.
    """

    filename = "binarized_mnist.hdf5"

    def __init__(
        self, which_sets: Sequence[str], load_in_memory: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(which_sets, load_in_memory=load_in_memory, **kwargs)


class CIFAR10(_Standard):
    """Colour images of 10 classes: ``features`` (n, 3, 32, 32) and ``targets`` (n, 1), both uint8.

    It reads ``cifar10.hdf5`` from the folders of ``FUEL_DATA_PATH``; ``brickutils convert`` makes
    that.

    Args:
        which_sets: The splits to read, of ``"train"`` and ``"test"``, as in ``("train",)``.
        **kwargs: The options of `H5PYDataset`, such as ``subset``. ``load_in_memory`` is true by
            default.
    """

    filename = "cifar10.hdf5"
    default_transformers = _PIXELS
    _converter = "cifar10"


class CIFAR100(_Standard):
    """As `CIFAR10`, with ``coarse_labels`` and ``fine_labels`` in place of ``targets``.

    Args:
        which_sets: The splits to read, of ``"train"`` and ``"test"``, as in ``("train",)``.
        **kwargs: The options of `H5PYDataset`, such as ``subset``. ``load_in_memory`` is true by
            default.
    """

    filename = "cifar100.hdf5"
    default_transformers = _PIXELS
    _converter = "cifar100"


class SVHN(_Standard):
    """Street View House Numbers, by default read from the disk batch by batch.

    Args:
        which_format: 1 for whole photographs with boxes, and 2 for digits of 32 by 32 pixels.
        which_sets: The splits to read, of ``"train"``, ``"test"`` and ``"extra"``.
        **kwargs: The options of `H5PYDataset`, such as ``subset`` and ``load_in_memory``.
    """

    default_transformers = _PIXELS
    _in_memory = False

    def __init__(self, which_format: int, which_sets: Sequence[str], **kwargs: Any) -> None:
        if which_format not in (1, 2):
            raise ValueError(f"which_format must be 1 or 2; got {which_format!r}.")
        self.which_format = which_format
        super().__init__(which_sets, **kwargs)

    @property
    def filename(self) -> str:  # type: ignore[override]
        """The name of the file of this format."""
        return f"svhn_format_{self.which_format}.hdf5"
