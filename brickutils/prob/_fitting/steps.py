"""One step of `optimize`: the update, and what is recorded and checked about it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Variable

from brickutils._util.stack import warn
from brickutils._util.state import State
from brickutils.algorithms import CompositeRule, GradientDescent, StepClipping, StepRule
from brickutils.algorithms._descent import guarded
from brickutils.algorithms._rules import Updates
from brickutils.debug import NonFiniteError
from brickutils.engine import grad
from brickutils.engine._dtypes import as_dtype
from brickutils.engine._feeding import BatchFunction
from brickutils.graph._paths import path_of
from brickutils.prob._estimators.base import Estimate, cost_of
from brickutils.training._loop.extension import TrainingExtension

# A run that has skipped so many steps in a row has not just met a bad batch or a rare draw.
_MOST_SKIPPED = 10


class VariationalDescent(GradientDescent):
    """Descends an estimate's loss, and keeps the figures of the last step, applied or not.

    Attributes:
        idle: The parameters that the loss does not depend on. Unless the estimator means them to
            stay as they are, they have a gradient of zero, and so they decay.
        figures: Arrays under ``objective`` and ``parts``, and if asked for ``sizes`` (the sum of
            each absolute gradient, before decay) and ``norm``.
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
            self._outputs |= {
                "sizes": pt.stack(sizes),
                "parts": pt.stack([*estimate.parts.values()]),
            }
            self.skip_unless(sum(sizes, abs(estimate.objective)) < np.inf)
        if keeps_norm:
            self._outputs["norm"] = self.total_gradient_norm
        self.figures: dict[str, np.ndarray] = {}

    def _function_of(self, updates: Updates) -> Any:
        return BatchFunction(self._outputs.values(), guarded(updates, self._guards))

    def _run(self, step: Any, values: list[Any], batch: Mapping[str, Any]) -> None:
        self.figures = dict(zip(self._outputs, step.run(values), strict=True))


class RecordStep(TrainingExtension):
    """Logs ``objective`` and ``gradient_norm``, and warns once of each faulty gradient or site.

    It raises when step after step is skipped.
    """

    def __init__(self, sites: list[str]) -> None:
        super().__init__()
        self._sites = sites
        self._told: list[str] = []
        self._skipped = 0

    def after_batch(self, batch: Any) -> None:
        loop = self.main_loop
        figures, row = loop.algorithm.figures, loop.log.current_row
        row["objective"] = objective = float(figures["objective"])
        if "norm" in figures:
            row["gradient_norm"] = float(figures["norm"])
            print(
                f"Step {loop.status['iterations_done']}: gradient norm {row['gradient_norm']:.6g}"
            )
        if "sizes" in figures:
            self._check(objective, figures["sizes"].tolist(), figures["parts"])

    def _check(self, objective: float, sizes: list[float], parts: np.ndarray) -> None:
        faults = {}
        if not abs(objective) < np.inf:
            faults = {
                f"site {name}": f"the site {name!r} adds {part} to the objective. Check that its "
                "arguments are in range, and that its observation or guide is inside its support."
                for name, part in zip(self._sites, parts.tolist(), strict=True)
                if not abs(part) < np.inf
            }
        zeros = []
        for parameter, size in zip(self.main_loop.algorithm.parameters, sizes, strict=True):
            if size == 0:
                zeros.append(path_of(parameter))
            elif not size < np.inf:
                path = path_of(parameter)
                faults[f"not finite {path}"] = (
                    f"the gradient of {path} is not finite. Add NanGuard() to the extensions to "
                    "find the cause."
                )
        for key, fault in faults.items():
            self._tell(key, f"{fault} No such step is applied.")
        for path in zeros:
            self._tell(f"zero {path}", f"the gradient of {path} is all zero.")
        self._skipped = self._skipped + 1 if faults else 0
        if self._skipped >= _MOST_SKIPPED:
            heading = f"The last {self._skipped} steps were not finite, so nothing is being fitted:"
            raise NonFiniteError("\n  ".join([heading, *faults.values()]))

    def state_dict(self) -> State:
        return {"told": list(self._told), "skipped": self._skipped}

    def load_state_dict(self, state: State) -> None:
        self._told, self._skipped = list(state["told"]), state.get("skipped", 0)

    def _tell(self, key: str, message: str) -> None:
        if key not in self._told:
            self._told.append(key)
            warn(f"In step {self.main_loop.status['iterations_done']}, {message}")


class OnStep(TrainingExtension):
    """Calls ``function(index, objective)`` after each step, and ends the run on a true result."""

    def __init__(self, function: Callable[[int, float], Any]) -> None:
        super().__init__()
        self.function = function

    def after_batch(self, batch: Any) -> None:
        log = self.main_loop.log
        if self.function(log.status["iterations_done"] - 1, log.current_row["objective"]):
            log.current_row["training_finish_requested"] = True
