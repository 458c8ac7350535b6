"""Noticing parameters that are not finite: at the start, and in a hundredth of the run's time."""

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.types import Batch
from brickutils.algorithms._buffers import MAY_BE_NONFINITE, owner_of
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_shared_variable, is_unset, storage_of
from brickutils.graph._paths import path_of
from brickutils.graph.roles import ALGORITHM_BUFFER, PARAMETER, has_roles
from brickutils.training._loop.algorithm import Algorithm, parameters_of, updates_of

# Those who can say where an algorithm meets a NaN on a batch. They lie in a layer above this one.
searches: list[Callable[[Any, Any], Any]] = []

# A full check waits this many times as long as the last one took.
_PATIENCE = 100
# Up to this size, the last finite values are kept to replay a batch on.
_KEPT_BYTES = 32 * 2**20


class NonFiniteError(FloatingPointError):
    """Training has met a value that is not finite. ``finding`` says where, if that is known."""

    finding: Any = None


class FiniteWatch:
    """Checks what ``algorithm`` trains: one entry after each step, and all of it now and then.

    A NaN in the cost reaches nearly every entry at once, so the one entry tells which batch it was.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        targets = [target for target, _ in updates_of(algorithm)]
        trained = [x for x in targets if has_roles(x, [PARAMETER])]
        self._parameters = _floats([*parameters_of(algorithm), *trained])
        buffers = [x for x in targets if has_roles(x, [ALGORITHM_BUFFER])]
        self._buffers = _floats([x for x in buffers if not MAY_BE_NONFINITE.of(x)])
        # A parameter may start with infinities on purpose, as a mask does.
        self._masks = {x for x in self._parameters if np.isinf(_array(x)).any()}
        sized = [x for x in self._parameters if _array(x).size]
        smallest = min(sized, key=lambda x: _array(x).size, default=None)
        self._cell = [None] if smallest is None else storage_of(smallest)
        self._last: Batch | None = None
        self._before_last: Batch | None = None
        self._kept: dict[SharedVariable, np.ndarray] = {}
        self._keeps = sum(_array(x).nbytes for x in self._parameters) <= _KEPT_BYTES
        self._due = 0.0
        self._keep()

    def after_step(self, batch: Batch, iteration: int) -> None:
        """Raise `NonFiniteError`, now or soon, if a value is no longer finite."""
        self._before_last, self._last = self._last, batch
        value = self._cell[0]
        # On a device it is no array, and reading it would stall the step.
        if (type(value) is np.ndarray and (x := value.item(0)) != x) or perf_counter() > self._due:
            self.check(iteration)

    def check(self, iteration: int) -> None:
        start = perf_counter()
        if bad := [x for x in (*self._parameters, *self._buffers) if not self._is_fine(x)]:
            raise self._error(bad, iteration)
        self._keep()
        self._due = (now := perf_counter()) + _PATIENCE * (now - start)

    def _is_fine(self, variable: SharedVariable) -> bool:
        array = _array(variable)
        return not np.isnan(array).any() if variable in self._masks else np.isfinite(array).all()

    def _keep(self) -> None:
        if self._keeps:
            self._kept = {x: _array(x).copy() for x in self._parameters}

    def _error(self, bad: list[SharedVariable], iteration: int) -> NonFiniteError:
        parameters = [path_of(x) for x in bad if x in self._parameters]
        buffers = [f"{x.name} of {path_of(owner_of(x))}" for x in bad]
        names = parameters or buffers
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
        what = "parameters" if parameters else "buffers of the step rule"
        fault = f"these {what} are not finite (NaN or inf): {listed}"
        lines = [f"After iteration {iteration}, {fault}."]
        if finding := self._replayed() or self._in_the_data():
            lines.append(str(finding))
        if parameters:
            lines.append(
                "If the cost grew first, lower the learning rate or add StepClipping. The "
                "extension NanGuard() stops before the bad step is applied, and saves its batch."
            )
        else:
            lines.append("Put RemoveNotFinite or StepClipping before the rule that keeps them.")
        error = NonFiniteError("\n".join(lines))
        error.finding = None if isinstance(finding, str) else finding
        return error

    def _replayed(self) -> Any:
        """Return the first finding on the last two batches, with the last finite parameters."""
        present = {x: _array(x) for x in self._kept}
        try:
            for variable, value in self._kept.items():
                variable.set_value(value)
            batches = [x for x in (self._before_last, self._last) if x is not None and self._kept]
            found = (search(self.algorithm, batch) for batch in batches for search in searches)
            return next(filter(None, found), None)
        except Exception:
            # The search runs users' Ops too. Whatever stops it must not hide the error.
            return None
        finally:
            for variable, value in present.items():
                variable.set_value(value, borrow=True)

    def _in_the_data(self) -> str | None:
        for batch in self._before_last, self._last:
            for source, data in batch.items() if isinstance(batch, Mapping) else ():
                is_float = isinstance(data, np.ndarray) and data.dtype.kind == "f"
                if is_float and not np.isfinite(data).all():
                    return f"{source}: the batch holds a NaN or an infinity."
        return None


def _floats(variables: list[SharedVariable]) -> list[SharedVariable]:
    return [x for x in dedup(variables) if getattr(x, "dtype", "").startswith("float")]


def _array(variable: SharedVariable) -> np.ndarray:
    return np.asarray(storage_of(variable)[0])


def check_initialized(algorithm: Algorithm, model: object) -> None:
    """Raise `ValueError` if a parameter of either is as its brick allocated it."""
    used = variables_of(x for _, x in updates_of(algorithm) if isinstance(x, Variable))
    parameters = [x for x in used if is_shared_variable(x) and has_roles(x, [PARAMETER])]
    refuse_unset([*parameters, *parameters_of(algorithm), *parameters_of(model)], "training")


def refuse_unset(parameters: list[SharedVariable], use: str) -> None:
    if unset := [path_of(p) for p in dedup(parameters) if is_unset(p)]:
        raise ValueError(
            "These parameters were never initialized, and are all NaN:\n"
            + "".join(f"  {path}\n" for path in sorted(unset))
            + f"Call initialize() on their bricks, or load their values, before {use}."
        )
