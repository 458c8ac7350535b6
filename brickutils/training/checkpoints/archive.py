"""The files on disk: our tar, and the three older containers. Nothing here unpickles."""

import io
import json
import math
import os
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np

from brickutils.util.files import PathLike
from brickutils.util.plain_json import decode

File = PathLike | IO[bytes]

FORMAT, VERSION = "brickutils checkpoint", 1
MANIFEST, PARAMETERS, STATE, ARRAYS, PICKLE = (
    "_manifest.json",
    "_parameters",
    "_state.json",
    "_arrays",
    "_pkl",
)
SERIALIZATION_BRICK_DELIMITER = "|"
MAX_ARRAY_BYTES = 16 * 2**30

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError)


class CheckpointError(ValueError):
    """A checkpoint cannot be read, or does not fit what it is loaded into."""


class Archive:
    """A checkpoint that is open for reading, in any of the four layouts.

    Attributes:
        name: What to call the file in messages.
        manifest: Empty, unless brickutils wrote the file.
    """

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self.manifest: dict[str, Any] = {}
        self._file = file
        self._tar: tarfile.TarFile | None = None
        self._members: dict[str, tarfile.TarInfo] = {}
        file.seek(0)
        head = file.read(tarfile.BLOCKSIZE)
        file.seek(0)
        if head[257:262] == b"ustar":
            with self._reading():
                self._open_tar()
        elif not head.startswith(b"PK"):
            cut = len(head) < 262 and head.startswith((b"_", b"././@Pax"))
            cause = "truncated" if cut else "not a tar or an npz file" if head else "empty"
            raise CheckpointError(f"{name} is not a checkpoint: it is {cause}.")

    def __contains__(self, member: str) -> bool:
        return member in self._members

    def member(self, name: str) -> IO[bytes]:
        """Open a member of the tar."""
        found = self._tar.extractfile(self._members[name]) if self._tar and name in self else None
        if found is None:
            raise CheckpointError(f"{self.name} holds no {name}; it has {list(self._members)}.")
        return found

    def parameters(self) -> dict[str, np.ndarray]:
        """Return the parameters by key."""
        with self._reading():
            if self._tar is None:
                return self._older_parameters()
            renamed = self.manifest.get("keys", {})
            return {
                renamed.get(name, name.replace(SERIALIZATION_BRICK_DELIMITER, "/")): array
                for name, array in self._arrays(self.member(PARAMETERS)).items()
            }

    def state(self, *sections: str) -> dict[str, Any]:
        """Return those of the named sections of the state that the file has."""
        if STATE not in self:
            return {}
        with self._reading(), zipfile.ZipFile(self.member(ARRAYS)) as container:
            state, arrays = json.load(self.member(STATE)), _LazyArrays(self, container)
            return {name: decode(state[name], arrays) for name in sections if name in state}

    def _open_tar(self) -> None:
        self._tar = tarfile.TarFile(fileobj=self._file)
        self._members = {member.name: member for member in self._tar}
        if MANIFEST in self:
            self.manifest = json.load(self.member(MANIFEST))
            if self.manifest["version"] > VERSION:
                raise CheckpointError(
                    f"{self.name} has the format version {self.manifest['version']}, newer than "
                    f"the version {VERSION} that this brickutils reads. Upgrade brickutils."
                )
            if missing := [name for name in self.manifest["members"] if name not in self]:
                raise EOFError(f"it ends before {', '.join(missing)}")
        elif PARAMETERS not in self and PICKLE not in self:
            raise CheckpointError(f"{self.name} is not a checkpoint: it is a tar of other files.")

    def _older_parameters(self) -> dict[str, np.ndarray]:
        with zipfile.ZipFile(self._file) as container:
            beside_pickle = "pkl" in container.namelist()
        arrays = self._arrays(self._file, ignored="pkl")

        def key(name: str) -> str:
            if beside_pickle and "." in name and not name.startswith(("-", "/")):
                name = f"-{name}"
            delimiter = name[:1] if name.startswith(("-", "|")) else "/"
            return name.replace(delimiter, "/")

        return {key(name): array for name, array in arrays.items()}

    def _arrays(self, file: IO[bytes], ignored: str | None = None) -> dict[str, np.ndarray]:
        with zipfile.ZipFile(file) as container:
            return {
                name.removesuffix(".npy"): self.array(container, name)
                for name in container.namelist()
                if name != ignored
            }

    def array(self, container: zipfile.ZipFile, name: str) -> np.ndarray:
        """Read one array, once its header has been checked against the limit and the file."""
        npy = np.lib.format
        with container.open(name) as file:
            if file.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
                raise CheckpointError(f"{self.name} is not a checkpoint: its {name} is no array.")
            file.seek(0)
            old = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                file
            )
            size = math.prod(shape) * dtype.itemsize
            if dtype.hasobject:
                raise CheckpointError(f"{self.name}: {name} holds pickled objects, not numbers.")
            if size > MAX_ARRAY_BYTES:
                raise CheckpointError(
                    f"{self.name}: the array {name} claims the shape {shape}, which is more than "
                    f"the limit of {MAX_ARRAY_BYTES // 2**30} GiB for one array."
                )
            if size > container.getinfo(name).file_size:
                raise EOFError(f"the array {name} claims the shape {shape}, and holds less")
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except CheckpointError:
            raise
        except _DAMAGE as error:
            raise CheckpointError(
                f"{self.name} is truncated or damaged ({error}). Use an earlier checkpoint."
            ) from error


class _LazyArrays(dict[str, np.ndarray]):
    def __init__(self, archive: Archive, container: zipfile.ZipFile) -> None:
        self._archive, self._container = archive, container

    def __missing__(self, name: str) -> np.ndarray:
        return self._archive.array(self._container, f"{name}.npy")


def binary(file: Any) -> Any:
    """Return the bytes underneath a file that is open as text, and any other file as it is."""
    return file.buffer if isinstance(file, io.TextIOWrapper) else file


@contextmanager
def opened(file: File) -> Iterator[Archive]:
    """Open a checkpoint, given its path or a binary file."""
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            file = stack.enter_context(open(file, "rb"))
        name = str(getattr(file, "name", "The file"))
        file = binary(file)
        if isinstance(file, io.TextIOBase):
            raise CheckpointError(f"{name} is open as text. Open it with 'rb', or pass its path.")
        yield Archive(file, name)


def npz_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Return an npz file of ``arrays``, whose names may be any text."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as container:
        for name, array in arrays.items():
            if array.nbytes > MAX_ARRAY_BYTES:
                raise CheckpointError(f"{name} is over the limit of {MAX_ARRAY_BYTES} bytes.")
            with container.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return file.getvalue()


def write_members(file: IO[bytes], members: Mapping[str, bytes], append: bool = False) -> None:
    """Write a tar of ``members`` to ``file``, or add them to the tar that it holds."""
    with tarfile.open(fileobj=binary(file), mode="a" if append else "w") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(content), int(time.time())
            tar.addfile(info, io.BytesIO(content))
