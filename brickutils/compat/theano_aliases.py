"""Which names each module of ``theano`` offers."""

from brickutils.compat.entries import native

THEANO = {
    "theano": ["pytensor", *native("engine:function grad scan")],
    "theano.gradient": ["pytensor.gradient", *native("engine:grad")],
    "theano.ifelse": ["pytensor.ifelse"],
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
