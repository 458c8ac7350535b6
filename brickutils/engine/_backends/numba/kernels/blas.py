"""Reading and lowering the number of threads of each BLAS, by that library's own rules.

MKL, and OpenBLAS over OpenMP, keep a limit for each thread. Any other OpenBLAS has one for the
process, which only the thread that controls it can set. Accelerate can be neither read nor set.
"""

import os
from collections.abc import Callable

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401 (Numba's BLAS, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

_SETTINGS = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")


class Blas:
    """All the libraries that are loaded."""

    def __init__(self) -> None:
        controller = ThreadpoolController()
        self.libraries = controller.select(user_api="blas").lib_controllers
        name = np.show_config("dicts").get("Build Dependencies", {}).get("blas", {}).get("name", "")
        self.is_visible = bool(self.libraries) and "accelerate" not in name
        # To leave a limit, even one on no library, gives up the control that setting has taken.
        self._control = controller.select(filepath=[]).limit()

    def threads(self) -> int | None:
        """Return how many threads this thread's user allows, if anything says so."""
        if self.is_visible:
            return self.libraries[0].get_num_threads()
        given = (os.environ.get(name, "").partition(",")[0] for name in _SETTINGS)
        return next((int(text) for text in given if text.isdigit() and int(text)), None)

    def alone(self, work: Callable[..., object], *arguments: object) -> None:
        """Call ``work`` while BLAS starts no threads for this one, as far as it can be told so."""
        held = [(x, threads) for x in self.libraries if (threads := x.get_num_threads()) > 1]
        if not held:
            work(*arguments)
            return
        with self._control:
            try:
                for library, _ in held:
                    library.set_num_threads(1)
                work(*arguments)
            finally:
                for library, threads in held:
                    library.set_num_threads(threads)

    def is_held(self) -> bool:
        """Whether `alone` has had its way. It has not if another thread controls OpenBLAS."""
        return self.is_visible and all(x.get_num_threads() == 1 for x in self.libraries)
