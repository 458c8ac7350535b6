#!/usr/bin/env python
"""Tell three spirals apart, as one would have in 2016.

THEANO_FLAGS=floatX=float32 brickutils run train_spirals.py --epochs 10
THEANO_FLAGS=floatX=float32 brickutils run train_spirals.py --epochs 20 --resume
"""

import argparse

import theano
from blocks.algorithms import Adam, CompositeRule, GradientDescent, StepClipping
from blocks.bricks import MLP, Initializable, Rectifier, application
from blocks.extensions import FinishAfter, Printing, SimpleExtension
from blocks.extensions.monitoring import DataStreamMonitoring, TrainingDataMonitoring
from blocks.extensions.saveload import Checkpoint, Load
from blocks.filter import VariableFilter
from blocks.graph import ComputationGraph, apply_dropout
from blocks.initialization import Constant, IsotropicGaussian
from blocks.main_loop import MainLoop
from blocks.model import Model
from blocks.roles import OUTPUT, WEIGHT
from fuel.datasets import Spiral
from fuel.schemes import SequentialScheme, ShuffledScheme
from fuel.streams import DataStream
from fuel.transformers import ForceFloatX
from theano import tensor
from theano.sandbox.rng_mrg import MRG_RandomStreams


class NoisyClassifier(Initializable):
    def __init__(self, dims, **kwargs):
        super().__init__(**kwargs)
        self.mlp = MLP([Rectifier(), Rectifier(), None], dims)
        self.children = [self.mlp]
        self.noise = MRG_RandomStreams(2016)

    @application(inputs=["x", "jitter"], outputs=["probabilities"])
    def apply(self, x, jitter=None):
        if jitter:
            x += jitter * self.noise.normal(x.shape, dtype=theano.config.floatX)
        return tensor.nnet.softmax(self.mlp.apply(x))


class Anneal(SimpleExtension):
    def __init__(self, rate, **kwargs):
        super().__init__(after_epoch=True, **kwargs)
        self.rate = rate

    def do(self, which_callback, *args):
        self.rate.set_value(theano._asarray(0.9 * self.rate.get_value(), self.rate.dtype))


def stream(count, scheme):
    spirals = Spiral(count, classes=3, noise=0.01, sources=("features", "label"))
    return ForceFloatX(DataStream(spirals, iteration_scheme=scheme(count, 50)))


def main(epochs, save_to, resume):
    x, y = tensor.matrix("features"), tensor.lvector("label")
    classifier = NoisyClassifier(
        [2, 64, 64, 3], weights_init=IsotropicGaussian(0.3), biases_init=Constant(0)
    )
    classifier.initialize()

    error = tensor.neq(classifier.apply(x).argmax(axis=1), y).mean()
    error.name = "error"

    probabilities = classifier.apply(x, tensor.constant(0.005))
    cg = ComputationGraph(tensor.nnet.categorical_crossentropy(probabilities, y).mean())
    hidden = VariableFilter(bricks=[Rectifier], roles=[OUTPUT])(cg.variables)
    weights = VariableFilter(roles=[WEIGHT])(cg.variables)
    cost = apply_dropout(cg, hidden, 0.05).outputs[0]
    cost += 1e-5 * sum((W**2).sum() for W in weights)
    cost.name = "cost"

    adam = Adam(0.02)
    rule = CompositeRule([StepClipping(5.0), adam])
    extensions = [
        TrainingDataMonitoring([cost], prefix="train", after_epoch=True),
        DataStreamMonitoring([error], stream(600, SequentialScheme), prefix="test"),
        Anneal(adam.learning_rate),
        FinishAfter(after_n_epochs=epochs),
        Checkpoint(save_to, after_epoch=True),
        Printing(),
    ]
    if resume:
        extensions.append(Load(save_to, load_iteration_state=True, load_log=True))
    main_loop = MainLoop(
        GradientDescent(cost=cost, parameters=cg.parameters, step_rule=rule),
        stream(1500, ShuffledScheme),
        model=Model(cost),
        extensions=extensions,
    )
    main_loop.run()
    print("test error:", main_loop.log.current_row["test_error"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Tell three spirals apart.")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--save-to", default="spirals.tar")
    parser.add_argument("--resume", action="store_true")
    main(**vars(parser.parse_args()))
