"""Record what PyTorch and Keras compute, for test_from_pytorch.py.

Neither is needed to run the tests. To record again, install both and JAX, and run this file.
An entry's name is the library, and what was called; settings that are not named are its defaults.
"""

import os
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
import torch
from keras import layers, optimizers
from torch import nn, optim

rng = np.random.default_rng(0)


def draw(*shape, scale=1.0):
    return (scale * rng.normal(size=shape)).astype("float32")


GIVEN = {
    "rows": draw(6, 4),
    # So small that an epsilon counts.
    "small rows": draw(6, 4, scale=0.003),
    "images": draw(2, 2, 6, 6),
    "steps": draw(5, 2, 4),
    "mask": np.array([[1, 1]] * 3 + [[1, 0]] * 2, "float32"),
    "shares": rng.uniform(0.05, 0.95, (2, 6, 4)).astype("float32"),
    "labels": np.array([0, 3, -100, 1, 2, 2]),
    "gradients": draw(4, 6) * np.array([3, 1, 1e-2, 1e-4, 1e-7, 1e-8], "float32"),
    "rates": np.array([0.1, 0.1, 0.02, 0.02], "float32"),
    "costs": np.array([3.0, 2, 2, 2, 2, 2, 2, 2, 2]),
}
found = dict(GIVEN)
tensors = {name: torch.tensor(x) for name, x in GIVEN.items()}


def module(name, made, *inputs, **options):
    result = made(*inputs, **options)
    found[f"torch {name}"] = (result[0] if isinstance(result, tuple) else result).detach().numpy()
    found.update({f"torch {name}/{k}": x.numpy().copy() for k, x in made.state_dict().items()})


def layer(name, made, *inputs, **options):
    found[f"keras {name}"] = np.asarray(made(*inputs, **options))
    found.update({f"keras {name}/{x.name}": x.numpy() for x in getattr(made, "weights", ())})


def descend(name, make, scheduled=False, clip=None):
    """Record how far `gradients` move a vector of ones."""
    w = torch.ones(6, dtype=torch.float64, requires_grad=True)
    optimizer = make([w])
    for gradient, rate in zip(tensors["gradients"], GIVEN["rates"], strict=True):
        w.grad = gradient.double()
        if scheduled:
            optimizer.param_groups[0]["lr"] = float(rate)
        if clip:
            nn.utils.clip_grad_norm_([w], clip)
        optimizer.step()
    found[f"torch {name}"] = w.detach().numpy() - 1


def descend_in_keras(name, optimizer, scheduled=False, start=0.0):
    """It starts at 0 unless the weights count, so that float32 keeps the smallest steps."""
    halves = [keras.Variable(np.full(3, start, "float32")) for _ in range(2)]
    for gradient, rate in zip(GIVEN["gradients"], GIVEN["rates"], strict=True):
        if scheduled:
            optimizer.learning_rate = float(rate)
        optimizer.apply([keras.ops.array(x) for x in np.split(gradient, 2)], halves)
    found[f"keras {name}"] = np.concatenate([x.numpy() for x in halves]) - start


def record_pytorch():
    torch.manual_seed(0)
    rows, small, images, steps = (tensors[x] for x in ("rows", "small rows", "images", "steps"))
    module("Linear", nn.Linear(4, 3), rows)
    module("Conv2d", nn.Conv2d(2, 3, 3, stride=2, padding=1), images)
    module("AvgPool2d", nn.AvgPool2d(3, 2, padding=1), images)
    module("LSTM", nn.LSTM(4, 3), steps)
    module("BatchNorm1d", nn.BatchNorm1d(4), small)
    module("population", nn.BatchNorm1d(4), rows)
    module("LayerNorm", nn.LayerNorm(4), small)
    module("RMSNorm", nn.RMSNorm(4), small)
    module("GELU", nn.GELU(), rows)
    module("LeakyReLU", nn.LeakyReLU(), rows)
    padding = tensors["mask"].T == 0
    block = nn.TransformerEncoderLayer(4, 2, 8).eval()
    module("TransformerEncoderLayer", block, steps, src_key_padding_mask=padding)
    default = nn.TransformerEncoderLayer(4, 2)
    found["torch block defaults"] = [default.linear1.out_features, default.dropout.p]
    found["torch Dropout"] = nn.Dropout(0.2)(torch.ones(99)).unique().numpy()
    found["torch std"] = rows.std().numpy()
    for name in "MSELoss", "L1Loss", "BCELoss":
        module(name, getattr(nn, name)(), *tensors["shares"])
    module("CrossEntropyLoss", nn.CrossEntropyLoss(), rows, tensors["labels"])
    large = nn.Linear(400, 200)
    for name, x in ("Linear", large.weight), ("Embedding", nn.Embedding(400, 200).weight):
        found[f"torch first {name}"] = [x.std().item(), x.abs().max().item()]
    found["torch first bias"] = large.bias.abs().max().item()

    for name in "SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta":
        descend(name, getattr(optim, name))
    descend("Adam weight_decay", lambda w: optim.Adam(w, weight_decay=0.1))
    descend("momentum", lambda w: optim.SGD(w, momentum=0.9), scheduled=True)
    descend("nesterov", lambda w: optim.SGD(w, momentum=0.9, nesterov=True), scheduled=True)
    descend("clip_grad_norm_", lambda w: optim.SGD(w, 1), clip=0.5)
    optimizer = optim.SGD([torch.ones(1)], 1)
    plateau, rates = optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=2), []
    for cost in GIVEN["costs"]:
        plateau.step(cost)
        rates.append(optimizer.param_groups[0]["lr"])
    found["torch plateau"] = rates
    found["torch plateau threshold"] = [plateau.threshold, plateau.threshold_mode == "rel"]


def record_keras():
    keras.utils.set_random_seed(0)
    rows, small = GIVEN["rows"], GIVEN["small rows"]
    images, steps = GIVEN["images"].transpose(0, 2, 3, 1), GIVEN["steps"].swapaxes(0, 1)
    layer("Dense", layers.Dense(3), rows)
    layer("Conv2D", layers.Conv2D(3, 3, padding="same"), images)
    layer("Conv2D strides", layers.Conv2D(3, 3, 2, padding="same"), images)
    layer("AveragePooling2D", layers.AveragePooling2D(3, 1, "same"), images)
    layer("Flatten", layers.Flatten(), images)
    layer("LSTM", layers.LSTM(3, return_sequences=True), steps, mask=GIVEN["mask"].T == 1)
    layer("GRU", layers.GRU(3, return_sequences=True, reset_after=False), steps)
    found["keras GRU resets after"] = layers.GRU(3).reset_after
    layer("BatchNormalization", layers.BatchNormalization(), small, training=True)
    layer("population", layers.BatchNormalization(), rows, training=True)
    layer("LayerNormalization", layers.LayerNormalization(), small)
    layer("RMSNormalization", layers.RMSNormalization(), small)
    layer("gelu", keras.activations.gelu, rows)
    layer("LeakyReLU", layers.LeakyReLU(), rows)
    found["keras Dropout"] = np.unique(layers.Dropout(0.2)(np.ones(99), training=True))
    for name in "MeanSquaredError", "MeanAbsoluteError", "BinaryCrossentropy":
        layer(name, getattr(keras.losses, name)(), *GIVEN["shares"][::-1])
    for name, large in ("Dense", layers.Dense(200)), ("Embedding", layers.Embedding(400, 200)):
        large.build((None, 400))
        x = large.weights[0].numpy()
        found[f"keras first {name}"] = [x.std(), abs(x).max()]

    for name in "SGD", "Adam", "RMSprop", "Adagrad", "Adadelta":
        descend_in_keras(name, getattr(optimizers, name)())
    descend_in_keras("AdamW", optimizers.AdamW(0.1), start=1.0)
    descend_in_keras("momentum", optimizers.SGD(momentum=0.9), scheduled=True)
    descend_in_keras("nesterov", optimizers.SGD(momentum=0.9, nesterov=True), scheduled=True)
    descend_in_keras("global_clipnorm", optimizers.SGD(1.0, global_clipnorm=0.5))
    descend_in_keras("clipnorm", optimizers.SGD(1.0, clipnorm=0.5))
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
    model.compile(optimizers.SGD(1.0))
    plateau = keras.callbacks.ReduceLROnPlateau(patience=2)
    stopping = keras.callbacks.EarlyStopping(patience=2)
    callbacks, rates, stopped = (
        keras.callbacks.CallbackList([plateau, stopping], model=model),
        [],
        [],
    )
    model.stop_training = False
    callbacks.on_train_begin()
    for epoch, cost in enumerate(GIVEN["costs"]):
        callbacks.on_epoch_end(epoch, {"val_loss": cost})
        rates.append(float(model.optimizer.learning_rate.numpy()))
        stopped.append(model.stop_training)
    found["keras plateau"], found["keras plateau min_delta"] = rates, plateau.min_delta
    found["keras epochs until stopped"] = stopped.index(True) + 1
    found["keras restores the best"] = stopping.restore_best_weights


if __name__ == "__main__":
    record_pytorch()
    record_keras()
    found["versions"] = [str(torch.__version__), keras.__version__]
    np.savez_compressed(Path(__file__).with_name("frameworks.npz"), **found)
