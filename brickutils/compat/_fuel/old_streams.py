"""Datasets, schemes, streams and transformers with the meanings that they had in Fuel.

Fuel passed over what had no partner. And before its last version nothing said whether it gave
examples or batches, so here it is taken to give whichever the transformer after it needs.
"""

import functools
import logging
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from numpy.random import RandomState

from brickutils import data
from brickutils._state.kinds import is_users
from brickutils._util.state import State
from brickutils._util.types import Data
from brickutils.compat._fuel.data_path import config
from brickutils.compat._fuel.iterators import imap
from brickutils.compat._patching import (
    Computed,
    Method,
    StandsForNative,
    add_keywords,
    offer,
    same_signature,
    with_descendants,
    wrap,
)
from brickutils.data import _schemes as schemes
from brickutils.data import transformers as t
from brickutils.data._streams import base as streams
from brickutils.data._streams import cursor, iterator
from brickutils.data._streams.parts import produces_examples_of
from brickutils.data._streams.protocol import Request, Upstream

logger = logging.getLogger(__name__)

_HOOKS = {
    f"transform_{kind}"
    for kind in ("example", "batch", "any", "source_example", "source_batch", "any_source")
}
_OLD_HOOKS = {
    "examples": ("get_example", "get_data_from_example"),
    "batches": ("get_batch", "get_data_from_batch"),
}


class Dataset(data.Dataset, metaclass=StandsForNative):
    def get_example_stream(self) -> "DataStream":
        return DataStream(self, iteration_scheme=self.example_iteration_scheme)


class IterableDataset(data.IterableDataset, Dataset):
    _shortest = True


class ContainerDataset(IterableDataset):
    """An `IterableDataset` whose ``sources`` may also name a bare container."""

    def __init__(
        self,
        container: Mapping[str, Iterable[object]] | Iterable[object],
        sources: Sequence[str] | None = None,
    ) -> None:
        if sources is not None and not isinstance(container, Mapping):
            if len(sources) != 1:
                raise ValueError(f"A bare container is one source; got the names {sources!r}.")
            container = {sources[0]: container}
        super().__init__(container, sources=sources)


class IterationScheme(schemes.IterationScheme, metaclass=StandsForNative):
    requests_examples = Computed(lambda self: False)


class AbstractDataStream(data.AbstractDataStream, metaclass=StandsForNative):
    _was_told = False

    @property
    def produces_examples(self) -> bool:
        return super().produces_examples

    @produces_examples.setter
    def produces_examples(self, value: bool) -> None:
        vars(data.AbstractDataStream)["produces_examples"].fset(self, value)
        self._was_told = True

    def _unpaired(self, message: str) -> None:
        logger.warning("%s What has no partner is passed over.", message)


class DataStream(data.DataStream, AbstractDataStream):
    pass


class Transformer(t.Transformer, AbstractDataStream):
    batch_input = Computed(lambda self: not self.data_stream.produces_examples)

    @same_signature(t.Transformer.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if "batch_input" in kwargs:
            self.batch_input = kwargs.pop("batch_input")
        super().__init__(*args, **kwargs)

    def get_data(self, request: Request = None) -> Data:
        if not (hooks := _old_hooks(self.__class__)):
            return super().get_data(request)
        kind = "batches" if self.batch_input else "examples"
        return getattr(self, hooks.get(kind) or next(iter(hooks.values())))(request)


class SourcewiseTransformer(t.SourcewiseTransformer, Transformer):
    @same_signature(t.SourcewiseTransformer.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if len(args) < 2:
            kwargs.setdefault("produces_examples", None)
        elif len(args) == 2 and isinstance(args[1], tuple | list):
            args = (args[0], None, args[1])
        super().__init__(*args, **kwargs)

    def _apply_sourcewise_transformation(
        self, data: Data, method: Callable[[Any, str], object]
    ) -> Data:
        return self._apply(method, data)


class AgnosticTransformer(t.AgnosticTransformer, Transformer):
    pass


class AgnosticSourcewiseTransformer(
    t.AgnosticSourcewiseTransformer, AgnosticTransformer, SourcewiseTransformer
):
    pass


class SingleMapping(AgnosticSourcewiseTransformer):
    """Applies the method `mapping` to each of ``which_sources``."""

    def __init__(
        self, data_stream: Upstream, which_sources: Sequence[str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(data_stream, None, which_sources, **kwargs)

    @abstractmethod
    def mapping(self, source: Any) -> object:
        """Return what becomes of one source of an example or a batch."""

    def transform_any_source(self, source_data: object, source_name: str) -> object:
        return self.mapping(source_data)


class ScaleAndShift(t.ScaleAndShift, AgnosticSourcewiseTransformer):
    def _on_labels(self, labels: list[str], others: tuple[str, ...]) -> None:
        """It changes them all."""


class RandomFixedSizeCrop(t.RandomFixedSizeCrop, SourcewiseTransformer):
    def _shared(self, count: int, draw: Callable[[], list[Any]]) -> list[Any]:
        """Each source has draws of its own."""
        return draw()

    def _may_lack_channels(self, labels: Sequence[str]) -> bool:
        """Only if the labels say so."""
        return "height" in labels and "channel" not in labels


class Random2DRotation(t.Random2DRotation, SourcewiseTransformer):
    _shared = RandomFixedSizeCrop._shared
    _may_lack_channels = RandomFixedSizeCrop._may_lack_channels


class Merge(t.Merge, AbstractDataStream):
    def _check_all_end(self, ended: int) -> None:
        pass

    def _check_apart(self) -> None:
        pass


class MultiProcessing(t.MultiProcessing, Transformer):
    def _global_generators(self) -> State:
        """Fuel forked, so the worker went on from the same states."""
        return {}


def adapt() -> None:
    for owner in (iterator.DataIterator, iterator.Requests, cursor.Cursor, schemes._Chain):
        offer(owner, next=lambda self: next(self))
    wrap(streams.AbstractDataStream, "iterate_epochs", _iterate_epochs)
    for scheme in (schemes.BatchScheme, schemes.IndexScheme):
        add_keywords(scheme, num_examples="examples")
        offer(scheme, num_examples=Computed(lambda self: len(self.indices)))
    batches = Computed(lambda x: schemes.count_batches(len(x.indices), x.batch_size, x.drop_last))
    offer(schemes.BatchScheme, num_batches=batches)


def _iterate_epochs(iterate: Method, *args: Any, **kwargs: Any) -> Iterator[Any]:
    # A generator has no method `next`.
    return imap(lambda epoch: epoch, iterate(*args, **kwargs))


@functools.lru_cache(maxsize=256)
def _old_hooks(transformer: type) -> dict[str, str]:
    """Return the old hooks of a class by what they take, unless a newer hook overrides them."""
    found: dict[str, str] = {}
    for owner in transformer.__mro__:
        defined = vars(owner).keys()
        if defined & _HOOKS:
            break
        found = {k: x for k, names in _OLD_HOOKS.items() for x in names if x in defined} | found
    return found


def _init_consumer(examples: bool, init: Method, self: object, *args: Any, **kwargs: Any) -> None:
    _settle(args[0] if args else kwargs.get("data_stream"), examples)
    init(self, *args, **kwargs)


def _init_either(init: Method, self: object, *args: Any, **kwargs: Any) -> None:
    stream = args[0] if args else kwargs.get("data_stream", kwargs.get("stream"))
    if produces_examples_of(stream) is None:
        _settle(stream, examples=False)
    init(self, *args, **kwargs)


def _init_seeded(init: Method, self: object, *args: Any, **kwargs: Any) -> None:
    """Fuel had a default seed of its own, which that of Blocks did not change."""
    seed = config.default_seed
    name, default = ("seed", seed) if isinstance(self, data.Dataset) else ("rng", RandomState(seed))
    init(self, *args, **{**kwargs, name: default if kwargs.get(name) is None else kwargs[name]})


def _settle(stream: Any, examples: bool) -> bool:
    """If no part of ``stream`` has said what it produces, decide it. Return whether it was open."""
    if scheme := getattr(stream, "iteration_scheme", None):
        said = getattr(type(scheme), "requests_examples", Computed(bool))
        if isinstance(said, Computed) and "requests_examples" not in vars(scheme):
            scheme.requests_examples = examples
            return True
        return False
    if not isinstance(stream, streams.AbstractDataStream):
        return False
    told = getattr(stream, "_was_told", True)
    reader = stream.dataset if isinstance(stream, streams.DataStream) else stream
    own = is_users(reader.get_data) or is_users(stream.get_epoch_iterator)
    free = not told and (own or bool(_old_hooks(stream.__class__)))
    # Those such as `Flatten` are told only what their own child produces.
    passes_on = not told or isinstance(stream, t.SourcewiseTransformer)
    if free or (passes_on and _settle(getattr(stream, "data_stream", None), examples)):
        stream._produces_examples = examples
        return True
    return False


def _wrap_constructors(wrapper: Method, *names: str) -> None:
    for name in names:
        wrap(globals()[name], "__init__", wrapper)


__all__ = with_descendants(globals(), data, t)
_wrap_constructors(functools.partial(_init_consumer, True), "Batch")
_wrap_constructors(functools.partial(_init_consumer, False), "Cache", "Padding", "Unpack")
_wrap_constructors(_init_either, "Flatten", "ScaleAndShift", "Cast", "ForceFloatX")
_wrap_constructors(_init_either, "ImagesFromBytes", "MinimumImageDimensions", "ToBytes")
_wrap_constructors(_init_either, "RandomFixedSizeCrop", "Random2DRotation")
_wrap_constructors(_init_seeded, "ShuffledScheme", "ShuffledExampleScheme", "Spiral", "SwissRoll")
_wrap_constructors(_init_seeded, "RandomFixedSizeCrop", "Random2DRotation")
