"""What is known about the place where a NaN or an infinity was born."""

from dataclasses import dataclass
from typing import Any

from brickutils.debug._origins import at_steps
from brickutils.debug._statistics import Statistics

_HEADLINES = {
    "input": "the batch holds {value}",
    "parameter": "the parameter holds {value}",
    "forward": "{operation} gave {value} in the forward pass",
    "backward": "the gradient of {operation} gave {value} in the backward pass",
}


@dataclass(frozen=True)
class Finding:
    """The first place of a value that is not finite. It prints as a message.

    Attributes:
        path: Of the input or the parameter, or else of the brick that the operation is in.
        phase: ``"input"``, ``"parameter"``, ``"forward"`` or ``"backward"``.
        value: ``"NaN"`` or ``"infinity"``.
        operation: Its name. In the backward phase, that of the operation being differentiated.
        inputs: Pairs of a name and `Statistics`, for what went in.
        source: The user's file, line and code.
        steps: The time step in each loop around the operation, from the outermost in.
        address: The path, with the number of each application that has rivals: ``/mlp/tanh@1``.
    """

    path: str
    phase: str
    value: str
    operation: str | None
    inputs: tuple[tuple[str, Statistics], ...]
    source: str | None
    steps: tuple[int, ...] = ()
    advice: str | None = None
    address: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "address", self.address or self.path)

    @property
    def step(self) -> int | None:
        """The time step in the outermost loop, if the operation is in one."""
        return self.steps[0] if self.steps else None

    def __str__(self) -> str:
        headline = _HEADLINES[self.phase].format(value=self.value, operation=self.operation)
        lines = [f"{self.address}: {headline}{at_steps(self.steps)}."]
        lines += [f"{name}: {statistics}" for name, statistics in self.inputs]
        return "\n  ".join(filter(None, [*lines, self.source and f"at {self.source}", self.advice]))

    def as_record(self) -> dict[str, Any]:
        """Return the finding as plain data, for the log."""
        fields = ("path", "address", "phase", "operation", "source", "step")
        return {**{name: getattr(self, name) for name in fields}, "message": str(self)}
