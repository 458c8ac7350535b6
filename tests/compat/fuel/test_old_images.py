"""Labels of ``None``, and what the image transformers of Fuel take."""

import numpy as np
import pytest
from fuel import transformers as t
from fuel.datasets import IndexableDataset
from fuel.schemes import ConstantScheme, SequentialScheme
from fuel.streams import DataStream
from fuel.transformers import image

AXES = ("batch", "channel", "height", "width")
IMAGES = np.arange(64, dtype="uint8").reshape(2, 2, 4, 4)


class Still:
    def uniform(self, low, high):
        return 0.0


KEEPING = {
    "crop": lambda stream: image.RandomFixedSizeCrop(stream, (4, 4)),
    "turn": lambda stream: image.Random2DRotation(stream, rng=Still()),
    "grow": lambda stream: image.MinimumImageDimensions(stream, (4, 4)),
}


def batches(images=IMAGES, labels=AXES):
    dataset = IndexableDataset({"x": images}, axis_labels={"x": labels})
    return DataStream(dataset, iteration_scheme=SequentialScheme(2, 2))


def test_a_label_of_none_stays():
    dataset = IndexableDataset({"x": IMAGES, "y": IMAGES}, axis_labels={"x": AXES, "y": None})
    examples = t.Flatten(dataset.get_example_stream())
    assert examples.axis_labels == {"x": ("feature",), "y": None}
    stream = t.Flatten(t.Batch(examples, ConstantScheme(2)))
    assert stream.axis_labels == {"x": ("batch", "feature"), "y": None}
    assert t.Unpack(stream).axis_labels == examples.axis_labels
    assert t.TimeMajor(stream).axis_labels == {"x": ("feature", "batch"), "y": None}


@pytest.mark.parametrize("kind", KEEPING)
@pytest.mark.parametrize("container", [np.array, list, tuple])
def test_batches_are_taken(kind, container):
    class Own(t.Transformer):
        def get_data(self, request=None):
            return (container(next(self.child_epoch_iterator)[0]),)

    ((found,),) = KEEPING[kind](Own(batches())).get_epoch_iterator()
    np.testing.assert_array_equal(found, IMAGES, strict=True)
    of_examples = KEEPING[kind](t.Unpack(batches()))
    found = of_examples.transform_source_batch(container(IMAGES), "x")
    np.testing.assert_array_equal(found, IMAGES, strict=True)


@pytest.mark.parametrize("kind", ["crop", "turn"])
@pytest.mark.parametrize("labels", [AXES, None])
def test_wrong_ranks_are_refused(kind, labels):
    stream = KEEPING[kind](batches(labels=labels))
    for wrong in IMAGES[0, 0], IMAGES:
        with pytest.raises(ValueError, match="has the shape"):
            stream.transform_source_example(wrong, "x")
    for wrong in IMAGES[0], IMAGES[None], [IMAGES[0], IMAGES[0, 0]], 3:
        with pytest.raises(ValueError, match="which_sources"):
            stream.transform_source_batch(wrong, "x")


@pytest.mark.parametrize("kind", KEEPING)
def test_labels_may_say_that_there_is_no_channel(kind):
    stream = KEEPING[kind](batches(IMAGES[0], ("batch", "height", "width")))
    np.testing.assert_array_equal(next(stream.get_epoch_iterator())[0], IMAGES[0], strict=True)
