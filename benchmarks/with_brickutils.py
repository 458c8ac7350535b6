"""One workload in brickutils, as a user would write it: ``python with_brickutils.py NAME``."""

import sys

import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from workloads import CLASSES, MODELS, Clock, operands, time_calls

from brickutils import GradientDescent, MainLoop, Model, batched_tensordot, function
from brickutils.algorithms import Adam, Scale
from brickutils.bricks import MLP, Linear, Rectifier, Softmax, Tanh
from brickutils.bricks.conv import Convolutional, ConvolutionalSequence, Flattener, MaxPooling
from brickutils.bricks.initialization import Constant, Glorot, IsotropicGaussian
from brickutils.bricks.recurrent import LSTM
from brickutils.data import DataStream, IndexableDataset, ShuffledScheme
from brickutils.extensions import FinishAfter, SimpleExtension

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


LOGITS = {
    "tiny": lambda x: mlp(x, Tanh, 8, 16),
    "small": lambda x: mlp(x, Tanh, 784, 100),
    "wide": lambda x: mlp(x, Rectifier, 784, 1024, 1024),
    "lstm": lstm,
    "lenet": lenet,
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


def make_loop(name: str, *extensions: SimpleExtension) -> MainLoop:
    workload = MODELS[name]
    features, targets = workload.data()
    logits = LOGITS[name](pt.tensor("features", shape=(None,) * features.ndim))
    cost = Softmax().categorical_cross_entropy(pt.lvector("targets"), logits).mean()
    rule = (Scale if name in ("tiny", "small") else Adam)(0.001)
    dataset = IndexableDataset({"features": features, "targets": targets})
    return MainLoop(
        GradientDescent(cost, Model(cost).parameters, rule),
        DataStream(dataset, iteration_scheme=ShuffledScheme(len(features), workload.batch_size)),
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
