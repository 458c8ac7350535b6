"""Taking turns at what is global to the process.

Differentiating and compiling change PyTensor's settings, the warning filters and the recursion
limit for a while. Two threads that overlapped would each restore what the other had set.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

settings_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A child would otherwise inherit the changed settings, and a lock that nobody will release.
    os.register_at_fork(
        before=settings_lock.acquire,
        after_in_parent=settings_lock.release,
        after_in_child=settings_lock.release,
    )


@contextmanager
def making_graphs() -> Iterator[None]:
    """Take the lock, and have Python look for garbage less often.

    Nearly all that is made meanwhile lives on, and each full search would walk all of it.
    """
    with settings_lock:
        usual = gc.get_threshold()
        gc.set_threshold(usual[0] and max(usual[0], 50_000), *usual[1:])
        try:
            yield
        finally:
            gc.set_threshold(*usual)
