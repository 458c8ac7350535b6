"""Learn to reverse strings with attention, decode with beam search, and draw the alignment.

python examples/reverse_words.py [--quick] [--output alignment.png]
"""

import argparse
import string

import numpy as np
import pytensor.tensor as pt
from matplotlib.figure import Figure

from brickutils import FinishAfter, GradientDescent, MainLoop, Model, find, function, the
from brickutils.algorithms import Adam, CompositeRule, StepClipping
from brickutils.bricks import Bidirectional, Fork, GatedRecurrent, LookupTable
from brickutils.bricks.generation import (
    BeamSearch,
    LookupFeedback,
    Readout,
    SequenceContentAttention,
    SequenceGenerator,
    SoftmaxEmitter,
)
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.data import DataStream, IndexableDataset, ShuffledScheme
from brickutils.data.transformers import Padding, TimeMajor
from brickutils.extensions import CosineDecay, Printing, ProgressBar, TrainingDataMonitoring

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--quick", action="store_true", help="a short run, on shorter strings")
parser.add_argument("--output", default="alignment.png", help="where to draw the alignment")
options = parser.parse_args()

SYMBOLS, DIM, BEAM = string.ascii_lowercase + "$", 32, 4
END = SYMBOLS.index("$")
training_size, test_size, epochs = (1600, 50, 3) if options.quick else (4000, 300, 6)
longest = 4 if options.quick else 10


def encoded(word):
    return [*map(SYMBOLS.index, word), END]


def decoded(symbols):
    return "".join(SYMBOLS[symbol] for symbol in symbols).removesuffix("$")


# Random strings of 3 letters or more, all distinct, so that no test string is ever trained on.
rng = np.random.default_rng(0)
words = [decoded(rng.integers(END, size=rng.integers(3, longest + 1))) for _ in range(5000)]
words = list(dict.fromkeys(words))
test_words, training_words = words[:test_size], words[test_size:][:training_size]
dataset = IndexableDataset(
    {
        "source": [encoded(word) for word in training_words],
        "target": [encoded(word[::-1]) for word in training_words],
    }
)
stream = TimeMajor(Padding(DataStream(dataset, iteration_scheme=ShuffledScheme(training_size, 32))))

# The encoder reads the letters in both directions.
init = {"weights_init": Glorot(), "biases_init": Constant(0)}
lookup = LookupTable(len(SYMBOLS), DIM, weights_init=Glorot())
fork = Fork(["inputs", "gate_inputs"], DIM, output_dims=[DIM, 2 * DIM], **init)
encoder = Bidirectional(GatedRecurrent(DIM), name="encoder", **init)

# The generator writes letter by letter, each time attending to what the encoder has read.
readout = Readout(
    source_names=["states", "weighted_averages"],
    readout_dim=len(SYMBOLS),
    emitter=SoftmaxEmitter(initial_output=END),
    feedback_brick=LookupFeedback(len(SYMBOLS), DIM),
)
attention = SequenceContentAttention(DIM, state_names=["states"], attended_dim=2 * DIM)
generator = SequenceGenerator(readout, GatedRecurrent(DIM), attention, name="generator", **init)
for brick in lookup, fork, encoder, generator:
    brick.initialize()

source, source_mask = pt.lmatrix("source"), pt.matrix("source_mask")
target, target_mask = pt.lmatrix("target"), pt.matrix("target_mask")
attended = encoder.apply(mask=source_mask, **fork.apply(lookup.apply(source), as_dict=True))
contexts = {"attended": attended, "attended_mask": source_mask}
cost = generator.cost(target, target_mask, **contexts).copy("cost")
model = Model(cost)

adam = Adam(0.01)
MainLoop(
    GradientDescent(cost, model.parameters, CompositeRule([StepClipping(5), adam])),
    stream,
    model=model,
    extensions=[
        TrainingDataMonitoring([cost], after_epoch=True),
        CosineDecay(adam.learning_rate, steps=epochs),
        FinishAfter(after_n_epochs=epochs),
        ProgressBar(),
        Printing(before_first_epoch=False, after_training=False),
    ],
).run()

# The beam is as wide as the batch, so each string goes in as that many copies.
generated = generator.generate(n_steps=12, batch_size=source.shape[1], as_dict=True, **contexts)
search = BeamSearch(generated["outputs"])


def reverse(word):
    copies = np.tile(encoded(word), (BEAM, 1)).T
    sequences, _ = search.search({source: copies, source_mask: np.ones(copies.shape)}, END, 12)
    return decoded(sequences[0])


answers = {word: reverse(word) for word in test_words}
for word in test_words[:5]:
    print(f"{word:>10} -> {answers[word]}")

# The attention's weights are found by their path.
word = max(test_words, key=len)
read, written = (np.array([encoded(text)]).T for text in (word, answers[word]))
align = function([source, source_mask, target, target_mask], the(find(model, "/generator/weights")))
weights = align(read, np.ones(read.shape), written, np.ones(written.shape))[:, 0]
figure = Figure((4.8, 4), layout="constrained")
axes = figure.subplots()
figure.colorbar(axes.imshow(weights, cmap="Blues", vmin=0, vmax=1), label="attention")
axes.set_xticks(range(len(read)), [*word, "end"])
axes.set_yticks(range(len(written)), [*answers[word], "end"])
axes.set(xlabel="read", ylabel="written")
figure.savefig(options.output, dpi=120)

print(f"alignment: {options.output}")
print(f"test accuracy: {np.mean([answers[word] == word[::-1] for word in test_words]):.4f}")
