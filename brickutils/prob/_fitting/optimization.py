"""Variational training in one call, on an ordinary main loop."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._util.arguments import checked_count
from brickutils._util.files import PathLike
from brickutils._util.types import Batch
from brickutils.algorithms import AdaGrad, Adam, RMSProp, Scale, StepRule
from brickutils.data._streams.protocol import Stream
from brickutils.debug import NonFiniteError
from brickutils.engine._types import TensorLike
from brickutils.extensions import FinishAfter, TrainingExtension
from brickutils.prob._estimators.base import Estimator
from brickutils.prob._estimators.dream import Dream
from brickutils.prob._estimators.elbo import ELBO
from brickutils.prob._estimators.eubo import EUBO
from brickutils.prob._fitting.posterior import Fit, Posterior
from brickutils.prob._fitting.progress import LogProgress, ShowProgress
from brickutils.prob._fitting.steps import OnStep, RecordStep, VariationalDescent
from brickutils.prob._fitting.streams import Peeked, WholeData, inputs_for
from brickutils.prob._parameters import Parameters, values_of
from brickutils.prob._tracing.primitives import parameters_of
from brickutils.prob._tracing.recording import Call
from brickutils.prob._tracing.traces import Trace
from brickutils.training import MainLoop, Model

T = TypeVar("T")
Makers = Mapping[str, Callable[[], T]]

_STEP_RULES: Makers[StepRule] = {
    "adam": functools.partial(Adam, 0.001),
    "sgd": functools.partial(Scale, 0.1),
    "gd": functools.partial(Scale, 0.1),
    "adagrad": functools.partial(AdaGrad, 0.1),
    "rmsprop": functools.partial(RMSProp, 0.1, max_scaling=1e8),
}


def _eubo_by_name() -> Estimator:
    raise ValueError(f"{EUBO.__name__} needs samples: pass estimator=prob.EUBO(traces).")


_ESTIMATORS: Makers[Estimator] = {"ELBO": ELBO, "EUBO": _eubo_by_name, "Dream": Dream}


@dataclass
class Result:
    """What `optimize` returns.

    Attributes:
        parameters: The constrained value of each parameter, by name or path.
        history: The objective of each step, from before its update.
        trace: The sites as the estimator ran them, with the trained parameters.
        main_loop: The loop, with its log and profile.
    """

    parameters: Parameters
    history: list[float] = field(repr=False)
    trace: Trace = field(repr=False)
    main_loop: MainLoop = field(repr=False)
    _fit: Fit | None = field(default=None, repr=False, compare=False)

    def posterior(
        self,
        draws: int = 1000,
        sites: str | Sequence[str] | None = None,
        *,
        batch: Batch | None = None,
        seed: int | None = None,
    ) -> Posterior:
        """Draw from the fitted guides. Return the draws by site, which print as a table.

        Args:
            draws: How many values to draw of each site.
            sites: Names or path patterns; by default, all latents that can be drawn.
            batch: The data for guides that are computed from a stream's.
            seed: Seeds the draws. ``None`` means ``config.default_seed``.
        """
        if self._fit is None:
            raise ValueError(
                "A pickled result has no model to run. Make a new one, by "
                "optimize(model, steps=0, parameters=result.parameters)."
            )
        count = checked_count("draws", draws)
        return self._fit.posterior(self.parameters, count, sites, batch, seed)

    def __getstate__(self) -> dict[str, Any]:
        # A model is often a local function, which cannot be pickled.
        return {**vars(self), "_fit": None}

    @property
    def outputs(self) -> list[Variable]:
        """The cost, in a list. Tools such as `debug.summary` read this, and so take a result."""
        return self.main_loop.model.outputs


def optimize(
    model: Callable[..., object],
    *args: Any,
    steps: int = 1,
    opt_method: StepRule | str = "adam",
    estimator: Estimator | str = "ELBO",
    weight_decay: float = 0,
    clip: float | None = None,
    show_grad_norm: bool = False,
    check_gradients: bool = True,
    verbose: bool = False,
    on_step: Callable[[int, float], object] | None = None,
    on_finish: Callable[[Result], object] | None = None,
    log_progress: bool = False,
    log_progress_filename: PathLike = "optimizeProgress.csv",
    log_progress_throttle: float = 200,
    extensions: Iterable[TrainingExtension] = (),
    data_stream: Stream | None = None,
    parameters: Mapping[str, TensorLike] | None = None,
    seed: int | None = None,
) -> Result:
    """Fit the parameters of ``model(*args)`` and of its guides, those of bricks included.

    A step estimates the objective and its gradient, checks the gradient, records the objective,
    adds weight decay, clips, updates, and calls ``on_step``.

    Args:
        model: A function that calls `sample`, `param` and the like. It runs while the graph is
            built, not at each step.
        *args: The arguments to call it with, such as the data.
        steps: The number of updates. Those of a run that is resumed count.
        opt_method: A step rule, or ``"adam"`` (rate 0.001), or ``"sgd"``, ``"gd"``, ``"adagrad"``
            or ``"rmsprop"`` (rate 0.1).
        estimator: `ELBO`, `EUBO` or `Dream`, or its name.
        weight_decay: Adds so much of each unconstrained value to its gradient.
        clip: The largest L2 norm of the whole gradient. ``None`` never clips.
        show_grad_norm: Prints that norm before clipping, and logs it as ``gradient_norm``.
        check_gradients: Warns once of each gradient that is all zero or not finite, and applies no
            step that is not finite. Ten such steps in a row raise `NonFiniteError`.
        verbose: Prints the objective, at most every 200 ms.
        on_step: Gets the step's index, from 0, and its objective. A true result ends the run.
        on_finish: Gets the result, also after an early end.
        log_progress: Writes the objective to a CSV file as the run goes.
        log_progress_filename: The path of that file.
        log_progress_throttle: The least time between two of its lines, in milliseconds.
        extensions: As for a `MainLoop`. They find ``objective`` in the log.
        data_stream: Its sources feed the model's arguments of the same names. Without one, each
            step is an epoch.
        parameters: Values to start from, such as those of an earlier result.
        seed: Seeds all draws. ``None`` means ``config.default_seed``.

    >>> from brickutils import prob
    >>> def model():
    ...     prob.sample("x", prob.Normal(prob.param("mean", 0.0), 1), obs=3.0)
    >>> print(prob.optimize(model, steps=100, opt_method="sgd").parameters["mean"].round(3))
    3.0
    """
    steps = checked_count("steps", steps, least=0)
    _check_amount("weight_decay", weight_decay)
    _check_amount("log_progress_throttle", log_progress_throttle)
    if clip is not None and clip is not False and (clip is True or not _check_amount("clip", clip)):
        raise ValueError(f"clip is the largest norm, a number above 0, or None; got {clip!r}.")
    rule = _named("opt_method", opt_method, StepRule, _STEP_RULES)
    estimator = _named("estimator", estimator, Estimator, _ESTIMATORS)
    reporters = [
        *([] if on_step is None else [OnStep(on_step)]),
        *([ShowProgress(steps)] if verbose else []),
        *([LogProgress(log_progress_filename, log_progress_throttle)] if log_progress else []),
    ]
    stream = WholeData() if data_stream is None else Peeked(data_stream)
    inputs = inputs_for(model, len(args), stream.first) if isinstance(stream, Peeked) else {}
    estimate = estimator.estimate(call := Call(model, args, inputs, parameters), seed)
    found = parameters_of(estimate.run)
    algorithm = VariationalDescent(
        estimate, found, rule, weight_decay, clip, check_gradients, show_grad_norm
    )
    record = RecordStep(algorithm, list(estimate.parts))
    # By epochs where those are steps, so that what runs after each epoch sees the last too.
    limit = FinishAfter(**{"after_n_epochs" if data_stream is None else "after_n_batches": steps})
    limit.name = "steps"
    everything = Model([algorithm.cost, *algorithm.idle])
    extensions = [record, *reporters, limit, *extensions]
    loop = MainLoop(algorithm, stream, everything, extensions=extensions)
    if steps:
        loop.run()
    history = [row["objective"] for _, row in loop.log.rows(1) if "objective" in row]
    result = Result(values_of(found), history, estimate.run.trace, loop, Fit(call, estimate.run))
    if broken := [key for key, value in result.parameters.items() if not np.isfinite(value).all()]:
        raise NonFiniteError(
            f"The parameters {', '.join(broken)} are not finite. Initialize each brick, lower the "
            "learning rate or pass clip=; NanGuard() among the extensions finds the cause."
        )
    if on_finish is not None:
        on_finish(result)
    return result


def _named(option: str, value: T | str, kind: type, known: Makers[T]) -> T:
    if isinstance(value, kind) and not isinstance(value, str):
        return value
    for name, make in known.items():
        if isinstance(value, str) and value.lower() == name.lower():
            return make()
    raise ValueError(
        f"{option} takes an instance of {kind.__name__}, or one of the names {', '.join(known)}; "
        f"got {value!r}."
    )


def _check_amount(option: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < float("inf"):
        raise ValueError(f"{option} must be a number, and cannot be negative; got {value!r}.")
    return float(value)
