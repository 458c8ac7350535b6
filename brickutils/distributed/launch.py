"""Finding out whether a launcher started this process, and taking a place among its ranks."""

import atexit
import importlib
import os
import socket
import sys
import threading
from typing import Any

from brickutils.distributed.mpi import MPIGroup
from brickutils.util.group import Group, set_group
from brickutils.util.optional import require

# What MPICH and Intel MPI, Open MPI, and Slurm's srun set.
_LAUNCHERS = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "PMIX_RANK")
# Set by a rank for its child processes, which read its share of the data but are no ranks.
_PLACE = "BRICKUTILS_RANK_OF_SIZE"
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SECONDS_TO_END = 10


def rank() -> int:
    """Return the number of this process, from 0."""
    return int(os.environ.get(_PLACE, "0/1").split("/")[0])


def size() -> int:
    """Return how many processes train together."""
    return int(os.environ.get(_PLACE, "0/1").split("/")[1])


def join() -> None:
    """Join the other ranks, if a launcher has started any."""
    if _PLACE in os.environ or not any(name in os.environ for name in _LAUNCHERS):
        return
    group = MPIGroup(require("mpi4py.MPI", "mpi"))
    started = int(os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE") or 1)
    if group.size == 1:
        if started > 1:
            raise RuntimeError(
                f"{started} processes were started, but MPI sees each of them alone. "
                "Use the mpiexec of the MPI library that mpi4py loads."
            )
        return
    os.environ[_PLACE] = f"{group.rank}/{group.size}"
    set_group(group)
    atexit.register(group.leave)
    _end_job_on_a_crash()
    _share_cores(group)


def _end_job_on_a_crash() -> None:
    """Bound the wait for ranks that are stuck where they cannot hear of an uncaught exception."""
    previous = sys.excepthook

    def hook(*exception: Any) -> None:
        # The launcher kills the other ranks once one has gone without taking leave.
        timer = threading.Timer(_SECONDS_TO_END, os._exit, [1])
        timer.daemon = True
        timer.start()
        previous(*exception)
        sys.stdout.flush()

    sys.excepthook = hook


def _share_cores(group: Group) -> None:
    """Limit BLAS to this rank's part of the cores, or the ranks of a machine would fight."""
    affinity = getattr(os, "sched_getaffinity", None)
    host, cores = socket.gethostname(), set(affinity(0) if affinity else range(os.cpu_count() or 1))
    places = group.gather((host, cores), "starting")
    if not any(os.environ.get(name) for name in _THREAD_SETTINGS):
        sharing = sum(other == host and bool(cores & theirs) for other, theirs in places)
        # SciPy has a BLAS of its own, and only a library that is loaded can be limited.
        importlib.import_module("scipy.linalg")
        limit = importlib.import_module("threadpoolctl").threadpool_limits
        limit(max(1, len(cores) // sharing))
