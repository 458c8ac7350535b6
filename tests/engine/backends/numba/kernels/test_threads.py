import multiprocessing
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from brickutils.engine._backends.numba.kernels.threads import _team, in_parallel

pytestmark = pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
MUCH = 1e9


def blas_threads():
    return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}


def meet():
    """Run two parts that each wait for the other, which takes two threads."""
    both, parts = threading.Barrier(2, timeout=60), []
    in_parallel(lambda *part: parts.append((both.wait(), part)[1]), 7, MUCH)
    assert sorted(parts) == [(0, 3), (3, 7)]


def test_parts_run_side_by_side(two_threads):
    for _ in range(50):
        meet()


def test_little_work_and_a_limit_of_one_keep_to_one_part(two_threads):
    parts = []
    in_parallel(lambda *part: parts.append(part), 7, cost=10)
    with threadpool_limits(1):
        in_parallel(lambda *part: parts.append(part), 7, MUCH)
    assert parts == [(0, 7), (0, 7)]


def test_blas_is_held_to_one_thread_and_let_go_after_an_error(two_threads):
    seen = []

    def work(start, stop):
        seen.append(blas_threads())
        if start:
            raise KeyError("second part")

    with pytest.raises(KeyError, match="second part"):
        in_parallel(work, 2, MUCH, blas=True)
    assert seen == [{1}, {1}]
    assert blas_threads() == {2}
    meet()


def meet_in_child():
    # OpenMP forgets its limit in a fork.
    with threadpool_limits(2):
        meet()


def test_both_sides_of_a_fork_can_work(two_threads):
    meet()
    # Python warns if any other library has threads of its own.
    with warnings.catch_warnings(action="ignore"):
        child = multiprocessing.get_context("fork").Process(target=meet_in_child)
        child.start()
    child.join(60)
    assert child.exitcode == 0
    meet()


def parts_of(**options):
    parts = []
    in_parallel(lambda *part: parts.append(part), 7, MUCH, **options)
    return len(parts)


def in_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs an affinity mask")
def test_the_team_keeps_to_the_affinity_mask(two_threads):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert parts_of() == 1
    finally:
        os.sched_setaffinity(0, cores)


def test_another_thread_can_still_set_a_limit():
    script = """
import threading
from threadpoolctl import threadpool_info, threadpool_limits
from brickutils.engine._backends.numba.kernels.threads import in_parallel

def limited():
    with threadpool_limits(1):
        print({x["num_threads"] for x in threadpool_info()})

in_parallel(lambda *part: None, 2, 1e9, blas=True)
threading.Thread(target=limited).start()
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"{1}\n"


def test_blas_that_cannot_be_held_gets_the_whole_product(two_threads):
    """The fixture's limit makes this thread the one that controls OpenBLAS."""
    if in_another_thread(blas_threads) != {2}:
        pytest.skip("this BLAS has a limit for each thread")
    seen = []
    in_another_thread(
        lambda: in_parallel(lambda *_: seen.append(blas_threads()), 2, MUCH, blas=True)
    )
    assert seen in ([{2}], [{1}, {1}])


class ByThread(threading.local):
    """A library that, like MKL, keeps a limit for each thread."""

    threads = 2

    def get_num_threads(self):
        return self.threads

    def set_num_threads(self, threads):
        self.threads = threads


def test_each_worker_holds_a_library_that_limits_by_thread(monkeypatch):
    library, both, seen = ByThread(), threading.Barrier(2, timeout=60), []
    monkeypatch.setattr(_team().blas, "libraries", [library])
    in_parallel(lambda *_: seen.append((both.wait(), library.threads)[1]), 2, MUCH, blas=True)
    assert seen == [1, 1] and library.threads == 2


def test_a_blas_that_cannot_be_seen_is_never_called_twice_at_once(monkeypatch):
    monkeypatch.setattr(_team().blas, "is_visible", False)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert (parts_of(blas=True), parts_of()) == (1, 2)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "1")
    assert parts_of() == 1
