"""What happens when sources and data do not pair up."""

import logging

logger = logging.getLogger(__name__)

# Fuel passed over these in silence, and old scripts lean on that. Importing `fuel` turns this on.
tolerated = False


def report(message: str) -> None:
    """Raise a ``ValueError``, or where mismatches are tolerated, log a warning."""
    if not tolerated:
        raise ValueError(message)
    logger.warning("%s What has no partner is passed over.", message)
