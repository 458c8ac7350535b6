"""One workload in plain JAX, with the whole step under ``jit``: ``python with_jax.py NAME``."""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from workloads import BLOCKS, BY_SGD, CLASSES, MODELS, Clock


class Weights:
    """Hands out the given arrays in turn, and draws those that are lacking."""

    def __init__(self, arrays: list) -> None:
        self.arrays, self.count = arrays, 0

    def __call__(self, *shape: int) -> jax.Array:
        if self.count == len(self.arrays):
            self.arrays.append(np.random.default_rng(self.count).normal(0, 0.05, shape).astype("f"))
        self.count += 1
        return jnp.asarray(self.arrays[self.count - 1])


def linear(w: Weights, x: jax.Array, size: int) -> jax.Array:
    return x @ w(x.shape[-1], size) + w(size)


def mlp(w: Weights, x: jax.Array, activation, *sizes: int) -> jax.Array:
    for size in sizes:
        x = activation(linear(w, x, size))
    return linear(w, x, CLASSES)


def normalized(w: Weights, x: jax.Array, axes) -> jax.Array:
    return jax.nn.standardize(x, axes) * (1 + w(x.shape[-1])) + w(x.shape[-1])


def convolved(w: Weights, x: jax.Array, side: int, filters: int, padding: str) -> jax.Array:
    kernel, layout = w(side, side, x.shape[-1], filters), ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout)


def pooled(x: jax.Array) -> jax.Array:
    return x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4))


def lstm(w: Weights, x: jax.Array, _) -> jax.Array:
    recurrent, zeros = w(256, 1024), jnp.zeros((len(x), 256))

    def step(carried, inputs):
        i, f, g, o = jnp.split(inputs + carried[0] @ recurrent, 4, axis=1)
        cells = jax.nn.sigmoid(f) * carried[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(cells), cells), None

    return mlp(w, jax.lax.scan(step, (zeros, zeros), linear(w, x.swapaxes(0, 1), 1024))[0][0], None)


def lenet(w: Weights, x: jax.Array, _) -> jax.Array:
    x = x.transpose(0, 2, 3, 1)
    for filters in (20, 50):
        x = pooled(jax.nn.relu(convolved(w, x, 5, filters, "VALID") + w(filters)))
    return mlp(w, x.reshape(len(x), -1), jax.nn.relu, 500)


def resnet(w: Weights, x: jax.Array, _) -> jax.Array:
    def layer(h: jax.Array, filters: int) -> jax.Array:
        return jax.nn.relu(normalized(w, convolved(w, h, 3, filters, "SAME"), (0, 1, 2)))

    x = x.transpose(0, 2, 3, 1)
    for filters in (16, 32, 64):
        x = layer(x, filters)
        x = pooled(x + layer(layer(x, filters), filters))
    return mlp(w, x.reshape(len(x), -1), None)


def gpt(w: Weights, symbols: jax.Array, _) -> jax.Array:
    h = w(256, 128)[symbols] + w(64, 128)
    for _ in range(BLOCKS):
        heads = linear(w, normalized(w, h, -1), 384).reshape(*h.shape[:2], 12, 32)
        attended = jax.nn.dot_product_attention(*jnp.split(heads, 3, axis=2), is_causal=True)
        h += linear(w, attended.reshape(h.shape), 128)
        h += linear(w, jax.nn.gelu(linear(w, normalized(w, h, -1), 512), approximate=False), 128)
    return linear(w, normalized(w, h, -1), 256)


def decoder(w: Weights, attended: jax.Array, targets: jax.Array) -> jax.Array:
    keys, query, energy = linear(w, attended, 128), w(128, 128), w(128)
    of_glimpse, to_gates, to_state = w(128, 384), w(128, 256), w(128, 128)

    def step(state, fed):
        weights = jax.nn.softmax(jnp.tanh(keys + (state @ query)[:, None]) @ energy)
        glimpse = jnp.einsum("bt,btd->bd", weights, attended)
        inputs = fed + glimpse @ of_glimpse
        update, reset = jnp.split(jax.nn.sigmoid(inputs[:, :256] + state @ to_gates), 2, axis=1)
        proposed = jnp.tanh(inputs[:, 256:] + (reset * state) @ to_state)
        return state + update * (proposed - state), jnp.concatenate([state, glimpse], 1)

    first, fed = jnp.tile(w(128), (len(attended), 1)), linear(w, w(100, 128)[targets.T], 384)
    return linear(w, jax.lax.scan(step, first, fed)[1].swapaxes(0, 1), 100)


LOGITS = {
    "tiny": lambda w, x, _: mlp(w, x, jnp.tanh, 16),
    "small": lambda w, x, _: mlp(w, x, jnp.tanh, 100),
    "wide": lambda w, x, _: mlp(w, x, jax.nn.relu, 1024, 1024),
    "embedding": lambda w, x, _: mlp(w, w(200_000, 64)[x].mean(1), None),
} | {model.__name__: model for model in (lstm, lenet, resnet, gpt, decoder)}


def train(name: str) -> None:
    workload, arrays = MODELS[name], []
    (features, targets), clock = workload.data(), Clock(workload.batches)
    jax.eval_shape(lambda x, y: LOGITS[name](Weights(arrays), x, y), features[:1], targets[:1])

    def cost(arrays, x, y):
        logs = jax.nn.log_softmax(LOGITS[name](Weights(arrays), x, y))
        return -jnp.take_along_axis(logs, y[..., None], -1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state, x, y):
        (arrays, means, squares, count), each = state, jax.tree.map
        slopes = jax.grad(cost)(arrays, x, y)
        if name not in BY_SGD:
            means = each(lambda m, g: 0.9 * m + 0.1 * g, means, slopes)
            squares = each(lambda v, g: 0.999 * v + 0.001 * g * g, squares, slopes)
            scale = jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
            slopes = each(lambda m, v: scale * m / (jnp.sqrt(v) + 1e-8), means, squares)
        return each(lambda p, g: p - 0.001 * g, arrays, slopes), means, squares, count + 1

    zeros = [] if name in BY_SGD else [*map(np.zeros_like, arrays)]
    state = jax.tree.map(jnp.array, (arrays, zeros, zeros, np.float32(1)))
    while True:
        for rows in (
            np.random.default_rng().permutation(len(features)).reshape(workload.batches, -1)
        ):
            state = step(state, features[rows], targets[rows])
            clock.after_first_step()
        jax.block_until_ready(state)
        if clock.after_epoch():
            return clock.report()


if __name__ == "__main__":
    train(sys.argv[1])
