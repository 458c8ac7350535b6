"""The project's examples, run as they are."""

import contextlib
import io
import re
import runpy
import sys
from pathlib import Path

from cases import confirm, healthy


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
def example_digits():
    confirm("accuracy", figure("test accuracy", example("digits.py")), above=0.95)


@healthy()
def example_glimpses():
    confirm("accuracy", figure("test accuracy", example("glimpses.py", "--quick")), above=0.7)


@healthy()
def example_vae():
    printed = example("vae.py", "--steps", "400")
    confirm("bound", figure("held-out ELBO per image", printed), above=-22)
