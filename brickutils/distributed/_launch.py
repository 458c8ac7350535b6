"""Finding out whether a launcher started this process, and taking a place among its ranks."""

import atexit
import importlib
import os
import socket
import sys
import threading
from typing import Any

from brickutils._util.cores import allowed_cores
from brickutils._util.group import Group, set_group
from brickutils._util.optional import require
from brickutils.distributed._mpi import MPIGroup
from brickutils.engine._backends.base import LOCAL_RANK

# What MPICH and Intel MPI, Open MPI, and Slurm's srun set.
_LAUNCHERS = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "PMIX_RANK")
# Set in each task of srun, with or without MPI. SLURM_NTASKS is also set in a lone batch script.
_SRUN_TASKS = "SLURM_STEP_NUM_TASKS"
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
    started = _processes_started()
    if _PLACE in os.environ or not (started > 1 or any(name in os.environ for name in _LAUNCHERS)):
        return
    group = MPIGroup(require("mpi4py.MPI", "mpi"))
    if group.size == 1:
        if started > 1:
            advice = "Use the mpiexec of the MPI library that mpi4py loads."
            if _SRUN_TASKS in os.environ:
                advice = (
                    "Give srun the --mpi= that suits the MPI library that mpi4py loads (see "
                    "srun --mpi=list), or use that library's mpiexec. For runs that are meant to "
                    f"be apart, set {_PLACE}=0/1."
                )
            raise RuntimeError(
                f"{started} processes were started, but MPI sees each of them alone. {advice}"
            )
        return
    os.environ[_PLACE] = f"{group.rank}/{group.size}"
    set_group(group)
    atexit.register(group.leave)
    _end_job_on_a_crash()
    _share_machine(group)


def _processes_started() -> int:
    # In this order, as mpiexec may itself run in a step of srun's.
    counts = (os.environ.get(name) for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", _SRUN_TASKS))
    return int(next(filter(None, counts), 1))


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


def _share_machine(group: Group) -> None:
    """Take a device and a part of the cores, or the ranks of a machine would fight."""
    host, cores = socket.gethostname(), allowed_cores()
    places = group.gather((host, cores), "starting")
    os.environ[LOCAL_RANK] = str(sum(other == host for other, _ in places[: group.rank]))
    if not any(os.environ.get(name) for name in _THREAD_SETTINGS):
        sharing = sum(other == host and bool(cores & theirs) for other, theirs in places)
        # SciPy has a BLAS of its own, and only a library that is loaded can be limited.
        importlib.import_module("scipy.linalg")
        limit = importlib.import_module("threadpoolctl").threadpool_limits
        limit(max(1, len(cores) // sharing))
