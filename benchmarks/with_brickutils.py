"""One workload in brickutils, as a user would write it: ``python with_brickutils.py NAME``."""

import sys
from itertools import pairwise

import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from workloads import BLOCKS, BY_SGD, CLASSES, MODELS, Clock, operands, time_calls

from brickutils import GradientDescent, MainLoop, Model, batched_tensordot, function
from brickutils.algorithms import Adam, Scale
from brickutils.bricks import (
    GELU,
    MLP,
    LayerNormalization,
    Linear,
    LookupTable,
    MultiHeadAttention,
    Rectifier,
    Softmax,
    SpatialBatchNormalization,
    Tanh,
)
from brickutils.bricks.conv import Convolutional, ConvolutionalSequence, Flattener, MaxPooling
from brickutils.bricks.generation import (
    LookupFeedback,
    Readout,
    SequenceContentAttention,
    SequenceGenerator,
    SoftmaxEmitter,
)
from brickutils.bricks.initialization import Constant, Glorot, IsotropicGaussian
from brickutils.bricks.recurrent import LSTM, GatedRecurrent
from brickutils.data import DataStream, IndexableDataset, ShuffledScheme
from brickutils.extensions import FinishAfter, SimpleExtension
from brickutils.graph import batch_normalization

pytensor.config.floatX = "float32"
INIT = {"weights_init": Glorot(), "biases_init": Constant(0)}


def ready(brick):
    brick.initialize()
    return brick


def mlp(x: Variable, activation: type, *dims: int) -> Variable:
    activations = [*(activation() for _ in dims[1:]), None]
    return ready(MLP(activations, [*dims, CLASSES], **INIT)).apply(x)


def lstm(x: Variable) -> Variable:
    inputs = ready(Linear(64, 1024, **INIT)).apply(x.dimshuffle(1, 0, 2))
    states, _ = ready(LSTM(256, weights_init=IsotropicGaussian(0.05))).apply(inputs)
    return mlp(states[-1], Tanh, 256)


def lenet(x: Variable) -> Variable:
    layers = []
    for filters in (20, 50):
        convolution = Convolutional((5, 5), filters, name=f"conv_{filters}")
        layers += [convolution, Rectifier(), MaxPooling((2, 2), name=f"pool_{filters}")]
    convnet = ready(ConvolutionalSequence(layers, 1, image_size=(28, 28), **INIT))
    return mlp(Flattener().apply(convnet.apply(x)), Rectifier, 800, 500)


def gpt(symbols: Variable) -> Variable:
    def brick(kind: type, name: str, *sizes: int, **options):
        return ready(kind(*sizes, name=name, weights_init=Glorot(), **options))

    def linear(name: str, *sizes: int) -> Linear:
        return ready(Linear(*sizes, name=name, **INIT))

    positions = brick(LookupTable, "positions", 64, 128).apply(pt.arange(symbols.shape[1]))
    h = brick(LookupTable, "symbols", 256, 128).apply(symbols.T) + positions[:, None]
    for i in range(BLOCKS):
        attention = ready(MultiHeadAttention(128, 4, causal=True, name=f"attention_{i}", **INIT))
        h += attention.apply(brick(LayerNormalization, f"first_{i}", 128).apply(h))
        wide = linear(f"up_{i}", 128, 512).apply(
            brick(LayerNormalization, f"second_{i}", 128).apply(h)
        )
        h += linear(f"down_{i}", 512, 128).apply(GELU().apply(wide))
    return linear("top", 128, 256).apply(brick(LayerNormalization, "last", 128).apply(h))


def resnet(x: Variable) -> Variable:
    def layer(h: Variable, name: str, before: int, after: int) -> Variable:
        convolution = Convolutional(
            (3, 3),
            after,
            before,
            border_mode="half",
            use_bias=False,
            name=f"conv_{name}",
            weights_init=Glorot(),
        )
        norm = ready(SpatialBatchNormalization((after, 1, 1), name=f"norm_{name}"))
        with batch_normalization(norm):
            return Rectifier().apply(norm.apply(ready(convolution).apply(h)))

    for before, after in pairwise([3, 16, 32, 64]):
        x = layer(x, f"{after}_0", before, after)
        x = x + layer(layer(x, f"{after}_1", after, after), f"{after}_2", after, after)
        x = MaxPooling((2, 2)).apply(x)
    return mlp(Flattener().apply(x), Rectifier, 1024)


def embedding(symbols: Variable) -> Variable:
    table = ready(LookupTable(200_000, 64, weights_init=IsotropicGaussian(0.1)))
    return mlp(table.apply(symbols).mean(axis=1), Tanh, 64)


def decoder(attended: Variable, targets: Variable) -> Variable:
    sources, feedback = ["states", "weighted_averages"], LookupFeedback(100, 128)
    readout = Readout(
        source_names=sources, readout_dim=100, emitter=SoftmaxEmitter(), feedback_brick=feedback
    )
    attention = SequenceContentAttention(128, state_names=["states"], attended_dim=128)
    generator = ready(SequenceGenerator(readout, GatedRecurrent(128), attention, **INIT))
    attended = attended.dimshuffle(1, 0, 2)
    mask = pt.ones_like(attended[:, :, 0])
    return generator.cost_matrix(targets.T, attended=attended, attended_mask=mask).mean()


LOGITS = {
    "tiny": lambda x: mlp(x, Tanh, 8, 16),
    "small": lambda x: mlp(x, Tanh, 784, 100),
    "wide": lambda x: mlp(x, Rectifier, 784, 1024, 1024),
    "lstm": lstm,
    "lenet": lenet,
    "gpt": gpt,
    "resnet": resnet,
    "embedding": embedding,
}


class Timed(SimpleExtension):
    """Reads the clock, and ends the run when that has enough timings."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(after_n_batches=1, after_epoch=True)
        self.clock = clock

    def do(self, which_callback: str, *args) -> None:
        if which_callback == "after_batch":
            self.clock.after_first_step()
        elif self.clock.after_epoch():
            self.main_loop.log.current_row["training_finish_requested"] = True


def make_loop(
    name: str, *extensions: SimpleExtension, descent=GradientDescent, sharded=lambda x: x
) -> MainLoop:
    workload = MODELS[name]
    features, targets = workload.data()
    x = pt.tensor("features", dtype=features.dtype, shape=(None,) * features.ndim)
    y = pt.tensor("targets", dtype=targets.dtype, shape=(None,) * targets.ndim)
    if name == "decoder":
        cost = decoder(x, y)
    else:
        logits = LOGITS[name](x)
        rows = logits.reshape((-1, workload.classes)) if workload.label else logits
        cost = Softmax().categorical_cross_entropy(y.T.flatten(), rows).mean()
    rule = (Scale if name in BY_SGD else Adam)(0.001)
    dataset = IndexableDataset({"features": features, "targets": targets})
    return MainLoop(
        descent(cost, Model(cost).parameters, rule),
        DataStream(
            dataset, iteration_scheme=sharded(ShuffledScheme(len(features), workload.batch_size))
        ),
        extensions=extensions,
    )


def train(name: str) -> None:
    clock = Clock(MODELS[name].batches)
    make_loop(name, Timed(clock), FinishAfter(after_n_batches=10**9)).run()
    clock.report()


def contract(name: str) -> None:
    a, b, values = pt.tensor3("a"), pt.tensor3("b"), operands(name)
    product = function([a, b], batched_tensordot(a, b, axes=1))
    time_calls(lambda: product(*values), name)


if __name__ == "__main__":
    (train if sys.argv[1] in MODELS else contract)(sys.argv[1])
