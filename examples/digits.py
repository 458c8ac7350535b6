"""Classify handwritten digits with an MLP. Run it with `make demo` or `brickutils demo`.

The images are the UCI digits, by E. Alpaydin and C. Kaynak.
"""

import pytensor.tensor as pt

from brickutils import ExponentialDecay, GradientDescent, MainLoop, Model, apply_dropout, find
from brickutils.algorithms import Adam
from brickutils.bricks import (
    MLP,
    CategoricalCrossEntropy,
    MisclassificationRate,
    Rectifier,
    Softmax,
)
from brickutils.bricks.initialization import Constant, He
from brickutils.data import DataStream, Digits, SequentialScheme, ShuffledScheme
from brickutils.extensions import FinishAfter, Printing, ProgressBar, TrainingDataMonitoring
from brickutils.training import DatasetEvaluator

# The data: 1,797 images of 8 by 8 pixels. A quarter is held out, and seen only at the end.
train, test = Digits("train"), Digits("test")
train_stream = DataStream(train, iteration_scheme=ShuffledScheme(train.num_examples, batch_size=32))
test_stream = DataStream(test, iteration_scheme=SequentialScheme(test.num_examples, batch_size=450))

# The model. Its inputs are named after the sources that feed them.
features, targets = pt.matrix("features"), pt.lvector("targets")
mlp = MLP(
    [Rectifier(), Rectifier(), Softmax()],
    [64, 256, 128, 10],
    weights_init=He(),
    biases_init=Constant(0),
    seed=1,
)
mlp.initialize()
probabilities = mlp.apply(features)
model = Model(CategoricalCrossEntropy().apply(targets, probabilities).copy("cost"))

# Dropout on both hidden layers, picked by path. It makes a new graph, and leaves `model` alone.
(cost,) = apply_dropout(model, find(model, "/mlp/rectifier/output"), 0.2).outputs

# All three weight norms are called W_norm, so the log names them by their paths.
channels = [cost, *find(model, "/mlp/*/W_norm")]

rule = Adam(learning_rate=0.003)
MainLoop(
    GradientDescent(cost=cost, parameters=model.parameters, step_rule=rule),
    train_stream,
    model=model,
    extensions=[
        TrainingDataMonitoring(channels, every_n_epochs=5),
        ExponentialDecay(rule.learning_rate, 0.9),
        FinishAfter(after_n_epochs=20),
        ProgressBar(),
        Printing(
            every_n_epochs=5, before_first_epoch=False, after_epoch=False, after_training=False
        ),
    ],
).run()

error = MisclassificationRate().apply(targets, probabilities).copy("error")
print(f"test accuracy: {1 - DatasetEvaluator([error]).evaluate(test_stream)['error']:.4f}")
