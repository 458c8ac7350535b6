"""Which names each module of ``fuel`` offers, and of its companion ``picklable_itertools``."""

from brickutils.compat._entries import native

_MORE = "compat._fuel.datasets"
_FILES = "compat._fuel.files"
_ITERATORS = "compat._fuel.iterators"
_CONFIG = "compat._fuel.data_path:config"
# Their classes take the places of the native ones, in every module.
OLD_MEANINGS = native("compat._fuel.old_streams")
# What changes in this process when the package is first imported.
ADAPTERS = native("compat._fuel.old_datasets:adapt", "compat._fuel.old_streams:adapt")

MODULES = {
    "fuel": native(_CONFIG, "compat._fuel.version:__version__=version"),
    "fuel.config_parser": native(_CONFIG, "_util.config:Configuration ConfigurationError NOT_SET"),
    "fuel.converters": native("data.converters"),
    "fuel.converters.base": native(
        "data.converters._base:MissingInputFiles check_exists progress_bar fill_hdf5_file",
        "data:H5PYDataset",
    ),
    "fuel.converters.cifar10": [],
    "fuel.converters.cifar100": [],
    "fuel.converters.mnist": native(f"{_FILES}:convert_mnist read_mnist_images read_mnist_labels"),
    "fuel.datasets": native(
        "data",
        _CONFIG,
        f"{_MORE}:Adult CalTech101Silhouettes CelebA DogsVsCats Iris OneBillionWord",
        f"{_MORE}:ILSVRC2010 ILSVRC2012",
        "compat._fuel.old_streams:ContainerDataset",
    ),
    "fuel.datasets.adult": native(f"{_MORE}:Adult"),
    "fuel.datasets.base": native(
        "data:Dataset IterableDataset IndexableDataset DataStream SequentialExampleScheme",
        "data._datasets.subset:Subset",
        "compat._fuel.old_streams:ContainerDataset",
    ),
    "fuel.datasets.billion": native(f"{_MORE}:OneBillionWord"),
    "fuel.datasets.binarized_mnist": native("data:BinarizedMNIST"),
    "fuel.datasets.caltech101_silhouettes": native(f"{_MORE}:CalTech101Silhouettes"),
    "fuel.datasets.celeba": native(f"{_MORE}:CelebA"),
    "fuel.datasets.cifar10": native("data:CIFAR10"),
    "fuel.datasets.cifar100": native("data:CIFAR100"),
    "fuel.datasets.dogs_vs_cats": native(f"{_MORE}:DogsVsCats"),
    "fuel.datasets.hdf5": native("data:Dataset H5PYDataset"),
    "fuel.datasets.imagenet": native(f"{_MORE}:ILSVRC2010 ILSVRC2012"),
    "fuel.datasets.iris": native(f"{_MORE}:Iris"),
    "fuel.datasets.mnist": native("data:MNIST"),
    "fuel.datasets.svhn": native("data:SVHN"),
    "fuel.datasets.text": native("data:TextFile"),
    "fuel.datasets.toy": native("data:Spiral SwissRoll IndexableDataset"),
    "fuel.datasets.youtube_audio": [],
    "fuel.downloaders": [],
    "fuel.downloaders.base": [],
    "fuel.exceptions": native(
        "data.transformers:AxisLabelsMismatchError",
        "data.converters:MissingInputFiles",
        "_util.config:ConfigurationError",
    ),
    "fuel.iterator": native("data._streams.iterator:DataIterator"),
    "fuel.schemes": native(
        "data._schemes:IterationScheme BatchSizeScheme BatchScheme IndexScheme ConstantScheme"
        " SequentialScheme ShuffledScheme SequentialExampleScheme ShuffledExampleScheme"
        " ConcatenatedScheme cross_validation"
    ),
    "fuel.server": [],
    "fuel.streams": native(
        "data:AbstractDataStream DataStream",
        "data._streams.iterator:DataIterator",
        "data.transformers:DataStreamWrapper=Transformer DataStreamMapping=Mapping",
        "data.transformers:DataStreamFilter=Filter CachedDataStream=Cache BatchDataStream=Batch",
        "data.transformers:PaddingDataStream=Padding ForceFloatX SortMapping",
    ),
    "fuel.transformers": native(
        "data.transformers",
        "data:AbstractDataStream",
        _CONFIG,
        "data._schemes:BatchSizeScheme",
        "compat._fuel.old_streams:SingleMapping",
    ),
    "fuel.transformers.defaults": native(
        f"{_MORE}:uint8_pixels_to_floatX rgb_images_from_encoded_bytes",
        "data.transformers:ToBytes ImagesFromBytes Cast ScaleAndShift SourcewiseTransformer",
    ),
    "fuel.transformers.image": native(
        "data.transformers:ImagesFromBytes MinimumImageDimensions RandomFixedSizeCrop"
        " Random2DRotation ExpectsAxisLabels SourcewiseTransformer"
    ),
    "fuel.transformers.sequences": native("data.transformers:Window NGrams Transformer"),
    "fuel.transformers.text": native("data.transformers:Window NGrams Transformer"),
    "fuel.utils": native(
        f"{_FILES}:remember_cwd",
        "compat._fuel.lazy:lazy_property_factory do_not_pickle_attributes",
        "data._settings:find_in_data_path",
        _CONFIG,
        "data._datasets.subset:Subset",
        "data._datasets.base:iterable_fancy_indexing",
    ),
    "fuel.utils.formats": native(f"{_FILES}:open_"),
    "fuel.version": native("compat._fuel.version:version"),
    "picklable_itertools": [
        "builtins:range xrange=range",
        "itertools:accumulate combinations combinations_with_replacement compress dropwhile",
        "itertools:filterfalse ifilterfalse=filterfalse groupby permutations product starmap",
        "itertools:takewhile tee zip_longest izip_longest=zip_longest",
        *native(f"{_ITERATORS}:chain count cycle ifilter imap islice iter_ izip repeat"),
        *native(f"{_ITERATORS}:filter=ifilter zip=izip file_iterator=iter_"),
    ],
    "picklable_itertools.base": native(f"{_ITERATORS}:BaseItertool"),
    "picklable_itertools.extras": native(
        f"{_ITERATORS}:IterableLengthMismatch equizip interleave roundrobin",
        f"{_ITERATORS}:partition partition_all",
    ),
    "picklable_itertools.iter_dispatch": native(f"{_ITERATORS}:iter_ file_iterator=iter_"),
}
