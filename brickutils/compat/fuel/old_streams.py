"""Schemes, streams and transformers as they were written before Fuel's last version.

Nothing then said whether it gave examples or batches, so here it is taken to give whichever the
transformer after it needs.
"""

import functools
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from brickutils.compat.fuel.iterators import imap
from brickutils.compat.patching import Computed, add_keywords, offer, wrap
from brickutils.data import iterator, schemes, state, streams
from brickutils.data import transformers as t
from brickutils.data.transformers import base, sourcewise

_HOOKS = {
    f"transform_{kind}"
    for kind in ("example", "batch", "any", "source_example", "source_batch", "any_source")
}
_OLD_HOOKS = {
    "examples": ("get_example", "get_data_from_example"),
    "batches": ("get_batch", "get_data_from_batch"),
}
_NEEDS_EXAMPLES = {t.Batch: True, t.Cache: False, t.Padding: False, t.Unpack: False}
# The streams that were told what they produce, by id, as a subclass need not be hashable.
_told: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def adapt() -> None:
    """Add the old spellings to the native schemes, streams and transformers."""
    for owner in (iterator.DataIterator, iterator.Requests, state.Cursor, schemes._Chain):
        offer(owner, next=lambda self: next(self))
    wrap(streams.AbstractDataStream, "iterate_epochs", _iterate_epochs)

    offer(schemes.IterationScheme, requests_examples=Computed(lambda self: False))
    for scheme in (schemes.BatchScheme, schemes.IndexScheme):
        add_keywords(scheme, num_examples="examples")
        offer(scheme, num_examples=Computed(lambda self: len(self.indices)))
    batches = Computed(lambda self: math.ceil(len(self.indices) / self.batch_size))
    offer(schemes.BatchScheme, num_batches=batches)

    kind = vars(streams.AbstractDataStream)["produces_examples"]
    offer(streams.AbstractDataStream, produces_examples=kind.setter(functools.partial(_tell, kind)))
    wrap(t.Transformer, "__init__", _init_transformer)
    wrap(t.Transformer, "get_data", _get_data)
    offer(t.Transformer, batch_input=Computed(lambda self: not self.data_stream.produces_examples))
    wrap(t.SourcewiseTransformer, "__init__", _init_sourcewise)
    offer(
        t.SourcewiseTransformer,
        _apply_sourcewise_transformation=lambda self, data, method: self._apply(method, data),
    )
    for consumer, examples in _NEEDS_EXAMPLES.items():
        wrap(consumer, "__init__", functools.partial(_init_consumer, examples))
    for either in (t.Flatten, sourcewise._Entrywise):
        wrap(either, "__init__", _init_either)


def _iterate_epochs(iterate: Callable[..., Any], *args: Any, **kwargs: Any) -> Iterator[Any]:
    # A generator has no method `next`.
    return imap(lambda epoch: epoch, iterate(*args, **kwargs))


def _tell(kind: Any, stream: Any, produces_examples: bool) -> None:
    kind.fset(stream, produces_examples)
    _told[id(stream)] = stream


def _init_transformer(init: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
    if "batch_input" in kwargs:
        self.batch_input = kwargs.pop("batch_input")
    init(self, *args, **kwargs)


def _init_sourcewise(init: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
    if len(args) < 2:
        kwargs.setdefault("produces_examples", None)
    elif len(args) == 2 and isinstance(args[1], tuple | list):
        args = (args[0], None, args[1])
    init(self, *args, **kwargs)


def _get_data(get_data: Callable[..., Any], self: Any, request: Any = None) -> Any:
    hooks = _old_hooks(self.__class__)
    if not hooks:
        return get_data(self, request)
    hook = hooks.get("batches" if self.batch_input else "examples") or next(iter(hooks.values()))
    return getattr(self, hook)(request)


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


def _init_consumer(
    examples: bool, init: Callable[..., None], self: Any, *args: Any, **kwargs: Any
) -> None:
    _settle(args[0] if args else kwargs.get("data_stream"), examples)
    init(self, *args, **kwargs)


def _init_either(init: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
    stream = args[0] if args else kwargs.get("data_stream")
    if base.produces_examples_of(stream) is None:
        _settle(stream, examples=False)
    init(self, *args, **kwargs)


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
    told = id(stream) in _told
    reader = stream.dataset if isinstance(stream, streams.DataStream) else stream
    own = state.is_users(reader.get_data) or state.is_users(stream.get_epoch_iterator)
    free = not told and (own or bool(_old_hooks(stream.__class__)))
    # Those such as `Flatten` are told only what their own child produces.
    passes_on = not told or isinstance(stream, t.SourcewiseTransformer)
    if free or (passes_on and _settle(getattr(stream, "data_stream", None), examples)):
        stream._produces_examples = examples
        return True
    return False
