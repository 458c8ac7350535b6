"""A lock on a path, which no process outlives and no child inherits."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from brickutils._util.files import PathLike

# The system's locks belong to the whole process, so its own holders are counted here.
_owners: dict[Path, object] = {}


@contextmanager
def locked(path: PathLike, owner: object) -> Iterator[None]:
    """Hold ``path`` for ``owner``. If another has it, raise ``BlockingIOError`` at once."""
    target = Path(os.path.realpath(path))
    lock = target.with_name(f".{target.name}.lock")
    if _owners.get(lock) is owner:
        yield
        return
    descriptor = None
    if _owners.setdefault(lock, owner) is owner:
        try:
            descriptor = _acquire(lock)
        finally:
            if descriptor is None:
                del _owners[lock]
    if descriptor is None:
        raise BlockingIOError(
            f"{os.fspath(path)} is in use by another run, which would overwrite this one's. Let "
            "that end, or give this run a path of its own."
        )
    try:
        yield
    finally:
        # Removed while it is held, so that whoever has it open sees that it is gone.
        with suppress(OSError):
            lock.unlink()
        os.close(descriptor)
        del _owners[lock]


def _acquire(lock: Path) -> int | None:
    while True:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock(descriptor)
        except OSError as error:
            # Any other error is of a file system without locks, where a run has to do without.
            if error.errno in (errno.EACCES, errno.EAGAIN):
                os.close(descriptor)
                return None
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), lock.stat()):
                return descriptor
        os.close(descriptor)


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        # Not flock, which a forked child would keep after its parent has been killed.
        os.lockf(descriptor, os.F_TLOCK, 0)
