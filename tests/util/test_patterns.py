import random

import pytest

from brickutils._util.patterns import Location, Pattern, nearest, numbered

W = Location(("mlp", "linear_0"), "W")


@pytest.mark.parametrize(
    "text",
    ["/mlp/linear_0/W", "/mlp/linear_0.W", "/mlp/*/W", "/*/lin*.*", "/**/W", "**", "/mlp/**"],
)
def test_patterns_that_match(text):
    assert Pattern(text).matches(W)


@pytest.mark.parametrize(
    "text", ["/mlp/*", "/*/W", "W", "/mlp.linear_0.W", "/mlp/linear_0", "/mlp/linear_?/W", ""]
)
def test_patterns_that_do_not(text):
    assert not Pattern(text).matches(W)


def test_two_stars_may_cross_no_level():
    assert Pattern("/mlp/**/linear_0/**/W").matches(W)


def test_a_number_picks_one_repeat():
    assert [Pattern("/mlp/*/W[1]").matches(W, i) for i in (0, 1, None)] == [False, True, False]


def test_any_name_matches_itself_and_one_star():
    rng = random.Random(0)
    for _ in range(300):
        a, b, c = ("".join(rng.choices("a/.[]0(+\\$ \né*", k=rng.randrange(4))) for _ in range(3))
        location = Location((a, b), c)
        for text in (location.spell(), location.key, "/*/*/*"):
            assert Pattern(text).matches(location), (text, location)
        assert not Pattern("/*").matches(location)


def test_keys_and_paths_are_read_alike():
    assert Location.of_key("/mlp/linear_0.W") == Location.of_key("/mlp/linear_0/W") == W
    assert Location.of_key("scale").key == "scale"


def test_numbered_names_are_distinct_and_unique_ones_stay():
    rng = random.Random(0)
    for _ in range(300):
        names = rng.choices(["a", "a[0]", "a[1]", "a[0][0]", "b", ""], k=rng.randrange(9))
        result = numbered(names, reserved=["b"])
        assert len(set(result)) == len(names) and "b" not in result
        for old, new in zip(names, result, strict=True):
            assert new == old if [*names, "b"].count(old) == 1 else new.startswith(f"{old}[")


def test_nearest_always_offers_something():
    assert nearest("/mlp/W", ["/other", "/mlp/V"], 1) == ["/mlp/V"]
    assert nearest("zzz", ["a", "a"]) == ["a"]
