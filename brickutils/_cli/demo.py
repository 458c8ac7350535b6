"""``brickutils demo``: the digits example, from wherever the package is installed."""

import runpy
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def demo() -> None:
    """Run the example as a script."""
    # A wheel has the script inside the package; a checkout, beside it.
    home = _PACKAGE if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent
    script = home / "examples" / "digits.py"
    print(f"Running {script}", flush=True)
    runpy.run_path(str(script), run_name="__main__")
