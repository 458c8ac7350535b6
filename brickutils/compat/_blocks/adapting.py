"""What changes in this process when ``blocks`` is first imported."""

from brickutils.compat._blocks import configuration
from brickutils.compat._blocks.meanings import training as old_training
from brickutils.compat._blocks.spellings import (
    algorithms,
    bricks,
    extensions,
    monitoring,
    recurrence,
)
from brickutils.compat._theano.tensor import streams


def adapt() -> None:
    """Make the objects of brickutils take the old spellings too."""
    for subject in algorithms, bricks, recurrence, old_training, extensions, monitoring, streams:
        subject.adapt()
    configuration.adapt()
