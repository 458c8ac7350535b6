"""Which files belong to a project, and which are installed."""

import functools
import os
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

_REPOSITORIES = (".git", ".hg")
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
_INSTALLED = ("site-packages", "dist-packages")
_LIBRARIES = (Path(os.__file__).resolve().parent, Path(__file__).resolve().parents[4])
# A folder with more entries than this, and no script among those, holds data.
_MAX_DATA_FILES = 2000


def is_installed(file: Path) -> bool:
    """Whether a resolved path is Python's, ours, or a package's that was installed."""
    if any(part in _INSTALLED for part in file.parts) or any(map(file.is_relative_to, _LIBRARIES)):
        return True
    return any(x.name in _installed_in(x.parent) for x in (file, *file.parents))


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """Return what pip has put there, as with ``--target``."""
    records = (x.read_text("utf-8") for x in folder.glob("*.dist-info/RECORD"))
    return {line.partition(",")[0].partition("/")[0] for x in records for line in x.splitlines()}


def _is_shared(folder: Path) -> bool:
    """Whether unrelated things lie here side by side."""
    homes = os.path.expanduser("~"), os.environ.get("TMPDIR", "/tmp"), folder.anchor
    return any(folder == Path(x).resolve() for x in homes)


def _holds(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(folder / name) for name in names)


def root_of(path: Path) -> Path:
    """Return the folder of the project that a script, or a folder, belongs to.

    That is its repository. Without one, it is the working directory if the script lies below
    that, and else the folder of the script, or the one that holds its package.
    """
    path = path.resolve()
    folder = path if path.is_dir() else path.parent
    for above in (folder, *folder.parents):
        if _is_shared(above):
            break
        if _holds(above, _REPOSITORIES):
            return above
    if folder.is_relative_to(working := Path.cwd()) and not _is_shared(working):
        folder = working
    while (folder / "__init__.py").exists() and not _is_shared(folder.parent):
        folder = folder.parent
    return folder


def _is_script(entry: os.DirEntry[str]) -> bool:
    if "." in entry.name or not entry.is_file():
        return entry.name.endswith(".py")
    try:
        with open(entry, "rb") as file:
            first = file.readline(200)
    except OSError:
        return False
    return first.startswith(b"#!") and b"python" in first


def python_files(root: Path) -> Iterator[Path]:
    """Yield the scripts below ``root``, the nearest first.

    Hidden folders and environments are left out. So is all but packages, where ``root`` is a
    place such as the home folder.
    """
    folders = deque([root])
    while folders:
        try:
            with os.scandir(folder := folders.popleft()) as listing:
                entries = list(islice(listing, _MAX_DATA_FILES))
                has_code = folder == root or any(x.name.endswith(".py") for x in entries)
                if len(entries) == _MAX_DATA_FILES and not has_code:
                    continue
                entries += listing
        except OSError:
            continue
        for entry in sorted(entries, key=lambda x: x.name):
            path = Path(entry)
            if entry.name.startswith(".") or entry.name in (*_INSTALLED, *_installed_in(folder)):
                continue
            if not entry.is_dir(follow_symlinks=False):
                yield from [path] if _is_script(entry) else []
            elif not _holds(path, _ENVIRONMENTS) and (
                folder != root or _holds(path, ("__init__.py",)) or not _is_shared(root.resolve())
            ):
                folders.append(path)
