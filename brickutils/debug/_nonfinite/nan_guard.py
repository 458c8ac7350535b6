"""Keeping one bad batch from ruining a run, and saying which layer it came from."""

import os
from typing import Any

import numpy as np
import pytensor.tensor as pt

from brickutils._util.console import tell
from brickutils._util.files import PathLike, check_writable, replacing
from brickutils._util.state import State
from brickutils._util.types import Batch
from brickutils.debug._findings import Finding
from brickutils.debug._nonfinite.search import find_nonfinite
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_generator
from brickutils.training._loop.algorithm import Descending, descending
from brickutils.training._loop.extension import BaseLoop, TrainingExtension, with_subextensions
from brickutils.training._loop.finiteness import NonFiniteError, searches
from brickutils.training._loop.triggers import SimpleExtension
from brickutils.training._values import set_value, value_of
from brickutils.training.checkpoints._archive import npz_bytes


class NanGuard(TrainingExtension):
    """Applies no update on a batch whose cost or gradient is not finite, and finds the cause.

    Parameters, step-rule buffers and monitored means stay as they were. The batch is replayed with
    the same dropout masks through `find_nonfinite`, and the finding is the record ``nonfinite``.

    Args:
        action: ``"raise"`` a `NonFiniteError`, or ``"skip"`` the batch with a logged warning.
        path: Where to save the batch, as an npz. By default ``nonfinite_batch.npz`` when raising,
            and nowhere when skipping.
        **kwargs: The ``name`` of every `TrainingExtension`. It takes no triggers.
    """

    def __init__(self, action: str = "raise", path: PathLike | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if action not in ("raise", "skip"):
            raise ValueError(f"action must be 'raise' or 'skip'; got {action!r}.")
        self.action = action
        self.path = "nonfinite_batch.npz" if path is None and action == "raise" else path
        self._finite: Any = None
        self._drawn_from: list[State] = []

    @property
    def _algorithm(self) -> Descending:
        return descending(self.main_loop.algorithm, "gradients", self.name)

    def before_training(self) -> None:
        loop, algorithm = self.main_loop, self._algorithm
        if self.path is not None:
            loop.peers.once(check_writable, self.path)
        if self._finite is None:
            checked = [x for x in (algorithm.cost, *algorithm.gradients.values()) if x is not None]
            # A sum is finite only if each term is, and takes a single quick pass.
            total = pt.add(*(pt.sum(x, acc_dtype=x.dtype) for x in checked))
            self._finite = algorithm.skip_unless(abs(total) < np.inf)
            self._generators = [x for x in variables_of(checked) if not x.owner and is_generator(x)]
        # If the batch is to be tried again, no other extension may act as if it had been applied.
        if self.action == "raise" and _saves_on_error(loop) and self._check not in loop.step_checks:
            loop.step_checks.append(self._check)

    def on_resumption(self) -> None:
        self.before_training()

    def before_batch(self, batch: Batch) -> None:
        self._drawn_from = [value_of(generator) for generator in self._generators]

    def after_batch(self, batch: Batch) -> None:
        self._check(batch)

    def reads_the_batch(self) -> bool:
        return not self._finite.get_value(borrow=True)

    def _check(self, batch: Batch) -> None:
        if self._finite.get_value(borrow=True):
            return
        arrays = {x.name: np.asarray(batch[x.name]) for x in self._algorithm.inputs}
        peers = self.main_loop.peers
        finding, arrays, saved = peers.blame(self._replay(batch), arrays, f"running {self.name}")
        iteration = self.main_loop.status["iterations_done"]
        lines = [f"Iteration {iteration} was not applied, as its cost or gradient is not finite."]
        lines.append(str(finding or "Each entry is finite on a replay, so their sum overflows."))
        if finding:
            self.main_loop.log.current_row["nonfinite"] = finding.as_record()
        if self.path is not None:
            peers.once(_save, self.path, arrays)
            lines.append(f"{saved} is in {os.fspath(self.path)}.")
        if self.action == "raise":
            # So that a resumed run draws the same masks when it tries the batch again.
            self._set_generators(self._drawn_from)
            error = NonFiniteError("\n".join(lines))
            error.finding = finding
            raise error
        tell("\n".join(lines))

    def state_dict(self) -> State:
        # A checkpoint may be taken between a bad step and this extension's turn.
        finite = self._finite is None or bool(self._finite.get_value())
        return {"finite": finite, "drawn_from": self._drawn_from}

    def load_state_dict(self, state: State) -> None:
        self.before_training()
        self._finite.set_value(state["finite"])
        self._drawn_from = state["drawn_from"]

    def _replay(self, batch: Batch) -> Finding | None:
        advanced = [value_of(generator) for generator in self._generators]
        try:
            self._set_generators(self._drawn_from)
            return _search(self._algorithm, batch)
        finally:
            self._set_generators(advanced)

    def _set_generators(self, states: list[State]) -> None:
        for generator, state in zip(self._generators, states, strict=True):
            set_value(generator, state)


def _save(path: PathLike, arrays: State) -> None:
    with replacing(path) as staging:
        staging.write_bytes(npz_bytes(arrays))


def _saves_on_error(loop: BaseLoop) -> bool:
    simple = [x for x in with_subextensions(loop.extensions) if isinstance(x, SimpleExtension)]
    return any(x.saves_the_loop and x.has_trigger("on_error") for x in simple)


def _search(algorithm: Descending, batch: Batch) -> Finding | None:
    """Return where the cost or a gradient of ``algorithm`` stops being finite on ``batch``."""
    cost = algorithm.cost
    finding = None if cost is None else find_nonfinite(cost, batch, algorithm.parameters)
    return finding or find_nonfinite(list(algorithm.gradients.values()), batch, ())


searches.append(_search)
