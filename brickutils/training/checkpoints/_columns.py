"""The columns of the frames that a loop trains on. Its weights fit them in one order alone."""

from collections.abc import Iterator, Mapping, Sequence

from brickutils.data._adapting.columns import COLUMNS
from brickutils.data._adapting.streams import columns_in
from brickutils.training._loop.data import inputs_of, pass_on_columns
from brickutils.training._loop.extension import BaseLoop

Saved = Sequence[Mapping[str, Sequence[str]]]


def columns_of(loop: BaseLoop) -> Saved:
    """Return the columns by source, for each part of the stream that may read frames."""
    return [{name: list(x) for name, x in part.items()} for part in columns_in(loop.data_stream)]


def differences(saved: Saved, loop: BaseLoop, only_order: bool) -> Iterator[str]:
    """Give a line for each source that is known to have other columns than the ``saved`` ones."""
    for before, now in zip(saved, columns_in(loop.data_stream), strict=False):
        for name, then in before.items():
            # Validation may have read a frame where training has not yet.
            known = (COLUMNS.of(x) for x in inputs_of(loop.algorithm) if x.name == name)
            found = now.get(name) or next(known, ())
            if found and list(found) != then and not (only_order and set(found) != set(then)):
                yield f"{name!r} was made of the columns {then}, and the data has {list(found)}."


def expect(saved: Saved, loop: BaseLoop) -> None:
    """Have the frames that are yet to be read give the ``saved`` columns, by name."""
    for before, now in zip(saved, columns_in(loop.data_stream), strict=False):
        for name, then in before.items():
            now.setdefault(name, tuple(then))
    pass_on_columns(loop.data_stream, loop.algorithm)
