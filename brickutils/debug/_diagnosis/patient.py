"""What a diagnosis needs to know of a loop. This is the one place that looks into it."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import pytensor.scalar as ps
from pytensor.gradient import DisconnectedGrad, ZeroGrad
from pytensor.graph.basic import Variable

from brickutils._util.collections import dedup
from brickutils._util.norms import norm_of
from brickutils.algorithms import AdaDelta, AdaGrad, Adam, BasicRMSProp
from brickutils.algorithms._limits import StepClipping
from brickutils.algorithms._rules import StepRule, with_inner_rules
from brickutils.data._streams.parts import parts_of
from brickutils.debug._diagnosis.anatomy import Anatomy, op_of
from brickutils.engine._traversal import behind_copies
from brickutils.engine._versions import READS
from brickutils.graph.roles import DROPOUT, has_roles
from brickutils.training._loop.algorithm import cost_of, frozen_by, parameters_of, updates_of
from brickutils.training._loop.extension import BaseLoop, with_subextensions
from brickutils.training._monitoring.evaluators import DatasetEvaluator
from brickutils.training._monitoring.monitors import MonitoringExtension
from brickutils.training._tracking.baseline import Start
from brickutils.training._tracking.inventory import variables_set_by

HELD_OUT = re.compile("val|test|dev|held|hold", re.IGNORECASE)


class Validation(NamedTuple):
    """A monitor that evaluates the model on data which is meant to be new to it."""

    name: str
    stream: object
    evaluator: DatasetEvaluator
    records: list[str]


class Patient:
    """The parts of ``loop``.

    Attributes:
        trained: What the algorithm changes. It is empty if the algorithm does not say.
    """

    def __init__(self, loop: BaseLoop) -> None:
        self.loop, algorithm = loop, loop.algorithm
        self.extensions = with_subextensions(loop.extensions)
        self.monitors = [x for x in self.extensions if isinstance(x, MonitoringExtension)]
        self.trained = {*parameters_of(algorithm), *(x for x, _ in updates_of(algorithm))}
        self.frozen = frozen_by(algorithm)
        self.cost = cost_of(algorithm)
        outputs = getattr(getattr(loop, "model", None), "outputs", None) or [None]
        scalar = outputs[0] if getattr(outputs[0], "ndim", None) == 0 else None
        root = scalar if self.cost is None else self.cost
        self.anatomy = None if root is None else Anatomy(root, parameters_of(algorithm))

    @cached_property
    def validations(self) -> list[Validation]:
        found = []
        for monitor in self.monitors:
            evaluator, stream = (getattr(monitor, x, None) for x in ("_evaluator", "data_stream"))
            if not isinstance(evaluator, DatasetEvaluator) or stream is None:
                continue
            label = " ".join(x for x in (monitor.prefix, monitor.suffix) if x)
            ours = {id(x) for x in parts_of(self.loop.data_stream)}
            is_apart = not any(id(x) in ours for x in parts_of(stream))
            if "train" not in label.lower() and (HELD_OUT.search(label) or is_apart):
                found.append(Validation(label, stream, evaluator, monitor.records_at_stake()))
        return found

    @cached_property
    def channels(self) -> list[Variable]:
        """All the variables that are monitored."""
        named = [channel for monitor in self.monitors for channel, _ in monitor._channels]
        return [y for x in named for y in ([x] if isinstance(x, Variable) else x.requires)]

    @cached_property
    def cost_records(self) -> list[str]:
        """The records that hold the cost on the training data."""
        if self.cost is None:
            return []
        held_out = {record for x in self.validations for record in x.records}
        return dedup(
            record
            for monitor in self.monitors
            for channel, _ in monitor._channels
            if isinstance(channel, Variable) and self._is_the_cost(channel)
            if (record := monitor.record_name(channel)) not in held_out
        )

    def _is_the_cost(self, channel: Variable) -> bool:
        # A script often monitors the cost as it was before dropout or a penalty was added.
        is_named_so = re.search("cost|loss|nll", str(channel.name), re.IGNORECASE)
        return behind_copies(channel) is behind_copies(self.cost) or bool(is_named_so)

    @cached_property
    def _rules(self) -> list[StepRule]:
        rule = getattr(self.loop.algorithm, "step_rule", None)
        return [] if rule is None else list(with_inner_rules(rule))

    @property
    def _starts(self) -> Mapping[Variable, Start]:
        return getattr(getattr(self.loop, "baseline", None), "starts", {})

    @property
    def is_trained(self) -> bool:
        return self.loop.status["iterations_done"] > 0

    @property
    def has_grown(self) -> bool:
        """Whether the parameters, taken together, are twice as large as the script made them."""
        known = [x for x in self.trained if x in self._starts and self._starts[x].norm is not None]
        first = math.hypot(*(self._starts[x].norm or 0 for x in known))
        return not math.hypot(*(norm_of(x.get_value(borrow=True)) for x in known)) <= 2 * first

    @property
    def clips(self) -> bool:
        return any(isinstance(x, StepClipping) for x in self._rules)

    @property
    def adapts(self) -> bool:
        return any(isinstance(x, AdaDelta | AdaGrad | Adam | BasicRMSProp) for x in self._rules)

    @property
    def rate_has_fallen(self) -> bool:
        """Whether a learning rate is down to a tenth of what the script gave."""
        starts = self._starts
        rates = [getattr(x, "learning_rate", None) for x in self._rules]
        known = [x for x in rates if isinstance(x, Variable) and x in starts and not x.ndim]
        return any(x.get_value() < starts[x].value / 10 for x in known)

    @property
    def stops_early(self) -> bool:
        """Whether the run ends, or goes back, when a record no longer improves."""
        kinds = {kind.__name__ for x in self.extensions for kind in type(x).__mro__}
        return bool(kinds & {"EarlyStopping", "EndOnBest", "FinishIfNoImprovementAfter"})

    @property
    def has_moving_cost(self) -> bool:
        """Whether the cost need not fall: it is annealed, one side of a game, or a surrogate."""
        if (body := self.anatomy) is None:
            return False
        changed = {x for each in self.extensions for x in variables_set_by(each)} - self.trained
        others = [x for x in body.learned if x not in self.trained and x in self._starts]
        moved = (norm_of(x.get_value(borrow=True)) != self._starts[x].norm for x in others)
        rivals = not self.frozen.issuperset(others) and all(moved)
        return (
            not changed.isdisjoint(body.order)
            or rivals
            or _judges_samples(body)
            or _reinforces(body)
        )


def _judges_samples(body: Anatomy) -> bool:
    """Whether the same weights take both data and what the model has drawn, as in a GAN."""
    drawn = body.downstream(body.draws, lambda x: not has_roles(x, [DROPOUT]))
    on_samples = {x.weights for x in body.layers if x.data in drawn}
    return any(x.weights in on_samples and x.data not in drawn for x in body.layers)


def _reinforces(body: Anatomy) -> bool:
    """Whether the model makes its own targets, or what it has picked is weighed by a return."""
    picked = body.downstream(x.output for x in body.meetings if isinstance(op_of(x.output), READS))
    reals = [x for x in body.inputs if x.dtype.startswith("float") and x not in body.features]
    returns = body.downstream(x for x in reals if not re.search("mask|weight|^w$", str(x.name)))
    for x in set(body.order) - body.before_layers:
        if isinstance(op_of(x), DisconnectedGrad | ZeroGrad) and x in body.after_layers:
            return True
        factors = set(body.parents[x]) if isinstance(op_of(x), ps.Mul) else set()
        if factors & picked and (factors & returns) - body.modelled:
            return True
    return False
