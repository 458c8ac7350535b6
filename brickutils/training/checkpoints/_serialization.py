"""Saving and loading, under the names of ``blocks.serialization``.

Each function takes a path or an open binary file. A path is written atomically. ``use_cpickle``
is accepted, and has no effect.
"""

import functools
import json
import os
import pickle
import platform
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable

from brickutils._util.files import PathLike, replacing
from brickutils._util.patterns import numbered
from brickutils._util.plain_json import Encoder
from brickutils._util.stack import warn
from brickutils._util.state import State
from brickutils.training._loop.main_loop import MainLoop
from brickutils.training._tracking.inventory import Inventory
from brickutils.training._values import TRAINED_VALUE, ParameterValues, keyed, persistent_values
from brickutils.training.checkpoints import _archive as archive
from brickutils.training.checkpoints import _snapshot as snapshot
from brickutils.training.checkpoints._archive import CheckpointError, File, opened
from brickutils.training.checkpoints._describing import describing_members
from brickutils.training.checkpoints._pickling import DEFAULT_PROTOCOL, pickled, unpickled
from brickutils.training.checkpoints._restoring import Restoration

Parameters = Iterable[SharedVariable] | None


def dump(
    object_: object,
    file_: File,
    parameters: Parameters = None,
    use_cpickle: bool = False,
    protocol: int = DEFAULT_PROTOCOL,
) -> None:
    """Save ``object_`` as a pickle, and ``parameters`` as arrays beside it.

    Of a main loop, the parameters and all the state that `Load` needs are saved as well. If the
    pickle fails and there is anything else to save, that is saved, with a warning.

    Args:
        object_: What to pickle, such as a main loop or a model. With ``None``, no pickle is
            written.
        file_: A path, which is written atomically, or an open binary file.
        parameters: The shared variables to store as arrays, which `load_parameters` reads without
            unpickling. ``None`` means all those of a main loop, and none of any other object.
        use_cpickle: Has no effect. It is accepted for scripts that were written for Blocks.
        protocol: The version of the pickle format.
    """
    dump_and_add_to_dump(object_, file_, parameters, None, use_cpickle, protocol)


def dump_and_add_to_dump(
    object_: object,
    file_: File,
    parameters: Parameters = None,
    to_add: Mapping[str, Any] | None = None,
    use_cpickle: bool = False,
    protocol: int = DEFAULT_PROTOCOL,
) -> None:
    """`dump` an object, and further ones into the same file, each as a pickle of its own.

    Args:
        object_: What `load` returns by default. With ``None``, there is no such pickle.
        file_: A path, which is written atomically, or an open binary file.
        parameters: The shared variables to store as arrays, which `load_parameters` reads without
            unpickling. ``None`` means all those of a main loop, and none of any other object.
        to_add: The further objects, by the names under which `load` finds them.
        use_cpickle: Has no effect. It is accepted for scripts that were written for Blocks.
        protocol: The version of the pickle format.
    """
    for name in to_add or ():
        _check_name(name)
    objects = {**({} if object_ is None else {archive.PICKLE: object_}), **(to_add or {})}
    loop = object_ if isinstance(object_, MainLoop) else None
    for shortcoming in write_checkpoint(file_, loop, parameters, objects, protocol):
        warn(shortcoming)


def secure_dump(
    object_: object, path: PathLike, dump_function: Callable[..., Any] = dump, **kwargs: Any
) -> None:
    """Save an object such that its file is never half written.

    Args:
        object_: What to save.
        path: The file, which is replaced only once the new one is complete.
        dump_function: What writes it, called as ``dump_function(object_, file, **kwargs)``.
        **kwargs: Further arguments for that function.
    """
    with replacing(path) as staging, open(staging, "wb") as file:
        dump_function(object_, file, **kwargs)


def add_to_dump(
    object_: object,
    file_: File,
    name: str,
    parameters: Parameters = None,
    use_cpickle: bool = False,
    protocol: int = DEFAULT_PROTOCOL,
) -> None:
    """Add a pickle to a checkpoint.

    Args:
        object_: What to pickle.
        file_: The checkpoint's path, or a binary file that is open to read and to write.
        name: The name under which `load` finds the object.
        parameters: Shared variables within the object whose arrays the checkpoint holds already.
            They are not stored again.
        use_cpickle: Has no effect. It is accepted for scripts that were written for Blocks.
        protocol: The version of the pickle format.
    """
    _check_name(name)
    outside = _arrays(keyed(parameters or ()))
    with opened(file_) as checkpoint:
        if not checkpoint.manifest:
            raise CheckpointError(f"Cannot add to {checkpoint.name}: brickutils did not write it.")
        stored = checkpoint.parameters() if outside else {}
        if absent := [key for key in outside if key not in stored]:
            raise CheckpointError(f"{checkpoint.name} does not hold the parameters {absent}.")
        manifest, members = checkpoint.manifest, checkpoint.members()
    members[name] = pickled(object_, outside, protocol)
    if not isinstance(file_, str | os.PathLike):
        file_.seek(0)
    archive.write_archive(file_, manifest, {name: [content] for name, content in members.items()})


def load(file_: File, name: str = "_pkl", use_cpickle: bool = False, **kwargs: Any) -> Any:
    """Unpickle an object from a checkpoint.

    Unpickling runs code from the file, so use this only on files that you trust. It needs the
    versions of Python, brickutils and PyTensor that wrote the file.

    Args:
        file_: The checkpoint's path, or an open binary file.
        name: Which pickle to read: by default the main one, or else one that was added under this
            name, such as the ``"log"`` of ``save_separately``.
        use_cpickle: Has no effect. It is accepted for scripts that were written for Blocks.
        **kwargs: Options for Python's ``Unpickler``, such as ``encoding``.
    """
    way_out = "Load and load_parameters read it without unpickling."
    with opened(file_) as checkpoint:
        manifest = checkpoint.manifest
        if not manifest:
            raise CheckpointError(f"{checkpoint.name} holds no pickle of brickutils. {way_out}")
        if reason := manifest["not_pickled"].get(name):
            raise CheckpointError(f"{checkpoint.name} has no {name}. {reason}. {way_out}")
        if name == archive.PICKLE and name not in checkpoint:
            raise CheckpointError(
                f"{checkpoint.name} holds no pickle. {way_out} For one, save with "
                "save_main_loop=True."
            )
        here = _library_versions()
        if differing := [
            f"{library} {theirs} (this is {here.get(library)})"
            for library, theirs in manifest["libraries"].items()
            if theirs != here.get(library)
        ]:
            raise CheckpointError(
                f"The pickle in {checkpoint.name} needs the versions that wrote it: "
                f"{', '.join(differing)}. {way_out}"
            )
        return unpickled(checkpoint.member(name), checkpoint.parameters(), **kwargs)


def load_parameters(file_: File) -> ParameterValues:
    """Return the arrays of a checkpoint's parameters, by keys such as ``/mlp/linear_0.W``.

    Nothing is unpickled. The result is ready for `Model.set_parameter_values`.

    Args:
        file_: A path or an open binary file: a checkpoint of brickutils or of any Blocks, or an
            npz.
    """
    with opened(file_) as checkpoint:
        values = ParameterValues(checkpoint.parameters())
        values.persistent = checkpoint.state("persistent").get("persistent", {})
    return values


def continue_training(path: File) -> MainLoop:
    """`load` a main loop, run it on from where it was saved, and return it.

    Args:
        path: A checkpoint that was saved with ``save_main_loop=True``. It is unpickled, so it must
            be one that you trust.
    """
    loop = load(path)
    if not isinstance(loop, MainLoop):
        raise CheckpointError(f"{path} holds a {type(loop).__name__}, not a main loop.")
    if loop.peers.size > 1:
        # The pickle is that of rank 0, and each rank needs its own generators back.
        Restoration(path, loop, True, True, (), {}, True, exact=False).apply()
    for parameter in Inventory(loop).parameters.values():
        # It was saved while its average stood in for it.
        if (trained := TRAINED_VALUE.pop(parameter)) is not None:
            parameter.set_value(trained)
    loop.expect_restored(loop.unfinished_callback())
    loop.run()
    return loop


def write_checkpoint(
    file: File,
    loop: MainLoop | None,
    parameters: Parameters,
    objects: Mapping[str, Any],
    protocol: int = DEFAULT_PROTOCOL,
    state: State | None = None,
) -> list[str]:
    """Save the state of ``loop``, ``parameters`` and pickles. Return what could not be saved.

    ``state`` is a snapshot of the loop, if one has been taken.
    """
    if parameters is not None:
        chosen = keyed(parameters)
    else:
        chosen = loop.watched().inventory.parameters if loop else {}
    if loop:
        state = state or snapshot.take(loop)
    else:
        state = {"persistent": persistent_values(chosen.values())}
    values = _arrays(chosen)
    names = numbered([key.replace("/", archive.SERIALIZATION_BRICK_DELIMITER) for key in values])
    arrays: dict[str, np.ndarray] = {}
    encoded = (encode := Encoder(arrays))(state)
    members = {
        archive.PARAMETERS: archive.npz_pieces(dict(zip(names, values.values(), strict=True))),
        archive.STATE: [json.dumps(encoded, allow_nan=False).encode()],
        archive.ARRAYS: archive.npz_pieces(arrays),
    }
    if loop:
        done = loop.status["iterations_done"]
        members[archive.LOG] = loop.log.encoded.of(loop.log.rows_between, done)
        members |= describing_members(loop)
    shortcomings, not_pickled = [], {}
    if lost := sorted({*encode.lost, *(loop.log.encoded.lost if loop else ())}):
        shortcomings.append(f"The checkpoint keeps {', '.join(lost)} in the log only as text.")
    for name, object_ in objects.items():
        try:
            members[name] = [pickled(object_, values, protocol)]
        except pickle.PicklingError as error:
            if not (loop or values):
                raise
            not_pickled[name] = str(error)
            shortcomings.append(f"{error}. All else is saved: Load works, but load does not.")
    manifest = {
        "format": archive.FORMAT,
        "version": archive.VERSION,
        "libraries": _library_versions(),
        "keys": dict(zip(names, values, strict=True)),
        "not_pickled": not_pickled,
        "iterations_done": loop.status["iterations_done"] if loop else None,
    }
    archive.write_archive(file, manifest, members)
    return shortcomings


def _arrays(variables: Mapping[str, SharedVariable]) -> dict[str, np.ndarray]:
    return {key: np.asarray(variable.get_value(borrow=True)) for key, variable in variables.items()}


@functools.cache
def _library_versions() -> dict[str, str]:
    """Return the versions that a pickle depends on."""
    python = ".".join(platform.python_version_tuple()[:2])
    return {"python": python, **{name: version(name) for name in ("brickutils", "pytensor")}}


def _check_name(name: str) -> None:
    if name in archive.MEMBERS:
        raise ValueError(f"The name {name} is the checkpoint's own. Choose another.")
