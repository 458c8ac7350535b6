"""What a back end is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pytensor
from pytensor.compile.executor import Function
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.basic import Linker

from brickutils._util.locking import settings_lock
from brickutils.engine._passes.inlining import EXPANDING_AT, ExpandShortcuts

# The environment variable that numbers the ranks of one machine, so that each takes its own device.
LOCAL_RANK = "BRICKUTILS_LOCAL_RANK"
# Called with each of our functions before it runs. A back end with a device fetches values so.
before_call: list[Callable[[Function], None]] = []


class Backend(ABC):
    """A way to run graphs: passes, then a linker that has forms for some Ops."""

    # What a terminal shows while a function compiles, if that takes long.
    notice: str | None = None

    @abstractmethod
    def passes(self) -> RewriteDatabaseQuery:
        """Return the shared `pipeline`, with the passes that only this back end needs."""

    @abstractmethod
    def linker(self) -> Linker:
        """Return a new linker. Its functions apply all of their updates or none, and need no C."""

    def has_form(self, node: Apply) -> bool:
        """Whether the back end has its own way to compute ``node``."""
        return False

    def mode(self) -> Mode:
        """Return the back end as PyTensor takes it."""
        passes = self.passes().register((ExpandShortcuts(self.has_form), EXPANDING_AT))
        return Mode(self.linker(), passes)


@contextmanager
def compiler_for(mode: Mode | str) -> Iterator[None]:
    """The context to compile in. Even a mode without C would build C helpers."""
    without_c = isinstance(mode, Mode) and getattr(mode.linker, "c_thunks", None) is False
    flags = {"cxx": ""} if without_c else {}
    with settings_lock, pytensor.config.change_flags(**flags), np.errstate(all="ignore"):
        yield
