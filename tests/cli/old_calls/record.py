"""Wrote `recorded/`, under Python 2.7 with NumPy 1.16, SciPy 1.2 and PyYAML 5.3.

`checks.py` holds the same values and calls to those files. Never record them again to make it pass.
"""

import argparse
import collections
import datetime
import pickle

import numpy as np


def words():
    """Byte strings in Python 2, and text in Python 3."""
    raw = [b"caf\xc3\xa9", b"\xe6\x97\xa5\xe6\x9c\xac", b"plain", b"\xe9"]
    return [x if str is bytes else x.decode("utf-8", "surrogateescape") for x in raw]


def values():
    return {
        "words": {word: i for i, word in enumerate(words())},
        # The data of the first spell a word, and that of the second is the very same string.
        "spelt": np.array([0xC3, 0xA9], "uint8"),
        "single": np.array([0xE9], "uint8"),
        "weights": np.asfortranarray(np.arange(-3, 3).reshape(2, 3) / 8.0, "float32"),
        "objects": np.array([words(), np.arange(-2.0, 0)], object),
        "masked": np.ma.array([-1.5, 2.5], mask=[True, False]),
        "scalar": np.float32(-0.1),
        "day": datetime.datetime(2015, 5, 4, 3, 2, 1),
    }


def settings():
    return {
        "shape": (3, 4),
        "names": [words()[0], b"caf\xc3\xa9".decode("utf-8"), b"a".decode("utf-8"), 2**70],
        "ordered": collections.OrderedDict([("b", 1), ("a", 2)]),
        "arguments": argparse.Namespace(rate=0.5),
        "scalars": [np.float64(-0.1), np.int64(3), np.float32(0.5)],
    }


def images(misc):
    rng = np.random.RandomState(0)
    grey, colour = rng.normal(size=(6, 8)), rng.rand(5, 7, 3).astype("float32")
    pixels = rng.randint(50, 200, size=(5, 7, 3)).astype("uint8")
    misc.imsave("grey.png", grey)
    misc.imsave("colour.png", colour[:3])
    return [
        misc.bytescale(grey),
        misc.bytescale(grey, -1, 1, 200, 100),
        misc.bytescale(np.arange(7)),
        misc.bytescale(np.ones(3)),
        misc.imread("grey.png"),
        misc.imread("grey.png", mode="RGB"),
        misc.imread("colour.png"),
        misc.imread("colour.png", flatten=True),
        misc.imresize(grey, (3, 5)),
        misc.imresize(grey, 0.5, mode="F"),
        misc.imresize(colour, 150, "bicubic"),
        misc.imresize(pixels, 2.0, "nearest"),
        misc.imresize(pixels.transpose(2, 0, 1), (4, 4)),
        misc.imrotate(grey, 30),
        misc.imrotate(pixels, 90, "nearest"),
        misc.fromimage(misc.toimage(colour, cmin=0, cmax=2)),
        misc.fromimage(misc.toimage(grey, mode="I", high=1000, low=10)),
        misc.fromimage(misc.toimage(grey, pal=rng.randint(256, size=(256, 3)))),
        misc.fromimage(misc.toimage(rng.rand(4, 5, 6))),
        np.array([misc.comb(5, 2), misc.factorial(4), misc.logsumexp([1.0, 2.0])]),
    ]


if __name__ == "__main__":
    import scipy.misc
    import yaml

    for protocol in (0, 2):
        with open("recorded/values_" + str(protocol) + ".pkl", "wb") as file:
            pickle.dump(values(), file, protocol)
    np.save("recorded/objects.npy", values()["objects"])
    np.savez("recorded/arrays.npz", objects=values()["objects"], weights=values()["weights"])
    np.savez_compressed("recorded/images.npz", *images(scipy.misc))
    with open("recorded/settings.yaml", "w") as file:
        yaml.dump(settings(), file)
