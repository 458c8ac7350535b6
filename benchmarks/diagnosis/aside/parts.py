"""The pieces of models that the cases of this part share."""

import pytensor.tensor as pt
from builders import cross_entropy, linear, ready

from brickutils import bricks as b


def classified(features, width, classes):
    return cross_entropy(linear(features, width, classes, "classifier"), pt.lvector("label"))


def price_error(prediction):
    return b.SquaredError().apply(pt.matrix("price"), prediction).copy("cost")


def conv(maps, channels, filters, name, size=3, **options):
    layer = b.Convolutional((size, size), filters, channels, name=name, **options)
    return ready(layer).apply(maps)


def stem(photo=None):
    """Return eight rectified maps of 7 by 7."""
    photo = pt.tensor4("photo") if photo is None else photo
    return b.Rectifier(name="stem_relu").apply(conv(photo, 3, 8, "stem"))


def sign_cost(maps, channels=8):
    return classified(maps.max(axis=(2, 3)), channels, 4)


def motion():
    return pt.tensor3("motion").swapaxes(0, 1)


def elman(x, input_dim, dim, name, **options):
    inputs = linear(x, input_dim, dim, f"{name}_in")
    return ready(b.SimpleRecurrent(dim, b.Tanh(), name=name)).apply(inputs, **options)


def next_note_cost(hidden, width, notes):
    return cross_entropy(linear(hidden, width, 12, "next_note"), notes[1:])
