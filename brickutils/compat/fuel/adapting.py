"""What changes in this process when ``fuel`` is first imported."""


def adapt() -> None:
    """Make the objects of brickutils and PyTensor take the old spellings too."""
