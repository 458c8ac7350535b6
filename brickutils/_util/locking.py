"""Taking turns at what is global to the process.

Differentiating and compiling change PyTensor's settings, the warning filters and the recursion
limit for a while. Two threads that overlapped would each restore what the other had set.
"""

import os
import threading

settings_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A child would otherwise inherit the changed settings, and a lock that nobody will release.
    os.register_at_fork(
        before=settings_lock.acquire,
        after_in_parent=settings_lock.release,
        after_in_child=settings_lock.release,
    )
