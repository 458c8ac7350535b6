"""Which names each legacy module offers.

An entry is a module, which offers all its public names, or ``module:names``, where a name may be
``legacy=actual``. Later entries win.
"""


def _own(*entries: str) -> list[str]:
    return [f"brickutils.{entry}" for entry in entries]


_CONTAINERS = _own("util.collections:AnnotatingList")
_PLAIN_UTILS = _own(
    "util.collections:pack unpack dict_subset dict_union",
    "util.calls:reraise_as repr_attrs change_recursion_limit extract_args",
    "engine.variables:ipdb_breakpoint print_sum print_shape",
    "graph.paths:find_bricks",
)
_THEANO_UTILS = _own(
    "engine.variables:shared_floatx shared_floatx_zeros shared_floatx_nans shared_like put_hook"
    " shared_floatx_zeros_matching check_theano_variable is_graph_input is_shared_variable"
)
_BRICK_BASE = _own("bricks.base", "bricks.applications", "bricks.laziness")

_BLOCKS = {
    "blocks": [],
    "blocks.algorithms": _own("algorithms"),
    "blocks.bricks": _own("bricks"),
    "blocks.bricks.base": _BRICK_BASE,
    "blocks.bricks.cost": _own("bricks.cost"),
    "blocks.bricks.interfaces": _own("bricks.interfaces"),
    "blocks.bricks.lookup": _own("bricks.lookup"),
    "blocks.bricks.parallel": _own("bricks.parallel"),
    "blocks.bricks.sequences": _own("bricks.sequences"),
    "blocks.bricks.simple": _own("bricks.simple", "bricks.activations"),
    "blocks.bricks.wrappers": _own("bricks.wrappers"),
    "blocks.config": _own("util.config"),
    "blocks.extensions": _own("training.extension", "extensions"),
    "blocks.extensions.monitoring": _own("extensions.monitoring"),
    "blocks.extensions.predicates": _own("extensions:OnLogRecord"),
    "blocks.extensions.stopping": _own("extensions.stopping"),
    "blocks.extensions.training": _own("extensions:SharedVariableModifier TrackTheBest"),
    "blocks.filter": _own("graph.annotations", "graph.filter"),
    "blocks.graph": _own("graph"),
    "blocks.graph.annotations": _own("graph.annotations"),
    "blocks.initialization": _own("bricks.initialization"),
    "blocks.log": _own("training.log"),
    "blocks.log.log": _own("training.log"),
    "blocks.main_loop": _own("training.main_loop"),
    "blocks.model": _own("training.model"),
    "blocks.monitoring": [],
    "blocks.monitoring.aggregation": _own("training.aggregation"),
    "blocks.monitoring.evaluators": _own("training.evaluators"),
    "blocks.roles": _own("graph.roles"),
    "blocks.select": _own("bricks.select"),
    "blocks.theano_expressions": _own("engine.expressions:l2_norm hessian_times_vector"),
    "blocks.utils": [*_PLAIN_UTILS, *_THEANO_UTILS],
    "blocks.utils.containers": _CONTAINERS,
    "blocks.utils.profile": _own("util.profile"),
    "blocks.utils.testing": _own("training.testing"),
    "blocks.utils.theano_utils": _THEANO_UTILS,
    "blocks.utils.utils": _PLAIN_UTILS,
}

_FUEL = {
    "fuel": _own("data:config"),
    "fuel.datasets": _own("data"),
    "fuel.datasets.base": _own("data.datasets"),
    "fuel.datasets.toy": _own("data.toy"),
    "fuel.exceptions": _own(
        "data.transformers:AxisLabelsMismatchError", "util.config:ConfigurationError"
    ),
    "fuel.iterator": _own("data.iterator"),
    "fuel.schemes": _own("data.schemes"),
    "fuel.streams": _own("data.streams"),
    "fuel.transformers": _own("data.transformers"),
}

_THEANO = {
    "theano": ["pytensor", *_own("engine:function grad scan")],
    "theano.gradient": ["pytensor.gradient", *_own("engine:grad")],
    "theano.ifelse": ["pytensor.ifelse"],
    "theano.sandbox": [],
    "theano.sandbox.rng_mrg": _own("engine:MRG_RandomStreams=RandomStream"),
    "theano.tensor": [
        "pytensor.tensor",
        "pytensor.tensor:sgn=sign",
        *_own("engine:grad", "engine.expressions:batched_tensordot"),
    ],
    "theano.tensor.extra_ops": ["pytensor.tensor.extra_ops"],
    "theano.tensor.nnet": ["pytensor.tensor:sigmoid softplus"],
    "theano.tensor.shared_randomstreams": _own("engine:RandomStreams=RandomStream"),
}

MODULES = {**_BLOCKS, **_FUEL, **_THEANO}
