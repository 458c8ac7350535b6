"""The functions of ``blocks.serialization`` that took any keyword, for Python's pickler."""

from collections.abc import Callable, Mapping
from typing import Any

from brickutils._util.files import PathLike
from brickutils.training import checkpoints
from brickutils.training.checkpoints._archive import File
from brickutils.training.checkpoints._pickling import DEFAULT_PROTOCOL
from brickutils.training.checkpoints._serialization import Parameters

__all__ = ["add_to_dump", "dump", "dump_and_add_to_dump", "secure_dump"]


def dump(
    object_: object,
    file_: File,
    parameters: Parameters = None,
    use_cpickle: bool = False,
    protocol: int = DEFAULT_PROTOCOL,
    **kwargs: object,
) -> None:
    checkpoints.dump(object_, file_, parameters, use_cpickle, protocol)


def dump_and_add_to_dump(
    object_: object,
    file_: File,
    parameters: Parameters = None,
    to_add: Mapping[str, Any] | None = None,
    use_cpickle: bool = False,
    protocol: int = DEFAULT_PROTOCOL,
    **kwargs: object,
) -> None:
    checkpoints.dump_and_add_to_dump(object_, file_, parameters, to_add, use_cpickle, protocol)


def add_to_dump(
    object_: object,
    file_: File,
    name: str,
    parameters: Parameters = None,
    use_cpickle: bool = False,
    protocol: int = DEFAULT_PROTOCOL,
    **kwargs: object,
) -> None:
    checkpoints.add_to_dump(object_, file_, name, parameters, use_cpickle, protocol)


def secure_dump(
    object_: object, path: PathLike, dump_function: Callable[..., Any] = dump, **kwargs: Any
) -> None:
    checkpoints.secure_dump(object_, path, dump_function, **kwargs)
