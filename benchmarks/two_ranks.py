"""The step of one MPI rank ÷ that of two, with one thread each and the same batch in all."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from against_pytorch import ratio


def train(name: str) -> None:
    from with_brickutils import Timed, make_loop
    from workloads import MODELS, Clock

    from brickutils.distributed import DataParallel, ShardedScheme, rank
    from brickutils.extensions import FinishAfter

    clock = Clock(MODELS[name].batches)
    extensions = Timed(clock), FinishAfter(after_n_batches=10**9)
    make_loop(name, *extensions, descent=DataParallel, sharded=ShardedScheme).run()
    if rank() == 0:
        clock.report()


def launch(name: str, ranks: int) -> dict[str, float]:
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, "--train", name]
    return json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["wide", "lenet", "gpt"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--train", action="store_true", help="be one of the ranks")
    options = parser.parse_args()
    for name in options.names:
        if options.train:
            return train(name)
        one, two = zip(
            *([launch(name, 1), launch(name, 2)] for _ in range(options.rounds)), strict=True
        )
        print(f"{name}: {ratio(one, two)}", flush=True)


if __name__ == "__main__":
    main()
