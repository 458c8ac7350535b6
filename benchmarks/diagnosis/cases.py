"""How a case says what it is, and shows that its label is true."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Script = Callable[[], None]


@dataclass(frozen=True)
class Case:
    """A script that trains. A bug has a kind, its acceptable paths, and the time when it shows."""

    script: Script
    floatx: str
    kind: str | None = None
    paths: tuple[str, ...] = ()
    when: Literal["before", "after"] = "after"

    @property
    def name(self) -> str:
        return self.script.__name__


CASES: list[Case] = []
MEASURED: list[str] = []


def bug(
    kind: str, *paths: str, when: Literal["before", "after"] = "after", floatx: str = "float64"
) -> Callable[[Script], None]:
    return lambda script: CASES.append(Case(script, floatx, kind, paths, when))


def healthy(floatx: str = "float64") -> Callable[[Script], None]:
    return lambda script: CASES.append(Case(script, floatx))


def confirm(
    what: str, value: float, above: float | None = None, below: float | None = None
) -> None:
    """Note a measurement that bears the label out, and fail if it does not."""
    MEASURED.append(f"{what} {value:.3g}")
    if not ((above is None or value > above) and (below is None or value < below)):
        raise AssertionError(f"{what} is {value:.3g}; the label needs {above=}, {below=}")
