"""What `brickutils run` costs a project of Python 2: in its plain loops, and before it starts."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from brickutils.compat._startup.sitecustomize.translation.compiling import compiled, rewritten
from brickutils.compat._startup.sitecustomize.translation.sources import parsed

ROUNDS = 3
LOOPS = {
    "Counting words in a dictionary": """
    counts = {}
    for i, word in enumerate("the cat sat on a mat".split() * 50000):
        if word in counts and i % 3 < 2:
            counts[word] += len(word.strip())
        else:
            counts[word] = 0
""",
    "Arithmetic on slices of ten entries": """
    a = numpy.arange(100.0)
    for i in range(100000):
        a[i % 50 : i % 50 + 10] * 2 + a[3]
""",
}
TIMED = "import time, numpy\ndef f():{}\nt = time.time()\nf()\nprint(time.time() - t)\n"
FUNCTION = "def f{0}(a, (b, c)):\n    x = [i / b for i in a]\n    print x[0] + {0}, c.keys()\n"
RUN = [sys.executable, "-m", "brickutils", "run"]


def seconds(command: list[str], source: str) -> float:
    """Return the least time that the script prints."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.py").write_text(source)
        for _ in range(ROUNDS):
            done = subprocess.run(
                [*command, "main.py"], cwd=folder, capture_output=True, check=True
            )
            times.append(float(done.stdout))
    return min(times)


def seconds_to_translate(functions: int) -> float:
    text, start = "".join(map(FUNCTION.format, range(functions))), time.process_time()
    compiled(rewritten(parsed(text, Path("main.py"), True), "2", True), "main.py")
    return time.process_time() - start


def main() -> None:
    for name, loop in LOOPS.items():
        ours, plain = (seconds(x, TIMED.format(loop)) for x in ([*RUN, "--python=2"], RUN[:1]))
        print(f"{name}, translated ÷ plain Python 3: {ours / plain:.1f}")
    usual, large = (min(seconds_to_translate(n) for _ in range(ROUNDS)) for n in (300, 3000))
    print(f"Translating 9,000 lines ÷ 900: {large / usual:.1f}")


if __name__ == "__main__":
    main()
