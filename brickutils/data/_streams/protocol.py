"""What loops, transformers and streams need of the parts that they read from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from brickutils._util.state import Stateful
from brickutils._util.types import Data

# What a scheme asks for: the index of an example, those of a batch, or a batch's size.
Request = int | slice | Sequence[int] | np.ndarray | None
AxisLabels = Mapping[str, Sequence[str] | None]


@runtime_checkable
class Stream(Protocol):
    """A source of epochs. `DataStream` and the transformers are streams, and so may your own be."""

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        """Return an iterator over the next epoch. A loop asks for dictionaries, by source."""


class Upstream(Stream, Stateful, Protocol):
    """What a transformer needs of the stream that it wraps. It only passes the methods on."""

    @property
    def sources(self) -> Sequence[str]: ...
    @property
    def produces_examples(self) -> bool: ...
    def next_epoch(self) -> None: ...
    def reset(self) -> None: ...
    def close(self) -> None: ...


class Scheme(Protocol):
    """What a stream needs of its iteration scheme."""

    @property
    def requests_examples(self) -> bool: ...
    def get_request_iterator(self) -> Iterator[Request]: ...


class Readable(Protocol):
    """What a stream needs of its dataset. The state is whatever the dataset's ``open`` gives."""

    axis_labels: AxisLabels | None

    @property
    def sources(self) -> Sequence[str]: ...
    def open(self) -> object: ...
    def get_data(self, state: Any, request: Request) -> Data: ...
    def next_epoch(self, state: object) -> object: ...
    def reset(self, state: object) -> object: ...
    def close(self, state: object) -> object: ...
