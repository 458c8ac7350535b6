"""The ``brickutils`` command."""

from brickutils._cli.main import main

__all__ = ["main"]
