import operator
import random

import pytest

from brickutils import dedup, equizip, the
from brickutils._util.collections import dict_subset, pack, pairs, unpack


@pytest.mark.parametrize("seed", range(10))
def test_dedup_keeps_first_occurrences(seed):
    rng = random.Random(seed)
    pool = [[rng.randrange(4)] for _ in range(8)]
    xs = rng.choices(pool, k=30)
    for equal in (operator.is_, operator.eq):
        firsts = [x for i, x in enumerate(xs) if not any(equal(x, y) for y in xs[:i])]
        assert list(map(id, dedup(iter(xs), equal))) == list(map(id, firsts))


def test_dedup_tells_short_lived_items_apart():
    assert dedup([i] for i in range(100)) == [[i] for i in range(100)]


def test_dedup_passes_the_new_item_first():
    assert dedup([3, 1, 4, 2, 5], operator.le) == [3, 4, 5]


def test_the():
    assert the(iter([None])) is None
    for count in (0, 2):
        with pytest.raises(ValueError, match=f"got {count}"):
            the(iter(range(count)))


def test_equizip():
    assert equizip(iter("ab"), iter([1, 2])) == [("a", 1), ("b", 2)]
    assert equizip([], ()) == []
    with pytest.raises(ValueError, match="3 and 1"):
        equizip(iter("abc"), iter([1]))


def test_pack_unpack_and_pairs():
    assert [pack(x) for x in (1, (1, 2), "ab", None)] == [[1], [1, 2], ["ab"], [None]]
    assert [unpack(x) for x in ([1], (1, 2), "a", [])] == [1, [1, 2], "a", []]
    assert pairs({1: 2}) == pairs(iter([[1, 2]])) == [(1, 2)] and pairs(None) == []
    with pytest.raises(ValueError, match="got 2"):
        unpack([1, 2], singleton=True)


def test_dict_subset():
    source = {"a": 1, "b": 2, "c": 3}
    assert list(dict_subset(source, "ca").items()) == [("c", 3), ("a", 1)]
    with pytest.raises(KeyError):
        dict_subset(source, "az", pop=True)
    assert dict_subset(source, "az", pop=True, must_have=False) == {"a": 1}
    assert source == {"b": 2, "c": 3}
