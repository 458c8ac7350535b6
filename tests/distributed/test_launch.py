"""What a launcher's environment means, with an MPI that sees each process alone."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import brickutils
from brickutils.distributed import _launch as launch


@pytest.fixture
def join_with(monkeypatch):
    monkeypatch.setattr(launch, "require", lambda *names: None)
    monkeypatch.setattr(launch, "MPIGroup", lambda mpi: SimpleNamespace(rank=0, size=1))

    def join(**environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        launch.join()

    return join


@pytest.mark.parametrize("more", [{}, {"PMIX_RANK": "2"}, {"PMI_SIZE": "4"}])
def test_tasks_of_srun_that_do_not_meet_are_an_error(join_with, more):
    with pytest.raises(RuntimeError, match=r"4 processes .* srun --mpi=list"):
        join_with(SLURM_NTASKS="4", SLURM_STEP_NUM_TASKS="4", **more)


@pytest.mark.parametrize(
    "environment",
    [
        {"SLURM_NTASKS": "4"},
        {"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "1"},
        {"SLURM_STEP_NUM_TASKS": "4", "PMI_SIZE": "1"},
        {"SLURM_STEP_NUM_TASKS": "4", "BRICKUTILS_RANK_OF_SIZE": "0/1"},
    ],
    ids=["a batch script", "a step of one task", "mpiexec -n 1", "apart on purpose"],
)
def test_a_process_that_is_meant_to_be_alone_runs(join_with, environment):
    join_with(**environment)
    assert (launch.rank(), launch.size()) == (0, 1)


def test_few_files_outside_the_package_know_of_ranks():
    root = Path(brickutils.__file__).parent
    knowing = {x.relative_to(root) for x in root.rglob("*.py") if "_util.group" in x.read_text()}
    assert {x.name for x in knowing if x.parts[0] != "distributed"} == {
        "extension.py",  # Dispatch, and the loop's peers.
        "console.py",  # Messages are given once.
        "sqlite.py",  # One process writes the file.
        "evaluators.py",  # A batch may be a share.
        "_background.py",  # Each worker has its own seed.
    }
