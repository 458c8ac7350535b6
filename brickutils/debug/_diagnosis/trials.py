"""Running a model on a few batches, for as little time and memory as the checks allow."""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from types import FunctionType

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.op import Op
from pytensor.printing import Print
from pytensor.scan.op import Scan

from brickutils._state.kinds import package_of
from brickutils._util.types import Batch
from brickutils.debug._diagnosis import causality, dependence, gradients, scale, softmaxes, units
from brickutils.debug._diagnosis.anatomy import Anatomy
from brickutils.debug._diagnosis.layout import Arrays, Layout, count_of, first_examples, layouts_of
from brickutils.debug._diagnosis.patient import Patient
from brickutils.debug._diagnosis.tape import Program, Trace
from brickutils.debug._findings import Finding
from brickutils.engine._feeding import Feeder
from brickutils.engine._traversal import nodes_of, variables_of
from brickutils.engine._variables import is_graph_input
from brickutils.graph.roles import BATCH_NORM_MINIBATCH_ESTIMATE, has_roles

# Statistics are taken on so many examples, or on as many as fill so many bytes with values.
_EXAMPLES, _BYTES = 256, 2**25
# From so many parameters, or entries in an example, a model gets fewer examples.
_MANY_PARAMETERS, _MANY_ENTRIES = 5_000_000, 50_000
_KNOWN = {"brickutils", "builtins", "numpy", "pytensor", "scipy"}


class TrialError(ValueError):
    """The model could not be run."""


def _users_ops(outputs: Sequence[Variable]) -> Iterator[Op]:
    """Yield those that run a user's own Python, whose state could not be put back."""
    for op in (getattr(node.op, "core_op", node.op) for node in nodes_of(outputs)):
        held = [x for x in vars(op).values() if isinstance(x, FunctionType)]
        code = type(op).perform, type(op).make_thunk, type(getattr(op, "scalar_op", None)), *held
        if not isinstance(op, Print) and any(package_of(x) not in _KNOWN for x in code):
            yield op
        elif isinstance(op, Scan):
            yield from _users_ops(op.inner_outputs)


class Trials:
    """The runs of one cost. It keeps what a later run can use again.

    Attributes:
        gradients: The norm of each parameter's gradient, in the last run.
        is_finite: Whether the cost of that run was.
    """

    def __init__(self, patient: Patient, body: Anatomy) -> None:
        self.patient, self.body = patient, body
        self.gradients: dict[Variable, float] = {}
        self.is_finite = True
        self._program = Program([body.cost])
        # With those of which only the shape is used.
        self._inputs = list(filter(is_graph_input, variables_of([body.cost])))
        self._foreign = list(_users_ops([body.cost]))
        self._activations = units.activations_of(body)
        entering = [x.data for x in body.layers if x.data not in body.after_layers]
        met = [x for meeting in body.meetings for x in meeting[:2]]
        self._measured = {body.cost, *body.inputs, *entering, *met, *softmaxes.last_logits(body)}
        self._measured.update(x.input for x in self._activations)

    def _arrays(self, batch: Batch) -> Arrays:
        if self._foreign:
            raise TrialError(f"It has an Op of yours, {self._foreign[0]}, which may draw or count.")
        try:
            feeder = Feeder(self._inputs)
            return dict(zip(feeder.inputs, feeder(batch), strict=True))
        except (ValueError, TypeError) as error:
            raise TrialError(str(error)) from error

    def _layouts(self, arrays: Arrays) -> list[Layout]:
        return layouts_of(arrays, self.patient.loop.data_stream)

    def findings(self, batches: Sequence[Batch], with_dependence: bool) -> list[Finding]:
        """Check the values. What depends on what is the same throughout a run."""
        return list(self._findings([self._arrays(batch) for batch in batches], with_dependence))

    def _findings(self, batches: list[Arrays], with_dependence: bool) -> Iterator[Finding]:
        patient, body, layouts = self.patient, self.body, self._layouts(batches[0])
        kept, pinned = self._measured, []
        if with_dependence:
            pinned = dependence.held_still(body)
            kept = {*kept, *pinned, *dependence.watched(body), *causality.watched(body)}
        few, trace = self._differentiated(batches[0], layouts, kept)
        cost = float(trace.cell(body.cost).value)
        blank = functools.cache(lambda: self._blank_cost(few))
        self.is_finite = math.isfinite(cost)
        targets = [few[x] for x in body.targets]
        yield from gradients.exploding(patient, body, self.gradients, cost, blank, targets)
        yield from gradients.vanishing(patient, body, self.gradients)
        if with_dependence and layouts:
            trial = dependence.Experiment(body, self._program, few, trace, pinned)
            yield from dependence.batch_mixing(trial, layouts)
            yield from causality.sees_the_future(trial, layouts[0])
        traces = self._wider(batches, layouts[0] if layouts else {}, few, trace)

        def values(x: Variable) -> list[np.ndarray]:
            return [value for each in traces if (value := each[x]) is not None]

        yield from scale.input_scale(patient, body, values)
        yield from softmaxes.on_probabilities(body, values)
        check_units = functools.partial(units.unit_checks, patient, body, self._activations, values)
        # Most models pass even the limits for one that has learned nothing.
        if next(check_units(math.inf), None):
            yield from check_units(cost / (blank() or 1) if min(cost, blank() or 0) > 0 else None)

    def _differentiated(
        self, arrays: Arrays, layouts: Sequence[Layout], kept: Collection[Variable]
    ) -> tuple[Arrays, Trace]:
        """Take the gradient on a few of the examples. Return those, and the run."""
        cost, trained = self.body.cost, self.patient.trained
        learned = [x for x in self.body.learned if x in trained or not trained]
        # The gradient of a huge table would raise the run's peak of memory.
        learned = [x for x in learned if x.get_value(borrow=True).size < _MANY_PARAMETERS]
        few = self._few(arrays, layouts)
        trace = self._program.run(Trace(few, kept, learned))
        if trace.cell(cost).error and few is not arrays:
            # The graph has the batch's size written into it.
            trace = self._program.run(Trace(few := arrays, kept, learned))
        try:
            if error := trace.cell(cost).error:
                raise error
            self.gradients = trace.gradient_norms(cost, learned)
        except Exception as error:
            raise TrialError(f"Running it gave {error!r}.") from error
        return few, trace

    def _few(self, arrays: Arrays, layouts: Sequence[Layout]) -> Arrays:
        """Return a few of the examples: so many that no other axis is likely to be as long."""
        if len(layouts) != 1:
            return arrays
        count = count_of(arrays, layouts[0])
        shapes = [x.get_value(borrow=True).shape for x in self.body.learned]
        is_heavy = sum(map(math.prod, shapes)) > _MANY_PARAMETERS
        is_heavy |= sum(map(np.size, arrays.values())) > _MANY_ENTRIES * count
        sizes = {n for shape in (*shapes, *map(np.shape, arrays.values())) for n in shape}
        # A sequence that predicts itself is one step shorter.
        sizes |= {n - 1 for x in arrays.values() for n in np.shape(x) if n != count}
        # Batch normalization of two examples passes no gradient.
        normalizes = any(has_roles(x, [BATCH_NORM_MINIBATCH_ESTIMATE]) for x in self.body.order)
        has_many_tokens = any(x.dtype.kind in "iu" and x.size > 32 * count for x in arrays.values())
        light = (3, 5, 7, 11) if has_many_tokens else (7, 5, 11, 13)
        choices = (2, 3, 5, 7)[normalizes:] if is_heavy else light
        few = next((n for n in choices if n not in sizes), count)
        return first_examples(arrays, layouts[0], few) if few < count else arrays

    def _wider(
        self, batches: list[Arrays], layout: Layout, few: Arrays, trace: Trace
    ) -> list[Trace]:
        """Return runs on more examples than ``few``, as far as that is cheap."""
        left = min(_EXAMPLES, _BYTES * count_of(few, layout) // max(trace.size, 1))
        traces: list[Trace] = []
        # Of sorted data, the last is the least like the first.
        for arrays in (batches[0], *batches[:0:-1])[: 2 if self.body.states else None]:
            if (count := count_of(arrays, layout)) > left:
                if traces or few is batches[0] or left < 2 * count_of(few, layout):
                    break
                arrays = first_examples(arrays, layout, left)
            is_done = arrays is few
            traces.append(trace if is_done else self._program.run(Trace(arrays, self._measured)))
            left -= count
        return traces or [trace]

    def _cost(self, trace: Trace) -> float | None:
        value = self._program.run(trace).cell(self.body.cost).value
        return float(value) if value is not None and np.isfinite(value) else None

    def _blank_cost(self, arrays: Arrays) -> float | None:
        values = {x: x.get_value(borrow=True) for x in self.body.learned}
        zeros = {x: np.zeros(value.shape, value.dtype) for x, value in values.items()}
        return self._cost(Trace({**arrays, **zeros}))

    def blank_cost(self, batch: Batch) -> float | None:
        """Return the cost with all parameters at zero, which is about where a sound run starts."""
        return self._blank_cost(self._arrays(batch))

    def with_shuffled_targets(self, batches: Sequence[Batch]) -> np.ndarray | None:
        """Return each batch's cost, and that once its predictions meet other examples' targets."""
        predictions, pairs, size = {x.prediction for x in self.body.meetings}, [], 0
        for arrays in map(self._arrays, batches if predictions else ()):
            layout = next(iter(self._layouts(arrays)), {})
            if count_of(arrays, layout) < 4 or size > _BYTES:
                break
            rolled = {x: np.roll(arrays[x], 1, axis) for x, axis in layout.items()}
            other = self._program.run(Trace({**arrays, **rolled}, predictions))
            pinned = {x: other.history[x] for x in predictions}
            pairs.append([self._cost(Trace(arrays)), self._cost(Trace(arrays, pinned=pinned))])
            size += other.size
        return np.array(pairs) if pairs and all(None not in pair for pair in pairs) else None
