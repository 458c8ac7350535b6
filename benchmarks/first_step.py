"""How the wait for the first step grows with the model. Each run is a process of its own.

A new model finds its kernels in the cache, but not its program.
"""

import argparse
import functools
import shutil
import statistics
import tempfile
from pathlib import Path

from against_pytorch import ratio, run


def first_steps(cache: str, rounds: int, sides: dict[str, tuple]) -> dict[str, list[dict]]:
    """Run each side in turn. One is a script, its workload, its size, and whether it is new."""
    own = {"NUMBA_CACHE_DIR": f"{cache}/kernels", "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
    results = {name: [] for name in sides}
    for _ in range(1 + rounds):
        for name, (script, workload, size, is_new) in sides.items():
            if is_new:
                shutil.rmtree(Path(cache, "brickutils"), ignore_errors=True)
            settings = own | {"BENCH_BLOCKS": str(size), "BENCH_FIRST_ONLY": "1"}
            results[name].append(run(script, workload, **settings))
    return {name: found[1:] for name, found in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, ours, large = parser.parse_args().rounds, "with_brickutils.py", "large_graphs.py"
    with tempfile.TemporaryDirectory() as cache:
        timed = functools.partial(first_steps, cache, rounds)
        sides = {n: (ours, "gpt", n, True) for n in (12, 48)}
        found = timed(sides | {"PyTorch": ("with_pytorch.py", "gpt", 12, False)})
        print("12 blocks ÷ PyTorch:", ratio(found[12], found["PyTorch"], "first"))
        print("48 blocks ÷ 12:", ratio(found[48], found[12], "first"), flush=True)
        found = timed({n: (large, "dropout", n, True) for n in (40, 400)})
        print("Building 400 layers with dropout ÷ 40:", ratio(found[400], found[40], "building"))
        for name, size in [("draw", 16), ("sites", 200)]:
            found = timed({x: (large, name, size, x == "new") for x in ("new", "again")})
            for side, results in found.items():
                seconds = statistics.median(result["first"] for result in results)
                print(f"{name}, {side}: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
