"""Find and classify a digit on a larger canvas, by looking at one small patch after another.

The first glimpse takes in the whole canvas, blurred. From then on a recurrent network chooses where
to look and how closely. Cropping is differentiable, so it learns that by gradient descent, and
is never told where a digit is.

The images are the UCI digits, by E. Alpaydin and C. Kaynak.
"""

import argparse

import numpy as np
import pytensor
import pytensor.tensor as pt
from PIL import Image, ImageDraw

from brickutils import (
    ExponentialDecay,
    GradientDescent,
    MainLoop,
    Model,
    batched_tensordot,
    find,
    function,
    get_dropout_mask,
    get_path,
    uniquify_names,
    without_dropout,
)
from brickutils.algorithms import Adam, CompositeRule, StepClipping
from brickutils.bricks import (
    MLP,
    Brick,
    Initializable,
    Linear,
    Rectifier,
    Softmax,
    Tanh,
    application,
)
from brickutils.bricks.initialization import Constant, Glorot
from brickutils.bricks.recurrent import BaseRecurrent, SimpleRecurrent, recurrent
from brickutils.data import DataStream, Digits, ShuffledScheme
from brickutils.data.transformers import Mapping
from brickutils.extensions import FinishAfter, Printing, ProgressBar, TrainingDataMonitoring

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--quick", action="store_true", help="a few epochs, on a smaller canvas")
parser.add_argument("--picture", default="glimpses.png", help="where to draw the glimpses")
options = parser.parse_args()

CANVAS, EPOCHS = (12, 2) if options.quick else (20, 48)
DIGIT, PATCH, GLIMPSES, DIM = 8, 8, 3, 96


class Cropper(Brick):
    """Reads a patch through a grid of Gaussian filters, which a window places on the canvas.

    A window is the row and the column of its centre, and its side, all in pixels.
    """

    @application(inputs=["images", "windows"], outputs=["patches"])
    def apply(self, images, windows):
        rows = self.filters(windows[:, 0], windows[:, 2])
        columns = self.filters(windows[:, 1], windows[:, 2])
        return batched_tensordot(batched_tensordot(rows, images, [2, 1]), columns, [2, 2])

    def filters(self, centre, side):
        """Return the weight of each canvas pixel in each patch pixel, along one axis."""
        pixels = np.arange(CANVAS, dtype=centre.dtype) + 0.5
        grid = np.arange(PATCH, dtype=centre.dtype) + 0.5 - PATCH / 2
        spacing = side[:, None, None] / PATCH
        distances = (pixels - centre[:, None, None]) / spacing - grid[:, None]
        # Far from its centre a filter would underflow, which is slow.
        return pt.exp(-2 * pt.minimum(distances**2, 9)) / pt.sqrt(spacing)


class Looker(BaseRecurrent, Initializable):
    """One step looks through the window, remembers what it saw, and moves the window."""

    def __init__(self, **kwargs):
        self.cropper = Cropper()
        self.encoder = MLP([Rectifier(), None], [PATCH**2, DIM, DIM], name="encoder")
        self.memory = SimpleRecurrent(DIM, Tanh(), name="memory")
        self.mover = Linear(DIM, 3, name="mover")
        super().__init__(children=[self.cropper, self.encoder, self.memory, self.mover], **kwargs)

    def _initialize(self):
        # At first it zooms in on the middle, whatever it has seen.
        Constant(0).initialize(self.mover.W, self.rng)

    def get_dim(self, name):
        return {"states": DIM, "windows": 3}[name]

    @application(outputs=["states", "windows"])
    def initial_states(self, batch_size, **kwargs):
        whole = np.array([CANVAS / 2, CANVAS / 2, CANVAS], pytensor.config.floatX)
        return self.memory.initial_states(batch_size), pt.alloc(whole, batch_size, 3)

    @recurrent(
        sequences=[],
        states=["states", "windows"],
        contexts=["images"],
        outputs=["states", "windows", "patches"],
    )
    def apply(self, states, windows, images):
        patches = self.cropper.apply(images, windows)
        states = self.memory.apply(self.encoder.apply(patches.flatten(2)), states, iterate=False)
        move = self.mover.apply(states)
        # A move is measured in the present window, so it gets finer as the window shrinks.
        centre = windows[:, :2] + pt.tanh(move[:, :2]) * windows[:, 2:] / 2
        side = DIGIT + pt.sigmoid(move[:, 2:]) * (windows[:, 2:] - DIGIT)
        return states, pt.concatenate([centre, side], axis=1), patches


def on_canvas(digits, rng):
    """Put each digit in a random place on a canvas of its own."""
    canvases = np.zeros((len(digits), CANVAS, CANVAS), pytensor.config.floatX)
    for canvas, digit in zip(canvases, digits, strict=True):
        top, left = rng.integers(CANVAS - DIGIT + 1, size=2)
        canvas[top : top + DIGIT, left : left + DIGIT] = digit.reshape(DIGIT, DIGIT)
    return canvases


def draw(path, canvases, windows, patches, guesses, size=140, gap=18):
    """Draw a row for each canvas: its windows in order, and then what each of them showed."""
    zoom, colours = size / CANVAS, ["#56b4e9", "#f0e442", "#e8590c"]
    cell = size + gap
    sheet = Image.new("RGB", ((GLIMPSES + 1) * cell + gap, len(canvases) * cell + gap), "white")

    def tile(pixels):
        grey = Image.fromarray((255 * pixels / max(pixels.max(), 1e-6)).astype("uint8"))
        return grey.resize((size, size), Image.Resampling.NEAREST).convert("RGB")

    for i, canvas in enumerate(canvases):
        tiles = [tile(canvas), *map(tile, patches[:, i])]
        for step, (row, column, side) in enumerate(zoom * windows[:, i]):
            colour, half = colours[step % len(colours)], side / 2
            box = (column - half, row - half, column + half - 1, row + half - 1)
            ImageDraw.Draw(tiles[0]).rectangle(box, outline=colour, width=2)
            frame = (0, 0, size - 1, size - 1)
            ImageDraw.Draw(tiles[step + 1]).rectangle(frame, outline=colour, width=3)
        for j, image in enumerate(tiles):
            caption = f"glimpse {j}" if j else f"read as {guesses[i]}"
            ImageDraw.Draw(sheet).text((gap + j * cell, i * cell + 5), caption, "black")
            sheet.paste(image, (gap + j * cell, gap + i * cell))
    sheet.save(path)


# The data. A quarter of the digits is held out. The others get a new place in each epoch.
train, test = Digits("train"), Digits("test")
rng = np.random.default_rng(0)
test_canvases = on_canvas(test.features, rng)
train_stream = Mapping(
    DataStream(train, iteration_scheme=ShuffledScheme(train.num_examples, batch_size=64)),
    lambda batch: (on_canvas(batch[0], rng), batch[1]),
)

# The model.
images, targets = pt.tensor3("features"), pt.lvector("targets")
looker = Looker(weights_init=Glorot(), biases_init=Constant(0), seed=1)
classifier = Linear(DIM, 10, name="classifier", weights_init=Glorot(), biases_init=Constant(0))
looker.initialize()
classifier.initialize()
states, windows, patches = looker.apply(
    images=images, n_steps=GLIMPSES, batch_size=images.shape[0], return_initial_states=True
)
logits = classifier.apply(states[-1] * get_dropout_mask(states[-1].shape, 0.1, seed=1))
cross_entropy = Softmax().categorical_cross_entropy(targets, logits).mean().copy("cross_entropy")
# Without a reward for ink in view, it settles for a corner of each digit.
ink = patches[1:].mean().copy("ink")
cost = cross_entropy - 4 * ink
model = Model(cost)
for parameter in model.parameters:
    print(get_path(parameter), parameter.get_value().shape)

# Every layer calls its norm W_norm, so these get their paths as names.
norms = find(model, "**/W_norm")
channels = uniquify_names([cross_entropy, ink, *norms])

adam, reports = Adam(learning_rate=0.005), {"every_n_epochs": EPOCHS // 2}
MainLoop(
    GradientDescent(cost, model.parameters, CompositeRule([StepClipping(1.0), adam])),
    train_stream,
    model=model,
    extensions=[
        TrainingDataMonitoring(channels, **reports),
        ExponentialDecay(adam.learning_rate, 0.95),
        FinishAfter(after_n_epochs=EPOCHS),
        ProgressBar(),
        Printing(before_first_epoch=False, after_epoch=False, after_training=False, **reports),
    ],
).run()

# The last window is where it would have looked next.
look = function([images], without_dropout([windows[:-1], patches, logits.argmax(axis=1)]))
where, seen, guesses = look(test_canvases)
draw(options.picture, test_canvases[:6], where, seen, guesses)
print(f"The glimpses at six held-out digits are drawn in {options.picture}.")
print(f"test accuracy: {(guesses == test.targets).mean():.4f}")
