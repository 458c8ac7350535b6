"""A variational autoencoder of handwritten digits. It draws samples and reconstructions.

The images are the UCI digits, by E. Alpaydin and C. Kaynak.
"""

import argparse

import numpy as np
import pytensor.tensor as pt
from matplotlib.figure import Figure

from brickutils import ExponentialDecay, function, prob
from brickutils.algorithms import Adam
from brickutils.bricks import MLP, Initializable, Tanh, application
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.data import DataStream, Digits, IndexableDataset, ShuffledScheme

PIXELS, HIDDEN, LATENT, BATCH_SIZE = 64, 128, 8, 64


class VAE(Initializable):
    """Its sites are /vae/z and /vae/pixels."""

    def __init__(self, **kwargs):
        self.encoder = MLP([Tanh(), None], [PIXELS, HIDDEN, 2 * LATENT], name="encoder")
        self.decoder = MLP([Tanh(), None], [LATENT, HIDDEN, PIXELS], name="decoder")
        super().__init__(children=[self.encoder, self.decoder], **kwargs)

    @application(outputs=["probabilities"])
    def apply(self, images):
        code = self.encoder.apply(images)
        guide = prob.Normal(code[:, :LATENT], pt.softplus(code[:, LATENT:]))
        prior = prob.Normal(np.zeros(LATENT), 1)
        z = prob.sample("z", prior.to_event(1), guide=guide.to_event(1))
        pixels = prob.Bernoulli(logits=self.decoder.apply(z))
        prob.sample("pixels", pixels.to_event(1), obs=images)
        return pixels.mean


def draw(rows, path):
    figure = Figure(figsize=(9, 2.4), layout="constrained")
    for axes, (title, images) in zip(figure.subplots(len(rows)), rows.items(), strict=True):
        framed = np.pad(images.reshape(-1, 8, 8), [(0, 0), (0, 0), (1, 1)])
        axes.imshow(np.hstack(framed), cmap="gray_r", vmin=0, vmax=1)
        axes.set_ylabel(title, rotation=0, ha="right", va="center")
        axes.set(xticks=[], yticks=[], frame_on=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--picture", default="vae.png")
    options = parser.parse_args()

    # Bernoulli pixels are 0 or 1.
    train, test = (1.0 * (Digits(split).features >= 0.5) for split in ("train", "test"))
    vae = VAE(weights_init=Glorot(), biases_init=Constant(0))
    vae.initialize()

    def model(images):
        with prob.plate("data", len(train), batch_size=images.shape[0]):
            return vae.apply(images)

    rule = Adam(0.005)
    result = prob.optimize(
        model,
        steps=options.steps,
        opt_method=rule,
        data_stream=DataStream(
            IndexableDataset({"images": train}),
            iteration_scheme=ShuffledScheme(len(train), BATCH_SIZE),
        ),
        extensions=[ExponentialDecay(rule.learning_rate, 0.98)],
        verbose=True,
    )

    # The plate scales each batch up to the training set, so this is the bound for one image.
    images = pt.matrix("images")
    held_out = -function([images], prob.ELBO(samples=20)(model, images))(test) / len(train)
    print(f"training ELBO per image: {np.mean(result.history[-100:]) / len(train):.2f}")
    print(f"held-out ELBO per image: {held_out:.2f}")

    # Through the guide, z comes from each image; without it, from the prior.
    shown = {"images": test[:14]}
    rows = {
        "held out": shown["images"],
        "reconstructed": prob.trace(model, images, guided=True).evaluate(shown)["_RETURN"],
        "sampled": prob.trace(model, images).evaluate(shown)["_RETURN"],
    }
    draw(rows, options.picture)
    print(f"Wrote {options.picture}")


if __name__ == "__main__":
    main()
