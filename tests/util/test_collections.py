import copy
import operator
import pickle
import random
from collections import OrderedDict

import pytest

from brickutils import Scope, dedup, equizip, the
from brickutils._util.collections import dict_subset, dict_union, pack, pairs, unpack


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


def test_scope_is_ordered_attributes_and_items():
    scope = Scope(z=1, a=2)
    scope.m, scope["odd name"], scope["z"] = 3, 4, 5
    assert list(scope) == list(scope.keys()) == ["z", "a", "m", "odd name"]
    assert (len(scope), scope.z, scope["m"]) == (4, 5, 3)
    del scope["a"]
    assert "a" not in scope and not hasattr(scope, "a") and hasattr(scope, "m")
    with pytest.raises(KeyError):
        scope["keys"]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda scope: pickle.loads(pickle.dumps(scope))]
)
def test_scope_copies_are_independent(clone):
    scope = Scope(z=[1], a=2)
    other = clone(scope)
    other.b = 3
    assert type(other) is Scope
    assert list(dict(other).items()) == [("z", [1]), ("a", 2), ("b", 3)]
    assert list(scope) == ["z", "a"]


def test_private_attributes_of_a_scope_are_no_items():
    scope = Scope(a=1)
    scope._items = "note"
    for each in (scope, copy.copy(scope), pickle.loads(pickle.dumps(scope))):
        assert (dict(each), len(each), each._items) == ({"a": 1}, 1, "note")
        assert "_items" not in each
    del scope._items, scope.a
    assert not list(scope) and not hasattr(scope, "_items")


def test_scopes_hash_by_identity():
    first, second = Scope(a=[1]), Scope(a=[1])
    table = {first: 1, second: 2}
    first.b = first
    assert (table[first], table[second], repr(first)) == (1, 2, "Scope(a=[1], b=...)")


def test_a_scope_holds_items_named_keys_and_self():
    scope = Scope(keys=1, self=2)
    scope.keys = 3
    assert (scope["keys"], {**scope}) == (3, {"keys": 3, "self": 2})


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


def test_dict_union():
    union = dict_union(OrderedDict(b=1), {"a": 2}, c=3)
    assert type(union) is OrderedDict and list(union.items()) == [("b", 1), ("a", 2), ("c", 3)]
    with pytest.raises(ValueError, match="'a'"):
        dict_union({"a": 1}, a=2)
