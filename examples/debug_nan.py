"""A run that blows up, the message that names the layer, and the report.

    python examples/debug_nan.py [FOLDER]

docs/debugging.md walks through it. The images are the UCI digits.
"""

import sys
from pathlib import Path

import numpy as np
import pytensor.tensor as pt

from brickutils import FinishAfter, GradientDescent, MainLoop, Model
from brickutils.algorithms import Adam
from brickutils.bricks import MLP, Activation, Rectifier, Softmax, Tanh, application
from brickutils.bricks.initialization import Constant, He
from brickutils.data import DataStream, Digits, SequentialScheme
from brickutils.debug import NonFiniteError, probe, report, summary
from brickutils.extensions import LayerMonitoring, NanGuard, TrainingDataMonitoring


class UnitLength(Activation):
    """Scales each example to length 1. All goes well until one of them is all zeros."""

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_):
        return input_ / pt.sqrt((input_**2).sum(axis=1, keepdims=True))


folder = Path(sys.argv[1] if len(sys.argv) > 1 else "debug_nan_run")
folder.mkdir(parents=True, exist_ok=True)

digits = Digits("train")
digits.features[1300] = 0  # One blank scan, late in the data.
stream = DataStream(digits, iteration_scheme=SequentialScheme(digits.num_examples, batch_size=16))

init = {"weights_init": He(), "biases_init": Constant(0)}
encoder = MLP([Rectifier(), Tanh()], [64, 64, 32], name="encoder", use_bias=False, seed=1, **init)
head = MLP([None], [32, 10], name="head", seed=2, **init)
encoder.initialize()
head.initialize()
logits = head.apply(UnitLength().apply(encoder.apply(pt.matrix("features"))))
cost = Softmax().categorical_cross_entropy(pt.lvector("targets"), logits).mean().copy("cost")
model = Model(cost)
print(summary(model, next(stream.get_epoch_iterator(as_dict=True))), end="\n\n")

loop = MainLoop(
    GradientDescent(cost=cost, parameters=model.parameters, step_rule=Adam(0.01)),
    stream,
    model=model,
    extensions=[
        NanGuard(path=folder / "batch.npz"),
        TrainingDataMonitoring([cost], every_n_batches=2),
        LayerMonitoring("/encoder/*/W", every_n_batches=2),
        FinishAfter(after_n_epochs=20),
    ],
)
try:
    loop.run()
except NonFiniteError as error:
    print(error, end="\n\n")
    # The parameters are still those that met the batch, so it can be looked at in peace.
    with np.load(folder / "batch.npz") as batch:
        print(probe(model, dict(batch), ["/encoder/**/output", "/unitlength/output"]), end="\n\n")
report(loop, folder / "report.html")
print(f"report: {folder / 'report.html'}")
