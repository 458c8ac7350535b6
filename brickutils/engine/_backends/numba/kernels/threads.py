"""One team of threads for products and kernels alike.

Idle BLAS threads spin, and take the cores from any others. So BLAS is held to one thread while
the team works, and large products are divided here like everything else.
"""

import atexit
import functools
import operator
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from typing import Any

import numba
import numpy as np

from brickutils._util.cores import allowed_cores
from brickutils.engine._backends.commits import Call, commit
from brickutils.engine._backends.numba.kernels.blas import Blas
from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._types import Array

# Work is counted in rough nanoseconds. A part any smaller gains less than handing it over costs.
MIN_PART = 30_000
# A sleeping thread takes longer to wake than a part takes to run. So an idle worker gives way this
# often, which lasts some milliseconds, and then ends.
_PATIENCE = 30_000
_give_way = numba.types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", numba.int32()
)

Work = Callable[..., Any]
# Held by the thread that the team works for.
team_in_use = threading.Lock()


@cached_kernel("boolean(int64[::1], int64, int64)")
def _await_job(board: Array, seat: int, last_job: int) -> bool:
    board[seat] = 0
    for _ in range(_PATIENCE):
        _give_way()
        if board[0] != last_job:
            # The caller needs a moment to start on its own part, and so to let go of the GIL.
            for _ in range(4 + 8 * seat):
                _give_way()
            return True
    return False


@cached_kernel("void(int64[::1])")
def _await_workers(board: Array) -> None:
    for seat in range(1, len(board)):
        while board[seat]:
            _give_way()


class _Team:
    """Workers that take parts of the present job from a shared iterator, as its caller does."""

    def __init__(self) -> None:
        self.blas = Blas()
        # The number of the present job, and then whether each worker is busy.
        self._board = np.zeros(os.cpu_count() or 1, np.int64)
        self._workers: dict[int, threading.Thread] = {}
        self._parts: Iterator[Call] = iter(())
        self._errors: list[BaseException] = []
        self._dismissed = False

    def size(self, count: int, cost: float) -> int:
        if (wanted := min(count, int(cost // MIN_PART), len(self._board))) < 2:
            return 1
        return min(wanted, len(allowed_cores()), self.blas.threads() or wanted)

    def staff(self, size: int) -> None:
        for seat in range(1, size):
            if seat not in self._workers:
                (worker := threading.Thread(target=self._serve, args=[seat], daemon=True)).start()
                while seat not in self._workers and worker.is_alive():
                    time.sleep(0)

    def calls(self, parts: list[Call]) -> list[Call]:
        """Return `run` as calls to commit, for parts that cannot fail."""
        shared = iter(parts)
        return [
            (setattr, self, "_parts", shared),
            (operator.iadd, self._board[:1], 1),
            (deque, starmap(operator.call, shared), 0),
            (_await_workers, self._board),
        ]

    def run(self, parts: list[Call]) -> None:
        self._parts, self._errors = iter(parts), []
        self._board[0] += 1
        self.staff(len(parts))
        self._work()
        _await_workers(self._board)
        if self._errors:
            errors, self._errors = self._errors, []
            raise errors[0]

    def dismiss(self) -> None:
        """End the workers, which must not be inside a kernel when Python forks or exits."""
        with team_in_use:
            self._dismissed = True
            self._board[0] += 1
            for worker in list(self._workers.values()):
                worker.join()
            self._dismissed = False

    def _work(self) -> None:
        try:
            commit(self._parts)
        except BaseException as error:
            self._errors.append(error)

    def _serve(self, seat: int) -> None:
        # A worker takes its seat itself, since an interrupted caller may send a second one.
        worker = threading.current_thread()
        if self._workers.setdefault(seat, worker) is not worker:
            return
        np.seterr(all="ignore")
        while True:
            job = self._board.item(0)
            if self._dismissed:
                break
            self._board[seat] = 1
            self._work()
            if not _await_job(self._board, seat, job) and self._board[0] == job:
                break
        del self._workers[seat]


@functools.cache
def _team() -> _Team:
    team = _Team()
    atexit.register(team.dismiss)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=team.dismiss)
    return team


def in_parallel(
    work: Work, count: int, cost: float, arguments: Sequence[Any] = (), blas: bool = False
) -> None:
    """Call ``work(*arguments, start, stop)`` on parts of ``range(count)``, at once if that pays.

    There are as many threads as BLAS is set to use, so ``OMP_NUM_THREADS`` governs both.

    Args:
        cost: Roughly the nanoseconds that all of the work takes on one core.
        blas: Whether the work calls BLAS.
    """
    if cost < 2 * MIN_PART and not blas:
        work(*arguments, 0, count)
        return
    team = _team()
    with team_in_use:
        size = team.size(count, cost)
        if blas:
            team.blas.alone(_beside_blas, team, work, arguments, count, size)
        elif size == 1:
            work(*arguments, 0, count)
        else:
            team.run(_parts(work, arguments, count, size))


def _beside_blas(team: _Team, work: Work, arguments: Sequence[Any], count: int, size: int) -> None:
    if size > 1 and team.blas.is_held():
        # A worker may have a limit of its own.
        team.run(_parts(team.blas.alone, (work, *arguments), count, size))
    else:
        work(*arguments, 0, count)


def parallel_calls(kernel: Work, count: int, cost: float, arguments: Sequence[Any]) -> list[Call]:
    """Return `in_parallel` of a kernel as calls, to commit while holding ``team_in_use``."""
    team = _team()
    size = team.size(count, cost)
    parts = _parts(kernel, arguments, count, size)
    if size == 1:
        return parts
    with team_in_use:
        team.staff(size)
    return team.calls(parts)


def _parts(work: Work, arguments: Sequence[Any], count: int, size: int) -> list[Call]:
    return [(work, *arguments, count * i // size, count * (i + 1) // size) for i in range(size)]
