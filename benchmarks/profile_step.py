"""Where the time of a workload's step goes, on Numba: ``python profile_step.py NAME``.

The loop's own profile gives the data, the compiled step and the rest. A second loop, in which each
kernel is timed, divides the compiled step.
"""

import dataclasses
import sys
from collections import Counter
from time import perf_counter

from with_brickutils import make_loop

from brickutils.engine._backends.numba import backend
from brickutils.extensions import FinishAfter

SECONDS = 3
PARTS = {"Dot": "Matrix products", "Elemwise": "Elementwise kernels"}


def run_for_a_while(loop, on_warm=lambda: None) -> Counter:
    """Return the seconds of the profile's sections after a warm-up, by their last names."""
    loop.extensions[:] = [FinishAfter(after_epoch=True)]
    loop.run()
    loop.profile.total.clear()
    on_warm()
    start = perf_counter()
    while perf_counter() - start < SECONDS:
        loop.run()
    return Counter({section[-1]: seconds for section, seconds in loop.profile.total.items()})


def timing(form_of, spent: Counter):
    def timed_form(node):
        form, kind = form_of(node), type(node.op).__name__
        part = PARTS.get(kind, kind if kind.startswith("Recurrence") else "Other kernels")

        def function(*arguments):
            start = perf_counter()
            result = form.function(*arguments)
            spent[part] += perf_counter() - start
            return result

        return dataclasses.replace(form, function=function)

    return timed_form


def timing_the_commit(commit, spent: Counter):
    def timed_commit(calls):
        start = perf_counter()
        commit(calls)
        spent["The update of the parameters"] += perf_counter() - start

    return timed_commit


def main(name: str) -> None:
    plain, spent = run_for_a_while(make_loop(name)), Counter()
    backend._form = timing(backend._form, spent)
    backend.commit = timing_the_commit(backend.commit, spent)
    timed = run_for_a_while(make_loop(name), spent.clear)
    spent["Views, shapes and calls between kernels"] = timed["train"] - spent.total()
    shares = {part: x / timed["train"] * plain["train"] for part, x in spent.most_common()}
    shares["Reading the batch"] = plain["read_data"]
    shares["The loop"] = plain["training"] - plain["train"] - plain["read_data"]
    for part, seconds in shares.items():
        print(f"{seconds / plain['training']:4.0%}  {part}")


if __name__ == "__main__":
    main(sys.argv[1])
