import numpy as np
import pytest

from brickutils.data import ConstantScheme, DataStream, IterableDataset
from brickutils.data.transformers import Batch, Padding, TimeMajor


def examples():
    dataset = IterableDataset({"words": [[1, 2, 3], [4]], "label": [7, 8]})
    return DataStream(dataset)


def batches():
    return Batch(examples(), ConstantScheme(2))


def test_chosen_sources_are_turned():
    stream = TimeMajor(Padding(batches(), ["words"]), ["words", "words_mask"])
    (batch,) = stream.get_epoch_iterator(as_dict=True)
    assert {source: data.tolist() for source, data in batch.items()} == {
        "words": [[1, 4], [2, 0], [3, 0]],
        "words_mask": [[1, 1], [1, 0], [1, 0]],
        "label": [7, 8],
    }


def test_further_axes_stay_and_labels_follow():
    video = np.arange(24).reshape(2, 3, 4)
    stream = DataStream(IterableDataset({"video": [video], "label": [[0, 1]]}))
    stream.produces_examples = False
    stream.axis_labels = {"video": ("batch", "time", "pixel"), "label": ("batch",)}
    turned = TimeMajor(stream, "video")
    assert turned.axis_labels == {"video": ("time", "batch", "pixel"), "label": ("batch",)}
    (batch,) = turned.get_epoch_iterator(as_dict=True)
    np.testing.assert_array_equal(batch["video"], video.transpose(1, 0, 2))


def test_what_cannot_be_turned_is_explained():
    with pytest.raises(ValueError, match="Put Batch before"):
        TimeMajor(examples())
    with pytest.raises(ValueError, match=r"'words' .* Put Padding before"):
        next(TimeMajor(batches(), "words").get_epoch_iterator())
    with pytest.raises(ValueError, match=r"'label' has the shape \(2,\).* which_sources="):
        next(TimeMajor(batches(), "label").get_epoch_iterator())
