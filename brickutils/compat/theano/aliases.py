"""Which names each module of ``theano`` offers."""

from brickutils.compat.entries import native

MODULES = {
    "theano": ["pytensor", *native("engine:function grad scan", "debug:pp pprint")],
    "theano.gradient": ["pytensor.gradient", *native("engine:grad")],
    "theano.ifelse": ["pytensor:ifelse"],
    "theano.printing": native(
        "debug:debugprint min_informative_str Print",
        "debug:pp pprint PPrinter PrinterState OperatorPrinter PatternPrinter FunctionPrinter",
        "debug:MemberPrinter IgnorePrinter LeafPrinter DefaultPrinter",
        "debug:pydotprint pydotprint_variables default_colorCodes",
        "debug:var_descriptor position_independent_str hex_digest",
    ),
    "theano.sandbox": [],
    "theano.sandbox.rng_mrg": native("engine:MRG_RandomStreams=RandomStream"),
    "theano.tensor": [
        "pytensor.tensor",
        "pytensor.tensor:sgn=sign",
        *native("engine:grad", "engine.expressions:batched_tensordot"),
    ],
    "theano.tensor.extra_ops": ["pytensor.tensor.extra_ops"],
    "theano.tensor.nnet": ["pytensor.tensor:sigmoid softplus"],
    "theano.tensor.shared_randomstreams": native("engine:RandomStreams=RandomStream"),
}
