"""The checkpoint format, and the functions that read and write it."""

from brickutils.training.checkpoints._archive import CheckpointError
from brickutils.training.checkpoints._serialization import (
    add_to_dump,
    continue_training,
    dump,
    dump_and_add_to_dump,
    load,
    load_parameters,
    secure_dump,
)

__all__ = [
    "CheckpointError", "add_to_dump", "continue_training", "dump", "dump_and_add_to_dump", "load",
    "load_parameters", "secure_dump",
]  # fmt: skip
