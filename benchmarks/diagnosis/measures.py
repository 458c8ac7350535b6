"""Measurements that check a label. None of them uses `diagnose`."""

import numpy as np
from cases import confirm

from brickutils import ComputationGraph, Model, function, get_path, grad
from brickutils.data import as_stream
from brickutils.debug import probe


def first_batch(data, size=200):
    return next(as_stream(data, size).get_epoch_iterator(as_dict=True))


def computed(outputs, batch):
    inputs = ComputationGraph(outputs).inputs
    return function(inputs, outputs)(*(batch[x.name] for x in inputs))


def units(cost, data, path):
    """Return a brick's outputs, with a column for each unit or channel."""
    *_, values = probe(cost, first_batch(data), f"{path}/output").values()
    values = np.moveaxis(values, 1, -1) if values.ndim == 4 else values
    return values.reshape(-1, values.shape[-1])


def dead_share(cost, data, path):
    return (units(cost, data, path) == 0).all(axis=0).mean()


def gradient_sizes(cost, data):
    """Return the root mean square of each parameter's gradient, by path."""
    parameters = Model(cost).parameters
    slopes = computed(grad(cost, parameters), first_batch(data, 32))
    pairs = zip(parameters, slopes, strict=True)
    return {get_path(x): np.sqrt(np.mean(np.float64(slope) ** 2)) for x, slope in pairs}


def influence(output, data, source, changed, watched):
    """Return how far ``output[watched]`` moves when ``source[changed]`` gets other values."""
    batch = first_batch(data, 32)
    other = batch[source].copy()
    part = other[changed]
    other[changed] = (part + 1) % 20 if other.dtype.kind == "i" else part + 1
    before, after = (computed(output, x) for x in (batch, batch | {source: other}))
    return np.abs(after - before)[watched].max()


def shared_rows(train, valid):
    """Return the share of the rows of ``valid`` that are also in ``train``."""
    known = {row.tobytes() for row in train}
    return np.mean([row.tobytes() in known for row in valid])


def classes_in_a_batch(stream):
    batches = as_stream(stream).get_epoch_iterator(as_dict=True)
    return np.mean([len(np.unique(x["targets"], axis=0)) for x in batches])


def curve(loop, record="train_cost"):
    return np.array([float(row[record]) for _, row in sorted(loop.log.items()) if record in row])


def learned(loop, below, name="cost"):
    """Confirm that the cost ends under ``below``, and that validation ends near its best."""
    confirm("last training cost", curve(loop, f"train_{name}")[-1], below=below)
    if len(valid := curve(loop, f"valid_{name}")):
        confirm("last validation cost", valid[-1], below=1.5 * below)
        confirm("over its best", valid[-1] / valid.min(), below=1.1)
