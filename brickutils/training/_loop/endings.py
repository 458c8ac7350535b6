"""Whether a loop that has ended is over for good."""

import logging
from collections.abc import Iterable
from typing import Any

from brickutils._util.group import is_first

logger = logging.getLogger(__name__)


def limit_reached(extensions: Iterable[Any]) -> bool:
    """Whether one of ``extensions`` says that the run has come to its limit."""
    return any(e.limit_reached() for e in extensions if hasattr(e, "limit_reached"))


class Ending:
    """The request of ``extension`` to end the run. It stands until that is changed or removed."""

    def __init__(self, extension: Any) -> None:
        self.extension = extension
        self._settings = self._present_settings()

    def stands(self, extensions: list[Any]) -> bool:
        """Whether a loop with ``extensions`` is still over for this reason."""
        if hasattr(self.extension, "limit_reached") or self.extension not in extensions:
            return False
        if (stands := self._settings == self._present_settings()) and is_first():
            logger.warning(
                "%s has ended this run. To train on, change its limit, or take it out of the "
                "loop's extensions.",
                self.extension.name,
            )
        return stands

    def _present_settings(self) -> dict[str, str]:
        attributes = vars(self.extension).items()
        return {k: repr(x) for k, x in attributes if isinstance(x, int | float | str | list | dict)}
