"""Writes that happen whole or not at all."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a staging path beside ``path``, which takes its place once written and on disk.

    If the block fails, or the process is killed, ``path`` stays as it was.
    """
    # Resolved, so that a link is written through, on the disk that it points to.
    target = Path(os.path.realpath(path))
    staging = target.with_name(f".{target.name}.{os.getpid()}.partial")
    _remove_abandoned(target)
    try:
        yield staging
        if target.exists():
            shutil.copymode(target, staging)
        _flush(staging, os.O_RDWR)
        os.replace(staging, target)
        if os.name == "posix":
            _flush(target.parent, os.O_RDONLY)
    except OSError as error:
        error.add_note(f"While writing {os.fspath(path)}, which is left as it was.")
        raise
    finally:
        staging.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    """Raise an ``OSError`` that names ``path``, unless a file can be put there."""
    if os.path.isdir(path):
        raise IsADirectoryError(f"Cannot write {os.fspath(path)}: it is a folder. Name a file.")
    folder = os.path.dirname(os.path.realpath(path))
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise type(error)(
            f"Cannot write {os.fspath(path)}: {error.strerror} ({folder}). "
            "Create that folder, or choose one that can be written to."
        ) from error


def _remove_abandoned(target: Path) -> None:
    """Delete what writers that were killed have left, or it would fill the disk in time."""
    for leftover in target.parent.glob(f".{glob.escape(target.name)}.[0-9]*.partial"):
        writer = leftover.name.removeprefix(f".{target.name}.").removesuffix(".partial")
        if writer.isdigit() and not _is_running(int(writer)):
            leftover.unlink(missing_ok=True)


def _is_running(pid: int) -> bool:
    try:
        if os.name == "posix":
            os.kill(pid, 0)
    except (ProcessLookupError, PermissionError) as error:
        return isinstance(error, PermissionError)
    return True


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
