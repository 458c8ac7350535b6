"""What a loop or a monitor needs of the data that it reads."""

from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Stream(Protocol):
    """A source of epochs. `DataStream` and the transformers are streams, and so may your own be."""

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        """Return an iterator over the next epoch. A loop asks for dictionaries, by source."""
