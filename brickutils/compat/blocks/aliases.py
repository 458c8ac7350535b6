"""Which names each module of ``blocks`` offers."""

from brickutils.compat.entries import native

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
_BRICK_BASE = native("bricks.base", "bricks.applications", "bricks.laziness")

MODULES = {
    "blocks": [],
    "blocks.algorithms": native("algorithms"),
    "blocks.bricks": native("bricks"),
    "blocks.bricks.attention": native("bricks.generation"),
    "blocks.bricks.base": _BRICK_BASE,
    "blocks.bricks.bn": native("bricks.bn"),
    "blocks.bricks.conv": native("bricks.conv"),
    "blocks.bricks.conv3d": native("bricks.conv3d"),
    "blocks.bricks.cost": native("bricks.cost"),
    "blocks.bricks.interfaces": native("bricks.interfaces"),
    "blocks.bricks.lookup": native("bricks.lookup"),
    "blocks.bricks.parallel": native("bricks.parallel"),
    "blocks.bricks.recurrent": native("bricks.recurrent"),
    "blocks.bricks.recurrent.architectures": native("bricks.recurrent.architectures"),
    "blocks.bricks.recurrent.base": native("bricks.recurrent.base"),
    "blocks.bricks.recurrent.misc": native("bricks.recurrent"),
    "blocks.bricks.sequence_generators": native("bricks.generation"),
    "blocks.bricks.sequences": native("bricks.sequences"),
    "blocks.bricks.simple": native("bricks.simple", "bricks.activations"),
    "blocks.bricks.wrappers": native("bricks.wrappers"),
    "blocks.config": native("util.config"),
    "blocks.extensions": native("training.extension", "extensions"),
    "blocks.extensions.monitoring": native("training.monitoring"),
    "blocks.extensions.predicates": native("extensions:OnLogRecord"),
    "blocks.extensions.saveload": native("extensions.saving", "extensions.loading"),
    "blocks.extensions.stopping": native("extensions.stopping", "extensions:EarlyStopping"),
    "blocks.extensions.training": native("extensions:SharedVariableModifier TrackTheBest"),
    "blocks.filter": native("graph.annotations", "graph.filter"),
    "blocks.graph": native("graph"),
    "blocks.graph.annotations": native("graph.annotations"),
    "blocks.graph.bn": native("graph.bn"),
    "blocks.initialization": native("bricks.initialization"),
    "blocks.log": native("training.log", "training:SQLiteLog", "training.main_loop:BACKENDS"),
    "blocks.log.sqlite": native("training.sqlite_log"),
    "blocks.log.log": native("training.log"),
    "blocks.main_loop": native("training.main_loop"),
    "blocks.model": native("training.model"),
    "blocks.monitoring": [],
    "blocks.monitoring.aggregation": native("training.aggregation"),
    "blocks.monitoring.evaluators": native("training.evaluators"),
    "blocks.roles": native("graph.roles"),
    "blocks.search": native("bricks.generation:BeamSearch"),
    "blocks.select": native("bricks.select"),
    "blocks.serialization": native(
        "training.checkpoints",
        "training.checkpoints.archive:SERIALIZATION_BRICK_DELIMITER",
        "training.checkpoints.pickling:DEFAULT_PROTOCOL",
    ),
    "blocks.theano_expressions": native("engine.expressions:l2_norm hessian_times_vector"),
    "blocks.utils": [*_PLAIN_UTILS, *_THEANO_UTILS],
    "blocks.utils.containers": _CONTAINERS,
    "blocks.utils.profile": native("util.profile"),
    "blocks.utils.testing": native("training.testing"),
    "blocks.utils.theano_utils": _THEANO_UTILS,
    "blocks.utils.utils": _PLAIN_UTILS,
}
