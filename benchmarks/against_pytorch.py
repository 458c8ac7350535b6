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


def run(script: str, *arguments: str, **environment: str) -> dict[str, float]:
    command, start = [sys.executable, str(HERE / script), *arguments], time.time()
    result = json.loads(subprocess.check_output(command, env=os.environ | environment))
    return result | {"first": result.get("first", start) - start}


def ratio(ours: list[dict], theirs: list[dict], key: str = "step") -> str:
    pairs = [a[key] / b[key] for a, b in zip(ours, theirs, strict=True)]
    medians = [statistics.median(result[key] for result in side) for side in (ours, theirs)]
    return f"{medians[0] / medians[1]:.2f} ({min(pairs):.2f} to {max(pairs):.2f})"


def row(name: str, rounds: int, backends: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as cache:
        own = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        cold = run("with_brickutils.py", name, BRICKUTILS_BACKEND="numba", BENCH_SECONDS="0", **own)
        results = {side: [] for side in ("pytorch", *backends)}
        for _ in range(rounds):
            results["pytorch"].append(run("with_pytorch.py", name))
            for backend in backends:
                results[backend].append(
                    run("with_brickutils.py", name, BRICKUTILS_BACKEND=backend, **own)
                )
    theirs, ours = results["pytorch"], results["numba"]
    memory = [max(result["memory"] for result in side) / 1024 for side in (ours, theirs)]
    return [
        name,
        str(TARGETS[name]),
        *(ratio(results[backend], theirs) for backend in backends),
        f"{memory[0] / memory[1]:.2f} ({memory[0]:.0f} of {memory[1]:.0f} MiB)",
        f"{statistics.median(result['first'] for result in ours):.1f} s, {cold['first']:.1f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TARGETS, help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-jax", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.names) - set(TARGETS):
        parser.error(f"there is no workload {', '.join(unknown)}; choose from {', '.join(TARGETS)}")
    backends = ["numba"] if options.no_jax else ["numba", "jax"]
    header = ["Workload", "Target", *(f"`{backend}` ÷ PyTorch" for backend in backends)]
    header += ["Peak memory ÷ PyTorch", "First step: warm, cold"]
    print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for name in options.names:
        print(f"| {' | '.join(row(name, options.rounds, backends))} |", flush=True)
    growth = run("long_run.py", BRICKUTILS_BACKEND="numba")["growth"]
    print(f"\nPeak memory after 100,000 steps of small ÷ that after 1,000: {growth:.3f}")


if __name__ == "__main__":
    main()
