"""Which names each module of ``blocks`` offers. All entries are of modules of brickutils."""

from brickutils.compat._entries import native
from brickutils.graph import roles

_SUBJECTS = "bricks", "graphs", "step_rules", "training", "extensions", "statistics", "saving"
# Their classes and functions take the places of the native ones, in every module.
OLD_MEANINGS = native(*(f"compat._blocks.meanings.{subject}" for subject in _SUBJECTS))
_SPELT = "algorithms", "bricks", "recurrence", "extensions"
# What changes in this process when the package is first imported.
ADAPTERS = native(*(f"compat._blocks.spellings.{subject}:adapt" for subject in _SPELT))
ADAPTERS += native("compat._theano.tensor.streams:adapt", "compat._blocks.configuration:adapt")

_CONTAINERS = ["_util.annotating_list:AnnotatingList"]
_PLAIN_UTILS = [
    "_util.collections:pack unpack dict_subset",
    "_util.arguments:extract_args",
    "_util.attributes:repr_attrs",
    "_util.stack:change_recursion_limit",
    "compat._blocks.helpers:dict_union reraise_as find_bricks"
    " ipdb_breakpoint print_sum print_shape",
]
_THEANO_UTILS = [
    "engine._variables:shared_floatx shared_floatx_zeros shared_floatx_nans shared_like"
    " shared_floatx_zeros_matching is_graph_input is_shared_variable",
    "engine._ops.printing:put_hook",
    "compat._blocks.helpers:check_theano_variable",
]
_UTILS = [*_PLAIN_UTILS, *_THEANO_UTILS]
_ROLES = [
    "graph.roles:add_role has_roles WEIGHTS=WEIGHT BIASES=BIAS FILTERS=FILTER",
    *(f"graph.roles:{name}" for name in vars(roles) if name.isupper() or name.endswith("Role")),
]
_ANNOTATIONS = [
    "graph._annotations:Annotation add_annotation get_annotation get_brick get_application_call",
    "graph.roles:AUXILIARY VariableRole add_role",
]
_CONFIG = ["_util.config:config Configuration ConfigurationError NOT_SET"]
_LOG = ["training._log.base:TrainingLogBase TrainingLog"]
_SCHEMES = ["training.aggregation:Aggregator Mean MonitoredQuantity TakeLast"]
_EVALUATORS = [
    "training._monitoring.evaluators:AggregationBuffer DatasetEvaluator MonitoredQuantityBuffer"
]
_SAVING = "compat._blocks.retired.saving"
_PLOT = ["compat._blocks.retired.plotting:Plot PlotManager Plotter DisplayImage BOKEH_AVAILABLE"]
# What the original modules imported for themselves, and scripts then imported from there.
_OF_ANY_BRICKS = [
    *_UTILS,
    *_ROLES,
    # Not Identity or Merge, which a star import would put over a scheme and a transformer.
    "bricks:Brick application Initializable Feedforward Activation Random Linear Bias MLP"
    " Tanh Logistic Rectifier Softmax NDimensionalSoftmax LookupTable"
    " Parallel Fork Distribute Sequence",
    "bricks._core.applications:Application ApplicationCall BoundApplication",
    "bricks.initialization:NdarrayInitialization",
    "graph:Annotation add_annotation",
    "compat._blocks.retired.bricks:Sigmoid",
]
_OF_THE_BASE = [
    "bricks._core.base:BRICK_DELIMITER Parameters Children",
    "bricks._core.applications:copy_and_tag",
    "bricks._core.laziness:NoneAllocation NoneInitialization",
]
_OF_ANY_EXTENSIONS = [
    "training:SimpleExtension TrainingExtension",
    "extensions:FinishAfter",
    "compat._blocks.helpers:reraise_as",
]


def _bricks(*entries: str) -> list[str]:
    return [*_OF_ANY_BRICKS, *entries, "compat._blocks.spellings.bricks:lazy"]


def _extensions(*entries: str) -> list[str]:
    return [*_OF_ANY_EXTENSIONS, *entries]


_NAMES = {
    "blocks": ["compat._blocks.configuration:__version__"],
    "blocks.algorithms": [
        *_UTILS,
        "algorithms",
        "algorithms:SteepestDescent=Scale GradientClipping=StepClipping",
        "engine._ops.expressions:l2_norm",
        "graph:ComputationGraph",
        "graph.roles:add_role ALGORITHM_BUFFER ALGORITHM_HYPERPARAMETER",
        "compat._blocks.spellings.algorithms:DifferentiableCostMinimizer variable_mismatch_error"
        " source_missing_error _create_algorithm_buffer=create_algorithm_buffer"
        " _create_algorithm_buffer_for=create_algorithm_buffer",
        "compat._blocks.helpers:named_copy",
    ],
    "blocks.bricks": _bricks(
        "bricks",
        *_OF_THE_BASE,
        "bricks._core.interfaces:RNGMixin",
        "bricks.recurrent:RECURRENTSTACK_SEPARATOR",
        "bricks._core.wrappers:BrickWrapper",
    ),
    "blocks.bricks.attention": _bricks("bricks.recurrent", "bricks.generation"),
    "blocks.bricks.base": _bricks(
        *_OF_THE_BASE, *_CONTAINERS, "compat._patching:_Brick=StandsForNative"
    ),
    "blocks.bricks.bn": _bricks(
        "bricks:BatchNormalization SpatialBatchNormalization BatchNormalizedMLP",
        "bricks._core.interfaces:RNGMixin",
        "bricks.initialization:Constant",
    ),
    "blocks.bricks.conv": _bricks("bricks.conv"),
    "blocks.bricks.conv3d": _bricks("bricks.conv3d"),
    "blocks.bricks.cost": _bricks(
        "bricks._cost:Cost CostMatrix BinaryCrossEntropy AbsoluteError SquaredError"
        " CategoricalCrossEntropy MisclassificationRate"
    ),
    "blocks.bricks.interfaces": _bricks("bricks._core.interfaces:RNGMixin LinearLike"),
    "blocks.bricks.lookup": _bricks(),
    "blocks.bricks.parallel": _bricks("bricks:Merge"),
    "blocks.bricks.recurrent": _bricks("bricks.recurrent"),
    "blocks.bricks.recurrent.architectures": _bricks("bricks.recurrent"),
    "blocks.bricks.recurrent.base": _bricks("bricks.recurrent:BaseRecurrent recurrent"),
    "blocks.bricks.recurrent.misc": _bricks("bricks.recurrent"),
    "blocks.bricks.sequence_generators": _bricks(
        "bricks.recurrent", "bricks.generation", "bricks:Merge"
    ),
    "blocks.bricks.sequences": _bricks("bricks:FeedforwardSequence"),
    "blocks.bricks.simple": _bricks(
        "bricks:Maxout LinearMaxout Identity Softplus LeakyRectifier",
        "bricks._core.interfaces:LinearLike",
        "bricks._core.wrappers:WithExtraDims",
    ),
    "blocks.bricks.wrappers": _bricks(
        "bricks._core.wrappers:BrickWrapper WithExtraDims",
        "compat._blocks.retired.bricks:As2D WithAxesSwapped",
    ),
    "blocks.config": _CONFIG,
    "blocks.config_parser": _CONFIG,
    "blocks.dump": [
        "training.checkpoints:load_parameter_values=load_parameters",
        f"{_SAVING}:MainLoopDumpManager save_parameter_values"
        " extract_parameter_values inject_parameter_values pickle_dump",
    ],
    "blocks.extensions": _extensions(
        "training._loop.extension:callback CallbackName",
        "training._loop.triggers:Predicate has_done_epochs always_true",
        "extensions",
    ),
    "blocks.extensions.monitoring": _extensions(
        "extensions:DataStreamMonitoring TrainingDataMonitoring",
        "training._monitoring.monitors:MonitoringExtension SEPARATOR PREFIX_SEPARATOR=SEPARATOR",
        "training.aggregation:MonitoredQuantity take_last",
        "algorithms:UpdatesAlgorithm",
        *_EVALUATORS,
        "compat._blocks.spellings.extensions:_add_records=add_records",
        "compat._blocks.spellings.algorithms:DifferentiableCostMinimizer",
    ),
    "blocks.extensions.plot": _extensions(*_PLOT),
    "blocks.extensions.predicates": ["extensions:OnLogRecord"],
    "blocks.extensions.saveload": _extensions(
        "training.checkpoints",
        "extensions._saving.checkpoint:Checkpoint SAVED_TO",
        "extensions._saving.loading:Load LOADED_FROM",
        f"{_SAVING}:SerializeMainLoop secure_pickle_dump Dump LoadFromDump MainLoopDumpManager",
        "training.checkpoints:load_parameter_values=load_parameters",
    ),
    "blocks.extensions.stopping": _extensions(
        "extensions:FinishIfNoImprovementAfter EarlyStopping TrackTheBest OnLogRecord",
        "extensions:CompositeExtension",
    ),
    "blocks.extensions.training": _extensions("extensions:SharedVariableModifier TrackTheBest"),
    "blocks.filter": [
        *_ANNOTATIONS,
        "graph:VariableFilter",
        "graph.roles:has_roles",
        "bricks:Brick",
    ],
    "blocks.graph": [*_UTILS, *_ROLES, "graph"],
    "blocks.graph.annotations": _ANNOTATIONS,
    "blocks.graph.bn": [
        "graph._bn:batch_normalization apply_batch_normalization get_batch_normalization_updates"
    ],
    "blocks.initialization": [
        "bricks.initialization:NdarrayInitialization Constant IsotropicGaussian Uniform Identity"
        " Orthogonal Sparse SparseND Glorot He"
    ],
    "blocks.log": [*_LOG, "training:SQLiteLog", "compat._blocks.meanings.training:BACKENDS"],
    "blocks.log.sqlite": [
        "training._log.sqlite:SQLiteLog SQLiteStatus SQLiteEntry",
        "training._log.base:TrainingLogBase",
    ],
    "blocks.log.log": _LOG,
    "blocks.main_loop": [
        *_PLAIN_UTILS,
        "training:MainLoop TrainingFinish TrainingLog Model",
        "training._loop.extension:CallbackName",
        "_util.profile:Profile Timer",
        "_util.config:config",
        "algorithms:GradientDescent",
        "compat._blocks.spellings.algorithms:DifferentiableCostMinimizer",
        "compat._blocks.meanings.training:BACKENDS",
    ],
    "blocks.model": [
        "training:Model",
        "graph:ComputationGraph",
        "bricks.select:Selector",
        "graph._annotations:get_brick",
    ],
    "blocks.monitoring": [],
    "blocks.monitoring.aggregation": [
        *_SCHEMES,
        "training.aggregation:AggregationScheme Perplexity Minimum Maximum Concatenate"
        " mean perplexity take_last minimum maximum concatenate",
        "engine._variables:shared_like",
        "compat._blocks.spellings.extensions:_DataIndependent=DataIndependent",
    ],
    "blocks.monitoring.evaluators": [*_SCHEMES, *_EVALUATORS],
    "blocks.roles": [*_ROLES, "graph.roles:WeightsRole=WeightRole BiasesRole=BiasRole"],
    "blocks.scripts": [f"{_SAVING}:continue_training"],
    "blocks.search": ["bricks.generation:BeamSearch"],
    "blocks.select": ["bricks.select:Path Selector", "bricks:Brick"],
    "blocks.serialization": [
        "training.checkpoints",
        "training.checkpoints:load_parameter_values=load_parameters",
        "training.checkpoints._archive:SERIALIZATION_BRICK_DELIMITER",
        "training.checkpoints._pickling:DEFAULT_PROTOCOL",
        f"{_SAVING}:BRICK_DELIMITER pickle_dump secure_pickle_dump",
    ],
    "blocks.theano_expressions": [
        "engine._ops.expressions:l2_norm",
        "compat._blocks.helpers:hessian_times_vector",
    ],
    "blocks.utils": [
        *_UTILS,
        "_util.collections:equizip",
        "compat._blocks.helpers:named_copy graph_inputs update_instance",
    ],
    "blocks.utils.containers": _CONTAINERS,
    "blocks.utils.profile": ["_util.profile:Profile Timer"],
    "blocks.utils.testing": [
        "compat._blocks.testing:MockAlgorithm MockMainLoop silence_printing skip_if_not_available"
        " skip_if_configuration_set"
    ],
    "blocks.utils.theano_utils": _THEANO_UTILS,
    "blocks.utils.utils": _PLAIN_UTILS,
    "blocks.version": ["compat._blocks.configuration:version=__version__"],
}
for _root in "blocks.extras", "blocks_extras":
    _NAMES |= dict.fromkeys([_root, f"{_root}.extensions", f"{_root}.extensions.plot"], _PLOT)
MODULES = {module: native(*entries) for module, entries in _NAMES.items()}
