"""Dividing each batch among the ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from brickutils.data._schemes import BatchSizeScheme, IterationScheme
from brickutils.data._streams.parts import epoch_length
from brickutils.data._streams.protocol import Request, Scheme
from brickutils.distributed._launch import rank, size

_ADVICE = "ShardedScheme divides batches of indices, such as those of ShuffledScheme"


class ShardedScheme(IterationScheme):
    """Gives each rank, or MPI process, its own consecutive part of each batch.

    A rank for which no example is left reads the first one, which then does not count.

    Args:
        scheme: A scheme for batches of indices, such as a `ShuffledScheme`. It must make the same
            requests on all ranks, and its batch size is that of all ranks together.

    >>> from brickutils.data import SequentialScheme
    >>> list(ShardedScheme(SequentialScheme(5, 3)).get_request_iterator())
    [[0, 1, 2], [3, 4]]

    Attributes:
        last_share: How many examples of the latest request were this rank's.
    """

    requests_examples = False
    last_share = 0
    epoch_attributes = ("last_share",)

    def __init__(self, scheme: Scheme) -> None:
        is_unfit = getattr(scheme, "requests_examples", not hasattr(scheme, "get_request_iterator"))
        if is_unfit or isinstance(scheme, BatchSizeScheme | ShardedScheme):
            raise TypeError(f"{_ADVICE}; got a {type(scheme).__name__}.")
        self.scheme = scheme

    def get_request_iterator(self) -> Iterator[Request]:
        return _Parts(self, iter(self.scheme.get_request_iterator()))

    def epoch_length(self) -> int | None:
        return epoch_length(self.scheme)


@dataclass
class _Parts(Iterator[Request]):
    scheme: ShardedScheme
    requests: Iterator[Request]

    def __next__(self) -> Request:
        request = next(self.requests)
        if isinstance(request, slice) and request.stop is not None and request.stop >= 0:
            request = list(range(request.start or 0, request.stop, request.step or 1))
        if not isinstance(request, Sequence | np.ndarray):
            raise TypeError(f"{_ADVICE}; got the request {request!r}.")
        each, rest = divmod(len(request), size())
        start, stop = (i * each + min(i, rest) for i in (rank(), rank() + 1))
        self.scheme.last_share = stop - start
        return request[start:stop] if stop > start else request[:1]
