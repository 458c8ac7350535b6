"""Score `diagnose` on planted bugs and healthy runs.

    python benchmarks/diagnosis/score.py tuning|aside [NAME ...]

The status is 1 if under 90% of the bugs are found, a healthy run has a finding, or a case raises.
"""

import argparse
import contextlib
import importlib
import io
import multiprocessing
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path

import pytensor
from cases import CASES, MEASURED, Case

from brickutils import MainLoop, debug, extensions

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Said:
    """A finding, and when it was made: before, during or after a run."""

    when: str
    kind: str
    path: str
    message: str


@dataclass
class Outcome:
    said: list[Said] = field(default_factory=list)
    measured: list[str] = field(default_factory=list)
    error: str = ""
    seconds: float = 0.0


def watch_loops(said: list[Said]) -> None:
    """Diagnose every loop that this process runs, so that a case is an ordinary script."""
    plain_run = MainLoop.run

    def note(when: str, records: list[dict]) -> None:
        said.extend(Said(when, x["kind"], x["path"], x["message"]) for x in records)

    def run(loop: MainLoop) -> None:
        if not any(isinstance(x, extensions.Diagnosis) for x in loop.extensions):
            note("before", [x.as_record() for x in debug.diagnose(loop)])
            loop.extensions.append(extensions.Diagnosis())
        try:
            plain_run(loop)
        finally:
            note("during", [x for row in loop.log.values() for x in row.get("findings", ())])
            note("after", [x.as_record() for x in debug.diagnose(loop)])

    MainLoop.run = run


def blind_loops() -> None:
    """Take `Diagnosis` out of every loop, so that a case can be written without sight of it."""
    plain_run = MainLoop.run

    def run(loop: MainLoop) -> None:
        loop.extensions[:] = [x for x in loop.extensions if not isinstance(x, extensions.Diagnosis)]
        plain_run(loop)

    MainLoop.run = run


def play(index: int, labels_only: bool) -> Outcome:
    case, outcome = CASES[index], Outcome(measured=MEASURED)
    pytensor.config.floatX = case.floatx
    if labels_only:
        blind_loops()
    else:
        watch_loops(outcome.said)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO() if labels_only else sys.stderr),
    ):
        try:
            case.script()
        except (Exception, SystemExit):
            outcome.error = traceback.format_exc()
    outcome.seconds = time.process_time()
    return outcome


def play_apart(case: Case, labels_only: bool) -> Outcome:
    """Run a case in a process of its own, which takes its bricks, seeds and settings with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return pool.submit(play, CASES.index(case), labels_only).result()
        except BrokenProcessPool:
            return Outcome(error="Its process died.")


def judge(case: Case, outcome: Outcome) -> tuple[str, list[str]]:
    """Return the verdict, and the distinct findings that the label does not ask for."""
    right = [x for x in outcome.said if x.kind == case.kind and x.path in case.paths]
    others = list(dict.fromkeys(f"{x.kind} {x.path}" for x in outcome.said if x not in right))
    if outcome.error:
        return "RAISED", others
    if case.kind is None:
        return "ALARM" if others else "quiet", others
    return "found" if any(x.when == case.when for x in right) else "MISSED", others


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["tuning", "aside"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="a case, a kind, or 'healthy'")
    parser.add_argument("-v", "--verbose", action="store_true", help="print the findings in full")
    parser.add_argument("--labels", action="store_true", help="only measure that the labels hold")
    options = parser.parse_intermixed_args()

    for path in sorted((HERE / options.part).glob("*.py")):
        importlib.import_module(f"{options.part}.{path.stem}")
    names = {case: {case.name, case.kind or "healthy"} for case in CASES}
    if unknown := set(options.names).difference(*names.values()):
        parser.error(f"{options.part} has no case or kind named {', '.join(sorted(unknown))}")
    chosen = [x for x in CASES if not options.names or names[x] & set(options.names)]

    verdicts, further, alarms = [], 0, 0
    for case in sorted(chosen, key=lambda case: case.kind is None):
        outcome = play_apart(case, options.labels)
        verdict, others = judge(case, outcome)
        notes = [f"also {', '.join(others)}" if case.kind else ", ".join(others)] if others else []
        if options.labels:
            verdict, notes = "RAISED" if outcome.error else "holds", [", ".join(outcome.measured)]
        elif verdict == "MISSED":
            notes.insert(0, f"wanted {' or '.join(case.paths)} {case.when} the run")
        notes += outcome.error.splitlines()[-1:]
        label = f"{case.kind or 'healthy':<19} {case.name:<48}"
        print(
            f"{verdict:<6} {label} {outcome.seconds:4.1f} s  {'; '.join(notes)}".rstrip(),
            flush=True,
        )
        if options.verbose:
            for text in [*(f"[{x.when}] {x.message}" for x in outcome.said), outcome.error]:
                print("".join(f"    {line}\n" for line in text.splitlines()), end="", flush=True)
        verdicts.append(verdict)
        further += len(others) if case.kind else 0
        alarms += bool(others) and not case.kind

    bugs, found = sum(x.kind is not None for x in chosen), verdicts.count("found")
    if options.labels:
        print(f"\nLabels that hold: {verdicts.count('holds')} of {len(chosen)}")
        return int("RAISED" in verdicts)
    print(f"\nBugs found: {found} of {bugs}" + (f" ({found / bugs:.0%})" if bugs else ""))
    print(f"Further findings on bug cases: {further}")
    print(f"False alarms: {alarms} of {len(chosen) - bugs} healthy runs")
    if raised := verdicts.count("RAISED"):
        print(f"Cases that raised: {raised}")
    return int(bool(10 * found < 9 * bugs or alarms or raised))


if __name__ == "__main__":
    sys.exit(main())
