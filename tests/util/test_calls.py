import pickle
import sys
from collections import Counter

import pytest

from brickutils import checkargs, rebind
from brickutils._util.calls import (
    change_recursion_limit,
    extract_args,
    repr_attrs,
    reraise_as,
    warn,
)


@checkargs
def glimpse(image, location, size=3, *rest, scale, **options):
    return len(image) + location + size + scale


def test_checkargs_names_all_that_is_missing():
    with pytest.raises(TypeError, match=r"glimpse\(\) was not given: image, scale$"):
        glimpse(location=1)
    assert glimpse("ab", 10, scale=100) == 115


def test_checkargs_leaves_errors_from_inside_alone():
    with pytest.raises(TypeError, match=r"^object of type 'int' has no len\(\)$"):
        glimpse(1, 2, scale=3)


def test_checkargs_on_a_method_names_a_stray_argument():
    class Eye:
        @checkargs
        def look(self, where):
            return where

    assert Eye().look(1) == 1
    with pytest.raises(TypeError, match=r"look.*'speed'"):
        Eye().look(1, speed=2)


def test_rebind_pickles_with_its_object():
    counter = Counter("aab")
    twin, method = pickle.loads(pickle.dumps((counter, rebind(counter.update))))
    method("b")
    assert (twin["b"], counter["b"]) == (2, 1)
    with pytest.raises(TypeError, match="bound method"):
        rebind(lambda: None)


def test_extract_args():
    assert list(extract_args("abc", 1, c=3, b=2).items()) == [("a", 1), ("b", 2), ("c", 3)]
    for error, args, kwargs in [
        (TypeError, (1, 2), {}),
        (TypeError, (1,), {"a": 1}),
        (KeyError, (), {"z": 1}),
        (ValueError, (), {}),
    ]:
        with pytest.raises(error):
            extract_args(["a"], *args, **kwargs)


@pytest.mark.parametrize(("new", "kind"), [("outer", ValueError), (OSError("outer"), OSError)])
def test_reraise_as_keeps_both_messages(new, kind):
    with pytest.raises(kind, match=r"(?s)outer.*ValueError: inner") as caught:
        try:
            raise ValueError("inner")
        except ValueError:
            reraise_as(new)
    assert caught.value.__cause__.args == ("inner",)


def test_repr_attrs_skips_what_is_missing():
    assert repr_attrs(1 + 2j, "real", "absent", "imag").endswith(": real=1.0, imag=2.0>")


def test_the_recursion_limit_only_rises_and_comes_back():
    before = sys.getrecursionlimit()
    with pytest.raises(KeyError), change_recursion_limit(before + 5), change_recursion_limit(50):
        assert sys.getrecursionlimit() == before + 5
        raise KeyError
    assert sys.getrecursionlimit() == before


def test_a_warning_points_at_the_caller():
    with pytest.warns(UserWarning, match="careful") as caught:
        warn("careful")
    assert caught[0].filename == __file__
