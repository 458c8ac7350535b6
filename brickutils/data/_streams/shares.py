"""Batches of which other processes hold the rest."""

from typing import Any

from brickutils._util.types import Batch
from brickutils.data._streams.parts import inner_streams, scheme_of


class Share(dict[str, Any]):
    """A process's part of a batch, by source name.

    Attributes:
        examples: How many examples it counts for. At 0 it holds one that only stands in, so that
            no transformer or graph meets an empty batch.
    """

    def __init__(self, data: Batch, examples: int) -> None:
        super().__init__(data)
        self.examples = examples


def share_counter(stream: object) -> Any:
    """Return the part of ``stream`` whose ``last_share`` counts its latest batch, if it has one."""
    scheme = scheme_of(stream)
    if hasattr(scheme, "last_share"):
        return scheme
    counter = next((x for x in map(share_counter, inner_streams(stream)) if x is not None), None)
    if counter is not None and (scheme or getattr(stream, "_produces_examples", False)):
        raise ValueError(
            f"{type(stream).__name__} regroups the examples of a {type(counter).__name__}, so the "
            "ranks would lose count of their shares. Let that scheme make the final batches."
        )
    # A stream that reads ahead keeps a count of its own.
    return stream if counter is not None and hasattr(stream, "last_share") else counter
