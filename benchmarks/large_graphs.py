"""Models of many small operations, up to their first step: ``python large_graphs.py NAME``."""

import json
import sys
import time

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from with_brickutils import INIT, ready
from workloads import BLOCKS as SIZE

from brickutils import GradientDescent, Model, get_dropout_mask, get_rng, scan
from brickutils.algorithms import Adam
from brickutils.bricks import Linear
from brickutils.bricks.initialization import IsotropicGaussian
from brickutils.bricks.recurrent import LSTM

SIDE, WINDOW, STEPS = 28, 5, 8


def linear(name: str, *sizes: int) -> Linear:
    return ready(Linear(*sizes, name=name, **INIT))


def window(place: Variable) -> tuple[Variable, Variable, Variable]:
    """Return a grid of Gaussian filters for each axis of the image, and their strength."""
    grid = pt.exp(place[:, 2, None]) * (np.arange(WINDOW, dtype="float32") - WINDOW // 2)
    banks = []
    for axis in range(2):
        centres = (place[:, axis, None] + 1) * SIDE / 2 + grid
        distances = np.arange(SIDE, dtype="float32") - centres[:, :, None]
        bank = pt.exp(-(distances**2) / 2 / pt.exp(place[:, 3, None, None]))
        banks.append(bank / (bank.sum(axis=2, keepdims=True) + np.float32(1e-4)))
    return *banks, pt.exp(place[:, 4, None, None])


def draw() -> dict[str, float]:
    """A loop after Gregor et al. (2015): two LSTMs, two attention windows and a draw each step."""
    x, rng = pt.tensor3("x"), get_rng(seed=1)
    encoder, decoder = (
        ready(LSTM(SIZE, name=name, weights_init=IsotropicGaussian(0.1))) for name in "ed"
    )
    reader, writer = linear("reader", SIZE, 5), linear("writer", SIZE, 5)
    into_encoder = linear("into_encoder", 2 * WINDOW**2 + SIZE, 4 * SIZE)
    mean_of, log_scale_of = linear("mean", SIZE, SIZE), linear("log_scale", SIZE, SIZE)
    into_decoder, patch_of = (
        linear("into_decoder", SIZE, 4 * SIZE),
        linear("patch", SIZE, WINDOW**2),
    )

    def step(canvas, h_in, c_in, h_out, c_out):
        rows, columns, strength = window(reader.apply(h_out))
        seen = [(strength * rows @ y @ columns.mT).flatten(2) for y in (x, x - pt.sigmoid(canvas))]
        inputs = into_encoder.apply(pt.concatenate([*seen, h_out], axis=1))
        h_in, c_in = encoder.apply(inputs, h_in, c_in, iterate=False)
        mean, log_scale = mean_of.apply(h_in), log_scale_of.apply(h_in)
        z = mean + pt.exp(log_scale) * rng.normal(size=mean.shape, dtype="float32")
        h_out, c_out = decoder.apply(into_decoder.apply(z), h_out, c_out, iterate=False)
        rows, columns, strength = window(writer.apply(h_out))
        patch = patch_of.apply(h_out).reshape((-1, WINDOW, WINDOW))
        divergence = ((mean**2 + pt.exp(2 * log_scale) - 1) / 2 - log_scale).sum(axis=1)
        return canvas + rows.mT @ patch @ columns / strength, h_in, c_in, h_out, c_out, divergence

    firsts = [pt.zeros_like(x), *(pt.zeros((x.shape[0], SIZE)) for _ in range(4)), None]
    (canvases, *_, divergences), _ = scan(step, outputs_info=firsts, n_steps=STEPS)
    cost = (pt.softplus(canvases[-1]) - x * canvases[-1]).sum() + divergences.sum()
    algorithm = GradientDescent(cost, Model(cost).parameters, Adam())
    algorithm.initialize()
    algorithm.process_batch({"x": np.ones((10, SIDE, SIDE), "float32")})
    return {}


def sites() -> dict[str, float]:
    """A random walk in which each step is a scalar site with a guide of its own."""
    from brickutils import prob

    def model() -> None:
        z = 0.0
        for i in range(SIZE):
            scale = prob.param(f"scale_{i}", 1.0, constraint=prob.positive)
            guide = prob.Normal(prob.param(f"loc_{i}", 0.0), scale)
            z = prob.sample(f"z_{i}", prob.Normal(z, 1), guide=guide)
        prob.sample("end", prob.Normal(z, 1), obs=3.0)

    prob.optimize(model, steps=1, opt_method=Adam(0.01))
    return {}


def dropout() -> dict[str, float]:
    """Only builds and differentiates."""
    start, h = time.perf_counter(), pt.matrix("x")
    for i in range(SIZE):
        h = pt.tanh(linear(f"layer_{i}", 8, 8).apply(h))
        h *= get_dropout_mask(h.shape, 0.1)
    GradientDescent(h.sum(), Model(h).parameters)
    return {"building": time.perf_counter() - start}


if __name__ == "__main__":
    found = {"draw": draw, "sites": sites, "dropout": dropout}[sys.argv[1]]()
    print(json.dumps(found | {"first": time.time()}))
