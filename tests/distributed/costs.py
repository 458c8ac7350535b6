"""Costs and channels that are no plain mean, on batch-major and on padded time-major data."""

import numpy as np
import pytensor
import pytensor.tensor as pt

from brickutils import GradientDescent, scan, shared_floatx
from brickutils._util.group import current_group
from brickutils.algorithms import Scale
from brickutils.bricks import CategoricalCrossEntropy, Softmax, Tanh
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.bricks.recurrent import SimpleRecurrent
from brickutils.data import DataStream, IndexableDataset, SequentialScheme
from brickutils.data._streams.iterator import Share
from brickutils.data.transformers import Mapping, Padding
from brickutils.distributed import DataParallel, ShardedScheme, rank
from brickutils.training._monitoring.evaluators import DatasetEvaluator

RNG = np.random.default_rng(1)
START = RNG.normal(size=(3, 3))
ROWS = {"x": RNG.normal(size=(12, 3)), "m": RNG.random(12).round() + np.eye(12)[11]}
ROWS["y"] = RNG.integers(3, size=12)
SEQUENCES = {"s": [RNG.normal(size=(n, 3)) for n in (2, 3, 1, 3, 2, 5, 4, 1, 2, 2, 6, 3)]}
# All costs are monitored. Training takes longer, so one of each kind is trained on.
TRAINED = ["mean", "entropy", "sum", "masked", "root", "worst", "variance", "clipped"]
TRAINED += ["looped", "by_sequence"]
NUMPY = {
    "theano_func_kwargs": {"backend": "numpy"},
    "on_unused_sources": "ignore",
}


def stream(data, parallel):
    """Batches of six, five and one. Of the first, two ranks get as many as there are features."""
    scheme = SequentialScheme(12, 6)
    scheme.get_request_iterator = lambda: iter([list(range(6)), list(range(6, 11)), [11]])
    scheme = ShardedScheme(scheme) if parallel else scheme
    rows = DataStream(IndexableDataset(data), iteration_scheme=scheme)
    if data is ROWS:
        return rows
    return Mapping(Padding(rows), lambda batch: tuple(x.swapaxes(0, 1) for x in batch))


def of_rows(w):
    x, m, y = pt.matrix("x"), pt.vector("m"), pt.lvector("y")
    h = pt.tanh(x @ w)
    c, penalty = (h**2).sum(axis=1), 0.1 * (w**2).sum()
    return {
        "mean": h.mean(axis=0).sum() - 2 * c.mean() + penalty,
        "entropy": CategoricalCrossEntropy().apply(y, Softmax().apply(h)),
        "sum": c.sum() / 7 + penalty,
        "masked": (c * m).sum() / m.sum(),
        "terms": c.sum() + c.mean() + c.dot(m) / m.sum() + penalty,
        "root": pt.sqrt(c.mean() + penalty),
        "ratio": c.mean() * (c**2).sum() / c.sum(),
        "picked": c[m.nonzero()].mean(),
        "worst": c.max(),
        "variance": h.var(axis=0).sum() + c.mean(),
        "contrast": pt.logsumexp(h @ h.T, axis=1).mean(),
        "softmax": (pt.special.softmax(c, axis=0) * m).sum(),
        "scaled": (c / x.shape[0]).sum(),
        "clipped": (pytensor.gradient.grad_clip(h, -0.2, 0.2) ** 2).sum(axis=1).mean(),
        "head": c[:5].sum(),
    }


def of_sequences(w):
    s, mask = pt.tensor3("s"), pt.matrix("s_mask")
    rnn = SimpleRecurrent(3, Tanh(), weights_init=IsotropicGaussian(0.5), seed=1)
    rnn.initialize()
    h = rnn.apply(s @ w, mask=mask)
    c = (h**2).sum(axis=2)
    flat = Softmax().apply(h.reshape((-1, 3)))[:, 0]
    start = [pt.zeros_like(s[0])]
    looped, _ = scan(lambda row, state: pt.tanh((row + state) @ w), [s], start)
    centred, _ = scan(lambda row, state: pt.tanh((row - state.mean(axis=0)) @ w), [s], start)
    return {
        "looped": looped[-1].mean(),
        "centred": centred[-1].mean(),
        "by_sequence": (c * mask).sum(axis=0).mean(),
        "by_step": c.mean(axis=1).sum(),
        "by_entry": (flat * mask.flatten()).sum() / mask.sum(),
        "spread": c.var(axis=1).sum(),
    }


def descended(parallel=True, names=TRAINED):
    """Return for each cost the weights after three steps, and the exchanges in the last."""
    w, weights, exchanges, group = shared_floatx(START), {}, {}, current_group()
    gather, purposes = group.gather, []
    group.gather = lambda value, purpose: purposes.append(purpose) or gather(value, purpose)
    for data, costs in (ROWS, of_rows(w)), (SEQUENCES, of_sequences(w)):
        for name, cost in costs.items():
            if name not in names:
                continue
            w.set_value(START)
            algorithm = (DataParallel if parallel else GradientDescent)(
                cost, [w], Scale(0.1), **NUMPY
            )
            for batch in stream(data, parallel).get_epoch_iterator(as_dict=True):
                purposes.clear()
                algorithm.process_batch(batch)
            weights[name], exchanges[name] = w.get_value(), len(purposes)
    del group.gather
    return weights, exchanges


def measured(parallel=True):
    w, results = shared_floatx(START), {}
    for data, costs in (ROWS, of_rows(w)), (SEQUENCES, of_sequences(w)):
        evaluator = DatasetEvaluator([cost.copy(name) for name, cost in costs.items()])
        results |= evaluator.evaluate(stream(data, parallel))
    return results


def refused():
    """Return the messages, on two ranks. Each gets three examples of three features."""
    w, x, declared = shared_floatx(START, "w"), pt.matrix("x"), pt.matrix("x")
    declared.tag.batch_axis = 1
    scale, results = w.sum(), {}
    cost = (x @ w).mean()
    for name, (arguments, value) in {
        "gradients": ({"gradients": {w: pt.grad(cost, w)}}, START),
        "square": ({"cost": (scale * x).max(axis=0).mean()}, START),
        "declared": ({"cost": (scale * declared).max(axis=0).mean()}, START),
        "fixed": ({"cost": (x.reshape((3, 3)) @ w).mean()}, START),
        "clip": ({"cost": (x @ pytensor.gradient.grad_clip(w, -1, 1)).mean()}, START),
        "ragged": ({"cost": (scale * x).mean()}, np.ones((3, 4 + rank()))),
        "undivided": ({"cost": (scale * x).mean()}, np.full((4, 4), rank() + 1.0)),
    }.items():
        try:
            DataParallel(parameters=[w], **arguments, **NUMPY).process_batch(Share({"x": value}, 3))
            results[name] = None
        except ValueError as error:
            results[name] = str(error)
    return results
