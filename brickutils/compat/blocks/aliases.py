"""Which names each module of ``blocks`` offers."""

from brickutils.compat.entries import native


def _old(*entries: str) -> list[str]:
    """Return entries for the modules of this package."""
    return native(*(f"compat.blocks.{entry}" for entry in entries))


_CONTAINERS = native("util.collections:AnnotatingList")
_PLAIN_UTILS = native(
    "util.collections:pack unpack dict_subset dict_union",
    "util.calls:reraise_as repr_attrs change_recursion_limit extract_args",
    "engine.variables:ipdb_breakpoint print_sum print_shape",
    "graph.paths:find_bricks",
)
_THEANO_UTILS = native(
    "engine.variables:shared_floatx shared_floatx_zeros shared_floatx_nans shared_like put_hook"
    " shared_floatx_zeros_matching check_theano_variable is_graph_input is_shared_variable"
)
_UTILS = [*_PLAIN_UTILS, *_THEANO_UTILS]
_ROLES = native("graph.roles", "graph.roles:WEIGHTS=WEIGHT BIASES=BIAS FILTERS=FILTER")
_PLOT = _old("plotting:Plot BOKEH_AVAILABLE")
# What the original modules imported for themselves, and scripts then imported from there.
_OF_ANY_BRICKS = [
    *_UTILS,
    *_ROLES,
    *native(
        # Not all bricks, or a star import would put the brick Identity over the scheme.
        "bricks:Brick application Initializable Feedforward Activation Random Linear Bias MLP"
        " Tanh Logistic Rectifier Softmax NDimensionalSoftmax LookupTable"
        " Parallel Fork Merge Distribute",
        "bricks.applications:Application",
        "bricks.initialization:NdarrayInitialization",
        "graph:Annotation add_annotation",
    ),
    *_old("retired_bricks:Sigmoid"),
]
_OF_ANY_EXTENSIONS = native(
    "training:SimpleExtension TrainingExtension",
    "extensions:FinishAfter",
    "util.calls:reraise_as",
)
# The native modules import a type of this name, which a star import would put over the brick.
_SEQUENCE = native("bricks:Sequence")


def _bricks(*entries: str) -> list[str]:
    """Return the entries of a module of bricks."""
    return [*_OF_ANY_BRICKS, *native(*entries), *_SEQUENCE, *_old("laziness:lazy")]


def _extensions(*entries: str) -> list[str]:
    """Return the entries of a module of extensions."""
    return [*_OF_ANY_EXTENSIONS, *native(*entries), *_SEQUENCE]


MODULES = {
    "blocks": _old("configuration:__version__"),
    "blocks.algorithms": [
        *_UTILS,
        *native(
            "algorithms",
            "algorithms:SteepestDescent=Scale GradientClipping=StepClipping",
            "engine.expressions:l2_norm",
            "graph:ComputationGraph",
            "graph.roles:add_role ALGORITHM_BUFFER ALGORITHM_HYPERPARAMETER",
        ),
        *_old(
            "algorithms:DifferentiableCostMinimizer variable_mismatch_error source_missing_error"
            " _create_algorithm_buffer=create_algorithm_buffer"
            " _create_algorithm_buffer_for=create_algorithm_buffer",
            "utils:named_copy",
        ),
    ],
    "blocks.bricks": _bricks(
        "bricks",
        "bricks.applications:BoundApplication ApplicationCall copy_and_tag",
        "bricks.base:BRICK_DELIMITER Parameters Children",
        "bricks.interfaces:RNGMixin",
        "bricks.laziness:NoneAllocation NoneInitialization",
        "bricks.recurrent:RECURRENTSTACK_SEPARATOR",
        "bricks.wrappers:BrickWrapper",
    ),
    "blocks.bricks.attention": _bricks("bricks.recurrent", "bricks.generation"),
    "blocks.bricks.base": [
        *_bricks("bricks.base", "bricks.applications", "bricks.laziness"),
        "abc:_Brick=ABCMeta",
    ],
    "blocks.bricks.bn": _bricks("bricks.bn"),
    "blocks.bricks.conv": _bricks("bricks.conv", "bricks.conv_helpers"),
    "blocks.bricks.conv3d": _bricks("bricks.conv3d"),
    "blocks.bricks.cost": _bricks("bricks.cost"),
    "blocks.bricks.interfaces": _bricks("bricks.interfaces"),
    "blocks.bricks.lookup": _bricks("bricks.lookup"),
    "blocks.bricks.parallel": _bricks("bricks.parallel"),
    "blocks.bricks.recurrent": _bricks("bricks.recurrent"),
    "blocks.bricks.recurrent.architectures": _bricks("bricks.recurrent.architectures"),
    "blocks.bricks.recurrent.base": _bricks("bricks.recurrent.base"),
    "blocks.bricks.recurrent.misc": _bricks("bricks.recurrent"),
    "blocks.bricks.sequence_generators": _bricks("bricks.recurrent", "bricks.generation"),
    "blocks.bricks.sequences": _bricks("bricks.sequences"),
    "blocks.bricks.simple": _bricks("bricks.simple", "bricks.activations"),
    "blocks.bricks.wrappers": [
        *_bricks("bricks.wrappers"),
        *_old("retired_bricks:As2D WithAxesSwapped"),
    ],
    "blocks.config": native("util.config"),
    "blocks.config_parser": native("util.config"),
    "blocks.dump": [
        *native("training.checkpoints:load_parameter_values=load_parameters"),
        *_old(
            "dumps:MainLoopDumpManager save_parameter_values"
            " extract_parameter_values inject_parameter_values",
            "pickles:pickle_dump",
        ),
    ],
    "blocks.extensions": _extensions("training.extension", "extensions"),
    "blocks.extensions.monitoring": [
        *_extensions(
            "training.monitoring",
            "training.monitoring:PREFIX_SEPARATOR=SEPARATOR",
            "training.aggregation:MonitoredQuantity",
            "algorithms:UpdatesAlgorithm",
        ),
        *_old("monitoring:_add_records=add_records", "algorithms:DifferentiableCostMinimizer"),
    ],
    "blocks.extensions.plot": [*_OF_ANY_EXTENSIONS, *_PLOT],
    "blocks.extensions.predicates": native("extensions:OnLogRecord"),
    "blocks.extensions.saveload": [
        *_extensions("training.checkpoints", "extensions.saving", "extensions.loading"),
        *_old(
            "pickles:SerializeMainLoop secure_pickle_dump",
            "dumps:Dump LoadFromDump MainLoopDumpManager",
        ),
        *native("training.checkpoints:load_parameter_values=load_parameters"),
    ],
    "blocks.extensions.stopping": _extensions(
        "extensions.stopping", "extensions:EarlyStopping TrackTheBest OnLogRecord"
    ),
    "blocks.extensions.training": _extensions("extensions:SharedVariableModifier TrackTheBest"),
    "blocks.filter": [*native("graph.annotations", "graph.filter", "bricks:Brick"), *_SEQUENCE],
    "blocks.graph": [*_UTILS, *_ROLES, *native("graph")],
    "blocks.graph.annotations": [*native("graph.annotations"), *_SEQUENCE],
    "blocks.graph.bn": native("graph.bn"),
    "blocks.initialization": [*native("bricks.initialization"), *_SEQUENCE],
    "blocks.log": native("training.log", "training:SQLiteLog", "training.main_loop:BACKENDS"),
    "blocks.log.sqlite": native("training.sqlite_log"),
    "blocks.log.log": native("training.log"),
    "blocks.main_loop": [
        *_PLAIN_UTILS,
        *native("training.main_loop", "util.profile:Profile", "algorithms:GradientDescent"),
        *_old("algorithms:DifferentiableCostMinimizer"),
        *_SEQUENCE,
    ],
    "blocks.model": native(
        "training.model", "bricks.select:Selector", "graph.annotations:get_brick"
    ),
    "blocks.monitoring": [],
    "blocks.monitoring.aggregation": [
        *native("training.aggregation"),
        *_old("monitoring:_DataIndependent=DataIndependent"),
        *_SEQUENCE,
    ],
    "blocks.monitoring.evaluators": [*native("training.evaluators"), *_SEQUENCE],
    "blocks.roles": [*_ROLES, *native("graph.roles:WeightsRole=WeightRole BiasesRole=BiasRole")],
    "blocks.scripts": _old("pickles:continue_training"),
    "blocks.search": native("bricks.generation:BeamSearch"),
    "blocks.select": native("bricks.select"),
    "blocks.serialization": [
        *native(
            "training.checkpoints",
            "training.checkpoints:load_parameter_values=load_parameters",
            "training.checkpoints.archive:SERIALIZATION_BRICK_DELIMITER",
            "training.checkpoints.pickling:DEFAULT_PROTOCOL",
        ),
        *_old("pickles:BRICK_DELIMITER pickle_dump secure_pickle_dump"),
    ],
    "blocks.theano_expressions": native("engine.expressions:l2_norm hessian_times_vector"),
    "blocks.utils": [
        *_UTILS,
        *native("util.collections:equizip"),
        *_old("utils:named_copy graph_inputs update_instance"),
    ],
    "blocks.utils.containers": _CONTAINERS,
    "blocks.utils.profile": native("util.profile"),
    "blocks.utils.testing": native("training.testing"),
    "blocks.utils.theano_utils": _THEANO_UTILS,
    "blocks.utils.utils": _PLAIN_UTILS,
    "blocks.version": _old("configuration:version=__version__"),
    "blocks.extras": [],
    "blocks.extras.extensions": [],
    "blocks.extras.extensions.plot": _PLOT,
    "blocks_extras": [],
    "blocks_extras.extensions": [],
    "blocks_extras.extensions.plot": _PLOT,
}
