"""PyTorch's weights, brought into the layouts of the bricks."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.collections import pack
from brickutils._util.files import PathLike
from brickutils.bricks import Brick
from brickutils.graph._paths import all_bricks, lineage, path_of
from brickutils.interchange._names import Covering, as_path
from brickutils.interchange._safetensors import read_arrays, widened
from brickutils.interchange._targets import ModelLike, Target
from brickutils.interchange._transfer import Patterns, Transfer


def load_pytorch(
    target: ModelLike,
    source: Mapping[str, Any] | PathLike,
    rename: Mapping[str, Patterns] | None = None,
    *,
    skip: Patterns = (),
    transposed: Patterns = (),
) -> None:
    """Set parameters and statistics from PyTorch's, which each brick converts to its own layout.

    An entry such as ``encoder.fc.weight`` goes to the brick ``encoder/fc`` below the top one,
    unless it is renamed. A pattern also stands for all that lies below what it matches. Entries
    that are missing, left over or of the wrong shape are a ``ValueError`` that lists all of them,
    and nothing changes.

    Args:
        target: A brick, a variable such as the output, a list of those, or a graph.
        source: A state dictionary of tensors or arrays, or a safetensors file.
        rename: From patterns of PyTorch's names to paths, as in ``{"h.*.fc": "/net/block_*/up"}``.
            The first that matches an entry counts. For a list of paths, the entry is cut into
            equal parts along its outputs. What is sent to a parameter's own path is not converted.
        skip: Patterns of PyTorch's names to pass over. One with a ``/`` is of paths: those
            parameters stay as they are, and the entries for them are passed over.
        transposed: Patterns of PyTorch's names whose matrices are stored as (inputs, outputs),
            and not as ``nn.Linear`` stores them.

    >>> from brickutils.bricks import MLP
    >>> mlp = MLP([None], [2, 1])
    >>> state = {"0.weight": np.array([[1.0, 2.0]]), "0.bias": np.zeros(1)}
    >>> load_pytorch(mlp, state, rename={"0": "/mlp/linear_0"})
    >>> mlp.children[0].W.get_value().tolist()
    [[1.0], [2.0]]
    """
    model = Target.of(target)
    transfer = Transfer(model)
    label, arrays = _read(source)
    for pattern in pack(transposed):
        covers = Covering(pattern).matches
        if not any(covers(name) and x.ndim == 2 for name, x in arrays.items()):
            transfer.note_no_match("transposed", pattern, list(arrays))
    turned = [Covering(x) for x in pack(transposed)]
    dropped = [Covering(x) for x in pack(skip) if "/" not in x]
    arrays = {
        name: value.T if value.ndim == 2 and any(x.matches(name) for x in turned) else value
        for name, value in arrays.items()
        if not any(x.matches(name) for x in dropped)
    }
    transfer.place(arrays, rename or {}, partial(_root, model.tops))
    del arrays
    paths = [*model.variables, *transfer.entries]
    for pattern in pack(skip):
        # Files differ in the buffers that they hold, so only a path has to match.
        if "/" in pattern or pattern in model.variables:
            transfer.skip(pattern, paths)
    for brick in sorted(all_bricks(model.tops), key=lambda x: len(lineage(x))):
        if brick.allocated:
            brick.from_pytorch(_Module(transfer, brick))
    transfer.fill_by_own_paths()
    transfer.commit(label)


def _root(tops: list[Brick], path: str) -> str:
    """Return the path of the brick that stands for PyTorch's whole model, if there is one."""
    if len(tops) != 1:
        return ""
    top = tops[0]

    def starts_at(brick: Brick) -> bool:
        return path.startswith(f"{as_path(brick.name)}/")

    root = as_path(path_of(top))
    names_the_top = starts_at(top) and not any(map(starts_at, top.children))
    return root.removesuffix(as_path(top.name)) if names_the_top else root


def _read(source: Mapping[str, Any] | PathLike) -> tuple[str, dict[str, np.ndarray]]:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source), read_arrays(source)
    if not isinstance(source, Mapping):
        raise TypeError(
            f"The source is a {type(source).__name__}. Give a dictionary, such as a module's "
            "state_dict(), or the path of a safetensors file."
        )
    if nested := [name for name, value in source.items() if isinstance(value, Mapping)]:
        raise TypeError(
            f"The source holds dictionaries, at {nested}. Give the one that has the tensors, as "
            f"in source[{nested[0]!r}]."
        )
    return "The state dictionary", {name: _as_array(value) for name, value in source.items()}


def _as_array(tensor: Any) -> np.ndarray:
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        # A tensor of bfloat16 cannot become an array.
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
        tensor = tensor.numpy()
    return widened(np.asarray(tensor))


class _Module:
    """The `PyTorchModule` at the path of ``brick``."""

    def __init__(self, transfer: Transfer, brick: Brick) -> None:
        self._transfer, self._brick, self._root = transfer, brick, as_path(path_of(brick))

    def _path(self, name: str) -> str:
        return self._root + as_path(name)

    def _below(self, name: str) -> list[str]:
        start = f"{self._path(name)}/"
        return [path for path in self._transfer.entries if f"{path}/".startswith(start)]

    def __contains__(self, name: str) -> bool:
        return self._path(name) in self._transfer.entries

    def fill(
        self, variable: Variable, *names: str, convert: Callable[..., np.ndarray] | None = None
    ) -> None:
        # A fixed value gives way to an entry that was sent to the parameter itself.
        if names or as_path(path_of(variable)) not in self._transfer.entries:
            self._transfer.fill(variable, [*map(self._path, names)], convert)

    def hand_down(self, name: str, *new_names: str) -> None:
        for path in self._below(name):
            rest = path.removeprefix(self._path(name))
            entry = self._transfer.entries.pop(path)
            self._transfer.put(entry, [self._path(new) + rest for new in new_names])

    def ignore(self, *names: str) -> None:
        self._transfer.pass_over([*map(self._path, names)])

    def refuse(self, reason: str) -> None:
        self._transfer.lacks.update(dict.fromkeys(self._brick.parameters, reason))
