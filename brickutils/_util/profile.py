"""Wall-clock time by nested section."""

import sys
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Self, TextIO, TypeVar

T = TypeVar("T")


class Profile:
    """Seconds spent in sections. ``total`` is keyed by the tuple of nested section names."""

    def __init__(self) -> None:
        self.total: defaultdict[tuple[str, ...], float] = defaultdict(float)
        self.current: list[str] = []

    def enter(self, name: str) -> None:
        """Open a section inside the current one."""
        self.current.append(name)

    def exit(self, t: float) -> None:
        """Close the current section, which took ``t`` seconds."""
        self.total[tuple(self.current)] += t
        self.current.pop()

    def timed(self, name: str, function: Callable[..., T], *args: object) -> T:
        """Return ``function(*args)``, timed as a section. This costs less than a `Timer`."""
        current = self.current
        current.append(name)
        start = perf_counter()
        try:
            return function(*args)
        finally:
            self.total[tuple(current)] += perf_counter() - start
            current.pop()

    def report(self, f: TextIO | None = None) -> None:
        """Print each section's seconds and share of the whole, by default to standard error."""
        inside: defaultdict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
        for section in self.total:
            inside[section[:-1]].append(section)
        whole = sum(self.total[section] for section in inside[()]) or 1.0
        lines = [f"{'Section':<44}{'Seconds':>10}{'Share':>8}"]

        def describe(parent: tuple[str, ...]) -> None:
            for section in inside[parent]:
                label, seconds = "  " * len(parent) + section[-1], self.total[section]
                lines.append(f"{label:<44}{seconds:>10.3f}{seconds / whole:>8.1%}")
                describe(section)

        describe(())
        print("\n".join(lines), file=f or sys.stderr)


class Timer:
    """A context manager that adds the time spent inside it to a section of ``profile``."""

    def __init__(self, name: str, profile: Profile) -> None:
        self.name = name
        self.profile = profile

    def __enter__(self) -> Self:
        self.profile.enter(self.name)
        self.start = perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.profile.exit(perf_counter() - self.start)
