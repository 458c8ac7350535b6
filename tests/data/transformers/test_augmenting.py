import itertools

import numpy as np
import pytest

from brickutils.data import IndexableDataset, as_stream
from brickutils.data.transformers import RandomCrop, RandomFlip

IMAGE = np.arange(1, 61, dtype="uint8").reshape(2, 5, 6)
DATA = {"x": np.stack([IMAGE] * 400), "mask": np.stack([IMAGE[0]] * 400), "y": np.ones((400, 1))}


def augmented(stream):
    return RandomFlip(RandomFlip(RandomCrop(stream, padding=1)), vertical=True)


def test_every_outcome_comes_and_masks_follow():
    x, mask, y = next(augmented(as_stream(DATA)).get_epoch_iterator())
    padded = np.zeros((2, 7, 8), "uint8")
    padded[:, 1:-1, 1:-1] = IMAGE
    outcomes = {
        padded[:, top : top + 5, left : left + 6][:, ::down, ::right].tobytes()
        for top, left, down, right in itertools.product(range(3), range(3), (1, -1), (1, -1))
    }
    assert {image.tobytes() for image in x} == outcomes
    np.testing.assert_equal([mask, y], [x[:, 0], DATA["y"]])
    assert (DATA["x"] == IMAGE).all()


def test_examples_and_ragged_batches_change_as_batches_do():
    expected = next(augmented(as_stream(DATA, 6)).get_epoch_iterator())[0]
    examples = augmented(IndexableDataset(DATA).get_example_stream()).get_epoch_iterator()
    np.testing.assert_equal([next(examples)[0] for _ in range(6)], expected)
    ragged = as_stream({"x": [*[IMAGE] * 5, IMAGE[:, :4]]})
    (images,) = next(augmented(ragged).get_epoch_iterator())
    np.testing.assert_equal(np.stack(images[:5]), expected[:5])
    assert images[5].shape == (2, 4, 6)


def test_the_probability_and_the_fill():
    (x, *_) = next(RandomFlip(as_stream(DATA), 0.1, which_sources="x").get_epoch_iterator())
    assert (x[:, 0, 0, 0] != 1).mean() == pytest.approx(0.1, abs=0.04)
    assert next(RandomCrop(as_stream(DATA), 2, fill=255).get_epoch_iterator())[0].max() == 255


def test_they_resume():
    first, second = (augmented(as_stream(DATA, 150, shuffle=True)) for _ in range(2))
    next(iterator := first.get_epoch_iterator())
    (resumed := second.get_epoch_iterator()).load_state_dict(iterator.state_dict())
    np.testing.assert_equal(list(resumed), list(iterator))
    np.testing.assert_equal(list(second.get_epoch_iterator()), list(first.get_epoch_iterator()))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"x": np.zeros((2, 64))}, {}, "which_sources"),
        ({"x": DATA["x"], "boxes": np.zeros((400, 3, 4))}, {}, "which_sources"),
        ({"x": np.zeros((2, 8, 8, 3))}, {}, "Move the channels"),
        (DATA, {"fill": -1}, "cannot hold"),
        (DATA, {"padding": 6}, "out of view"),
    ],
)
def test_what_is_no_image_is_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        next(RandomCrop(as_stream(data), **{"padding": 1, **options}).get_epoch_iterator())
