"""Parameters and statistics in safetensors files, keyed by path."""

import os
from collections.abc import Mapping

import numpy as np

from brickutils._util.collections import pack
from brickutils._util.files import PathLike, check_writable, replacing
from brickutils._util.optional import require
from brickutils.engine._variables import is_unset
from brickutils.interchange._targets import ModelLike, Target
from brickutils.interchange._transfer import Patterns, Transfer

_FLOATS = ("float16", "bfloat16", "float32", "float64")


def save_safetensors(
    model: ModelLike,
    path: PathLike,
    *,
    dtype: str | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write the parameters and statistics of ``model``, each under its path.

    The file is written whole or not at all. A tied parameter is stored once.

    Args:
        model: A brick, a variable such as the output, a list of those, or a graph.
        path: The file to write, such as ``"model.safetensors"``. One that exists is replaced.
        dtype: The type in which to store floats: ``"float16"``, ``"bfloat16"``, ``"float32"`` or
            ``"float64"``. By default, each keeps its own.
        metadata: Texts by name, for the file's header.
    """
    writer = require("safetensors.numpy", "safetensors")
    if dtype == "bfloat16":
        require("ml_dtypes", "safetensors")
    elif dtype is not None and not any(dtype == name for name in _FLOATS):
        raise ValueError(f"dtype is {dtype!r}. Choose one of {_FLOATS}.")
    variables = Target.of(model).variables
    check_writable(path)
    arrays, faults = {}, []
    for key, variable in variables.items():
        value = np.asarray(variable.get_value(borrow=True))
        with np.errstate(over="ignore"):
            # The library writes the memory as it lies, whatever the strides.
            arrays[key] = np.asarray(value, dtype if value.dtype.kind == "f" else None, order="C")
        if is_unset(variable):
            faults.append(f"{key} is all NaN. Initialize, load or train the model first.")
        elif dtype and (np.isfinite(arrays[key]) != np.isfinite(value)).any():
            faults.append(f"{key} has values that are too large for {dtype}. Choose a wider type.")
    if faults:
        raise ValueError("\n  ".join([f"{os.fspath(path)} was not written:", *faults]))
    # The library's own files can be read by their owner alone.
    with replacing(path) as staging:
        staging.write_bytes(writer.save(arrays, dict(metadata) if metadata else None))


def load_safetensors(
    target: ModelLike,
    path: PathLike,
    *,
    rename: Mapping[str, str] | None = None,
    skip: Patterns = (),
) -> None:
    """Set parameters and statistics from a file that `save_safetensors` wrote.

    Entries that are missing, left over or of the wrong shape are a ``ValueError`` that lists all
    of them, and nothing changes. Floats are cast to the model's type.

    Args:
        target: A brick, a variable such as the output, a list of those, or a graph.
        path: The safetensors file to read.
        rename: From patterns in the file to paths in the model, as in ``{"/mlp": "/net/body"}``.
            The first that matches an entry counts.
        skip: Patterns of paths, after renaming. Those parameters stay as they are, and those
            entries are passed over.
    """
    transfer = Transfer(Target.of(target))
    arrays = read_arrays(path)
    is_foreign = not any(name.startswith("/") for name in arrays)
    transfer.place(arrays, rename or {})
    del arrays
    paths = [*transfer.target.variables, *transfer.entries]
    for pattern in pack(skip):
        transfer.skip(pattern, paths)
    transfer.fill_by_own_paths()
    advice = "Its names are not paths. If PyTorch wrote it, use load_pytorch." if is_foreign else ""
    transfer.commit(os.fspath(path), advice)


def read_arrays(path: PathLike) -> dict[str, np.ndarray]:
    """Return all that a safetensors file holds, with floats of at least 32 bits."""
    library = require("safetensors", "safetensors")
    # This teaches NumPy the type bfloat16.
    require("ml_dtypes", "safetensors")
    if os.path.isdir(path):
        raise IsADirectoryError(f"{os.fspath(path)} is a folder. Name a .safetensors file in it.")
    try:
        with library.safe_open(path, framework="np") as file:
            names = file.keys()
            return {name: widened(file.get_tensor(name)) for name in names}
    # The last two are what a type that NumPy lacks comes out as.
    except (library.SafetensorError, AttributeError, TypeError) as error:
        raise ValueError(
            f"{os.fspath(path)} cannot be read as a safetensors file ({error}). If it was cut "
            "short, fetch it again. If torch.save wrote it, give load_pytorch what torch.load "
            "returns."
        ) from error


def widened(array: np.ndarray) -> np.ndarray:
    """Return narrow floats as float32, so that converting a layout rounds no further."""
    is_narrow = "float" in array.dtype.name and array.dtype.itemsize < 4
    return array.astype("float32") if is_narrow else array
