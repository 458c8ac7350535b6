import numpy as np
import pytest

from brickutils import data as d


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        (d.SequentialScheme(5, 2), [[0, 1], [2, 3], [4]]),
        (d.SequentialScheme(np.array([7, 3, 5]), 2), [[7, 3], [5]]),
        (d.SequentialScheme(0, 2), []),
        (d.SequentialExampleScheme(3), [0, 1, 2]),
        (d.ConstantScheme(3, times=2), [3, 3]),
        (d.ConstantScheme(3, num_examples=7), [3, 3, 1]),
        (d.ConcatenatedScheme(map(d.SequentialExampleScheme, [2, 0, [9]])), [0, 1, 9]),
    ],
)
def test_requests_and_their_number(scheme, expected):
    assert [list(scheme.get_request_iterator()) for _ in range(2)] == [expected] * 2
    assert scheme.epoch_length() == len(expected)


def test_each_epoch_shuffles_a_fresh_list_from_the_default_seed():
    rng = np.random.RandomState(1)
    examples, batches = d.ShuffledExampleScheme(7), d.ShuffledScheme(7, 4)
    in_order = d.ShuffledScheme(7, 4, sorted_indices=True)
    for _ in range(3):
        order = rng.permutation(7).tolist()
        assert list(examples.get_request_iterator()) == order
        assert list(batches.get_request_iterator()) == [order[:4], order[4:]]
        assert list(in_order.get_request_iterator()) == [sorted(order[:4]), sorted(order[4:])]


def test_cross_validation_holds_out_each_fold():
    folds = d.cross_validation(d.SequentialExampleScheme, 5, 2, strict=False)
    assert [(list(a.indices), list(b.indices), n) for a, b, n in folds] == [
        ([2, 3, 4], [0, 1], 2),
        ([0, 1], [2, 3, 4], 3),
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: d.SequentialScheme(5, 0), "batch_size"),
        (lambda: d.SequentialScheme(-5, 1), "negative"),
        (lambda: d.ConstantScheme(2, 4, 2), "not both"),
        (lambda: d.ConcatenatedScheme([d.ConstantScheme(1), d.ShuffledExampleScheme(1)]), "all"),
        (lambda: list(d.cross_validation(d.SequentialExampleScheme, 5, 2)), "strict=False"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
