"""Where the time of a workload's step goes, on Numba: ``python profile_step.py NAME``.

The loop's own profile gives the data, the compiled step and the rest. A second loop, in which each
kernel is timed, divides the compiled step: by kind, or with ``--by-operation`` by Op and shapes.
"""

import dataclasses
import sys
from collections import Counter
from time import perf_counter

from with_brickutils import make_loop

from brickutils.engine._backends.numba import backend
from brickutils.extensions import FinishAfter

SECONDS = 3
BY_OPERATION = "--by-operation" in sys.argv
PARTS = {
    **dict.fromkeys(["Dot", "Affine", "WeightGradient", "Blockwise"], "Matrix products"),
    **dict.fromkeys(["Elemwise", "Fused"], "Elementwise kernels"),
    **dict.fromkeys(["Convolution", "ConvolutionInputGradient"], "Convolution"),
    "ConvolutionFilterGradient": "Convolution",
    **dict.fromkeys(["Attention", "AttentionGradient"], "Attention"),
    **dict.fromkeys(["Standardize", "StandardizeGradient"], "Normalization"),
    **dict.fromkeys(["Recurrence", "RecurrenceGradient"], "The fused loop"),
}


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


def timing(forms_of, spent: Counter):
    def timed_forms(node, overwriting):
        *others, form = forms_of(node, overwriting)
        kind = type(node.op).__name__

        def function(*arguments):
            start = perf_counter()
            result = form.function(*arguments)
            part = PARTS.get(kind, "Other kernels")
            if BY_OPERATION:
                part = f"{node.op} {[x.shape for x in arguments if getattr(x, 'ndim', 0)][:4]}"
            spent[part] += perf_counter() - start
            return result

        # The kernels of a loop's step are timed themselves.
        return [*others, form if kind == "Scan" else dataclasses.replace(form, function=function)]

    return timed_forms


def timing_the_commit(commit, spent: Counter):
    def timed_commit(calls):
        start = perf_counter()
        commit(calls)
        spent["The update of the parameters"] += perf_counter() - start

    return timed_commit


def main(name: str) -> None:
    plain, spent = run_for_a_while(make_loop(name)), Counter()
    backend._forms = timing(backend._forms, spent)
    backend.commit = timing_the_commit(backend.commit, spent)
    timed = run_for_a_while(make_loop(name), spent.clear)
    spent["Views, shapes and calls between kernels"] = timed["train"] - spent.total()
    shares = {part: x / timed["train"] * plain["train"] for part, x in spent.most_common()}
    shares["Reading the batch"] = plain["read_data"]
    shares["The loop"] = plain["training"] - plain["train"] - plain["read_data"]
    for part, seconds in shares.items():
        print(f"{seconds / plain['training']:5.1%}  {part}")


if __name__ == "__main__":
    main(sys.argv[1])
