"""The data of this part, as dictionaries of arrays with the examples first."""

import numpy as np
from problems import floats


def houses(count=1000):
    """Return eight correlated, standardized columns, and a log price that is curved in them."""
    rng = np.random.default_rng(11)
    x = 0.5 * rng.normal(size=(count, 1)) + 0.87 * rng.normal(size=(count, 8))
    price = 0.6 * x[:, 0] + 0.5 * abs(x[:, 1]) - 0.7 * np.tanh(2 * x[:, 2]) - 0.4
    return {"house": floats(x), "price": floats(price[:, None] + rng.normal(0, 0.2, (count, 1)))}


def rings(count=1000):
    """Return points on three circles around the origin."""
    rng = np.random.default_rng(12)
    ring, angle = rng.integers(3, size=count), rng.uniform(0, 2 * np.pi, count)
    radius = 0.5 + 0.7 * ring + rng.normal(0, 0.2, count)
    points = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return {"point": floats(points), "label": ring}


def ratings(count=3000, users=40, films=30, noise=0.3):
    """Return centred ratings of rank three, with each pair of a user and a film at most once."""
    rng = np.random.default_rng(13)
    user, film = np.divmod(rng.permutation(users * films)[:count], films)
    tastes, traits = rng.normal(size=(users, 3)), rng.normal(size=(films, 3))
    stars = 0.6 * (tastes[user] * traits[film]).sum(axis=1) + rng.normal(0, noise, len(user))
    return {"user": user, "film": film, "stars": floats(stars)}


def signs(count=680, noise=0.25):
    """Return colour photos of 9 by 9 pixels, each with one of four strokes somewhere."""
    rng = np.random.default_rng(14)
    bar = np.outer(np.arange(5) == 2, np.ones(5))
    strokes = [bar, bar.T, np.eye(5), np.eye(5)[::-1]]
    label, photo = rng.integers(4, size=count), rng.normal(0, noise, (count, 3, 9, 9))
    for i, (top, left) in enumerate(rng.integers(5, size=(count, 2))):
        colour = rng.uniform(0.4, 1.2, (3, 1, 1))
        photo[i, :, top : top + 5, left : left + 5] += colour * strokes[label[i]]
    return {"photo": floats(photo), "label": label}


def gestures(count=680, length=12):
    """Return three noisy channels of a sensor. Each of three gestures has its own tempo."""
    rng = np.random.default_rng(15)
    label = rng.integers(3, size=count)
    angles = (0.3 + 0.45 * label)[:, None, None] * np.arange(length)[:, None]
    motion = np.sin(angles + rng.uniform(0, 7, (count, 1, 1)) + np.arange(3))
    return {"motion": floats(motion + rng.normal(0, 0.5, motion.shape)), "label": label}


def tunes(count=680, length=11):
    """Return walks on twelve notes that mostly keep their direction. The best cost is near 1.1."""
    rng = np.random.default_rng(16)
    direction = np.cumprod(rng.choice([1, -1], (count, length), p=[0.9, 0.1]), axis=1)
    steps = direction * rng.integers(1, 3, (count, length)) * rng.choice([1, -1], (count, 1))
    return {"notes": (rng.integers(12, size=(count, 1)) + steps.cumsum(axis=1)) % 12}


def strands(count=800, length=14):
    """Return strands of four bases. The positive ones have been given a motif somewhere."""
    rng = np.random.default_rng(17)
    bases, label = rng.integers(4, size=(count, length)), rng.integers(2, size=count)
    for i in np.flatnonzero(label):
        start = rng.integers(length - 3)
        bases[i, start : start + 4] = 0, 3, 3, 1
    return {"bases": bases, "label": label}


def demand(count=680, length=13):
    """Return noisy rows of daily demand, with a level and a cycle of four days."""
    rng = np.random.default_rng(18)
    cycle = np.tile(rng.normal(0, 0.7, (count, 4)), length // 4 + 1)[:, :length]
    days = rng.normal(0, 0.6, (count, 1)) + cycle + rng.normal(0, 0.2, (count, length))
    return {"demand": floats(days[..., None])}
