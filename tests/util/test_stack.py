import sys

import pytest

from brickutils._util.stack import change_recursion_limit, warn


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
