"""What ``fuel`` lacks on purpose, with what to use instead."""

_PREFETCH = "Wrap the stream in fuel.transformers.MultiProcessing."
_TABLES = "Use H5PYDataset, or IndexableDataset on h5py's arrays."
_FETCH = "Nothing is downloaded: fetch the files, and put their folder in FUEL_DATA_PATH."
_WRITE = "Use the file that Fuel made, or write one with fuel.converters.base.fill_hdf5_file."
_PLAIN = "Write the file in a plain loop, or with concurrent.futures."
_LOCAL = "Copy the file to a local disk, and put that folder first in FUEL_DATA_PATH."
_COMMAND = "Use the command `brickutils convert`, for mnist, cifar10 and cifar100."
_AUDIO = "Write the samples with fill_hdf5_file, and read them with H5PYDataset."

_UNCONVERTED = ["adult", "binarized_mnist", "caltech101_silhouettes", "celeba", "dogs_vs_cats"]
_UNCONVERTED += ["ilsvrc2010", "ilsvrc2012", "iris", "svhn", "youtube_audio"]

LEFT_OUT = {
    "fuel.streams.ServerDataStream": _PREFETCH,
    "fuel.server.start_server": _PREFETCH,
    "fuel.server.send_arrays": _PREFETCH,
    "fuel.server.recv_arrays": _PREFETCH,
    "fuel.transformers.BackgroundProcess": _PREFETCH,
    "fuel.datasets.PytablesDataset": _TABLES,
    "fuel.datasets.hdf5.PytablesDataset": _TABLES,
    "fuel.datasets.hdf5.Hdf5Dataset": _TABLES,
    "fuel.datasets.InMemoryDataset": "Subclass Dataset, with fuel.utils.do_not_pickle_attributes.",
    "fuel.datasets.youtube_audio.YouTubeAudio": _AUDIO,
    **{f"fuel.downloaders.{x}.*": _FETCH for x in (*_UNCONVERTED, "cifar10", "cifar100", "mnist")},
    "fuel.downloaders.base.default_downloader": _FETCH,
    "fuel.downloaders.base.download": _FETCH,
    "fuel.downloaders.base.progress_bar": "Use fuel.converters.base.progress_bar.",
    "fuel.converters.cifar10.convert_cifar10": "Run `brickutils convert cifar10 FOLDER`.",
    "fuel.converters.cifar100.convert_cifar100": "Run `brickutils convert cifar100 FOLDER`.",
    **{f"fuel.converters.{name}.*": _WRITE for name in _UNCONVERTED},
    "fuel.bin.*": _COMMAND,
    "fuel.utils.parallel.*": _PLAIN,
    "fuel.utils.formats.tar_open": "Use tarfile.open.",
    "fuel.utils.cache.*": _LOCAL,
    "fuel.utils.disk.*": _LOCAL,
    "fuel.utils.lock.*": _LOCAL,
    "fuel.transformers._image.*": "Use fuel.transformers.image.RandomFixedSizeCrop.",
}
