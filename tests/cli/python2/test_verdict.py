"""The project's files decide its version, and where they do not, the user."""

import pytest

HALF = "print('started')\ndef half(n): return n / 2\nprint(half(7))\n"


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("print 1", "3"),
        ("import sys\nprint >>sys.stderr, 1", "3"),
        ("xrange(3)", "3"),
        ("{}.iteritems()", "3"),
        ("import cPickle", "3"),
        ("zip([])[0]", "3"),
        ("class A:\n    def __nonzero__(self): pass", "3"),
        ("#!/usr/bin/env python2.7", "3"),
        ("print 1\nsuper()", "3"),
        ("f'{1}'", "3.5"),
        ("def f(*, a): xrange(a)", "3.5"),
        ("print(1, end='')", "3.5"),
        ("import brickutils", "3.5"),
    ],
)
def test_one_file_speaks_for_the_project(run, other, expected):
    result = run({"main.py": HALF, "deep/other.py": other})
    assert result.out.split() == ["started", expected]
    (line,) = result.err.splitlines()
    assert line.startswith(f"brickutils: Python {2 if expected == '3' else 3}: deep/other.py:")


@pytest.mark.parametrize(
    "others",
    [
        {},
        {"a.py": "print 1", "b.py": "f''"},
        {"a.py": "try: import cPickle\nexcept ImportError: pass"},
        {"a.py": "from six.moves import xrange\nxrange(1)\nimport six\nsix.iteritems({})"},
        {"a.py": "import sys\nif sys.version_info < (3,): unicode"},
        {"a.py": "from __future__ import print_function\nprint(1, end='')"},
        {"env/pyvenv.cfg": "", "env/a.py": "print 1", ".old/a.py": "print 1"},
        {"a.py": "import pandas\npandas.Series().iteritems()"},
        {"a.py": "import urllib.request\nxrange(1)"},
        {"a/__init__.py": "import random", "a/random.py": ""},
    ],
)
def test_without_a_verdict_an_integer_division_asks(run, others):
    result = run({"main.py": HALF, **others})
    assert (result.status, result.out) == (1, "started\n")
    assert "main.py:2 divides two integers" in result.err
    assert "--python 2" in result.err


def test_it_asks_before_the_start_where_the_text_shows_the_division(run):
    files = {"main.py": "print('started')\nimport sizes", "sizes.py": "n = 7\nm = len([]) + n / 2"}
    result = run(files)
    assert (result.status, result.out) == (1, "")
    assert "sizes.py:2 divides" in result.err
    assert run({"alone.py": "print(1.0 / 2)"}).out == "0.5\n"


def test_a_quotient_that_is_whole_asks_only_once_it_would_differ(run):
    result = run({"main.py": "def f(n): return n / 2\nprint('ab'[f(2)])\nf(f(6) * 3 - 2)"})
    assert (result.status, result.out) == (1, "b\n")
    assert "main.py:1 divides" in result.err


def test_the_question_cannot_be_swallowed(run):
    assert run({"main.py": "def f(n):\n try: n / 2\n except Exception: pass\nf(1)"}).status == 1


@pytest.mark.parametrize(("flag", "expected"), [("--python=2", "3"), ("--python=3", "3.5")])
def test_the_flag_beats_the_evidence(run, flag, expected):
    files = {"main.py": HALF, "a.py": "print 1" if flag[-1] == "3" else "f''"}
    assert run(files, flag, "-u", "main.py", "--python", "7").out.split()[1] == expected
    assert run({}, flag, "-c", "print(7 / 2)").out.strip() == expected


def test_importing_division_settles_a_file(run):
    assert run({"main.py": f"from __future__ import division\n{HALF}"}).out.split()[1] == "3.5"


def test_a_repository_is_one_project_and_its_neighbour_another(run):
    files = {"old/.git/HEAD": "", "old/a.py": "print 1", "old/bin/main.py": HALF, "new/a.py": "f''"}
    assert run(files, "old/bin/main.py").out.split()[1] == "3"
