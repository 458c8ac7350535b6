"""The transformers that need nothing but NumPy."""

import numpy as np
import pytest

from brickutils import data as d
from brickutils.data import transformers as t


def examples(**sources):
    return d.IterableDataset(sources).get_example_stream()


def batches(size=2, **sources):
    return t.Batch(examples(**sources), d.ConstantScheme(size))


def plain(x):
    if isinstance(x, np.ndarray):
        x = x.tolist()
    return [plain(item) for item in x] if isinstance(x, list | tuple) else x


def epoch(stream):
    return plain(list(stream.get_epoch_iterator()))


def test_batch_keeps_drops_or_refuses_a_short_batch():
    keep, drop, refuse = (t.Batch(examples(x=range(3)), d.ConstantScheme(2), s) for s in range(3))
    assert (epoch(keep), keep.epoch_length()) == ([[[0, 1]], [[2]]], 2)
    assert (epoch(drop), drop.epoch_length()) == ([[[0, 1]]], 1)
    with pytest.raises(ValueError, match="1 examples, not 2"):
        epoch(refuse)


def test_a_batch_of_bytes_keeps_trailing_zeros():
    assert epoch(batches(x=[b"a\0", b"\0"])) == [[[b"a\0", b"\0"]]]


def test_cache_reads_one_batch_for_a_request_and_passes_over_empty_ones():
    assert epoch(t.Cache(batches(3, x=range(5)), d.ConstantScheme(2))) == [
        [[0, 1]],
        [[2, 3]],
        [[4]],
    ]
    odd = t.Mapping(batches(1, x=range(4)), lambda batch: (batch[0][batch[0] % 2 == 1],))
    assert epoch(t.Cache(odd, d.ConstantScheme(2))) == [[[1]], [[3]]]
    assert epoch(t.Unpack(odd)) == [[1], [3]]


def test_padding_puts_each_mask_after_its_source(float32):
    stream = t.Padding(batches(3, x=[[1, 2], [], [3]], y=[7, 8, 9]), mask_sources=("x",))
    x, mask, y = next(stream.get_epoch_iterator())
    assert stream.sources == ("x", "x_mask", "y")
    assert plain([x, mask, y]) == [[[1, 2], [0, 0], [3, 0]], [[1, 1], [0, 0], [1, 0]], [7, 8, 9]]
    assert (x.dtype.kind, mask.dtype) == ("i", "float32")


def test_mapping_replaces_or_adds_sources():
    stream = examples(x=[1, 2], y=[3, 4])
    assert epoch(t.Mapping(stream, lambda e: e[::-1])) == [[3, 1], [4, 2]]
    added = t.Mapping(stream, lambda e: {"z": e["x"] + e["y"]}, ("z",), mapping_accepts=dict)
    assert next(added.get_epoch_iterator(as_dict=True)) == {"x": 1, "y": 3, "z": 4}


def test_sorting_and_filtering():
    stream = t.Mapping(batches(3, x=[2, 3, 1], y="abc"), t.SortMapping(lambda e: e[0], True))
    assert epoch(t.Filter(t.Unpack(stream), lambda e: e[0] != 2)) == [[3, "b"], [1, "c"]]


def test_sources_are_chosen_renamed_and_merged():
    chosen = t.Rename(t.FilterSources(examples(x=[1, 2], y=[3, 4]), ["y"]), {"y": "z"})
    assert (chosen.sources, epoch(chosen)) == (("z",), [[3], [4]])
    merged = t.Merge([examples(x="abc"), chosen], ("a", "b"), shortest=True)
    assert (epoch(merged), merged.epoch_length()) == ([["a", 3], ["b", 4]], 2)


def test_an_ended_merge_draws_no_more():
    seen = []
    longer = t.Mapping(examples(x=range(9)), lambda e: seen.append(e[0]) or e)
    iterator = t.Merge([longer, examples(y=[0])], "xy", shortest=True).get_epoch_iterator()
    assert (list(iterator), list(iterator), seen) == ([(0, 0)], [], [0, 1])


def test_entrywise_transformers(float32):
    pixels = batches(x=np.full((2, 1, 2), 200, "uint8"), y=[0.5, 1.5])
    scaled = t.ScaleAndShift(t.Flatten(pixels, which_sources=("x",)), 2, 1, which_sources=("x",))
    x, y = next(t.ForceFloatX(scaled).get_epoch_iterator())
    assert (x.tolist(), x.dtype.kind, y.dtype) == ([[401, 401]] * 2, "i", "float32")
    assert next(t.Cast(pixels, "floatX").get_epoch_iterator())[0].dtype == "float32"


def test_a_ragged_batch_is_transformed_example_by_example():
    stream = t.ScaleAndShift(t.Flatten(batches(x=[[[1, 2]], [[3], [4], [5]]])), 2, 0)
    assert epoch(stream) == [[[[2, 4], [6, 8, 10]]]]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: t.Mapping(d.IterableDataset([1]), str), TypeError, "DataStream"),
        (lambda: t.Batch(batches(x=[1]), d.ConstantScheme(1)), ValueError, "Unpack"),
        (lambda: t.Batch(examples(x=[1]), d.SequentialScheme(1, 1)), ValueError, "ConstantScheme"),
        (lambda: t.Padding(examples(x=[1])), ValueError, "Batch"),
        (lambda: epoch(t.Padding(batches(x=[1]))), ValueError, "'x' holds no sequences"),
        (lambda: t.Rename(examples(x=[1]), {"y": "z"}), KeyError, "'y'"),
        (lambda: t.Rename(examples(x=[1], y=[1]), {"y": "x"}), KeyError, "'x'"),
        (lambda: t.FilterSources(examples(x=[1]), ["y"]), ValueError, "'x'"),
        (lambda: t.Flatten(examples(x=[1]), which_sources=["y"]), ValueError, "which_sources"),
        (lambda: t.Merge([examples(x=[1]), batches(y=[1])], "xy"), ValueError, "all batches"),
        (
            lambda: next(t.Mapping(examples(x=[1]), lambda e: e * 2).get_epoch_iterator(True)),
            ValueError,
            "gave 2 items",
        ),
    ],
)
def test_misuse_is_explained(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize(("lengths", "ended"), [((3, 4), 0), ((4, 3), 1), ((4, 4, 3), 2)])
def test_streams_of_unequal_length_are_merged_only_on_request(lengths, ended):
    streams = [examples(x=range(n)) for n in lengths]
    with pytest.raises(ValueError, match=rf"data_streams\[{ended}\].*after 3 examples.*shortest"):
        list(t.Merge(streams, "abc"[: len(lengths)]).get_epoch_iterator())
    assert (
        len(list(t.Merge(streams, "abc"[: len(lengths)], shortest=True).get_epoch_iterator())) == 3
    )


def test_as_many_batches_of_fewer_examples_are_unequal_too():
    def batched(count, size):
        dataset = d.IndexableDataset({"x": np.arange(count)})
        return d.DataStream(dataset, iteration_scheme=d.SequentialScheme(count, size))

    with pytest.raises(ValueError, match="after 9 examples"):
        list(t.Merge([batched(10, 5), batched(9, 5)], "ab").get_epoch_iterator())
    assert len(list(t.Merge([batched(10, 5), batched(4, 2)], "ab").get_epoch_iterator())) == 2


def test_iterables_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="'y' ended after 2 examples"):
        list(examples(x=iter("abc"), y=iter("ab")).get_epoch_iterator())
    assert len(list(examples(x=iter("ab"), y=iter("ab")).get_epoch_iterator())) == 2


def test_two_views_of_one_stream_are_merged_only_if_they_stay_together():
    dataset = d.IndexableDataset({"x": np.arange(4), "y": np.arange(4)})

    def views(stream):
        return t.Merge([t.FilterSources(stream, (name,)) for name in "xy"], "xy")

    in_order = d.DataStream(dataset, iteration_scheme=d.SequentialScheme(4, 2))
    assert all((x == y).all() for x, y in views(in_order).get_epoch_iterator())
    shuffled = d.DataStream(dataset, iteration_scheme=d.ShuffledScheme(4, 2))
    for stream in shuffled, t.Cast(in_order, int), examples(x="ab", y="ab"):
        with pytest.raises(ValueError, match="would not belong together"):
            views(stream)


def test_labels_are_not_scaled_unasked():
    with pytest.raises(ValueError, match=r"which_sources=\('x',\)"):
        next(t.ScaleAndShift(batches(x=[2.0, 4.0], y=[0, 1]), 0.5, 0).get_epoch_iterator())
    both = t.ScaleAndShift(batches(x=[2.0, 4.0], y=[0.0, 1.0]), 0.5, 0)
    np.testing.assert_array_equal(next(both.get_epoch_iterator()), [[1, 2], [0, 0.5]])
