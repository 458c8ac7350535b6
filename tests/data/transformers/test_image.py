import io
import math

import numpy as np
import pytest
from PIL import Image

from brickutils import data as d
from brickutils.compat._fuel.datasets import rgb_images_from_encoded_bytes
from brickutils.data import transformers as t
from brickutils.data._arrays import ragged

AXES = ("batch", "channel", "height", "width")
IMAGE = np.arange(60, dtype="uint8").reshape(3, 4, 5) * 4


def stream(images, batched=False, axes=AXES):
    dataset = d.IndexableDataset({"x": images}, axis_labels={"x": axes})
    scheme = d.SequentialScheme(len(images), len(images))
    return (
        d.DataStream(dataset, iteration_scheme=scheme) if batched else dataset.get_example_stream()
    )


def results(stream):
    items = [x for (x,) in stream.get_epoch_iterator()]
    return items if stream.produces_examples else items[0]


def png(image):
    file = io.BytesIO()
    Image.fromarray(image.transpose(1, 2, 0)).save(file, "PNG")
    return file.getvalue()


class QuarterTurn:
    def uniform(self, low, high):
        assert (low, high) == (-2, 2)
        return math.pi / 2


@pytest.mark.parametrize("batched", [False, True])
def test_encoded_images_are_decoded(batched):
    images = [IMAGE, IMAGE[:, :2]]
    encoded = stream([np.frombuffer(png(x), "uint8") for x in images], batched, ("batch", "bytes"))
    encoded.dataset.default_transformers = rgb_images_from_encoded_bytes(("x",))
    decoded = encoded.dataset.apply_default_transformers(encoded)
    assert [x.tolist() for x in results(decoded)] == [x.tolist() for x in images]
    assert decoded.axis_labels == {"x": AXES if batched else AXES[1:]}


def test_a_grey_image_has_one_channel():
    (grey,) = results(t.ImagesFromBytes(stream([png(IMAGE[[0, 0, 0]])]), "L"))
    np.testing.assert_array_equal(grey, IMAGE[:1], strict=True)


@pytest.mark.parametrize("image", [IMAGE, IMAGE[:2] / 7, IMAGE[0].astype("int64") << 40])
def test_small_images_grow_in_proportion_and_keep_their_values(image):
    (grown,) = results(t.MinimumImageDimensions(stream([image]), (8, 6)))
    np.testing.assert_array_equal(grown, image.repeat(2, -1).repeat(2, -2), strict=True)
    assert results(t.MinimumImageDimensions(stream([image]), (4, 5)))[0] is image
    assert results(t.MinimumImageDimensions(stream([image]), (1, 7)))[0].shape[-2:] == (6, 7)


def test_interpolation_does_not_wrap_around():
    edge = np.array([[[0, 0, 255, 255]]], "uint8")
    (grown,) = results(t.MinimumImageDimensions(stream([edge]), (4, 1), "bicubic"))
    row = grown[0, 0].tolist()
    assert row == sorted(row)
    assert row[0] == 0 < row[7] < row[8] < row[-1] == 255


@pytest.mark.parametrize("make_rng", [np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize(
    ("container", "batched"), [(list, False), (list, True), (np.array, True), (ragged, True)]
)
def test_crops_come_from_every_place(container, batched, make_rng):
    images = container([IMAGE] * 80)
    crops = results(t.RandomFixedSizeCrop(stream(images, batched), (3, 3), rng=make_rng(0)))
    expected = {IMAGE[:, i : i + 3, j : j + 3].tobytes() for i in range(2) for j in range(3)}
    assert {crop.tobytes() for crop in crops} == expected
    assert (type(crops), crops[0].shape) == (type(images), (3, 3, 3))


@pytest.mark.parametrize("resample", ["nearest", "bilinear", "bicubic"])
def test_a_quarter_turn_is_numpys(resample):
    images = np.array([IMAGE[:, :, :4]] * 2)
    turned = results(t.Random2DRotation(stream(images, True), 2, resample, rng=QuarterTurn()))
    np.testing.assert_array_equal(turned, np.rot90(images, axes=(2, 3)), strict=True)


def test_what_turns_into_view_is_zero():
    (turned,) = results(t.Random2DRotation(stream([np.ones((1, 2, 4))]), 2, rng=QuarterTurn()))
    assert turned.tolist() == [[[0, 1, 1, 0]] * 2]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: t.ImagesFromBytes(stream([IMAGE])), TypeError, "'x'.*ToBytes"),
        (lambda: t.ImagesFromBytes(stream([png(IMAGE)[:50]])), ValueError, "'x', of 50 bytes"),
        (lambda: t.ImagesFromBytes(stream([b""]), "rgb"), ValueError, "color_mode"),
        (lambda: t.RandomFixedSizeCrop(stream([IMAGE]), (5, 5)), ValueError, "'x'.*Minimum"),
        (lambda: t.RandomFixedSizeCrop(stream([IMAGE]), 3), ValueError, "window_shape"),
        (lambda: t.RandomFixedSizeCrop(stream([[1]]), (1, 1)), ValueError, "which_sources"),
        (lambda: t.Random2DRotation(stream([IMAGE]), 30), ValueError, "radians"),
        (lambda: t.Random2DRotation(stream([IMAGE]), 1, "best"), ValueError, "bicubic"),
        (
            lambda: t.Random2DRotation(stream([IMAGE], axes=("height", "width", "channel"))),
            t.AxisLabelsMismatchError,
            "'x'",
        ),
    ],
)
def test_misuse_is_explained(make, error, message):
    with pytest.raises(error, match=message):
        results(make())


def with_masks(images, masks, batched):
    axes = {"x": AXES, "mask": AXES if masks[0].ndim == 3 else ("batch", "height", "width")}
    dataset = d.IndexableDataset({"x": images, "mask": masks}, axis_labels=axes)
    scheme = d.SequentialScheme(len(images), 3)
    return (
        d.DataStream(dataset, iteration_scheme=scheme) if batched else dataset.get_example_stream()
    )


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("layout", [lambda x: x, lambda x: x[:, 0], list])
@pytest.mark.parametrize(
    ("kind", "setting"), [(t.RandomFixedSizeCrop, (2, 3)), (t.Random2DRotation, 3)]
)
def test_a_mask_moves_with_its_image(kind, setting, layout, batched):
    images = np.tile(np.arange(90).reshape(9, 10), (6, 1, 1, 1))
    source = with_masks(images, layout(images), batched)
    pairs = list(kind(source, setting).get_epoch_iterator())
    changed, masks = (np.reshape(x, (6, -1)) for x in zip(*pairs, strict=True))
    assert np.array_equal(changed, masks)
    assert len(np.unique(changed, axis=0)) > 3


def test_a_crop_refuses_a_mask_of_another_size():
    source = with_masks(np.ones((3, 1, 8, 8)), np.ones((3, 4, 4)), batched=True)
    with pytest.raises(ValueError, match=r"'mask' has the size \(4, 4\), and an earlier source"):
        next(t.RandomFixedSizeCrop(source, (2, 2)).get_epoch_iterator())
