import io
import sys

import numpy as np
import pytest

from brickutils import StdoutLines
from brickutils._util.console import console, format_value
from brickutils._util.optional import require
from brickutils._util.profile import Profile, Timer


def test_stdout_lines_nest_and_survive_an_error():
    before = sys.stdout
    with pytest.raises(KeyError), StdoutLines() as outer:
        print("a\n")
        with StdoutLines() as inner:
            print("b")
        print("c", end="")
        raise KeyError
    assert (outer, inner) == (["a", "", "c"], ["b"]) and sys.stdout is before


def test_the_console_prints_names_as_they_are():
    with StdoutLines() as lines:
        console().print("[bold]/mlp/tanh[1] :smile:")
    assert lines == ["[bold]/mlp/tanh[1] :smile:"]


def test_format_value():
    values = [np.array(1 / 3), np.float32(0.1), 12345678, np.eye(2), "text"]
    expected = ["0.333333", "0.1", "12345678", "[[1. 0.] [0. 1.]]", "text"]
    assert list(map(format_value, values)) == expected


def test_a_profile_reports_nested_shares():
    profile, text = Profile(), io.StringIO()
    with Timer("epoch", profile), Timer("read", profile):
        pass
    assert set(profile.total) == {("epoch",), ("epoch", "read")}
    profile.total.update({("epoch",): 4.0, ("epoch", "read"): 1.0})
    profile.report(text)
    rows = [line.split() for line in text.getvalue().splitlines()[1:]]
    assert rows == [["epoch", "4.000", "100.0%"], ["read", "1.000", "25.0%"]]


def test_a_missing_package_names_its_extra():
    with pytest.raises(ModuleNotFoundError, match="extra 'draw'"):
        require("no_such_package", "draw")
