"""``brickutils demo``: the digits example, from wherever the package is installed."""

import argparse
import runpy
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent.parent


def add_parser(subparsers: Any) -> None:
    """Add the sub-command to what ``ArgumentParser.add_subparsers`` returned."""
    parser = subparsers.add_parser(
        "demo",
        help="train a small network on handwritten digits",
        description="Run the digits example. It downloads nothing, and writes no file.",
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    # A wheel has the script inside the package; a checkout, beside it.
    home = _PACKAGE if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent
    script = home / "examples" / "digits.py"
    print(f"Running {script}", flush=True)
    runpy.run_path(str(script), run_name="__main__")
