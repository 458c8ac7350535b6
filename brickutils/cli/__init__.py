"""The ``brickutils`` command."""

from brickutils.cli.main import main

__all__ = ["main"]
