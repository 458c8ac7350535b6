"""Diagnosing a run as it goes."""

import sys
from collections.abc import Iterable
from time import perf_counter
from typing import Any

from brickutils._util.console import tell
from brickutils._util.types import Batch
from brickutils.debug._diagnosis.causes import checked_ignored, is_ignored, root_causes
from brickutils.debug._diagnosis.examination import Examination, keep_some
from brickutils.debug._diagnosis.sample import Sample
from brickutils.debug._findings import RECORD, Finding, recorded_findings
from brickutils.training._log.base import curves_of
from brickutils.training._loop.extension import BaseLoop
from brickutils.training._loop.main_loop import diagnosing
from brickutils.training._loop.triggers import SimpleExtension

# After the first look, it waits while it has taken more than this share of the run's time.
_SHARE = 0.01
# A last look that is quicker than this, in seconds, is always taken.
_QUICK = 0.05
_FINGERPRINTS = 5000
_TRIGGERS = {"before_training": True, "on_resumption": True, "after_epoch": True}
_TRIGGERS |= {"after_training": True, "on_error": True}


class Diagnosis(SimpleExtension):
    """Looks for what `diagnose` finds: before the first step, as the run goes, and at its end.

    It prints each finding once, and adds it to the record ``findings`` of the log. It reads no
    data of its own and changes nothing, so the run gives the same numbers as without it. Put it
    after the monitors, whose records it reads.

    Args:
        ignore: Kinds of finding, or patterns of paths, to say nothing of.
        name: By default, the class name.
    """

    first_rank_only = True
    _watch: "_Watch | None" = None

    def __init__(self, ignore: str | Iterable[str] = (), name: str | None = None) -> None:
        super().__init__(name=name)
        self.ignore = checked_ignored(ignore)
        self._listen(to_each_batch=False)

    def _listen(self, to_each_batch: bool) -> None:
        self.set_conditions(**_TRIGGERS, every_n_batches=256, before_batch=to_each_batch)

    def watched_objects(self) -> dict[str, Any]:
        # All that it has to remember is in the log.
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_watch": None}

    def do(self, which_callback: str, *args: Any) -> None:
        name, loop = str(which_callback), self.main_loop
        try:
            if name in ("before_training", "on_resumption"):
                self._let_go()
                self._watch = _Watch(loop, self.ignore)
                self._listen(to_each_batch=True)
            elif self._watch:
                self._watch.attend(name, args[0] if name.endswith("batch") else None)
                if name in ("after_training", "on_error"):
                    self._let_go()
                elif not self._watch.wants_batches and self.has_trigger("before_batch"):
                    self._conditions = [x for x in self._conditions if x.callback != "before_batch"]
        except Exception as error:
            # It meets any graph and any data. Whatever stops it must not stop the run.
            self._let_go()
            tell(f"{self.name} has stopped, and the run goes on without it: {error!r}")

    def _let_go(self) -> None:
        if self._watch:
            self._watch.stop_looking_on()
        self._watch = None


diagnosing.append(Diagnosis)


class _Watch:
    """What a `Diagnosis` knows during one call of ``run``."""

    def __init__(self, loop: BaseLoop, ignore: list[str]) -> None:
        self._started = perf_counter()
        self.loop, self.ignore, self.exam = loop, ignore, Examination(loop)
        self.wants_batches, self._is_judged = True, False
        self._spent = self._last_took = 0.0
        self._batches: list[Batch] = []
        self._lasting: list[Finding] = []
        self._of_the_values: list[Finding] = []
        self._curves: dict[str, dict[int, float]] = {}
        self._told: list[tuple[int, Finding]] = []
        self._seen, self._read_to, self._log_due, self._look_due = 0, 0, 0.0, 0
        self._training: Sample | None = None
        self._held_out: list[tuple[str, Sample]] = []
        if body := self.exam.patient.anatomy:
            self._training = Sample(body, loop.data_stream, _FINGERPRINTS)
            for each in self.exam.patient.validations:
                each.evaluator.onlooker = sample = Sample(body, each.stream, _FINGERPRINTS)
                self._held_out.append((each.name, sample))

    def stop_looking_on(self) -> None:
        for each in self.exam.patient.validations:
            each.evaluator.onlooker = None

    def attend(self, callback: str, batch: Batch | None) -> None:
        start, status = perf_counter(), self.loop.status
        if callback == "before_batch":
            self._take_in(batch or {})
        elif self._batches:
            if callback == "after_epoch" and self.wants_batches and self._training:
                self._training.is_whole = self._is_from_the_start and not self._training.is_full
                self.wants_batches = False
            is_over = callback in ("after_training", "on_error")
            is_news = self._judge_the_data(is_over)
            if is_over or (status["iterations_done"] >= self._log_due and self._can_afford(0)):
                self._look_again(is_over)
            elif is_news:
                self._say([])
        self._spent += perf_counter() - start

    def _can_afford(self, seconds: float) -> bool:
        return self._spent + seconds < _SHARE * (perf_counter() - self._started)

    def _take_in(self, batch: Batch) -> None:
        sample, is_first = self._training, not self._batches
        keep_some(self._batches, batch, self._seen)
        self._seen += 1
        if sample:
            sample(batch)
        self.wants_batches = sample is not None and not sample.is_full
        if is_first:
            status, start = self.loop.status, perf_counter()
            self._is_from_the_start = self.loop.position.batches == 1
            found = self.exam.of_the_values(self._batches, with_dependence=True)
            self._last_took = (perf_counter() - start) / 2
            self._lasting = [x for x in found if x.kind in ("batch_mixing", "sees_the_future")]
            self._of_the_values = [x for x in found if x not in self._lasting]
            self._lasting += self.exam.of_the_graph(sample)
            self._look_due = 2 * status["iterations_done"] + 1
            self._read_the_log()
            self._say(self.exam.of_the_data(sample, []) if sample else [])

    def _judge_the_data(self, is_over: bool) -> bool:
        """Judge the samples that are complete, and say whether there were any."""
        ready = [x for x in self._held_out if x[1].count]
        if not self._training or (self.wants_batches and not is_over):
            return False
        if self._is_judged and not ready:
            return False
        self._lasting += self.exam.of_the_data(self._training, ready)
        self._held_out, self._is_judged = [x for x in self._held_out if x not in ready], True
        for _, sample in ready:
            sample.is_full = True
        return True

    def _look_again(self, is_over: bool) -> None:
        done = self.loop.status["iterations_done"]
        self._log_due = 1.25 * done
        self._read_the_log()
        of_the_log = self.exam.of_the_log(self._curves, self._batches, is_over)
        is_due = self._can_afford(self._last_took) and (is_over or done >= self._look_due)
        if is_due or self._news(of_the_log) or (is_over and self._last_took < _QUICK):
            start, self._look_due = perf_counter(), 2 * done
            self._of_the_values = self.exam.of_the_values(self._batches, with_dependence=False)
            self._last_took = perf_counter() - start
        self._say(of_the_log)

    def _read_the_log(self) -> None:
        # The present row may get more records, so it is read again next time.
        done = self.loop.status["iterations_done"]
        rows = list(self.loop.log.rows_between(self._read_to, done + 1))
        for name, points in curves_of(rows).items():
            self._curves.setdefault(name, {}).update(points)
        self._told += [x for x in recorded_findings(rows) if x not in self._told]
        self._read_to = done

    def _news(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return those that have not been told, and are no effects of what has."""
        told = [x for _, x in self._told if x.kind != "nonfinite"]
        found = [x for x in findings if not is_ignored(x, self.ignore)]
        course = self.exam.course(self._told)
        if any(x.kind == "rate_too_high" for x in told):
            course = course._replace(rate_has_fallen=False)
        return [x for x in root_causes([*told, *found], course) if x not in told]

    def _say(self, more: Iterable[Finding]) -> None:
        if news := self._news([*self._lasting, *self._of_the_values, *more]):
            row, done = self.loop.log.current_row, self.loop.status["iterations_done"]
            row[RECORD] = [*row.get(RECORD, ()), *(x.as_record() for x in news)]
            self._told += [(done, x) for x in news]
            sys.stdout.flush()
            print(*(f"Diagnosis: {x}" for x in news), sep="\n", file=sys.stderr, flush=True)
