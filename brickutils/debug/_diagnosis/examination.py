"""One look at a loop after another, and `diagnose`, which takes them all at once."""

import copy
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from pytensor.graph.basic import Variable

from brickutils._state.kinds import is_library
from brickutils._util.types import Batch
from brickutils.debug._diagnosis import dependence, examples, graph_checks, left_out, units
from brickutils.debug._diagnosis.anatomy import Anatomy
from brickutils.debug._diagnosis.causes import checked_ignored, is_ignored, root_causes
from brickutils.debug._diagnosis.examples import Sample
from brickutils.debug._diagnosis.history import Circumstances, Curves, curve_checks
from brickutils.debug._diagnosis.layout import Arrays, count_of, first_examples, layouts_of
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._diagnosis.tape import Cell, Program, Trace
from brickutils.debug._findings import Finding, Findings, recorded_findings
from brickutils.debug._sampling import UnreadableError, next_epoch_of, undoing
from brickutils.engine._feeding import Feeder
from brickutils.engine._traversal import variables_of
from brickutils.engine._variables import is_graph_input
from brickutils.graph._paths import path_of
from brickutils.training._log.base import curves_of
from brickutils.training._loop.extension import BaseLoop
from brickutils.training._loop.finiteness import is_unset

# Statistics are taken on so many examples, or on as many as fill so many bytes with values.
_EXAMPLES, _BYTES = 256, 2**25
# `diagnose` reads so many examples of each stream, or for so many seconds.
_READ, _SECONDS = 100_000, 5.0
# The entry of a loop's status with the cost before the first step.
FIRST_COST = "_first_cost"


class Examination:
    """The checks of one loop. It keeps what a later look can use again.

    Attributes:
        unchecked: What could not be looked at, and why.
    """

    def __init__(self, loop: BaseLoop) -> None:
        self.patient = Patient(loop)
        self.unchecked: dict[str, None] = {}
        self.first_cost: float | None = None
        self._gradients: dict[Variable, float] = {}
        if self.patient.anatomy is None:
            self._skip("the model, as the algorithm has no cost and the loop no model")

    def _skip(self, what: str) -> None:
        self.unchecked[what] = None

    @property
    def body(self) -> Anatomy:
        assert self.patient.anatomy is not None
        return self.patient.anatomy

    @cached_property
    def _program(self) -> Program:
        return Program([self.body.cost])

    @cached_property
    def _inputs(self) -> list[Variable]:
        """With those of which only the shape is used."""
        return list(filter(is_graph_input, variables_of([self.body.cost])))

    @cached_property
    def _activations(self) -> list[units.Activation]:
        return units.activations_of(self.body)

    @cached_property
    def _users_ops(self) -> list[object]:
        """Those that may draw numbers or count calls of their own."""
        ops = {x.owner.op for x in self.body.order if x.owner}
        own = [op for op in ops if not is_library(type(op).__module__)]
        return [*own, *filter(None, (vars(op).get("_FromFunctionOp__fn") for op in ops))]

    def of_the_graph(self, sample: Sample | None) -> Iterator[Finding]:
        patient = self.patient
        yield from graph_checks.training_mode(patient)
        if patient.anatomy is not None:
            yield from graph_checks.double_softmax(self.body)
            yield from graph_checks.no_nonlinearity(
                patient, self.body, sample.one_hot if sample else set()
            )
            yield from graph_checks.mixed_precision(self.body)
            yield from left_out.unused_brick(patient, self.body)
            yield from left_out.untrained_parameter(patient, self.body, self._gradients)

    def of_the_data(
        self, training: Sample, held_out: Iterable[tuple[str, Sample]]
    ) -> Iterator[Finding]:
        yield from examples.constant_input(self.body, training)
        yield from examples.label_order(self.body, training)
        for name, sample in held_out:
            yield from examples.leak(self.body, training, sample, name)

    def of_the_values(self, batches: Sequence[Batch], with_dependence: bool) -> list[Finding]:
        """Run the model on ``batches``. What depends on what stays as it is through a run."""
        if self.patient.anatomy is None or not batches:
            return []
        if unset := [path_of(x) for x in self.body.learned if is_unset(x)]:
            self._skip(f"the values in the model, as {unset[0]} is all NaN")
            return []
        try:
            arrays = [self._arrays(batch) for batch in batches]
            with undoing(self._users_ops):
                return list(self._run(arrays, with_dependence))
        except (ValueError, TypeError) as error:
            self._skip(f"the values in the model: {str(error).splitlines()[0].rstrip('.')}")
            return []

    def _arrays(self, batch: Batch) -> Arrays:
        feeder = Feeder(self._inputs)
        return dict(zip(feeder.inputs, feeder(batch), strict=True))

    def _run(self, batches: list[Arrays], with_dependence: bool) -> Iterator[Finding]:
        patient, body = self.patient, self.body
        layouts = layouts_of(batches[0], patient.loop.data_stream)
        learned = [x for x in body.learned if x in patient.trained or not patient.trained]
        kept = {body.cost, *self._measured, *(dependence.watched(body) if with_dependence else ())}
        few = self._few(batches[0], layouts)
        trace = self._program.run(Trace(few, kept, learned))
        if trace[body.cost] is None and few is not batches[0]:
            # The graph has the batch's size written into it.
            trace = self._program.run(Trace(few := batches[0], kept, learned))
        if (cost := trace[body.cost]) is None:
            raise ValueError(f"running it gave {trace.cell(body.cost).error!r}")
        try:
            self._gradients = trace.gradient_norms(body.cost, learned)
        except Exception as error:
            self._skip(f"the gradients, as taking them gave {error!r}")
        entries = max((few[x].size for x in body.targets), default=abs(float(cost)))
        terms = max(1.0, min(abs(float(cost)), entries))
        yield from units.gradient_checks(patient, body, self._gradients, terms)
        if with_dependence and layouts:
            trial = dependence.Experiment(body, self._program, few, trace)
            yield from dependence.batch_mixing(trial, layouts)
            yield from dependence.sees_the_future(trial, layouts[0])
        traces = self._wider(batches, layouts, few, trace)
        done = patient.loop.status["iterations_done"]
        if not done and (whole := traces[0][body.cost]) is not None and traces[0] is not trace:
            self.first_cost = float(whole)

        def values(x: Variable) -> list[np.ndarray]:
            return [value for each in traces if (value := each[x]) is not None]

        yield from units.input_scale(patient, body, values)
        yield from units.unit_checks(body, self._activations, values, done > 0)

    @cached_property
    def _measured(self) -> set[Variable]:
        body = self.body
        entering = [x.data for x in body.layers if x.data not in body.after_layers]
        met = [x for meeting in body.meetings for x in meeting[:2]]
        return {*entering, *met, *body.inputs, *(x.input for x in self._activations)}

    def _few(self, arrays: Arrays, layouts: Sequence[dict[Variable, int]]) -> Arrays:
        """Return a few of the examples: so many that no other axis is likely to be as long."""
        if len(layouts) != 1:
            return arrays
        count = count_of(arrays, layouts[0])
        shapes = [x.get_value(borrow=True).shape for x in self.body.learned]
        is_heavy = (
            sum(map(np.prod, shapes)) > 5e6 or sum(map(np.size, arrays.values())) > 5e4 * count
        )
        taken = {
            n
            for shape in (*shapes, *map(np.shape, arrays.values()))
            for n in (*shape, *(x - 1 for x in shape))
        }
        few = next((n for n in (3 if is_heavy else 7, 5, 7, 11, 13) if n not in taken), count)
        return first_examples(arrays, layouts[0], few) if few < count else arrays

    def _wider(
        self,
        batches: list[Arrays],
        layouts: Sequence[dict[Variable, int]],
        few: Arrays,
        trace: Trace,
    ) -> list[Trace]:
        """Return runs on more examples than ``few``, as far as that is cheap."""
        layout, kept = layouts[0] if layouts else {}, {self.body.cost, *self._measured}
        left = min(_EXAMPLES, _BYTES * count_of(few, layout) // max(trace.size, 1))
        traces = []
        for arrays in (batches[0], *batches[:0:-1]):
            if (count := count_of(arrays, layout)) > left:
                if traces or few is batches[0] or left < 2 * count_of(few, layout):
                    break
                arrays = first_examples(arrays, layout, left)
            traces.append(self._program.run(Trace(arrays, kept)))
            left -= count
        return traces or [trace]

    def of_the_log(
        self, curves: Curves, batches: Sequence[Batch], is_over: bool
    ) -> Iterator[Finding]:
        patient = self.patient
        known = Circumstances(
            patient.cost_records,
            [record for x in patient.validations for record in x.records],
            is_over,
            patient.stops_early,
            patient.has_moving_cost,
            self.first_cost,
            lambda: self._knows_nothing(batches),
        )
        return curve_checks(curves, known)

    def _knows_nothing(self, batches: Sequence[Batch]) -> bool | None:
        """Whether the cost is about as low once each prediction meets another example's target."""
        body, costs = self.body, []
        targets = [x.target for x in body.meetings]
        try:
            with undoing(self._users_ops):
                for arrays in map(self._arrays, batches[:8] if targets else ()):
                    layout = next(iter(layouts_of(arrays, self.patient.loop.data_stream)), {})
                    rolled = {x: np.roll(arrays[x], 1, i) for x, i in layout.items()}
                    other = self._program.run(Trace({**arrays, **rolled}, set(targets)))
                    pins: dict[Variable, list[Cell]] = {x: other.history[x] for x in targets}
                    for pinned in None, pins:
                        trace = self._program.run(Trace(arrays, {body.cost}, pinned=pinned))
                        costs.append(trace[body.cost] if count_of(arrays, layout) > 3 else None)
        except (ValueError, TypeError):
            return None
        if not costs or any(x is None for x in costs):
            return None
        own, shuffled = np.mean(np.reshape(costs, (-1, 2)), axis=0)
        return bool(shuffled - own < 0.1 * abs(own))

    def read(self, stream: object, what: str) -> tuple[Sample | None, list[Batch]]:
        """Return notes on an epoch of a copy of ``stream``, and its first batches."""
        if self.patient.anatomy is None:
            return None, []
        sample, first, deadline = Sample(self.body, stream, _READ), [], time.monotonic() + _SECONDS
        try:
            with next_epoch_of(stream) as batches:
                for number, batch in enumerate(batches):
                    keep_some(first, batch, number)
                    sample(batch)
                    sample.is_full |= time.monotonic() > deadline
                    if sample.is_full:
                        break
                else:
                    sample.is_whole = True
        except UnreadableError as error:
            self._skip(f"{what}, since {error}")
            return None, []
        return sample, first


def keep_some(kept: list[Batch], batch: Batch, number: int) -> None:
    """Keep batches ever further apart, since data may be sorted. ``number`` counts from 0."""
    is_due = not number & (number - 1) and len(kept) < 12
    if is_due and sum(getattr(x, "nbytes", 0) for each in kept for x in each.values()) < _BYTES / 8:
        # A stream may fill the same arrays again.
        kept.append(copy.deepcopy(dict(batch)))


def diagnose(loop: BaseLoop, ignore: str | Iterable[str] = ()) -> Findings:
    """Return what is wrong with a main loop, worst first, before or after its run.

    It looks at the graph, at a few batches and at the log. It changes no parameter, generator or
    position in the data. The result is a list of `Finding` that prints as their messages.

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
    found = [*exam.of_the_values(batches, with_dependence=True), *exam.of_the_graph(training)]
    if training:
        read = [
            (x.name, exam.read(x.stream, f"the data of {x.name!r}")[0])
            for x in exam.patient.validations
        ]
        found += exam.of_the_data(training, [(name, x) for name, x in read if x])
    rows = list(loop.log.rows_between(0, loop.status["iterations_done"] + 1))
    exam.first_cost = loop.status.get(FIRST_COST)
    found += exam.of_the_log(curves_of(rows), batches, is_over=True)
    at_the_start = [x for time, x in recorded_findings(rows) if not time]
    findings = root_causes(
        (x for x in found if not is_ignored(x, ignored)), at_the_start, exam.patient.rate_has_fallen
    )
    findings.unchecked = list(exam.unchecked)
    return findings
