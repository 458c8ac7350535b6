"""The step rules whose defaults or arguments depend on a project's date."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.basic import Variable

from brickutils import algorithms
from brickutils.algorithms._rules import StepAndUpdates, hyperparameter
from brickutils.compat._patching import StandsForNative, same_signature
from brickutils.compat._vintages import changes
from brickutils.compat._vintages.changes import Change, Verdict
from brickutils.compat._vintages.defaults import left_out
from brickutils.engine._types import Scalar

__all__ = ["AdaDelta", "Adam", "RemoveNotFinite"]

_BETAS = "beta1", "beta2"


class _Dated(algorithms.StepRule, metaclass=StandsForNative):
    """Scripts make more rules than they use, so a rule meets its meanings with its first step."""

    _verdicts: Sequence[Verdict] = ()

    def _default(self, change: Change, lacking: set[str], **old: float) -> dict[str, float]:
        """Return those of the ``old`` defaults that are ``lacking``, if they hold."""
        if not lacking & old.keys():
            return {}
        self._verdicts = [*self._verdicts, verdict := change.verdict()]
        return {name: x for name, x in old.items() if name in lacking and verdict.is_old}

    def _meet(self) -> None:
        for verdict in self._verdicts:
            verdict.meet()


class AdaDelta(algorithms.AdaDelta, _Dated):
    @same_signature(algorithms.AdaDelta.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        lacking = left_out(algorithms.AdaDelta.__init__, args, kwargs)
        kwargs |= self._default(changes.ADADELTA, lacking, decay_rate=0.0, epsilon=1e-7)
        super().__init__(*args, **kwargs)

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        self._meet()
        return super().compute_step(parameter, previous_step)


class RemoveNotFinite(algorithms.RemoveNotFinite, _Dated):
    @same_signature(algorithms.RemoveNotFinite.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        lacking = left_out(algorithms.RemoveNotFinite.__init__, args, kwargs)
        kwargs |= self._default(changes.NOT_FINITE_SCALER, lacking, scaler=0.1)
        super().__init__(*args, **kwargs)

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        self._meet()
        return super().compute_step(parameter, previous_step)


class Adam(algorithms.Adam, _Dated):
    """Before 2017, ``beta1`` and ``beta2`` are the weights of the new gradient."""

    _weighs_the_new = _has_own_betas = False

    @same_signature(algorithms.Adam.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        lacking = left_out(algorithms.Adam.__init__, args, kwargs)
        kwargs |= self._default(changes.ADAM_RATE, lacking, learning_rate=0.0002)
        kwargs |= self._default(changes.ADAM_FAST_DECAY, lacking, decay_factor=1e-8)
        # A change by one part in 10^8 a step is worth no question, and in float32 it is none.
        is_visible = np.asarray(1 - 1e-8, pytensor.config.floatX) < 1
        if is_visible and changes.ADAM_SLOW_DECAY.verdict().is_old:
            lacking -= kwargs.keys()
            kwargs |= self._default(changes.ADAM_SLOW_DECAY, lacking, decay_factor=1 - 1e-8)

        given = dict(zip(_BETAS, args[1:], strict=False))
        given |= {name: kwargs[name] for name in _BETAS if name in kwargs}
        verdict = changes.ADAM_BETAS.verdict()
        if any(isinstance(x, Variable) or x != 0.5 for x in given.values()):
            self._verdicts, self._has_own_betas = [*self._verdicts, verdict], True
        # Today that is an error, which would hide the question.
        if verdict.question and any(not isinstance(x, Variable) and x == 1 for x in given.values()):
            verdict.meet()
        if verdict.is_old:
            # The native class would check them by today's meaning.
            args = tuple(0 if i in (1, 2) else x for i, x in enumerate(args))
            kwargs = {name: 0 if name in _BETAS else x for name, x in kwargs.items()}
        super().__init__(*args, **kwargs)
        if verdict.is_old:
            self._weighs_the_new = True
            self.beta1 = _weight(given.get("beta1", 0.1), "beta1")
            self.beta2 = _weight(given.get("beta2", 0.001), "beta2")

    def _kept_shares(self) -> tuple[Variable, Variable]:
        if self._weighs_the_new:
            return 1 - self.beta1, 1 - self.beta2
        return super()._kept_shares()

    def compute_step(self, parameter: Variable, previous_step: Variable) -> StepAndUpdates:
        self._meet()
        return super().compute_step(parameter, previous_step)


def senses_of_betas(rule: object) -> set[bool]:
    """For each `Adam` in ``rule`` that is given betas, say whether they weigh the new gradient."""
    if getattr(rule, "_has_own_betas", False) and isinstance(rule, Adam):
        return {rule._weighs_the_new}
    inner = rule.inner_rules() if isinstance(rule, algorithms.StepRule) else []
    return {sense for part in inner for sense in senses_of_betas(part)}


def _weight(value: Scalar, name: str) -> Variable:
    if not isinstance(value, Variable) and not 0 < value <= 1:
        raise ValueError(
            f"Before {changes.ADAM_BETAS.day}, {name} is the weight of the new gradient, and must "
            f"lie in (0, 1]; got {value}. If the script is newer, give its date with --as-of."
        )
    return hyperparameter(value, name)
