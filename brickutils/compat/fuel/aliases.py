"""Which names each module of ``fuel`` offers."""

from brickutils.compat.entries import native

MODULES = {
    "fuel": native("data:config"),
    "fuel.converters": native("data.converters"),
    "fuel.converters.base": native("data.converters.base"),
    "fuel.datasets": native("data"),
    "fuel.datasets.base": native("data.datasets"),
    "fuel.datasets.binarized_mnist": native("data:BinarizedMNIST"),
    "fuel.datasets.cifar10": native("data:CIFAR10"),
    "fuel.datasets.cifar100": native("data:CIFAR100"),
    "fuel.datasets.hdf5": native("data:H5PYDataset"),
    "fuel.datasets.mnist": native("data:MNIST"),
    "fuel.datasets.svhn": native("data:SVHN"),
    "fuel.datasets.text": native("data:TextFile"),
    "fuel.datasets.toy": native("data.toy"),
    "fuel.exceptions": native(
        "data.transformers:AxisLabelsMismatchError",
        "data.converters:MissingInputFiles",
        "util.config:ConfigurationError",
    ),
    "fuel.iterator": native("data.iterator"),
    "fuel.schemes": native("data.schemes"),
    "fuel.server": [],
    "fuel.streams": native("data.streams"),
    "fuel.transformers": native("data.transformers"),
    "fuel.transformers.defaults": native("data.transformers.defaults"),
    "fuel.transformers.image": native("data.transformers.image"),
    "fuel.transformers.sequences": native("data.transformers.sequences"),
    "fuel.utils": native(
        "data.utils", "data.subset:Subset", "data.datasets:iterable_fancy_indexing"
    ),
}
