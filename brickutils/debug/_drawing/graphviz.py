"""Writing a drawing to a file, in any format that Graphviz has."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from brickutils._util.files import PathLike, check_writable, replacing

# These open a window, and write no file.
_WINDOWS = frozenset({"x11", "xlib", "gtk"})


def destination(outfile: PathLike | None, format: str) -> tuple[Path, str]:
    """Return the file that a drawing goes to and its format, once it is known that it can."""
    path = Path("brickutils_graph" if outfile is None else outfile)
    suffix = path.suffix[1:] if format == "png" else ""
    if "dot" in (format, suffix):
        format = "dot"
    elif (program := shutil.which("dot")) is None:
        raise FileNotFoundError(
            f"Drawing {path if suffix else _with_suffix(path, format)} needs Graphviz, whose "
            'program dot is not on the PATH. Install it, as with "apt install graphviz" or '
            '"brew install graphviz", or pass format="dot".'
        )
    elif suffix in (formats := _formats_of(program)):
        format = suffix
    elif format not in formats:
        raise ValueError(f"Cannot draw {path} as {format!r}. Choose from {', '.join(formats)}.")
    path = _with_suffix(path, format)
    check_writable(path)
    return path, format


def write_drawing(graph: Any, path: Path, format: str) -> None:
    """Write a ``pydot.Dot``."""
    with replacing(path) as staging:
        graph.write(staging, format="raw" if format == "dot" else format, encoding="utf-8")


def _with_suffix(path: Path, format: str) -> Path:
    return path if path.name.endswith(f".{format}") else Path(f"{path}.{format}")


def _formats_of(program: str) -> list[str]:
    # It lists its formats as it refuses one.
    refusal = subprocess.run(
        [program, "-T?"], input="", capture_output=True, text=True, errors="replace", check=False
    )
    return [x for x in refusal.stderr.rpartition(":")[2].split() if x not in _WINDOWS]
