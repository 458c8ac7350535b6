"""Bytes by key in a folder that any number of jobs may share, on one machine or several.

A file is named after its key, appears whole or not at all, and is checked before it is believed.
One that is missing, damaged or unwritable only costs the time to make its content again.
"""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources.abc import Traversable
from pathlib import Path

from brickutils._util.config import config

_DIGEST_BYTES = hashlib.sha256().digest_size


class DiskCache:
    """Holds at most ``config.cache_size`` MiB. The files that were used longest ago go first."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, key: str) -> bytes | None:
        """Return what was put under ``key``, if it is still there."""
        try:
            content = self._path(key).read_bytes() if config.cache_size else b""
        except OSError:
            return None
        if content[:_DIGEST_BYTES] != self._digest(key, value := content[_DIGEST_BYTES:]):
            return None
        with suppress(OSError):
            os.utime(self._path(key))
        return value

    def put(self, key: str, value: bytes) -> None:
        """Store ``value``, and make room for it."""
        if len(value) > (room := config.cache_size * 2**20):
            return
        # Jobs on several machines may have one process number.
        staging = self._path(key).with_suffix(f".{uuid.uuid4().hex}.partial")
        with suppress(OSError):
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                staging.write_bytes(self._digest(key, value) + value)
                os.replace(staging, self._path(key))
            finally:
                staging.unlink(missing_ok=True)
            self.trim(room)

    def sizes(self) -> dict[Path, int]:
        """Return the bytes of each file, from the one that was used last."""
        found = sorted(self._entries(), key=lambda entry: -entry[1].st_mtime_ns)
        return {path: status.st_size for path, status in found}

    def trim(self, room: float) -> None:
        """Delete the files that do not fit into so many bytes."""
        for path, size in self.sizes().items():
            if (room := room - size) <= 0:
                path.unlink(missing_ok=True)

    def _entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self.folder.glob("?" * 64 + ".*"):
            # Another job may be trimming too.
            with suppress(FileNotFoundError):
                yield path, path.stat()

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()}.entry"

    def _digest(self, key: str, value: bytes) -> bytes:
        """The key is part of it, so that what belongs to another does not pass."""
        return hashlib.sha256(key.encode() + value).digest()


def digest_of(item: Traversable) -> str:
    """Return a digest of a file, or of all in a folder, for a key that depends on that code."""
    if item.is_file():
        return hashlib.sha256(item.read_bytes()).hexdigest()
    inside = sorted((x.name, digest_of(x)) for x in item.iterdir() if x.name != "__pycache__")
    return hashlib.sha256(repr(inside).encode()).hexdigest()
