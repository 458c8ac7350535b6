"""All the checks of a loop, and `diagnose`, which makes them at once."""

import copy
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from pytensor.graph.basic import Variable

from brickutils._util.norms import norm_of
from brickutils._util.types import Batch
from brickutils.debug._diagnosis import (
    graph_checks,
    labels,
    left_out,
    linearity,
    softmaxes,
    sources,
)
from brickutils.debug._diagnosis.causes import Course, checked_ignored, is_ignored, root_causes
from brickutils.debug._diagnosis.history import Circumstances, Curves, curve_checks
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._diagnosis.sample import Sample
from brickutils.debug._diagnosis.trials import TrialError, Trials
from brickutils.debug._findings import Finding, Findings, recorded_findings
from brickutils.debug._nonfinite.search import find_nonfinite
from brickutils.debug._sampling import UnreadableError, next_epoch_of
from brickutils.graph._paths import path_of
from brickutils.training._log.base import curves_of
from brickutils.training._loop.extension import BaseLoop
from brickutils.training._tracking.stages import is_overtaken

T = TypeVar("T")

# `diagnose` reads so many examples of each stream, or for so many seconds.
_READ, _SECONDS = 100_000, 5.0
_KEPT_BYTES = 2**22


class Examination:
    """The checks of one loop.

    Attributes:
        unchecked: What could not be looked at, and why.
    """

    def __init__(self, loop: BaseLoop) -> None:
        self.patient = Patient(loop)
        self.body = self.patient.anatomy
        self.trials = self.body and Trials(self.patient, self.body)
        self._blank: float | None = None
        self.unchecked: dict[str, None] = {}
        if self.body is None:
            self.skip("the model", "The algorithm has no cost, and the loop no model")

    def skip(self, what: str, reason: object) -> None:
        self.unchecked[f"{what}. {str(reason).splitlines()[0].rstrip('.')}"] = None

    def _tried(self, attempt: Callable[[Trials], T], batches: Sequence[Batch]) -> T | None:
        try:
            return attempt(self.trials) if self.trials and batches else None
        except TrialError as error:
            self.skip("the values in the model", error)
            return None

    def of_the_graph(self, sample: Sample | None) -> Iterator[Finding]:
        patient, body = self.patient, self.body
        yield from graph_checks.training_mode(patient)
        if body and self.trials:
            yield from softmaxes.double_softmax(body)
            yield from linearity.no_nonlinearity(patient, body, sample.one_hot if sample else ())
            yield from graph_checks.mixed_precision(body)
            yield from left_out.unused_brick(patient, body)
            yield from left_out.untrained_parameter(patient, body, self.trials.gradients)

    def of_the_data(self, own: Sample, held_out: Iterable[tuple[str, Sample]]) -> Iterator[Finding]:
        yield from sources.constant_input(own)
        yield from labels.label_order(own)
        for name, sample in held_out:
            yield from sources.leak(own, sample, name)
            yield from sources.other_scale(own, sample, name)

    def nonfinite_parameters(self) -> list[Variable]:
        learned = self.body.learned if self.body else []
        return [x for x in learned if math.isnan(norm_of(x.get_value(borrow=True)))]

    def of_the_values(self, batches: Sequence[Batch], with_dependence: bool) -> list[Finding]:
        if broken := self.nonfinite_parameters():
            self.skip("the values in the model", f"{path_of(broken[0])} holds NaN")
            return []
        return self._tried(lambda x: x.findings(batches, with_dependence), batches) or []

    def of_the_log(self, curves: Curves, batches: Sequence[Batch], is_over: bool) -> list[Finding]:
        patient = self.patient

        def blank_cost() -> float | None:
            if not self._blank:
                self._blank = self._tried(lambda x: x.blank_cost(batches[0]), batches)
            return self._blank

        known = Circumstances(
            patient.cost_records,
            [record for x in patient.validations for record in x.records],
            is_over,
            patient.stops_early,
            patient.has_moving_cost,
            blank_cost,
            lambda: patient.has_grown,
            lambda: self._tried(lambda x: x.with_shuffled_targets(batches), batches),
        )
        return list(curve_checks(curves, known))

    def of_what_is_not_finite(
        self, sample: Sample | None, batches: Sequence[Batch]
    ) -> list[Finding]:
        if self.body and self.trials and not self.trials.is_finite:
            return list(filter(None, [find_nonfinite(self.body.cost, batches[0], ())]))
        if not (batches and self.patient.is_trained and (broken := self.nonfinite_parameters())):
            return []
        if sample and sample.with_nan:
            path, problem = (
                str(sample.with_nan[0].name),
                "It holds NaN, which has reached the parameters.",
            )
            advice = "Fill in the missing values, or leave out those examples."
        else:
            path, problem = path_of(broken[0]), "Training has made it NaN."
            advice = "Run again with the extension NanGuard(), which names the operation at fault."
        numbers = {"parameters": len(broken)}
        return [
            Finding(kind="nonfinite", path=path, problem=problem, numbers=numbers, advice=advice)
        ]

    def course(self, recorded: Iterable[tuple[int, Finding]]) -> Course:
        patient, at_the_start = self.patient, [x for time, x in recorded if not time]
        return Course(at_the_start, patient.is_trained, patient.rate_has_fallen)

    def read(self, stream: object, what: str) -> tuple[Sample | None, list[Batch]]:
        """Return notes on an epoch of a copy of ``stream``, and some of its batches."""
        if self.body is None:
            return None, []
        sample, deadline = Sample(self.body, stream, _READ), time.monotonic() + _SECONDS
        kept: list[Batch] = []
        try:
            with next_epoch_of(stream) as batches:
                for number, batch in enumerate(batches):
                    keep_some(kept, batch, number)
                    sample(batch)
                    sample.is_full |= time.monotonic() > deadline
                    if sample.is_full:
                        break
                else:
                    sample.is_whole = True
            if not kept:
                raise UnreadableError("It has no batch left to give")
        except UnreadableError as error:
            self.skip(what, error)
            return None, []
        return sample, kept


def keep_some(kept: list[Batch], batch: Batch, number: int) -> None:
    """Keep batches ever further apart, since data may be sorted. ``number`` counts from 0."""
    if number & (number - 1) or len(kept) >= 12:
        return
    if sum(getattr(x, "nbytes", 0) for each in kept for x in each.values()) < _KEPT_BYTES:
        # A stream may fill the same arrays again.
        kept.append(copy.deepcopy(dict(batch)))


def diagnose(loop: BaseLoop, ignore: str | Iterable[str] = ()) -> Findings:
    """Return what is wrong with a main loop, worst first, before or after its run.

    It looks at the graph, at a few batches and at the log. It changes no parameter, generator or
    position in the data. The result is a list of `Finding` that prints as their messages, and as
    a line for whatever could not be checked.

    Args:
        loop: A `MainLoop`, such as the one that `fit` returns.
        ignore: Kinds of finding, or patterns of paths, to leave out.
    """
    if not isinstance(loop, BaseLoop):
        raise TypeError(
            f"diagnose takes a MainLoop, such as fit returns; got a {type(loop).__name__}."
        )
    ignored, exam = checked_ignored(ignore), Examination(loop)
    training, batches = exam.read(loop.data_stream, "the training data")
    batches = batches or ([loop.position.batch] if loop.position.batch else [])
    if is_overtaken(loop):
        exam.skip("the values in the model", "Another loop has since trained its parameters")
        batches = []
    found = [*exam.of_the_values(batches, with_dependence=True), *exam.of_the_graph(training)]
    if training:
        monitors = [(x.name, x.stream) for x in exam.patient.validations]
        read = [
            (name, exam.read(x, f"the data of {name or 'a monitor'}")[0]) for name, x in monitors
        ]
        found += exam.of_the_data(training, [(name, x) for name, x in read if x])
    rows = list(loop.log.rows_between(0, loop.status["iterations_done"] + 1))
    found += exam.of_the_log(curves_of(rows), batches, is_over=True)
    found += exam.of_what_is_not_finite(training, batches)
    wanted = [x for x in found if not is_ignored(x, ignored)]
    findings = root_causes(wanted, exam.course(recorded_findings(rows)))
    findings.unchecked = list(exam.unchecked)
    return findings
