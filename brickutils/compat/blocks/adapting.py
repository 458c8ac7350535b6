"""What changes in this process when ``blocks`` is first imported."""

from brickutils.compat.blocks import (
    algorithms,
    bricks,
    configuration,
    extensions,
    monitoring,
    old_training,
    recurrence,
)
from brickutils.compat.theano import streams


def adapt() -> None:
    """Make the objects of brickutils take the old spellings too."""
    for subject in algorithms, bricks, recurrence, old_training, extensions, monitoring, streams:
        subject.adapt()
    configuration.adapt()
