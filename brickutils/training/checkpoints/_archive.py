"""The files on disk: our tar, and three older containers to read. Nothing here unpickles."""

import functools
import io
import json
import math
import os
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np

from brickutils._util.files import PathLike, replacing
from brickutils._util.plain_json import decode
from brickutils.training._log.encoded_rows import decoded_rows

File = PathLike | IO[bytes]

FORMAT, VERSION = "brickutils checkpoint", 2
MANIFEST, PARAMETERS, STATE, ARRAYS = "_manifest.json", "_parameters", "_state.json", "_arrays"
LOG, PICKLE = "_log.jsonl", "_pkl"
HYPERPARAMETERS, STAGES, DRAWING = "_hyperparameters.json", "_stages.json", "_drawing.json"
MEMBERS = MANIFEST, PARAMETERS, STATE, ARRAYS, LOG, PICKLE, HYPERPARAMETERS, STAGES, DRAWING
SERIALIZATION_BRICK_DELIMITER = "|"
MAX_ARRAY_BYTES = 16 * 2**30

_BAD_CONTAINER = tarfile.TarError, zipfile.BadZipFile, zlib.error
_DAMAGE = *_BAD_CONTAINER, EOFError, KeyError, TypeError, ValueError
# A member that is being written, in parts, so that no array is copied.
Pieces = Sequence[bytes | memoryview]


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
        elif head.startswith(b"SQLite format"):
            raise CheckpointError(
                f"{name} is not a checkpoint: it is an SQLite database. A checkpoint holds its "
                "run's log too; to read a log here, open it with SQLiteLog(path, uuid=...)."
            )
        elif not head.startswith(b"PK"):
            cut = len(head) < 262 and head.startswith((b"_", b"././@Pax"))
            cause = "truncated" if cut else "not a tar or an npz file" if head else "empty"
            raise CheckpointError(f"{name} is not a checkpoint: it is {cause}.")

    def __contains__(self, member: str) -> bool:
        return member in self._members

    def member(self, name: str) -> IO[bytes]:
        found = self._tar.extractfile(self._members[name]) if self._tar and name in self else None
        if found is None:
            raise CheckpointError(f"{self.name} holds no {name}; it has {list(self._members)}.")
        return found

    def parameters(self) -> dict[str, np.ndarray]:
        with self._reading():
            if self._tar is None:
                return self._older_parameters()
            renamed = self.manifest.get("keys", {})
            arrays, mark = self._arrays(self.member(PARAMETERS)), SERIALIZATION_BRICK_DELIMITER
            return {renamed.get(name, name.replace(mark, "/")): x for name, x in arrays.items()}

    def state(self, *sections: str) -> dict[str, Any]:
        """Return those of the named sections of the state that the file has."""
        if STATE not in self:
            return {}
        with self._reading(), zipfile.ZipFile(self.member(ARRAYS)) as container:
            state, arrays = json.load(self.member(STATE)), _LazyArrays(self, container)
            found = {name: decode(state[name], arrays) for name in sections if name in state}
            if "log" in found and LOG in self:
                found["log"]["rows"] = decoded_rows(self.member(LOG))
                status = found["log"]["status"]
                status["_epoch_ends"] = status["_epoch_ends"].tolist()
            return found

    def described(self, member: str) -> dict[str, Any]:
        """Return `HYPERPARAMETERS`, `STAGES` or `DRAWING`, or nothing where the file lacks it."""
        with self._reading():
            return dict(json.load(self.member(member))) if member in self else {}

    def stages(self) -> dict[int, dict[str, Any]]:
        """Return the hyperparameters by the iteration from which they were used."""
        saved = self.described(STAGES) or {"0": self.described(HYPERPARAMETERS)}
        with self._reading():
            return {int(time): dict(settings) for time, settings in saved.items()}

    def members(self) -> dict[str, bytes]:
        """Return the content of each member but the manifest."""
        return {name: self.member(name).read() for name in self._members if name != MANIFEST}

    def _open_tar(self) -> None:
        self._tar = tarfile.TarFile(fileobj=self._file)
        self._members = {member.name: member for member in self._tar}
        if MANIFEST in self:
            self.manifest = self._read_manifest()
            if self.manifest["version"] > VERSION:
                raise CheckpointError(
                    f"{self.name} has the format version {self.manifest['version']}, newer than "
                    f"the version {VERSION} that this brickutils reads. Upgrade brickutils."
                )
            if missing := [name for name in self.manifest["members"] if name not in self]:
                raise EOFError(f"it ends before {', '.join(missing)}")
            self._check_sums()
        elif PARAMETERS not in self and PICKLE not in self:
            raise CheckpointError(f"{self.name} is not a checkpoint: it is a tar of other files.")

    def _read_manifest(self) -> dict[str, Any]:
        try:
            manifest = json.load(self.member(MANIFEST))
            is_first_format = manifest["version"] == 1 and "checksums" not in manifest
            # A later format may have other checksums, or none.
            is_unchecked = is_first_format or manifest["version"] > VERSION
            if is_unchecked or manifest_checksum(manifest) == manifest["checksums"][MANIFEST]:
                return manifest
        except (KeyError, TypeError, ValueError):
            pass
        raise ValueError(f"its member {MANIFEST} is not as it was written")

    def _check_sums(self) -> None:
        for name, expected in self.manifest.get("checksums", {}).items():
            pieces = iter(functools.partial(self.member(name).read, 2**20), b"")
            if name != MANIFEST and checksum_of(pieces) != expected:
                raise ValueError(f"its member {name} is not as it was written")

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
            names = [name for name in container.namelist() if name != ignored]
            return {name.removesuffix(".npy"): self.array(container, name) for name in names}

    def array(self, container: zipfile.ZipFile, name: str) -> np.ndarray:
        """Read one array, once its header has been checked against the limit and the file."""
        npy = np.lib.format
        with container.open(name) as file:
            if file.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
                raise CheckpointError(f"{self.name} is not a checkpoint: its {name} is no array.")
            file.seek(0)
            old = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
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
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            file = stack.enter_context(open(file, "rb"))
        name = str(getattr(file, "name", "The file"))
        file = binary(file)
        if isinstance(file, io.TextIOBase):
            raise CheckpointError(f"{name} is open as text. Open it with 'rb', or pass its path.")
        yield Archive(file, name)


def checksum_of(pieces: Iterable[Any]) -> str:
    """Return the CRC-32 of some bytes, in hexadecimal."""
    return f"{functools.reduce(lambda crc, piece: zlib.crc32(piece, crc), pieces, 0):08x}"


def manifest_checksum(manifest: Mapping[str, Any]) -> str:
    """Return that of a manifest, which is taken without its own entry among the checksums."""
    others = {name: x for name, x in manifest["checksums"].items() if name != MANIFEST}
    return checksum_of([json.dumps({**manifest, "checksums": others}, sort_keys=True).encode()])


class _Collected(list[bytes | memoryview]):
    """A file that only keeps hold of what is written to it."""

    def write(self, piece: bytes | memoryview) -> int:
        self.append(piece)
        return len(piece)

    def flush(self) -> None:
        pass


def npz_pieces(arrays: Mapping[str, np.ndarray]) -> Pieces:
    """Return an npz file of ``arrays``, whose names may be any text."""
    pieces: Any = _Collected()
    with zipfile.ZipFile(pieces, "w") as container:
        for name, array in arrays.items():
            if array.nbytes > MAX_ARRAY_BYTES:
                raise CheckpointError(f"{name} is over the limit of {MAX_ARRAY_BYTES} bytes.")
            with container.open(f"{name}.npy", "w", force_zip64=True) as member:
                if array.dtype.kind in "biufc" and array.flags.c_contiguous and array.size > 1:
                    header = np.lib.format.header_data_from_array_1_0(array)
                    np.lib.format.write_array_header_1_0(member, header)
                    member.write(array.reshape(-1).view("B").data)
                else:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    return pieces


def npz_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    return b"".join(npz_pieces(arrays))


def write_archive(file: File, manifest: Mapping[str, Any], members: Mapping[str, Pieces]) -> None:
    """Write ``members`` after a manifest that lists them with their checksums."""
    checksums = {name: checksum_of(pieces) for name, pieces in members.items()}
    manifest = {**manifest, "members": list(members), "checksums": checksums}
    checksums[MANIFEST] = manifest_checksum(manifest)
    whole = {MANIFEST: [json.dumps(manifest, indent=1).encode()], **members}
    if isinstance(file, str | os.PathLike):
        with replacing(file) as staging, open(staging, "wb") as stream:
            _write_tar(stream, whole)
    else:
        _write_tar(binary(file), whole)


def _write_tar(file: IO[bytes], members: Mapping[str, Pieces]) -> None:
    for name, pieces in members.items():
        info = tarfile.TarInfo(name)
        info.size, info.mtime = sum(map(len, pieces)), int(time.time())
        file.writelines([info.tobuf(), *pieces, bytes(-info.size % tarfile.BLOCKSIZE)])
    file.write(bytes(2 * tarfile.BLOCKSIZE))
