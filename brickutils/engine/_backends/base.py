"""What a back end is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pytensor
from pytensor.compile.executor import Function
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.link.basic import Linker

from brickutils._util.disk_cache import DiskCache
from brickutils._util.locking import making_graphs
from brickutils.engine._backends.making import BackendMode
from brickutils.engine._backends.programs import cached, program_cache
from brickutils.engine._passes import pipeline
from brickutils.engine._progress import progress
from brickutils.engine._types import Variables

# The environment variable that numbers the ranks of one machine, so that each takes its own device.
LOCAL_RANK = "BRICKUTILS_LOCAL_RANK"
# Called with each of our functions before it runs. A back end with a device fetches values so.
before_call: list[Callable[[Function], None]] = []


class Backend(ABC):
    """A way to run graphs: passes, then a linker that has forms for some Ops."""

    # What a terminal shows while a function compiles, if that takes long.
    notice = "Compiling"
    # Whether the first call compiles, and tells nothing of its progress.
    is_silent = False

    @abstractmethod
    def linker(self) -> Linker:
        """Return a new linker. Its functions apply all of their updates or none, and need no C."""

    def has_form(self, node: Apply) -> bool:
        """Whether the back end has its own way to compute ``node``."""
        return False

    def finished(self, outputs: Variables) -> Variables:
        """Apply the passes that only this back end needs. They come after those of `pipeline`."""
        return outputs

    def optimized(self, inputs: Variables, outputs: Variables) -> Variables:
        """Return the graph that is to run."""

        def optimize() -> Variables:
            lean = pipeline.optimized(outputs, self.has_form)
            progress("fusing")
            return self.finished(lean)

        return cached(type(self), inputs, outputs, optimize)

    def caches(self) -> dict[str, DiskCache]:
        """Return where it keeps compiled code, by what that is."""
        return {"programs": program_cache()}

    def mode(self) -> Mode:
        """Return the back end as PyTensor takes it."""
        return BackendMode.of(self.linker(), self.optimized)


@contextmanager
def compiler_for(mode: Mode | str) -> Iterator[None]:
    """The context to compile in. Even a mode without C would build C helpers."""
    without_c = isinstance(mode, Mode) and getattr(mode.linker, "c_thunks", None) is False
    flags = {"cxx": ""} if without_c else {}
    with making_graphs(), pytensor.config.change_flags(**flags), np.errstate(all="ignore"):
        yield
