"""Writing a checkpoint's tar. A member is a list of pieces, so that no array is copied."""

import json
import os
import tarfile
import time
import zipfile
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

from brickutils._util.files import replacing
from brickutils.training.checkpoints import _archive as archive
from brickutils.training.checkpoints._archive import MAX_ARRAY_BYTES, CheckpointError, File

Pieces = Sequence[bytes | memoryview]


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
    """Return `npz_pieces` in one."""
    return b"".join(npz_pieces(arrays))


def write_archive(file: File, manifest: Mapping[str, Any], members: Mapping[str, Pieces]) -> None:
    """Write ``members`` after a manifest that lists them with their checksums."""
    checksums = {name: archive.checksum_of(pieces) for name, pieces in members.items()}
    manifest = {**manifest, "members": list(members), "checksums": checksums}
    checksums[archive.MANIFEST] = archive.manifest_checksum(manifest)
    whole = {archive.MANIFEST: [json.dumps(manifest, indent=1).encode()], **members}
    if isinstance(file, str | os.PathLike):
        with replacing(file) as staging, open(staging, "wb") as stream:
            _write_tar(stream, whole)
    else:
        _write_tar(archive.binary(file), whole)


def _write_tar(file: IO[bytes], members: Mapping[str, Pieces]) -> None:
    for name, pieces in members.items():
        info = tarfile.TarInfo(name)
        info.size, info.mtime = sum(map(len, pieces)), int(time.time())
        file.writelines([info.tobuf(), *pieces, bytes(-info.size % tarfile.BLOCKSIZE)])
    file.write(bytes(2 * tarfile.BLOCKSIZE))
