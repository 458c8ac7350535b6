"""Small models, written as they were in 2016, learn."""

from collections import OrderedDict

import numpy as np
import pytest
import theano
import theano.tensor as T
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.nnet import conv
from theano.tensor.shared_randomstreams import RandomStreams
from theano.tensor.signal import downsample


def weights(*shape):
    values = np.random.RandomState(sum(shape)).uniform(-0.3, 0.3, shape)
    return theano.shared(theano._asarray(values, theano.config.floatX), borrow=True)


def lenet(x, y):
    w, b, out = weights(2, 1, 3, 3), weights(2), weights(8, 2)
    maps = conv.conv2d(
        x.reshape((4, 1, 6, 6)), w, filter_shape=(2, 1, 3, 3), image_shape=(4, 1, 6, 6)
    )
    pooled = downsample.max_pool_2d(input=maps, ds=(2, 2), ignore_border=True)
    p = T.nnet.softmax(T.dot(T.tanh(pooled + b.dimshuffle("x", 0, "x", "x")).flatten(2), out))
    return -T.mean(T.log(p)[T.arange(y.shape[0]), y]), OrderedDict()


def attention_with_zoneout(x, y, mask=None):
    rng, words = MRG_RandomStreams(1), x.reshape((x.shape[0], 6, 6)).dimshuffle(1, 0, 2)
    w, query, out = weights(6, 5), weights(5, 6), weights(5, 2)
    mask = mask or T.alloc(1.0, words.shape[0], 1)

    def step(m, h, words):
        scores = T.batched_dot(words.swapaxes(0, 1), T.dot(h, query))
        glimpse = (words * T.nnet.softmax(scores).T[:, :, None]).sum(0)
        new = T.switch(rng.binomial(h.shape, p=0.1), h, T.tanh(T.dot(glimpse, w)))
        return m[:, None] * new + (1.0 - m)[:, None] * h

    states, updates = theano.scan(step, [mask], [T.alloc(0.0, x.shape[0], 5)], [words])
    return T.nnet.categorical_crossentropy(T.nnet.softmax(states[-1].dot(out)), y).mean(), updates


def draw(x, y):
    rng, encode, decode = RandomStreams(1), weights(36, 3), weights(3, 36)
    target = T.cast(x > 0, theano.config.floatX)

    def step(noise, canvas):
        mean = T.dot(target - T.nnet.sigmoid(canvas), encode)
        return canvas + T.dot(mean + 0.1 * noise, decode), 0.01 * T.sqr(mean).sum(axis=-1)

    noise = rng.normal(size=(3, x.shape[0], 3), avg=0.0, std=1.0)
    [canvas, kl], updates = theano.scan(step, noise, [T.zeros_like(x), None])
    cost = T.nnet.binary_crossentropy(T.nnet.sigmoid(canvas[-1]), target).sum(axis=1)
    return (cost + kl.sum(axis=0)).mean(), updates


@pytest.mark.parametrize(
    ("model", "backend"),
    [(lenet, "numpy"), (attention_with_zoneout, "numpy"), (draw, "jax")],
    indirect=["backend"],
)
def test_the_cost_falls(model, backend, float32, caplog):
    x, y, index = T.matrix("x"), T.vector("y", "int32"), T.lscalar()
    cost, updates = model(x, y)
    leaves = theano.gof.graph.inputs([cost])
    parameters = [p for p in leaves if isinstance(p, T.sharedvar.TensorSharedVariable)]
    for parameter, gradient in zip(parameters, T.grad(cost, parameters), strict=True):
        updates[parameter] = parameter - 0.2 * gradient
    data, labels = 3 * weights(4, 36), T.cast(theano.shared(np.array([0.0, 1, 1, 0])), "int32")
    rows = slice(index * 4, (index + 1) * 4)
    train = theano.function(
        [index],
        cost,
        updates=updates,
        givens={x: data[rows], y: labels[rows]},
        on_unused_input="ignore",
    )
    costs = [train(0) for _ in range(60)]
    assert costs[0].dtype == "float32" and np.mean(costs[-5:]) < 0.6 * costs[0]
    assert "JAX cannot compile" not in caplog.text
