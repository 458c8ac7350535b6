"""What changes in this process when ``blocks`` is first imported."""

from brickutils.compat.blocks import (
    algorithms,
    bricks,
    configuration,
    extensions,
    log,
    main_loop,
    monitoring,
    recurrence,
)


def adapt() -> None:
    """Make the objects of brickutils and PyTensor take the old spellings too."""
    for subject in algorithms, bricks, recurrence, main_loop, log, extensions, monitoring:
        subject.adapt()
    configuration.adapt()
