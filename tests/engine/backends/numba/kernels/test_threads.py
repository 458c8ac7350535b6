import multiprocessing
import os
import threading
import warnings

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from brickutils.engine._backends.numba.kernels.threads import in_parallel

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


def test_both_sides_of_a_fork_can_work(two_threads):
    meet()
    # Python warns if any other library has threads of its own.
    with warnings.catch_warnings(action="ignore"):
        child = multiprocessing.get_context("fork").Process(target=meet)
        child.start()
    child.join(60)
    assert child.exitcode == 0
    meet()
