"""How fast each layer learns."""

from collections.abc import Sequence
from typing import Any

from brickutils._util.patterns import numbered
from brickutils.engine._ops.expressions import l2_norm
from brickutils.graph._finding import find_among
from brickutils.graph._paths import path_of
from brickutils.training._loop.algorithm import Algorithm, descending
from brickutils.training._monitoring.monitors import StepMonitor
from brickutils.training.aggregation import mean


class LayerMonitoring(StepMonitor):
    """Records three figures for each trained parameter whose path matches ``pattern``.

    ``{path}/norm`` is its L2 norm, ``{path}/gradient_norm`` the mean norm of its gradient, and
    ``{path}/update_ratio`` the mean norm of its steps over its own mean norm. A ratio near 0.001 is
    usual.

    Args:
        pattern: A pattern of paths such as ``"/**/W"``, or a list of them. The default matches all.
        **kwargs: ``prefix`` and ``suffix`` for the records' names, and the triggers of
            `SimpleExtension`, which replace the default: after each epoch.
    """

    _fallback_trigger = "after_epoch"

    def __init__(self, pattern: str | Sequence[str] = "**", **kwargs: Any) -> None:
        super().__init__([], **kwargs)
        self.pattern = pattern

    def _attach(self, algorithm: Algorithm) -> None:
        algorithm = descending(algorithm, "steps", self.name)
        matches = find_among(algorithm.parameters, self.pattern)
        channels = []
        for parameter, path in zip(matches, numbered([path_of(p) for p in matches]), strict=True):
            norm, step = l2_norm([parameter]), l2_norm([algorithm.steps[parameter]])
            channels += [
                norm.copy(f"{path}/norm"),
                mean(l2_norm([algorithm.gradients[parameter]]).copy(f"{path}/gradient_norm")),
                mean(step.copy(f"{path}/update_ratio"), norm),
            ]
        self._watch(channels)
        super()._attach(algorithm)
