"""Whether memory stays flat: the peak after 100,000 steps over that after the first 1,000."""

import json
import sys

from with_brickutils import make_loop
from workloads import peak_memory

from brickutils.extensions import FinishAfter


def main(name: str = "small") -> None:
    loop, peaks = make_loop(name), []
    for steps in (1_000, 100_000):
        loop.extensions[:] = [FinishAfter(after_n_batches=steps)]
        loop.run()
        peaks.append(peak_memory())
    print(json.dumps({"growth": peaks[1] / peaks[0]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
