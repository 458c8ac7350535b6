"""The cores that this process may use."""

import os


def allowed_cores() -> set[int]:
    """Return those of the affinity mask, as a scheduler or ``taskset`` has set it."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))
