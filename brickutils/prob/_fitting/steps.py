"""One step of `optimize`: the update, and what is recorded and checked about it."""

from collections.abc import Callable, Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Variable

from brickutils._util.stack import warn
from brickutils._util.state import State
from brickutils._util.types import Batch
from brickutils.algorithms import CompositeRule, GradientDescent, StepClipping, StepRule
from brickutils.algorithms._updates import guarded
from brickutils.debug import NonFiniteError
from brickutils.engine import grad
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._feeding import BatchFunction
from brickutils.engine._types import UpdatePairs
from brickutils.extensions import TrainingExtension
from brickutils.graph._paths import path_of
from brickutils.prob._estimators.base import Estimate, cost_of

# A run that has skipped so many steps in a row has not just met a bad batch or a rare draw.
_MOST_SKIPPED = 10


class VariationalDescent(GradientDescent):
    """Descends an estimate's loss, and keeps the figures of the last step, applied or not.

    Attributes:
        idle: The parameters that the loss does not depend on. Unless the estimator means them to
            stay as they are, they have a gradient of zero, and so they decay.
        figures: The ``objective``, and if asked for, the ``norm``. With ``check_gradients``, also
            whether the step was ``applied``, the ``parts`` of the objective, and the ``sizes``: the
            sum of each absolute gradient, before decay.
    """

    def __init__(
        self,
        estimate: Estimate,
        parameters: list[Variable],
        rule: StepRule,
        weight_decay: float,
        clip: float | None,
        check_gradients: bool,
        keeps_norm: bool,
    ) -> None:
        cost = cost_of(estimate, estimate.loss)
        found = grad(
            cost, parameters, disconnected_inputs="ignore", return_disconnected="disconnected"
        )
        pairs = zip(parameters, found, strict=True)
        raw = {p: g for p, g in pairs if not isinstance(g.type, DisconnectedType)}
        if not raw:
            raise ValueError(
                "The objective depends on no parameter, so there is nothing to optimize. Use "
                "prob.param or a brick in the model or in a guide."
            )
        self.idle = [parameter for parameter in parameters if parameter not in raw]
        if not estimate.frozen:
            raw = {p: raw[p] if p in raw else pt.zeros_like(p) for p in parameters}
        decayed = {p: g + as_dtype(weight_decay, p.dtype) * p for p, g in raw.items()}
        super().__init__(
            cost,
            gradients=decayed if weight_decay else raw,
            step_rule=CompositeRule([StepClipping(clip), rule]) if clip else rule,
            on_unused_sources="ignore",
        )
        self._outputs = {"objective": estimate.objective}
        if check_gradients:
            sizes = [pt.sum(abs(g), acc_dtype=g.dtype) for g in raw.values()]
            # The guard that NanGuard uses, on sums that also show which gradient is all zero.
            self.skip_unless(applied := sum(sizes, abs(estimate.objective)) < np.inf)
            parts = pt.stack([*estimate.parts.values()])
            self._outputs |= {"applied": applied, "sizes": pt.stack(sizes), "parts": parts}
        if keeps_norm:
            self._outputs["norm"] = self.total_gradient_norm
        self.figures: dict[str, np.ndarray] = {}

    def _function_of(self, updates: UpdatePairs) -> BatchFunction:
        return BatchFunction(self._outputs.values(), guarded(updates, self._guards))

    def _run(self, step: BatchFunction, values: list[np.ndarray], batch: Batch) -> None:
        self.figures = dict(zip(self._outputs, step.run(values), strict=True))


class RecordStep(TrainingExtension):
    """Logs ``objective`` and ``gradient_norm``, and warns once of each faulty gradient or site.

    It raises when step after step is skipped.
    """

    state_attributes = ("told", "skipped")

    def __init__(self, algorithm: VariationalDescent, sites: list[str]) -> None:
        super().__init__()
        self._algorithm, self._sites = algorithm, sites
        self.told: list[str] = []
        self.skipped = 0

    def after_batch(self, batch: Batch) -> None:
        loop = self.main_loop
        figures, row = self._algorithm.figures, loop.log.current_row
        row["objective"] = float(figures["objective"])
        if "norm" in figures:
            row["gradient_norm"] = norm = float(figures["norm"])
            print(f"Step {loop.status['iterations_done']}: gradient norm {norm:.6g}")
        if "applied" in figures:
            self._explain(figures)

    def _explain(self, figures: Mapping[str, np.ndarray]) -> None:
        faults = {} if figures["applied"] else self._faults(figures)
        for key, fault in faults.items():
            self._tell(key, f"{fault} No such step is applied.")
        sizes = figures["sizes"].tolist()
        for parameter, size in zip(self._algorithm.parameters, sizes, strict=True):
            if size == 0:
                path = path_of(parameter)
                self._tell(f"zero {path}", f"the gradient of {path} is all zero.")
        self.skipped = self.skipped + 1 if faults else 0
        if self.skipped >= _MOST_SKIPPED:
            heading = f"The last {self.skipped} steps were not finite, so nothing is being fitted:"
            raise NonFiniteError("\n  ".join([heading, *faults.values()]))

    def _faults(self, figures: Mapping[str, np.ndarray]) -> dict[str, str]:
        """Say why the step was skipped."""
        faults = {
            f"site {name}": f"the site {name!r} adds {part} to the objective. Check that its "
            "arguments are in range, and that its observation or guide is inside its support."
            for name, part in zip(self._sites, figures["parts"].tolist(), strict=True)
            if not np.isfinite(part) and not np.isfinite(figures["objective"])
        }
        paths = map(path_of, self._algorithm.parameters)
        faults |= {
            f"not finite {path}": f"the gradient of {path} is not finite. Add NanGuard() to the "
            "extensions to find the cause."
            for path, size in zip(paths, figures["sizes"], strict=True)
            if not np.isfinite(size)
        }
        overflow = "the objective and the gradients are so large that their sum overflows."
        return faults or {"sum": overflow}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({"skipped": 0, **state})

    def _tell(self, key: str, message: str) -> None:
        if key not in self.told:
            self.told.append(key)
            warn(f"In step {self.main_loop.status['iterations_done']}, {message}")


class OnStep(TrainingExtension):
    """Calls ``function(index, objective)`` after each step, and ends the run on a true result."""

    def __init__(self, function: Callable[[int, float], object]) -> None:
        super().__init__()
        self.function = function

    def after_batch(self, batch: Batch) -> None:
        log = self.main_loop.log
        if self.function(log.status["iterations_done"] - 1, log.current_row["objective"]):
            log.current_row["training_finish_requested"] = True
