"""Train on Fashion-MNIST in a way that survives being killed.

    python examples/fashion_mnist.py /usr/share/datasets/fashion-mnist

FOLDER holds the four IDX files, as Debian's dataset-fashion-mnist installs them. Kill the script
at any time and start it again: it goes on from its checkpoint, and ends on the same numbers.

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research.
"""

import argparse
from pathlib import Path

import pytensor
import pytensor.tensor as pt

from brickutils import FinishAfter, GradientDescent, MainLoop, Model, Resume, apply_dropout, find
from brickutils.algorithms import Adam
from brickutils.bricks import MLP, MisclassificationRate, Rectifier, Softmax
from brickutils.bricks.initialization import Constant, He
from brickutils.data import MNIST, DataStream, SequentialScheme, ShuffledScheme, config
from brickutils.data.converters import convert
from brickutils.data.transformers import Flatten
from brickutils.extensions import (
    CosineDecay,
    CSVWriter,
    DataStreamMonitoring,
    Plot,
    Printing,
    ProgressBar,
    TrainingDataMonitoring,
)
from brickutils.training import DatasetEvaluator

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path, help="where the IDX files are")
parser.add_argument("--output", type=Path, default="fashion_mnist_run", help="where to write")
parser.add_argument("--epochs", type=int, default=10)
options = parser.parse_args()

pytensor.config.floatX = "float32"

# Fashion-MNIST has the file format of MNIST, so it converts and loads as that.
options.output.mkdir(parents=True, exist_ok=True)
if not (options.output / "mnist.hdf5").exists():
    convert("mnist", options.folder, options.output)
config.data_path = options.output


def stream(split, scheme, subset=None):
    dataset = MNIST([split], subset=subset)
    requests = scheme(dataset.num_examples, batch_size=100)
    return Flatten(DataStream.default_stream(dataset, iteration_scheme=requests))


# The last tenth of the training images validates. The test images are seen only at the end.
cut = MNIST(["train"], load_in_memory=False).num_examples * 9 // 10

features, targets = pt.matrix("features"), pt.lmatrix("targets")
mlp = MLP(
    [Rectifier(), Rectifier(), None],
    [784, 256, 128, 10],
    weights_init=He(),
    biases_init=Constant(0),
    seed=1,
)
mlp.initialize()
logits, classes = mlp.apply(features), targets.flatten()
cost = Softmax().categorical_cross_entropy(classes, logits).mean().copy("cost")
error = MisclassificationRate().apply(classes, logits).copy("error")
model = Model([cost, error])
training = apply_dropout(model, find(model, "/mlp/rectifier/output"), 0.2)

rule = Adam(learning_rate=0.002)
panels = [["train_cost", "valid_cost"], ["train_error", "valid_error"], "learning_rate"]
MainLoop(
    GradientDescent(cost=training.outputs[0], parameters=model.parameters, step_rule=rule),
    stream("train", ShuffledScheme, slice(cut)),
    model=model,
    extensions=[
        TrainingDataMonitoring(training.outputs, prefix="train", after_epoch=True),
        DataStreamMonitoring(
            model.outputs,
            stream("train", SequentialScheme, slice(cut, None)),
            prefix="valid",
            before_first_epoch=False,
        ),
        CosineDecay(rule.learning_rate, steps=options.epochs),
        FinishAfter(after_n_epochs=options.epochs),
        Resume(options.output / "checkpoint.tar", every_n_batches=200),
        CSVWriter(options.output / "log.csv"),
        Plot(options.output / "curves.png", panels),
        ProgressBar(),
        Printing(before_first_epoch=False, after_training=False),
    ],
).run()

test = DatasetEvaluator([cost, error]).evaluate(stream("test", SequentialScheme))
print(f"curves: {options.output / 'curves.png'}")
print(f"test cost: {test['cost']:.6f}")
print(f"test accuracy: {1 - test['error']:.4f}")
