"""How translated files are found, run and reported."""

import os
import pickle
from pathlib import Path

import pytest


def test_siblings_are_imported_name_by_name_and_nothing_is_written(run, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    files = {
        "main.py": "import package.user, package.absolute",
        "package/__init__.py": "from tool import tool",
        "package/tool.py": "def tool(): return 7 / 2",
        "package/random.py": "name = 'sibling'",
        "package/inner/__init__.py": "",
        "package/inner/deep.py": "name = 'deep'",
        "package/user.py": "import os, random, tool, inner.deep, inner.deep as d\n"
        "from inner.deep import name\n"
        "print(' '.join([os.name, random.name, inner.deep.name, d.name, name, str(tool.tool())]))",
        "package/absolute.py": "from __future__ import absolute_import\n"
        "import random\nprint(random.__name__)",
    }
    assert run(files).out.split() == [os.name, "sibling", "deep", "deep", "deep", "3", "random"]
    assert {x.as_posix() for x in Path().rglob("*") if x.is_file()} == set(files)


def test_a_package_runs_with_m(run):
    files = {"p/__init__.py": "", "p/__main__.py": "import p, n\nprint(n.n / 2)", "p/n.py": "n = 7"}
    assert run(files, "-m", "p").out == "3\n"


def test_a_library_is_not_translated(run, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", f"lib/site-packages{os.pathsep}{os.getenv('PYTHONPATH', '')}")
    files = {
        "main.py": "import half\nprint half.x, 1 / 2\nimport old",
        "lib/site-packages/half.py": "x = 1 / 2",
        "lib/site-packages/old.py": "print 1",
    }
    result = run(files)
    assert result.out == "0.5 0\n"
    assert "old.py, line 1: this looks like Python 2. Installed packages are not" in result.err


def test_nor_is_one_that_pip_put_into_the_project_or_one_beside_it(run):
    files = {
        "old/.git/HEAD": "",
        "old/main.py": "import sys; sys.path += ['old/vendor', 'new']\nimport a, b\nprint a.x, b.x",
        "old/vendor/a.py": "x = f'{1 / 2}'",
        "old/vendor/a-1.dist-info/RECORD": "a.py,,",
        "new/.git/HEAD": "",
        "new/b.py": "x = f'{1 / 2}'",
    }
    assert run(files, "old/main.py").out == "0.5 0.5\n"


def test_a_traceback_shows_the_original_lines_alone(run):
    files = {
        "main.py": 'print """a\n\\x41"""\nimport other\nprint other.f((1,\n  0)), 0777',
        "other.py": "def f((a,\n       b)):\n\tprint a / b",
    }
    lines = [x.strip() for x in run(files).err.splitlines()[2:]]
    assert lines == [
        f'File "{Path("main.py").resolve()}", line 4, in <module>',
        "print other.f((1,",
        *(["0)), 0777"] if "0)), 0777" in lines else []),
        f'File "{Path("other.py").resolve()}", line 3, in f',
        "print a / b",
        "ZeroDivisionError: integer division or modulo by zero",
    ]


def test_a_mistake_in_the_syntax_is_found_past_the_old_statements(run):
    result = run({"main.py": "print 1\n\nx = = 2\n", "other.py": "print 2"})
    assert result.err.splitlines()[1:3] == [
        f'  File "{Path("main.py").resolve()}", line 3',
        "    x = = 2",
    ]


CHILDREN = """
import cPickle, multiprocessing, subprocess, sys
from helper import Half

def quarter(x):
    return x.get() / 2

if __name__ == "__main__":
    print __package__, sys.path[0] == __file__.rpartition("/")[0]
    for method in "fork", "spawn":
        pool = multiprocessing.get_context(method).Pool(1)
        print pool.map(quarter, [cPickle.loads(cPickle.dumps(Half(11)))])
        pool.terminate()
    sys.stdout.flush()
    subprocess.check_call([sys.executable, "bin/tool"])
    execfile("bin/tool")
"""


def test_child_processes_are_translated_too(run):
    helper = "class Half:\n def __init__(s, n): s.n = n\n def get(s): return s.n / 2"
    result = run({"main.py": CHILDREN, "helper.py": helper, "bin/tool": "print(9 / 2)"})
    assert result.out.split() == ["None", "True", "[2]", "[2]", "4", "4"], result.err


def test_the_profiler_runs_the_translation(run):
    files = {"main.py": "print(9 / 2 + len(xrange(0)))"}
    assert run(files, "-m", "cProfile", "-o", "profile", "main.py").out == "4\n"


@pytest.mark.parametrize("line", ["import old", "import theano; {}.iteritems()", "{}.keys()[0]"])
def test_under_python_3_an_error_of_python_2_gets_a_hint(run, line):
    result = run({"main.py": line, "old.py": "print 1"}, "--python", "3", "main.py")
    assert "line 1: this looks like Python 2" in result.err
    assert result.err.endswith("brickutils run --python 2\n")


MODERN = """
from __future__ import annotations
import dataclasses, enum, numpy as np

@dataclasses.dataclass
class Point:
    x: int | None = 1 + 2

class Flag(enum.Flag):
    A = 1
    B = A << 1

match Point():
    case Point(x=-1 | 3) if not np.array([]):
        a = np.arange(12).reshape(6 / 2, 4.0)
        a[:2.0, np.float32(1)] += 1
        print(f"{a[0:4 / 2, 1].tolist()}", np.uint8(200) + 100, end=" ")
        print(Point.__annotations__["x"], Flag.B.value)
try:
    print(unicode)
except NameError:
    a[:1.5]
"""


def test_python_3_keeps_its_meaning_but_for_numpys_old_rules(run):
    result = run({"main.py": MODERN})
    assert result.out == "[2, 6] 300 int | None 2\n"
    assert "TypeError: slice indices must be integers" in result.err


SYMBOLIC = """
import theano, theano.tensor as T
i, x = T.ivector(), T.vector()
results = [i / 2, 7 / i, i / 2., x / 2, x.shape[0] / 2, (i > 0).sum() / 3, i < 4]
print [y.tolist() for y in theano.function([i, x], results)([3, -3, 7], [1, 2, 3])]
"""


def test_symbolic_integers_are_floored(run):
    expected = [
        [1, -2, 3],
        [2, -3, 1],
        [1.5, -1.5, 3.5],
        [0.5, 1.0, 1.5],
        1,
        0,
        [True, True, False],
    ]
    assert run({"main.py": SYMBOLIC}, "--as-of", "2018", "main.py").out == f"{expected}\n"


def test_a_pickled_function_keeps_its_meaning_in_plain_python(run):
    script = "import cloudpickle\ncloudpickle.dump(lambda n: range(n / 2), open('f', 'w'))\nprint 1"
    assert run({"main.py": script}).status == 0
    assert pickle.loads(Path("f").read_bytes())(5) == [0, 1]
