"""Learn the digits on several processes: ``mpiexec -n 2 python examples/data_parallel.py``.

The script also runs by itself, and ends on the same parameters up to rounding.
"""

import pytensor.tensor as pt

from brickutils import FinishAfter, MainLoop, Model
from brickutils.algorithms import Adam
from brickutils.bricks import MLP, Softmax, Tanh
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.data import DataStream, Digits, SequentialScheme, ShuffledScheme
from brickutils.distributed import DataParallel, ShardedScheme, rank, size
from brickutils.extensions import DataStreamMonitoring, Printing, TrainingDataMonitoring
from brickutils.training.aggregation import mean

train = DataStream(Digits("train"), iteration_scheme=ShardedScheme(ShuffledScheme(1347, 75)))
test = DataStream(Digits("test"), iteration_scheme=ShardedScheme(SequentialScheme(450, 90)))

mlp = MLP([Tanh(), None], [64, 64, 10], weights_init=Glorot(), biases_init=Constant(0))
mlp.initialize()
targets, logits = pt.lvector("targets"), mlp.apply(pt.matrix("features"))
cost = Softmax().categorical_cross_entropy(targets, logits).mean().copy("cost")
accuracy = mean(pt.eq(logits.argmax(axis=1), targets).sum().copy("accuracy"), targets.shape[0])
model = Model(cost)

loop = MainLoop(
    DataParallel(cost, model.parameters, Adam(0.01)),
    train,
    model=model,
    extensions=[
        TrainingDataMonitoring([cost], prefix="train", after_epoch=True),
        DataStreamMonitoring([accuracy], test, prefix="test"),
        FinishAfter(after_n_epochs=5),
        Printing(),
    ],
)
loop.run()
if rank() == 0:
    print(f"test accuracy on {size()} ranks: {loop.log.current_row['test_accuracy']:.4f}")
