"""Which item or column of the data goes to which input. Other libraries are known by their ways."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.types import Data
from brickutils.data._arrays import Examples, stacked
from brickutils.engine._record import KEPT, Field
from brickutils.graph._means import BATCH_AXIS

# By source, the columns that it is made of.
Columns = dict[str, tuple[str, ...]]
# The columns of the first data frame that a matrix input was made of.
COLUMNS: Field[tuple[str, ...]] = Field("columns", (), surgery=KEPT, cloning=KEPT)


@dataclass(frozen=True)
class Wanted:
    """What is known of the inputs. ``given`` are the user's ``sources``.

    ``columns`` fills as frames are read, or from a checkpoint, and then holds for later frames.
    """

    inputs: tuple[Variable, ...]
    given: tuple[str, ...]
    columns: Columns = field(default_factory=dict, compare=False)

    @property
    def names(self) -> tuple[str, ...]:
        """The sources of the stream; none if the data is to say."""
        return tuple(str(x.name) for x in self.inputs) or self.given

    def picked(self, row: Mapping[str, object]) -> dict[str, Any]:
        """Return those of the named items that are needed."""
        if missing := [name for name in self.names if name not in row]:
            raise ValueError(
                f"The data lacks {missing}; it has {list(row)}. Name each input after its "
                "source, or the source after its input."
            )
        return {name: row[name] for name in self.names or row}

    def check_examples_come_first(self) -> None:
        if others := [x.name for x in self.inputs if BATCH_AXIS.of(x) and x.ndim]:
            raise ValueError(
                f"Arrays are cut into batches along their first axis, which for {others} is not "
                "that of the examples. Put those first, and transpose the input in the graph."
            )

    def labels(self, items: Sequence[object], lacking: Sequence[int]) -> tuple[str | None, ...]:
        """Name the items of a tuple. ``lacking`` lists how many axes they may be short of."""
        if self.given:
            return self.given
        arrays = [stacked(plain(item)) for item in items]
        came = ", ".join(f"{x.dtype} of shape {x.shape}" for x in arrays)
        way_out = "Give a dictionary, or name them in order with as_stream(data, sources=...)."
        if not self.inputs:
            raise ValueError(f"The items of the data ({came}) have no names. {way_out}")
        for axes in lacking:
            found = list(itertools.islice(self._matchings(arrays, axes), 2))
            if len(found) == 1:
                names = dict(zip(found[0], self.names, strict=True))
                return tuple(map(names.get, range(len(items))))
            if found:
                break
        needed = ", ".join(f"{x.name!r} ({x.type})" for x in self.inputs)
        raise ValueError(
            f"The items of the data ({came}) have no names, and by rank and dtype they fit the "
            f"inputs {needed} in {'more than one' if found else 'no'} way. {way_out}"
        )

    def _matchings(self, arrays: Sequence[np.ndarray], lacking: int) -> Iterator[tuple[int, ...]]:
        fitting = [[i for i, a in enumerate(arrays) if _fits(a, x, lacking)] for x in self.inputs]
        return (way for way in itertools.product(*fitting) if len(set(way)) == len(way))


def _fits(array: np.ndarray, variable: Variable, lacking: int) -> bool:
    kinds = {"f": "biuf", "c": "biufc"}.get(np.dtype(variable.dtype).kind, "biu")
    return array.ndim + lacking == variable.ndim and array.dtype.kind in kinds


def labelled(labels: Sequence[str | None], items: Sequence[object]) -> dict[str, Any]:
    if len(labels) != len(items):
        raise ValueError(
            f"The data gave {len(items)} items, and the sources are {tuple(labels)}. Give "
            "sources= a name for each item, needed or not."
        )
    return {name: item for name, item in zip(labels, items, strict=True) if name is not None}


def plain(value: Any) -> Any:
    """Return a tensor of PyTorch, a frame or a column as an array, and all else as it is."""
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        # NumPy has no bfloat16.
        return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    if is_frame(value):
        return _matrix(value, _names_in(value))
    if hasattr(value, "to_numpy"):
        array = np.asarray(value)
        return stacked(array.tolist()) if array.dtype == object else array
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        return [plain(item) for item in value]
    return value


def gathered(examples: Sequence[Data]) -> Data:
    """Return examples as a batch."""
    return tuple(stacked(source) for source in zip(*examples, strict=True))


def column(name: str, value: object) -> Examples:
    """Return all the examples of one source. What lies on a disk stays there."""
    examples = plain(value)
    if isinstance(examples, list | tuple | range):
        return stacked(examples)
    if getattr(examples, "shape", None) == () or not hasattr(examples, "__getitem__"):
        raise TypeError(
            f"The source {name!r} must be an array or a list with an item for each example; got "
            f"{examples!r:.60}. Make a value that all examples share a shared variable."
        )
    return examples


def is_frame(data: object) -> bool:
    """Whether ``data`` is a table of pandas, Polars or Arrow."""
    return hasattr(type(data), "columns") and hasattr(type(data), "shape")


def columns_of(frame: Any, wanted: Wanted) -> dict[str, Examples]:
    """Return the sources in ``frame``. One matrix input may stand for all the other columns."""
    names = _names_in(frame)
    if not wanted.inputs:
        return {name: plain(frame[name]) for name in wanted.picked(dict.fromkeys(names))}
    found = {str(x.name): plain(frame[x.name]) for x in wanted.inputs if x.name in names}
    for x in wanted.inputs:
        if x.name in found and x.ndim == 2 and found[x.name].ndim == 1:
            found[x.name] = found[x.name][:, None]
    others = [x for x in wanted.inputs if x.name not in found]
    if others and (len(others) > 1 or others[0].ndim != 2):
        raise ValueError(
            f"The frame has no column for the inputs {[x.name for x in others]}; it has {names}. "
            "Only one matrix can stand for the remaining columns. Name the other inputs after "
            f"their columns, or give a dictionary, as in {{{others[0].name!r}: frame[...]}}."
        )
    for x in others:
        rest = [name for name in names if name not in found and name in (wanted.given or names)]
        # By name, since a later frame may have them in another order, or the targets as well.
        found[str(x.name)] = _by_name(frame, str(x.name), rest, COLUMNS.of(x), wanted)
    return wanted.picked(found)


def in_known_order(name: str, value: Any, wanted: Wanted) -> object:
    """Return a frame that is given for a source with its columns as that first had them."""
    if not is_frame(value):
        return value
    names = _names_in(value)
    known = next((COLUMNS.of(x) for x in wanted.inputs if x.name == name), ())
    return _by_name(value, name, names, known if {*known} == {*map(str, names)} else (), wanted)


def _by_name(
    frame: Any, source: str, names: Sequence[object], known: tuple[str, ...], wanted: Wanted
) -> np.ndarray:
    """Return as a matrix the columns that ``source`` is known to have, or else all of ``names``."""
    offered = {str(name): name for name in names}
    chosen = wanted.columns.get(source) or known or tuple(offered)
    if not chosen or not offered.keys() >= set(chosen):
        raise ValueError(
            f"The input {source!r} was made of the columns {list(chosen)}, and this frame "
            f"offers {list(names)}. To choose, give a dictionary, as in {{{source!r}: frame[...]}}."
        )
    matrix = _matrix(frame, [offered[name] for name in chosen])
    wanted.columns[source] = chosen
    for x in (x for x in wanted.inputs if x.name == source):
        COLUMNS.set(x, chosen)
    return matrix


def _names_in(frame: Any) -> list[Any]:
    names = list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)
    if len(set(map(str, names))) < len(names):
        raise ValueError(f"Some columns of the frame share a name: {names}. Rename them.")
    return names


def _matrix(frame: Any, names: Sequence[object]) -> np.ndarray:
    columns = {name: plain(frame[name]) for name in names}
    if strays := [name for name, x in columns.items() if x.dtype.kind not in "biuf"]:
        raise ValueError(
            f"The columns {strays} hold more than numbers, so they cannot be part of a matrix. "
            "Encode them, fill their gaps, or drop them from the frame."
        )
    return np.column_stack(list(columns.values()))
