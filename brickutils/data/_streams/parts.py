"""Looking into the parts of a stream. A user's own may have only the methods that get called."""

from collections.abc import Sequence
from typing import Any

from brickutils._util.state import State, UnsavableStateError
from brickutils.data._streams.protocol import Scheme

# The attributes through which one part of a stream reads from others.
_PARTS = ("data_stream", "data_streams", "dataset", "iteration_scheme", "scheme", "schemes")


def parts_by_name(part: object) -> dict[str, list[Any]]:
    """Return the streams, datasets and schemes that ``part`` itself holds, by attribute."""
    held = {name: getattr(part, "__dict__", {}).get(name) for name in _PARTS}
    listed = {name: list(x) if isinstance(x, list | tuple) else [x] for name, x in held.items()}
    methods = ("get_epoch_iterator", "get_data", "get_request_iterator")
    return {
        name: found
        for name, found in listed.items()
        if found and all(any(hasattr(type(x), method) for method in methods) for x in found)
    }


def parts_of(stream: object) -> list[Any]:
    """Return ``stream`` and the streams, datasets and schemes that it reads from, each once."""
    found, todo = {}, [stream]
    while todo:
        if id(part := todo.pop()) not in found:
            found[id(part)] = part
            todo += reversed([x for each in parts_by_name(part).values() for x in each])
    return list(found.values())


def chain_of(stream: object) -> list[object]:
    """Return ``stream``, the one that it wraps, and so on."""
    return [] if stream is None else [stream, *chain_of(getattr(stream, "data_stream", None))]


def inner_streams(stream: object) -> Sequence[object]:
    return getattr(stream, "data_streams", None) or chain_of(stream)[1:2]


def describe(stream: object) -> str:
    """Name the classes that make up ``stream``, to tell whether a saved position is its own."""
    parts = [describe(part) for part in inner_streams(stream)]
    own = getattr(stream, "dataset", None), scheme_of(stream)
    parts += [type(part).__name__ for part in own if part is not None]
    return f"{type(stream).__name__}({', '.join(parts)})"


def scheme_of(stream: object) -> Scheme | None:
    return getattr(stream, "iteration_scheme", None)


def indices_of(scheme: object) -> Sequence[int] | None:
    return getattr(scheme, "indices", None)


def batch_size_of(scheme: object) -> int | None:
    return getattr(scheme, "batch_size", None)


def provided_to(stream: object) -> Sequence[str]:
    """Return all the sources that the dataset under ``stream`` could give."""
    dataset = getattr(chain_of(stream)[-1], "dataset", None)
    return getattr(dataset, "provides_sources", None) or ()


def state_of(part: object) -> State:
    if not hasattr(part, "state_dict"):
        raise UnsavableStateError(f"{type(part).__name__} has no state_dict method")
    return part.state_dict()


def epoch_length(source: object) -> int | None:
    """Return the expected length of an epoch of any stream or scheme, or ``None``."""
    return source.epoch_length() if hasattr(source, "epoch_length") else None


def produces_examples_of(stream: Any) -> bool | None:
    try:
        return stream.produces_examples
    except (AttributeError, ValueError):
        return None


def labels_of(stream: object) -> dict[str, Sequence[str] | None]:
    """Return a copy of the axis labels of ``stream``, which may have none."""
    return dict(getattr(stream, "axis_labels", None) or {})
