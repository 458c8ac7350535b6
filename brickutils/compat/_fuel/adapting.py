"""What changes in this process when ``fuel`` is first imported."""

from brickutils.compat._fuel import old_datasets, old_streams


def adapt() -> None:
    """Make the objects of brickutils take the old spellings too."""
    old_datasets.adapt()
    old_streams.adapt()
