"""Classify small images with a LeNet: two rounds of convolution and pooling, then an MLP.

    python examples/lenet.py
    python examples/lenet.py /usr/share/datasets/fashion-mnist

Without FOLDER, the images are the UCI digits, by E. Alpaydin and C. Kaynak.
FOLDER holds the four IDX files of Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf.
"""

import argparse
import math
import tempfile
from pathlib import Path

import pytensor
import pytensor.tensor as pt

from brickutils import FinishAfter, GradientDescent, MainLoop, Model, apply_dropout, find
from brickutils.algorithms import Adam
from brickutils.bricks import MLP, MisclassificationRate, Rectifier, Softmax
from brickutils.bricks.conv import Convolutional, ConvolutionalSequence, Flattener, MaxPooling
from brickutils.bricks.initialization import Constant, He
from brickutils.data import (
    DataStream,
    Digits,
    H5PYDataset,
    IndexableDataset,
    SequentialScheme,
    ShuffledScheme,
)
from brickutils.data.converters import convert
from brickutils.extensions import CosineDecay, Printing, ProgressBar, TrainingDataMonitoring
from brickutils.training import DatasetEvaluator

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path, nargs="?", help="where the IDX files are")
parser.add_argument("--epochs", type=int, help="by default 20 for the digits, and otherwise 5")
parser.add_argument("--quick", action="store_true", help="a short run, on less data")
options = parser.parse_args()

pytensor.config.floatX = "float32"


def digits(split):
    """Return the images and the labels of a split."""
    dataset = Digits(split)
    return dataset.features.reshape(-1, 1, 8, 8), dataset.targets


def fashion(split):
    """Return the images and the labels of a split. The files have the format of MNIST."""
    subset = slice(1000) if options.quick else None
    dataset = H5PYDataset(converted, [split], subset=subset, load_in_memory=True)
    images, labels = dataset.data_sources
    return images.astype("float32") / 255, labels.ravel()


def stream(split, scheme, batch_size):
    dataset = IndexableDataset({"features": split[0], "targets": split[1]})
    return DataStream(dataset, iteration_scheme=scheme(dataset.num_examples, batch_size))


if options.folder:
    with tempfile.TemporaryDirectory() as scratch:
        convert("mnist", options.folder, scratch)
        converted = Path(scratch, "mnist.hdf5")
        train, test = fashion("train"), fashion("test")
    filter_size, border_mode, batch_size, epochs = (5, 5), "valid", 100, 5
else:
    # Images of 8 by 8 pixels need small filters, and padding.
    train, test = digits("train"), digits("test")
    filter_size, border_mode, batch_size, epochs = (3, 3), "half", 32, 20
epochs = options.epochs or (3 if options.quick else epochs)

# The sequence tells each layer the channels and the size of its input.
initialization = {"weights_init": He(), "biases_init": Constant(0)}
convnet = ConvolutionalSequence(
    [
        Convolutional(filter_size, 20, name="conv_0"),
        Rectifier(),
        MaxPooling((2, 2), name="pool_0"),
        Convolutional(filter_size, 50, name="conv_1"),
        Rectifier(),
        MaxPooling((2, 2), name="pool_1"),
    ],
    num_channels=1,
    image_size=train[0].shape[2:],
    border_mode=border_mode,
    name="convnet",
    seed=1,
    **initialization,
)
width = math.prod(convnet.get_dim("output"))
mlp = MLP([Rectifier(), None], [width, 256, 10], seed=2, **initialization)
convnet.initialize()
mlp.initialize()

features, targets = pt.tensor4("features"), pt.lvector("targets")
logits = mlp.apply(Flattener().apply(convnet.apply(features)))
model = Model(Softmax().categorical_cross_entropy(targets, logits).mean().copy("cost"))
(cost,) = apply_dropout(model, find(model, "/mlp/linear_*/input_"), 0.25).outputs

rule = Adam(learning_rate=0.003)
MainLoop(
    GradientDescent(cost=cost, parameters=model.parameters, step_rule=rule),
    stream(train, ShuffledScheme, batch_size),
    model=model,
    extensions=[
        TrainingDataMonitoring([cost], prefix="train", after_epoch=True),
        CosineDecay(rule.learning_rate, steps=epochs),
        FinishAfter(after_n_epochs=epochs),
        ProgressBar(),
        Printing(before_first_epoch=False, after_training=False),
    ],
).run()

# Both test sets divide into batches of 50, so the mean over batches is that over images.
error = MisclassificationRate().apply(targets, logits).copy("error")
result = DatasetEvaluator([error]).evaluate(stream(test, SequentialScheme, 50))
print(f"test accuracy: {1 - result['error']:.4f}")
