import itertools

import pytest

from brickutils import data as d
from brickutils.data.transformers import Batch, NGrams, Window

SENTENCES = ["abcdefg", "", "h", "ijkl"]


def sentences():
    return d.IterableDataset(SENTENCES).get_example_stream()


def test_windows_are_all_the_pairs_that_fit():
    for offset, n, m, overlapping in itertools.product(range(-4, 3), [1, 3], [1, 2], [False, True]):
        shift = offset if overlapping else offset + n
        expected = [
            (s[i : i + n], s[i + shift : i + shift + m])
            for s in SENTENCES
            for i in range(len(s) - n + 1)
            if 0 <= i + shift <= len(s) - m
        ]
        assert list(Window(offset, n, m, overlapping, sentences()).get_epoch_iterator()) == expected


def test_a_new_epoch_forgets_the_sentence_under_way():
    stream = NGrams(2, sentences(), target_source="next")
    for _ in range(2):
        assert next(stream.get_epoch_iterator(as_dict=True)) == {"data": "ab", "next": "c"}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NGrams(0, sentences()), "1 item or more"),
        (lambda: NGrams(1, sentences(), "data"), "target_source"),
        (lambda: NGrams(1, NGrams(1, sentences())), "FilterSources"),
        (lambda: NGrams(1, Batch(sentences(), d.ConstantScheme(1))), "before the Batch"),
    ],
)
def test_misuse_is_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()
