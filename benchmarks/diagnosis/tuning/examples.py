"""The project's examples, run as they are."""

import contextlib
import io
import re
import runpy
import sys
from pathlib import Path

from cases import confirm, healthy

from brickutils import compat


def example(name, *arguments):
    """Run an example as a script, and return what it prints."""
    path = Path(__file__).resolve().parents[3] / "examples" / name
    sys.argv = [str(path), *arguments]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(path), run_name="__main__")
    return printed.getvalue()


def figure(label, printed):
    return float(re.search(rf"{label}: (\S+)", printed)[1])


@healthy()
def example_lenet():
    confirm("accuracy", figure("test accuracy", example("lenet.py", "--quick")), above=0.9)


@healthy()
def example_reverse_words():
    confirm("accuracy", figure("test accuracy", example("reverse_words.py", "--quick")), above=0.8)


@healthy()
def example_data_parallel():
    confirm("accuracy", figure("on 1 ranks", example("data_parallel.py")), above=0.9)


@healthy()
def example_waiting_times():
    printed = example("waiting_times.py")
    miss = figure("fitted rate", printed) - figure("exact rate", printed)
    confirm("distance from the exact rate", abs(miss), below=0.03)


@healthy("float32")
def example_legacy_spirals():
    compat.install()
    confirm("error", figure("test error", example("legacy/train_spirals.py")), below=0.1)


@healthy()
def example_digits():
    confirm("accuracy", figure("test accuracy", example("digits.py")), above=0.95)


@healthy()
def example_glimpses():
    confirm("accuracy", figure("test accuracy", example("glimpses.py", "--quick")), above=0.7)


@healthy()
def example_vae():
    printed = example("vae.py", "--steps", "400")
    confirm("bound", figure("held-out ELBO per image", printed), above=-22)
