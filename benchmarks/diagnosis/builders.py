"""The models and the hand-built loop that the cases share."""

import pytensor.tensor as pt

from brickutils import FinishAfter, GradientDescent, MainLoop, Model
from brickutils import bricks as b
from brickutils.algorithms import Adam
from brickutils.bricks.initialization import Constant, Glorot, IsotropicGaussian
from brickutils.data import as_stream
from brickutils.extensions import DataStreamMonitoring, TrainingDataMonitoring


def ready(brick, weights=None, bias=0):
    brick.weights_init, brick.biases_init = weights or Glorot(), Constant(bias)
    brick.initialize()
    return brick


def linear(x, input_dim, output_dim, name):
    return ready(b.Linear(input_dim, output_dim, name=name)).apply(x)


def embedded(tokens, symbols=30, dim=16, name="table", std=0.3):
    table = b.LookupTable(symbols, dim, name=name, weights_init=IsotropicGaussian(std))
    table.initialize()
    return table.apply(tokens)


def dense(dims=(64, 32, 10), activation=b.Rectifier):
    """Return the output of an MLP on the input ``features``."""
    mlp = b.MLP([*(activation() for _ in dims[2:]), None], list(dims))
    return ready(mlp).apply(pt.matrix("features"))


def convolved(layers=None, weights=None, bias=0, images=None):
    """Return the flat features that a sequence makes of 8 by 8 images, and their number."""
    layers = layers or [
        b.Convolutional((3, 3), 8, name="conv"),
        b.Rectifier(),
        b.MaxPooling((2, 2)),
    ]
    net = ready(
        b.ConvolutionalSequence(layers, 1, image_size=(8, 8), name="convnet"), weights, bias
    )
    channels, height, width = net.get_dim("output")
    maps = net.apply(pt.tensor4("images") if images is None else images)
    return b.Flattener().apply(maps), channels * height * width


def conv_logits(*args, **kwargs):
    return linear(*convolved(*args, **kwargs), 10, "head")


def lstm(x, input_dim, dim=16, mask=None):
    return ready(b.LSTM(dim, name="lstm")).apply(linear(x, input_dim, 4 * dim, "gates"), mask=mask)[
        0
    ]


def gru(x, input_dim, dim=16, mask=None):
    fork = ready(b.Fork(["inputs", "gate_inputs"], input_dim, output_dims=[dim, 2 * dim]))
    return ready(b.GatedRecurrent(dim, name="gru")).apply(mask=mask, **fork.apply(x, as_dict=True))


def block(x, name="block", mask=None, **options):
    return ready(b.TransformerBlock(16, 2, 32, name=name, **options)).apply(x, mask=mask)


def with_positions(tokens, symbols=30):
    """Embed (time, batch) tokens, and add learned positions."""
    positions = embedded(pt.arange(tokens.shape[0]), 16, name="positions", std=0.1)
    return embedded(tokens, symbols) + positions[:, None]


def cross_entropy(logits, targets=None):
    targets = pt.lvector("targets") if targets is None else targets
    return b.Softmax().categorical_cross_entropy(targets, logits).mean().copy("cost")


def squared_error(predictions):
    return b.SquaredError().apply(pt.matrix("targets"), predictions).copy("cost")


def run(cost, train, valid=None, *, epochs=4, rule=None, batch_size=32, extensions=(), **options):
    """Train in a hand-built loop, and return it.

    ``validated=`` is the cost to validate, and the other options go to `GradientDescent`.
    """
    model = Model(cost)
    monitors = [TrainingDataMonitoring([cost], prefix="train", after_epoch=True)]
    validated = options.pop("validated", cost)
    if valid is not None:
        monitors += [DataStreamMonitoring([validated], as_stream(valid, 100), prefix="valid")]
    options.setdefault("parameters", model.parameters)
    loop = MainLoop(
        GradientDescent(cost, step_rule=rule or Adam(0.01), **options),
        as_stream(train, batch_size, shuffle=True),
        model=model,
        extensions=[*monitors, *extensions, FinishAfter(after_n_epochs=epochs)],
    )
    loop.run()
    return loop
