"""Writes that happen whole or not at all."""

import errno
import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]

# How a file system says that it has no fsync, as opposed to having lost the data.
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


def is_device_or_pipe(path: PathLike) -> bool:
    """Whether ``path`` takes bytes without being a file. It cannot be read back or replaced."""
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a staging path beside ``path``, which takes its place once written and on disk.

    If the block fails, or the process is killed, ``path`` stays as it was. A device or a pipe
    stays in place, and is sent the bytes once they are all written.
    """
    with (_sending if is_device_or_pipe(path) else _renaming)(path) as staging:
        yield staging


@contextmanager
def _sending(path: PathLike) -> Iterator[Path]:
    # Staged all the same, as writers seek, and a failed one should send nothing.
    with tempfile.TemporaryDirectory() as folder:
        yield (staging := Path(folder, Path(path).name))
        try:
            with open(staging, "rb") as source, open(path, "wb") as target:
                shutil.copyfileobj(source, target)
        except OSError as error:
            error.add_note(f"While writing to {os.fspath(path)}, which is a device or a pipe.")
            raise


@contextmanager
def _renaming(path: PathLike) -> Iterator[Path]:
    # Resolved, so that a link is written through, on the disk that it points to.
    target = Path(os.path.realpath(path))
    staging = target.with_name(f".{target.name}.{os.getpid()}.partial")
    _remove_abandoned(target)
    try:
        yield staging
        _flush(staging, os.O_RDWR)
        # There may be no old file, or no modes on this file system.
        with suppress(OSError):
            shutil.copymode(target, staging)
        os.replace(staging, target)
    except OSError as error:
        error.add_note(f"While writing {os.fspath(path)}, which is left as it was.")
        raise
    finally:
        staging.unlink(missing_ok=True)
    # The file is in place by now, and many file systems cannot flush a folder.
    with suppress(OSError):
        _flush(target.parent, os.O_RDONLY)


def check_writable(path: PathLike) -> None:
    """Raise an ``OSError`` that names ``path``, unless it can be written."""
    if os.path.isdir(path):
        raise IsADirectoryError(f"Cannot write {os.fspath(path)}: it is a folder. Name a file.")
    if is_device_or_pipe(path):
        # Not opened: that would wait for a pipe's reader, and closing would send it away.
        if not os.access(path, os.W_OK):
            raise PermissionError(
                f"Cannot write {os.fspath(path)}: this device or pipe is closed to you. "
                "Change its permissions, or name a file."
            )
        return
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
            # In a shared folder it may be another user's.
            with suppress(OSError):
                leftover.unlink()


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
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)
