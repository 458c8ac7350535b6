"""One framework's step on the model of examples/vae.py: ``python vae_step.py FRAMEWORK``.

All three train on the same shuffled batches in float32, with Adam and one draw of the ELBO, and
read the objective after each step.
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from workloads import Clock

PIXELS, HIDDEN, LATENT, BATCH_SIZE, BATCHES = 64, 128, 8, 64, 28
IMAGES = (load_digits().data[: BATCH_SIZE * BATCHES] > 7).astype("float32")
RATE = 0.001


def epochs(clock: Clock, step) -> None:
    rng = np.random.default_rng(0)
    while True:
        for rows in rng.permutation(len(IMAGES)).reshape(BATCHES, BATCH_SIZE):
            step(IMAGES[rows])
            clock.after_first_step()
        if clock.after_epoch():
            return


def with_brickutils(clock: Clock) -> None:
    import pathlib

    from with_brickutils import INIT, Timed

    from brickutils import prob
    from brickutils.algorithms import Adam
    from brickutils.data import DataStream, IndexableDataset, ShuffledScheme

    sys.path.append(str(pathlib.Path(__file__).parent.parent / "examples"))
    from vae import VAE

    vae = VAE(**INIT)
    vae.initialize()

    def model(images):
        with prob.plate("data", len(IMAGES), batch_size=images.shape[0]):
            vae.apply(images)

    scheme = ShuffledScheme(len(IMAGES), BATCH_SIZE)
    stream = DataStream(IndexableDataset({"images": IMAGES}), iteration_scheme=scheme)
    prob.optimize(
        model, steps=10**9, opt_method=Adam(RATE), data_stream=stream, extensions=[Timed(clock)]
    )


def with_pyro(clock: Clock) -> None:
    import pyro
    import pyro.distributions as dist
    import torch
    from torch import nn

    pyro.enable_validation(False)
    encoder = nn.Sequential(nn.Linear(PIXELS, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, 2 * LATENT))
    decoder = nn.Sequential(nn.Linear(LATENT, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, PIXELS))

    def model(images):
        pyro.module("decoder", decoder)
        with pyro.plate("data", len(IMAGES), subsample=images):
            z = pyro.sample("z", dist.Normal(torch.zeros(LATENT), 1).to_event(1))
            pyro.sample("pixels", dist.Bernoulli(logits=decoder(z)).to_event(1), obs=images)

    def guide(images):
        pyro.module("encoder", encoder)
        with pyro.plate("data", len(IMAGES), subsample=images):
            loc, raw = encoder(images).split(LATENT, dim=1)
            pyro.sample("z", dist.Normal(loc, nn.functional.softplus(raw)).to_event(1))

    svi = pyro.infer.SVI(model, guide, pyro.optim.Adam({"lr": RATE}), pyro.infer.Trace_ELBO())
    epochs(clock, lambda images: svi.step(torch.from_numpy(images)))


def with_numpyro(clock: Clock) -> None:
    import jax
    import numpyro
    import numpyro.distributions as dist
    from jax.example_libraries import stax

    numpyro.enable_validation(False)

    def network(name, inputs, outputs):
        layers = stax.serial(stax.Dense(HIDDEN), stax.Tanh, stax.Dense(outputs))
        return numpyro.module(name, layers, (BATCH_SIZE, inputs))

    def model(images):
        decoder = network("decoder", LATENT, PIXELS)
        # A plate of the full size would also draw indices, which the stream has done.
        with numpyro.plate("data", len(images)), numpyro.handlers.scale(scale=BATCHES):
            z = numpyro.sample("z", dist.Normal(np.zeros(LATENT, "float32"), 1).to_event(1))
            numpyro.sample("pixels", dist.Bernoulli(logits=decoder(z)).to_event(1), obs=images)

    def guide(images):
        code = network("encoder", PIXELS, 2 * LATENT)(images)
        with numpyro.plate("data", len(images)), numpyro.handlers.scale(scale=BATCHES):
            scale = jax.nn.softplus(code[:, LATENT:])
            numpyro.sample("z", dist.Normal(code[:, :LATENT], scale).to_event(1))

    svi = numpyro.infer.SVI(model, guide, numpyro.optim.Adam(RATE), numpyro.infer.Trace_ELBO())
    state, update = svi.init(jax.random.key(0), IMAGES[:BATCH_SIZE]), jax.jit(svi.update)

    def step(images):
        nonlocal state
        state, loss = update(state, images)
        return float(loss)

    epochs(clock, step)


FRAMEWORKS = {"brickutils": with_brickutils, "pyro": with_pyro, "numpyro": with_numpyro}

if __name__ == "__main__":
    timer = Clock(BATCHES)
    FRAMEWORKS[sys.argv[1]](timer)
    timer.report()
