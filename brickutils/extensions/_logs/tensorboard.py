"""The log as TensorBoard events."""

import time
from pathlib import Path
from typing import Any

from brickutils._util.files import PathLike, check_writable
from brickutils._util.optional import require
from brickutils.extensions._logs.files import LogCopy
from brickutils.training._log.base import as_number

_FILES = "events.out.tfevents.*.brickutils"


class TensorBoardWriter(LogCopy):
    """Keeps the log's numbers as scalars for TensorBoard, with the iteration as the step.

    It writes after each epoch, and when a run ends or fails.

    Args:
        path: The folder, which is made if need be. A run replaces the events that brickutils has
            left there, so give each run its own.
        **kwargs: When to act: the triggers of `SimpleExtension`.
    """

    def __init__(self, path: PathLike, **kwargs: Any) -> None:
        require("tensorboardX", "tensorboard")
        super().__init__(path, **kwargs)
        self._written: set[tuple[int, str]] = set()

    def _check_destination(self) -> None:
        Path(self.path).mkdir(parents=True, exist_ok=True)
        check_writable(Path(self.path, _FILES))

    def _update(self, since: int | None) -> None:
        events = require("tensorboardX.proto.event_pb2", "tensorboard")
        outdated = list(Path(self.path).glob(_FILES)) if since is None else []
        new = []
        if since is None:
            self._file = Path(self.path, _FILES.replace("*", f"{time.time():.6f}"))
            self._written = set()
            # START makes a TensorBoard that is already open drop the steps of the earlier file.
            start = events.SessionLog(status=events.SessionLog.START)
            new += [events.Event(file_version="brain.Event:2"), events.Event(session_log=start)]
        rows = self._rows(since)
        for step, row in rows.items():
            for name, value in row.items():
                if (step, name) not in self._written and (number := as_number(value)) is not None:
                    new.append(events.Event(step=step))
                    new[-1].summary.value.add(tag=name, simple_value=number)
        self._written = {(step, name) for step in list(rows)[-1:] for name in rows[step]}
        with open(self._file, "ab") as file:
            file.writelines(map(_record, new))
        for path in outdated:
            path.unlink()


def _record(event: Any) -> bytes:
    """Frame an event. tensorboardX's own writer cannot append to a file."""
    checksum = require("tensorboardX.record_writer", "tensorboard").masked_crc32c
    event.wall_time = time.time()
    content = event.SerializeToString()
    parts = len(content).to_bytes(8, "little"), content
    return b"".join(part + checksum(part).to_bytes(4, "little") for part in parts)
