"""What changes in this process when ``blocks`` is first imported."""

from brickutils.compat._blocks import (
    algorithms,
    bricks,
    configuration,
    extensions,
    monitoring,
    old_training,
    recurrence,
)
from brickutils.compat._theano import streams


def adapt() -> None:
    """Make the objects of brickutils take the old spellings too."""
    for subject in algorithms, bricks, recurrence, old_training, extensions, monitoring, streams:
        subject.adapt()
    configuration.adapt()
