"""Transformers that slide a window along sequences."""

from collections.abc import Iterator, Sequence
from typing import Any

from brickutils._util.types import Data
from brickutils.data._streams.protocol import Request, Upstream
from brickutils.data.transformers._base import Transformer


class Window(Transformer):
    """Slides two windows along each sequence, and gives their contents as input and target.

    A sequence too short for both gives nothing.

    Args:
        offset: How many items after the input's end, or its start, the target starts. It may be
            negative.
        source_window: The number of items in an input.
        target_window: The number of items in a target.
        overlapping: If true, ``offset`` counts from the input's start; if false, from its end.
        data_stream: A stream of single sequences, with one source. The inputs keep its name.
        target_source: The name of the new source that has the targets.
        **kwargs: The options of every `Transformer`, such as ``axis_labels``.

    >>> from brickutils.data import IterableDataset
    >>> words = IterableDataset(["abcd"]).get_example_stream()
    >>> list(Window(1, 2, 2, True, words).get_epoch_iterator())
    [('ab', 'bc'), ('bc', 'cd')]
    """

    state_attributes, buffer_attributes = ("sentence", "index"), ("sentence",)
    epoch_attributes = (*Transformer.epoch_attributes, *state_attributes)

    def __init__(
        self,
        offset: int,
        source_window: int,
        target_window: int,
        overlapping: bool,
        data_stream: Upstream,
        target_source: str = "targets",
        **kwargs: Any,
    ) -> None:
        super().__init__(data_stream, produces_examples=True, **kwargs)
        name, sources = type(self).__name__, tuple(data_stream.sources)
        if not data_stream.produces_examples:
            raise ValueError(f"{name} needs a stream of examples. Put it before the Batch.")
        if len(sources) != 1:
            raise ValueError(f"{name} needs one source; got {sources}. Use FilterSources.")
        if target_source in sources:
            raise ValueError(f"There is a source {target_source!r}. Pass another target_source.")
        if min(source_window, target_window) < 1:
            raise ValueError(f"Windows hold 1 item or more; got {source_window}, {target_window}.")
        self.sources = (*sources, target_source)
        self.offset = offset if overlapping else offset + source_window
        self.source_window, self.target_window = source_window, target_window
        self.sentence: Sequence[Any] = ()
        self.index = 0

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        self.sentence, self.index = (), 0
        return super().get_epoch_iterator(as_dict)

    def get_data(self, request: Request = None) -> Data:
        reach = max(self.source_window, self.offset + self.target_window)
        while self.index + reach > len(self.sentence):
            self.sentence = ()
            (self.sentence,) = self._next_from_child(request)
            self.index = max(0, -self.offset)
        source, target = self.index, self.index + self.offset
        self.index += 1
        return (
            self.sentence[source : source + self.source_window],
            self.sentence[target : target + self.target_window],
        )

    def epoch_length(self) -> None:
        return None


class NGrams(Window):
    """Gives each run of ``ngram_order`` items of a sequence, with the item that follows.

    Args:
        ngram_order: The number of items in an input, not counting the target.
        *args: ``data_stream`` and ``target_source``, as for `Window`.
        **kwargs: Those two by name, and the options of every `Transformer`.

    >>> from brickutils.data import IterableDataset
    >>> list(NGrams(2, IterableDataset([[1, 2, 3, 4]]).get_example_stream()).get_epoch_iterator())
    [([1, 2], 3), ([2, 3], 4)]
    """

    def __init__(self, ngram_order: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, ngram_order, 1, False, *args, **kwargs)

    def get_data(self, request: Request = None) -> Data:
        source, target = super().get_data(request)
        return source, target[0]
