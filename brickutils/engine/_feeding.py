"""Running a graph on batches, each checked against the inputs first."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor.type import TensorType

from brickutils._util.arguments import ArgumentError
from brickutils._util.collections import pairs
from brickutils._util.config import config
from brickutils.engine._backends.registry import backend_named
from brickutils.engine._compiling import SourcedFunction, function
from brickutils.engine._loops.loop import IS_STEP_INPUT
from brickutils.engine._progress import showing
from brickutils.engine._traversal import variables_of
from brickutils.engine._types import Updates
from brickutils.engine._variables import is_graph_input


class Feeder:
    """Turns a batch, keyed by source name, into arrays that exactly fit ``inputs``."""

    def __init__(self, inputs: Iterable[Variable]) -> None:
        self.inputs = list(inputs)
        self.names = [variable.name for variable in self.inputs]
        if any(map(IS_STEP_INPUT.of, self.inputs)):
            raise ValueError(
                "A variable inside a loop has a value only within a step. Use the loop's outputs, "
                "which come last among those of one path, or look inside with debug.probe."
            )
        if unnamed := [str(variable.type) for variable in self.inputs if variable.name is None]:
            raise ValueError(
                f"Sources are matched to inputs by name, and these inputs have none: "
                f"{', '.join(unnamed)}. Name each after its source, as in matrix('features')."
            )
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(
                f"Several inputs share each of the names {repeated}. "
                "Use one variable for each source, or give them different names."
            )
        # The dtype and the shape that each input last took; the like need no further check.
        self._fitting: list[tuple[Any, Any, Any]] = [(name, None, None) for name in self.names]

    def __call__(self, batch: Mapping[str, Any]) -> list[Any]:
        if type(batch) is not dict:
            return self._checked(batch)
        values = []
        for name, dtype, shape in self._fitting:
            value = batch.get(name)
            if type(value) is not np.ndarray or value.shape != shape or value.dtype != dtype:
                return self._checked(batch)
            values.append(value)
        return values

    def _checked(self, batch: Mapping[str, Any]) -> list[Any]:
        if not isinstance(batch, Mapping):
            raise TypeError(
                f"A batch is a dictionary with the sources {self.names}, not a "
                f"{type(batch).__name__}. Iterate with get_epoch_iterator(as_dict=True)."
            )
        if missing := [variable for variable in self.inputs if variable.name not in batch]:
            needed = ", ".join(f"{variable.name!r} ({variable.type})" for variable in missing)
            raise ValueError(
                f"The batch lacks the source {needed}; it has {list(batch)}. "
                "Name each input after its source, or rename sources with Rename."
            )
        values = [_fitted(batch[variable.name], variable) for variable in self.inputs]
        self._fitting = [
            (name, x.dtype, x.shape) if type(x) is np.ndarray else (name, None, None)
            for name, x in zip(self.names, values, strict=True)
        ]
        return values


class BatchFunction:
    """A function of batches, compiled on first use. It pickles as its graph alone."""

    def __init__(
        self, outputs: Iterable[Variable], updates: Updates | None = None, **options: Any
    ) -> None:
        self.outputs, self.updates, self.options = list(outputs), pairs(updates), options
        givens = dict(pairs(options.get("givens")))
        results = [*self.outputs, *(value for _, value in self.updates), *givens.values()]
        used = variables_of([x for x in results if isinstance(x, Variable)], givens)
        self.feeder = Feeder(x for x in used if is_graph_input(x) and x not in givens)
        self._compiled: Any = None
        self.has_run = False

    def compile(self) -> SourcedFunction:
        """Return the PyTensor function."""
        if self._compiled is None:
            # The feeder has checked the arrays, so PyTensor need not.
            options = {"on_unused_input": "ignore", "trust_input": True, **self.options}
            inputs = self.feeder.inputs
            self._compiled = function(inputs, self.outputs, updates=self.updates, **options)
        return self._compiled

    def run(self, values: list[Any]) -> list[Any]:
        """Return the outputs, given what `feeder` has made of a batch."""
        if self.has_run:
            return self._compiled(*values)
        compiled, backend = (
            self.compile(),
            backend_named(self.options.get("backend") or config.backend),
        )
        # Numba and JAX do some of their compiling on the first call.
        with showing(backend.notice, backend.is_silent):
            outputs = compiled(*values)
        self.has_run = True
        return outputs

    def __call__(self, batch: Mapping[str, Any]) -> list[Any]:
        return self.run(self.feeder(batch))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_compiled": None, "has_run": False}


def input_values(outputs: Iterable[Variable], batch: Mapping[Any, Any]) -> dict[Variable, Any]:
    """Return the array of each input of ``outputs``, from a batch keyed by name or by variable."""
    inputs = [x for x in variables_of(outputs) if is_graph_input(x)]
    direct = [x for x in inputs if isinstance(batch, Mapping) and x in batch]
    feeder = Feeder(x for x in inputs if x not in direct)
    values = dict(zip(feeder.inputs, feeder(batch), strict=True))
    return {**values, **{x: x.type.filter(batch[x], allow_downcast=True) for x in direct}}


def _fitted(value: object, variable: Variable) -> object:
    needed = variable.type
    if not isinstance(needed, TensorType):
        return needed.filter(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise _refusal(variable, "rows of different lengths", "Pad it with Padding.") from error
    if array.ndim != needed.ndim or any(
        size is not None and size != given
        for size, given in zip(needed.shape, array.shape, strict=True)
    ):
        advice = "Reshape the source, as Flatten does, or declare an input of its shape."
        if array.shape[needed.ndim :] == (1,):
            # An input of its shape would be stretched against the vectors that it meets.
            advice = "Drop the source's last axis, as Mapping(stream, ...) with x[..., 0] does."
        if array.dtype == object:
            advice = "If its rows differ in length, pad it with Padding."
        raise _refusal(variable, _describe(array), advice)
    return array if array.dtype == needed.numpy_dtype else _cast(array, variable)


def _cast(array: np.ndarray, variable: Variable) -> np.ndarray:
    """Cast where the values keep their meaning; rounding a float does not lose it."""
    dtype = variable.type.numpy_dtype
    if array.size and array.dtype.kind not in {"f": "biuf", "c": "biufc"}.get(dtype.kind, "biu"):
        advice = "Convert the source, as Cast does, or declare an input of its dtype."
        raise _refusal(variable, _describe(array), advice)
    with np.errstate(over="ignore"):
        result = array.astype(dtype)
    changed = np.isinf(result) & ~np.isinf(array) if dtype.kind in "fc" else result != array
    if changed.any():
        came = f"{_describe(array)} with the value {array[changed][0]}"
        raise _refusal(variable, came, "Declare an input of a dtype that can hold it.")
    return result


def _describe(array: np.ndarray) -> str:
    return f"{array.dtype} of shape {array.shape} (rank {array.ndim})"


def _refusal(variable: Variable, came: str, advice: str) -> ArgumentError:
    shape = str(variable.type.shape).replace("None", "?")
    return ArgumentError(
        f"The source {variable.name!r} came as {came}, but its input needs "
        f"{variable.dtype} of shape {shape} (rank {variable.ndim}). {advice}"
    )
