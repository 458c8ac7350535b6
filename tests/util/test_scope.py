import copy
import pickle

import pytest

from brickutils import Scope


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
