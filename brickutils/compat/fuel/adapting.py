"""What changes in this process when ``fuel`` is first imported."""

from brickutils.compat.fuel import data_path, old_datasets, old_streams
from brickutils.data import mismatches


def adapt() -> None:
    """Make the objects of brickutils take the old spellings too."""
    data_path.adapt()
    old_datasets.adapt()
    old_streams.adapt()
    mismatches.tolerated = True
