"""A folder for ``PYTHONPATH``, which readies each Python that starts for old scripts."""

import os
from collections.abc import Mapping


def environment() -> Mapping[str, str]:
    """Return the environment in which Python, and any Python that it starts, runs old scripts."""
    folders = [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
