"""Keeping one bad batch from ruining a run, and saying which layer it came from."""

import logging
import os
from typing import Any

import numpy as np
import pytensor.tensor as pt

from brickutils._util.files import PathLike, check_writable, replacing
from brickutils._util.group import current_group, is_first
from brickutils._util.state import State
from brickutils.debug._nonfinite.search import find_nonfinite
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_generator
from brickutils.training._loop.extension import TrainingExtension, with_subextensions
from brickutils.training._loop.finiteness import NonFiniteError, searches
from brickutils.training._values import set_value, value_of
from brickutils.training.checkpoints._writing import npz_bytes

logger = logging.getLogger(__name__)


class NanGuard(TrainingExtension):
    """Applies no update on a batch whose cost or gradient is not finite, and finds the cause.

    Parameters, step-rule buffers and monitored means stay as they were. The batch is replayed with
    the same dropout masks through `find_nonfinite`, and the finding is the record ``nonfinite``.

    Args:
        action: ``"raise"`` a `NonFiniteError`, or ``"skip"`` the batch with a logged warning.
        path: Where to save the batch, as an npz. By default ``nonfinite_batch.npz`` when raising,
            and nowhere when skipping.
    """

    def __init__(self, action: str = "raise", path: PathLike | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if action not in ("raise", "skip"):
            raise ValueError(f"action must be 'raise' or 'skip'; got {action!r}.")
        self.action = action
        self.path = "nonfinite_batch.npz" if path is None and action == "raise" else path
        self._finite: Any = None
        self._drawn_from: list[Any] = []

    def before_training(self) -> None:
        algorithm = self.main_loop.algorithm
        if not hasattr(algorithm, "gradients"):
            raise ValueError(f"{self.name} needs GradientDescent; got {type(algorithm).__name__}.")
        if self.path is not None and is_first():
            check_writable(self.path)
        if self._finite is None:
            checked = [x for x in (algorithm.cost, *algorithm.gradients.values()) if x is not None]
            # A sum is finite only if each term is, and takes a single quick pass.
            total = pt.add(*(pt.sum(x, acc_dtype=x.dtype) for x in checked))
            self._finite = algorithm.skip_unless(abs(total) < np.inf)
            self._generators = [x for x in variables_of(checked) if not x.owner and is_generator(x)]
        # If the batch is to be tried again, no other extension may act as if it had been applied.
        loop = self.main_loop
        if self.action == "raise" and _saves_on_error(loop) and self._check not in loop.step_checks:
            loop.step_checks.append(self._check)

    def on_resumption(self) -> None:
        self.before_training()

    def before_batch(self, batch: Any) -> None:
        self._drawn_from = [value_of(generator) for generator in self._generators]

    def after_batch(self, batch: Any) -> None:
        self._check(batch)

    def reads_the_batch(self) -> bool:
        return not self._finite.get_value(borrow=True)

    def _check(self, batch: Any) -> None:
        if self._finite.get_value(borrow=True):
            return
        arrays = {x.name: np.asarray(batch[x.name]) for x in self.main_loop.algorithm.inputs}
        replays = current_group().gather((self._replay(batch), arrays), f"running {self.name}")
        rank = next((i for i, (found, _) in enumerate(replays) if found), 0)
        finding, arrays = replays[rank]
        iteration = self.main_loop.status["iterations_done"]
        lines = [f"Iteration {iteration} was not applied, as its cost or gradient is not finite."]
        lines.append(str(finding or "Each entry is finite on a replay, so their sum overflows."))
        if finding:
            self.main_loop.log.current_row["nonfinite"] = finding.as_record()
        if self.path is not None:
            if is_first():
                with replacing(self.path) as staging:
                    staging.write_bytes(npz_bytes(arrays))
            saved = f"The share of rank {rank}" if len(replays) > 1 else "The batch"
            lines.append(f"{saved} is in {os.fspath(self.path)}.")
        if self.action == "raise":
            # So that a resumed run draws the same masks when it tries the batch again.
            self._set_generators(self._drawn_from)
            error = NonFiniteError("\n".join(lines))
            error.finding = finding
            raise error
        if is_first():
            logger.warning("%s", "\n".join(lines))

    def state_dict(self) -> State:
        # A checkpoint may be taken between a bad step and this extension's turn.
        finite = self._finite is None or bool(self._finite.get_value())
        return {"finite": finite, "drawn_from": self._drawn_from}

    def load_state_dict(self, state: State) -> None:
        self.before_training()
        self._finite.set_value(state["finite"])
        self._drawn_from = state["drawn_from"]

    def _replay(self, batch: Any) -> Any:
        advanced = [value_of(generator) for generator in self._generators]
        try:
            self._set_generators(self._drawn_from)
            return _search(self.main_loop.algorithm, batch)
        finally:
            self._set_generators(advanced)

    def _set_generators(self, states: list[Any]) -> None:
        for generator, state in zip(self._generators, states, strict=True):
            set_value(generator, state)


def _saves_on_error(loop: Any) -> bool:
    savers = [x for x in with_subextensions(loop.extensions) if getattr(x, "saves_the_loop", False)]
    return any(saver.has_trigger("on_error") for saver in savers)


def _search(algorithm: Any, batch: Any) -> Any:
    """Return where the cost or a gradient of ``algorithm`` stops being finite on ``batch``."""
    cost = algorithm.cost
    finding = None if cost is None else find_nonfinite(cost, batch, algorithm.parameters)
    return finding or find_nonfinite(list(algorithm.gradients.values()), batch, ())


searches.append(_search)
