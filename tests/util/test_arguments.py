import pickle
from collections import Counter

import pytest

from brickutils import checkargs, rebind
from brickutils._util.arguments import extract_args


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
