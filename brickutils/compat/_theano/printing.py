"""The settings of ``theano.printing``. Its printers are those of `brickutils.debug`."""

import shutil
from importlib.util import find_spec

# The very tables that the printers read, so that a script may add a letter.
from pytensor.printing import greek, special, use_ascii

__all__ = ["greek", "pydot_imported", "special", "use_ascii"]

# Scripts test this before they draw a picture, which takes Graphviz too.
pydot_imported: bool = find_spec("pydot") is not None and shutil.which("dot") is not None
