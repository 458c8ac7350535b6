"""The Concrete, or Gumbel-softmax, distribution."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils.engine._dtypes import as_dtype
from brickutils.engine._random import RandomStream
from brickutils.engine._types import ShapeLike, TensorLike
from brickutils.prob import constraints
from brickutils.prob.constraints import strictly_inside
from brickutils.prob.distributions._arguments import as_variable, common_dtype, one_of
from brickutils.prob.distributions._base import Distribution
from brickutils.prob.distributions._categorical import Categorical
from brickutils.prob.distributions._numerics import (
    barrier,
    like,
    log_normalized,
    open_uniform,
    replaced,
)
from brickutils.prob.distributions.shapes import broadcast_shapes, shape_of

# Stands for minus infinity where a gradient would multiply that by 0.
_LEAST_LOGIT = -1e10


class RelaxedOneHotCategorical(Distribution):
    """A point inside the simplex, which nears a one-hot draw as ``temperature`` nears 0."""

    arg_constraints = {"temperature": constraints.positive, **Categorical.arg_constraints}
    support = constraints.simplex
    has_rsample = True

    def __init__(
        self,
        temperature: TensorLike,
        probs: TensorLike | None = None,
        logits: TensorLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._dtype = dtype = common_dtype(temperature, probs, logits)
        given = {name: as_variable(x, name, dtype) for name, x in one_of(probs, logits).items()}
        classes = Categorical(**given, validate_args=validate_args)
        self.temperature = as_variable(temperature, "temperature", dtype)
        shape = broadcast_shapes(classes.batch_shape, shape_of(self.temperature))
        super().__init__(shape, (classes._num_events,), validate_args)
        self.probs, self.logits = classes.probs, classes.logits

    def rsample(self, sample_shape: ShapeLike = (), rng: RandomStream | None = None) -> Variable:
        uniform = open_uniform(rng, self._extended_shape(sample_shape), self.logits.dtype)
        logits = replaced(self.logits, self.logits < like(_LEAST_LOGIT, uniform), _LEAST_LOGIT)
        scores = (logits - pt.log(-pt.log(uniform))) / self.temperature[..., None]
        return strictly_inside(constraints.simplex.constrain(scores), 0, 1)

    def log_prob(self, value: Any) -> Variable:
        count = as_dtype(self.event_shape[0], value.dtype)
        inside = self.support.check(value) & (value > 0).all(axis=-1)
        logarithm = pt.log(pt.switch(inside[..., None], value, like(1, value)))
        scores = log_normalized(self.logits - self.temperature[..., None] * logarithm)
        constant = pt.gammaln(count) + (count - 1) * pt.log(self.temperature)
        return (
            constant + (scores - logarithm).sum(axis=-1) + barrier(inside, abs(value).sum(axis=-1))
        )
