"""A whole training step beside eager PyTorch's, in float32 on all cores.

Each side runs in processes of its own, in turn. A ratio is that of the medians over the rounds,
and its spread is the lowest and the highest ratio within a round.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import CONTRACTIONS, MODELS

HERE = Path(__file__).parent
TARGETS = {name: model.target for name, model in MODELS.items()} | dict.fromkeys(CONTRACTIONS, 1.0)
SIDES = {
    "pytorch": ("with_pytorch.py", {}),
    "numba": ("with_brickutils.py", {"BRICKUTILS_BACKEND": "numba"}),
    "jax": ("with_brickutils.py", {"BRICKUTILS_BACKEND": "jax"}),
    "jax.jit": ("with_jax.py", {}),
    "torch.compile": ("with_pytorch.py", {"BENCH_COMPILE": "1"}),
}


def run(script: str, *arguments: str, **environment: str) -> dict[str, float]:
    command, start = [sys.executable, str(HERE / script), *arguments], time.time()
    result = json.loads(subprocess.check_output(command, env=os.environ | environment))
    return result | {"first": result.get("first", start) - start}


def ratio(ours: list[dict], theirs: list[dict], key: str = "step") -> str:
    pairs = [a[key] / b[key] for a, b in zip(ours, theirs, strict=True)]
    medians = [statistics.median(result[key] for result in side) for side in (ours, theirs)]
    return f"{medians[0] / medians[1]:.2f} ({min(pairs):.2f} to {max(pairs):.2f})"


def row(name: str, rounds: int, sides: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as cache:
        own = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}

        def timed(side: str, **others: str) -> dict[str, float]:
            script, settings = SIDES[side]
            return run(script, name, **settings, **own, **others)

        cold = timed("numba", BENCH_FIRST_ONLY="1") if "numba" in sides else None
        results = {side: [] for side in ("pytorch", *sides)}
        for _ in range(rounds):
            for side, found in results.items():
                found.append(timed(side))
    theirs = results["pytorch"]
    cells = [name, *(ratio(results[side], theirs) for side in sides)]
    if cold:
        ours = results["numba"]
        memory = [max(result["memory"] for result in side) for side in (ours, theirs)]
        cells += [str(TARGETS[name]), f"{memory[0] / memory[1]:.2f}", ratio(ours, theirs, "first")]
        cells.append(f"{cold['first']:.0f} s")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", action="store_true", help="time JAX and torch.compile instead")
    options = parser.parse_args()
    known = MODELS if options.peers else TARGETS
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no workload {', '.join(unknown)}; choose from {', '.join(known)}")
    sides = ["jax", "jax.jit", "torch.compile"] if options.peers else ["numba"]
    header = ["Workload", *(f"`{side}` ÷ PyTorch" for side in sides)]
    header += [] if options.peers else ["Target", "Peak memory", "First step", "With no cache"]
    print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for name in options.names or known:
        print(f"| {' | '.join(row(name, options.rounds, sides))} |", flush=True)
    if options.peers or options.names:
        return
    growth = run("long_run.py", BRICKUTILS_BACKEND="numba")["growth"]
    print(f"\nPeak memory after 100,000 steps of small ÷ that after 1,000: {growth:.3f}")


if __name__ == "__main__":
    main()
