"""What a sample site holds, and the log-probabilities that follow from that."""

import functools
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise

from brickutils.engine._dtypes import as_dtype, float_dtype, floatx
from brickutils.engine._types import Scalar, Size, TensorLike
from brickutils.prob._sites.plates import Frame
from brickutils.prob.distributions._arguments import checked
from brickutils.prob.distributions._base import Distribution, without_events
from brickutils.prob.distributions.shapes import Shape, broadcast_shapes, is_one, shape_of, shown

Site = dict[str, Any]
COLUMN_ADVICE = "Give both the same shape; of a column, take [:, 0]"


class LogWeight(Distribution):
    """The distribution of a `factor`: its value is its own log-probability."""

    def __init__(self, weight: Variable) -> None:
        super().__init__(shape_of(weight), validate_args=False)

    def log_prob(self, value: TensorLike) -> Variable:
        return value


class OverSteps(Distribution):
    """A site inside a loop, as it is seen from outside. Its value has a leading axis of steps.

    Attributes:
        step: The distribution within one step.
        loop_outputs: All that the loop computes, through which the site may affect others.
        unmasked: If some steps are masked, the log-probability of the draws of all steps.
    """

    unmasked: Variable | None = None

    def __init__(
        self, step: Distribution, log_probs: Variable, loop_outputs: Sequence[Variable]
    ) -> None:
        self.step, self.loop_outputs = step, loop_outputs
        self.has_rsample = step.has_rsample
        self._log_prob = log_probs.sum(axis=0)
        super().__init__(shape_of(self._log_prob), validate_args=False)

    def log_prob(self, value: TensorLike) -> Variable:
        """Return the log-probability of the value that the loop drew, summed over the steps."""
        return self._log_prob


def as_value(value: TensorLike) -> Variable:
    """Return a number or an array as a constant, in floatX unless it is whole."""
    if isinstance(value, Variable):
        return value
    if np.ma.is_masked(value):
        raise TypeError("a masked array would lose its mask. Pass obs=x.data and mask=~x.mask.")
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected numbers, an array or a variable; got {value!r:.80}")
    return as_dtype(array, floatx() if array.dtype.kind == "f" else array.dtype.name)


def samples_of(sites: Mapping[str, Site]) -> dict[str, Site]:
    """Return the sample sites, which include observations and factors."""
    return {name: site for name, site in sites.items() if site.get("type") == "sample"}


def is_latent(site: Site) -> bool:
    return site.get("type") == "sample" and not site.get("is_observed")


def is_enumerated(site: Site) -> bool:
    """Whether the value of ``site`` runs through all that it could be, along an axis."""
    return site.get("enumeration_dim") is not None


def drawn_from(site: Site) -> Distribution:
    """Return the guide of ``site`` if the trace follows guides, and else its distribution."""
    return site["guide"] if site.get("is_guided") else site["fn"]


def frames_of(site: Site) -> tuple[Frame, ...]:
    """Return the plates around ``site``, from the outermost in."""
    return site.get("cond_indep_stack", ())


def scale_of(frames: Iterable[Frame]) -> Scalar:
    scales = [frame.scale for frame in frames if frame.is_subsampled]
    return functools.reduce(operator.mul, scales) if scales else 1.0


def plate_shape(frames: Sequence[Frame]) -> Shape:
    """Return the batch shape that has the size of each plate on its axis, and 1 on any other."""
    sizes = {frame.dim: frame.size for frame in frames}
    return tuple(sizes.get(dim, 1) for dim in range(min(sizes, default=0), 0))


def fit_to_plates(site: Site) -> None:
    """Expand the distribution of ``site`` to its plates; for a factor, make it."""
    frames, weight = frames_of(site), site["value"]
    if site["fn"] is None:
        site["fn"] = LogWeight(weight)
    batch = site["fn"].batch_shape
    for frame in frames:
        size = batch[frame.dim] if len(batch) >= -frame.dim else 1
        if isinstance(size, int) and isinstance(frame.size, int) and size not in (1, frame.size):
            raise ValueError(
                f"its distribution has {size} entries on the axis {frame.dim} of its batch, where "
                f"the plate {frame.name!r} has {frame.size}. Index its arguments with what the "
                "plate gives, or move the axes of one draw into the event with .to_event(1)."
            )
    refuse_stretching(plain(batch, site), plate_shape(frames), ("its batch", "its plates"))
    shape = broadcast_shapes(batch, plate_shape(frames))
    if isinstance(site["fn"], LogWeight):
        weight = pt.cast(weight, float_dtype(weight))
        site["value"] = pt.broadcast_to(weight, shape) if frames else weight
        site["fn"] = LogWeight(site["value"])
    elif frames:
        site["fn"] = site["fn"].expand(shape)


def scaled(value: Variable, scale: TensorLike) -> Variable:
    """Multiply ``value`` by ``scale``, in its own dtype."""
    is_one = not isinstance(scale, Variable) and np.all(scale == 1)
    return value if is_one else value * as_dtype(scale, value.dtype)


def masked(value: Variable, site: Site) -> Variable:
    """Set ``value`` to zero where the mask of ``site`` is false."""
    if site.get("mask") is None:
        return value
    return pt.switch(_mask_for(shape_of(value), site), value, as_dtype(0, value.dtype))


def plain(shape: Shape, site: Site, events: int = 0) -> Shape:
    """Return ``shape`` without the axes of enumerated sites, along which anything is repeated."""
    rank = site.get("plain_rank")
    return shape if rank is None else shape[max(0, len(shape) - rank - events) :]


def _mask_for(batch: Shape, site: Site) -> Variable:
    mask = as_value(site["mask"])
    shapes = plain(shape_of(mask), site), plain(batch, site)
    return unstretched(mask, *shapes, ("its mask", "its batch"))


def log_prob_of(site: Site, fn: Distribution) -> Variable:
    """Return the log-probability of the site's value under ``fn``, with no scale and no mask."""
    if not site.get("is_observed") or isinstance(fn, OverSteps | LogWeight):
        return fn.log_prob(as_value(site["value"]))
    return fn.log_prob(observation_of(site, fn))


def observation_of(site: Site, fn: Distribution) -> Variable:
    """Return the observed value, checked against ``fn`` and the plates, and safe where masked."""
    value, events = as_value(site["value"]), len(fn.event_shape)
    own = shape_of(value)
    met = [(shape, "its distribution") for shape in shapes_of(fn)]
    met.append(((*plate_shape(frames_of(site)), *fn.event_shape), "its plates"))
    for shape, subject in met:
        shapes = plain(own, site, events), plain(shape, site, events)
        value = unstretched(value, *shapes, ("its observation", subject))
    for frame in frames_of(site):
        value = _fitted(value, value.ndim - events + frame.dim, frame)
    if site.get("mask") is not None:
        mask = _mask_for(broadcast_shapes(own[: max(0, len(own) - events)], fn.batch_shape), site)
        # A NaN that stands for a missing entry would get through the mask, in the gradient.
        usable = pt.neq(mask, 0) | fn.support.check(value)
        value = pt.switch(pt.shape_padright(usable, events), value, fn.support.feasible_like(value))
    if not fn.support.is_discrete:
        return value
    message = (
        f"the observation of {site.get('name', 'a site')!r} is not in {fn.support}. Count classes "
        "from 0, binarize grey levels, and hide what is missing with a mask"
    )
    return checked(value, fn.support.check(value), message)


def _fitted(value: Variable, axis: int, frame: Frame) -> Variable:
    """Check the axis of a plate. Rewrites could drop the expansion that would have failed."""
    if axis < 0 or value.broadcastable[axis]:
        return value
    known = value.type.shape[axis]
    if known is None or isinstance(frame.size, Variable):
        message = (
            f"the observation has another length than the plate {frame.name!r}. If batches differ "
            "in size, as the last of an epoch may, give the plate batch_size=x.shape[0]"
        )
        return CheckAndRaise(ValueError, message)(value, pt.eq(value.shape[axis], frame.size))
    if known != frame.size:
        advice = " Index it with what the plate gives." if known == frame.full_size else ""
        raise ValueError(
            f"its value has {known} entries on the axis {frame.dim} of its batch, where the "
            f"plate {frame.name!r} has {frame.size}.{advice}"
        )
    return value


def refuse_stretching(own: Shape, other: Shape, subjects: tuple[str, str]) -> None:
    """Refuse shapes such as (n, 1) and (n,), which stretch each other and so make n² terms."""
    if any(is_one(a) and is_one(b) for a, b, _ in _crossings(own, other)):
        raise ValueError(
            f"{subjects[0]} has the shape {shown(own)} and {subjects[1]} {shown(other)}, so each "
            f"entry of one would meet every entry of the other. {COLUMN_ADVICE}."
        )


def unstretched(value: Variable, own: Shape, other: Shape, subjects: tuple[str, str]) -> Variable:
    """Return ``value`` with that check, for the sizes that only the data will tell too."""
    refuse_stretching(own, other, subjects)
    faults = [
        functools.reduce(operator.and_, [pt.eq(a, 1), pt.eq(b, 1), *(pt.gt(n, 1) for n in sizes)])
        for a, b, sizes in _crossings(own, other)
        # Where neither is known to be 1, nothing broadcasts.
        if is_one(a) or is_one(b)
    ]
    if not faults:
        return value
    message = (
        f"{subjects[0]} and {subjects[1]} have their entries along different axes, as (n, 1) and "
        f"(n,) do. {COLUMN_ADVICE}"
    )
    return CheckAndRaise(ValueError, message)(value, *(~fault for fault in faults))


def shapes_of(fn: Distribution) -> list[Shape]:
    """Return the shapes that a value of ``fn`` meets: as it was made, and of each parameter."""
    base = without_events(fn)
    base = base._unexpanded or base
    shapes = [base._extended_shape()]
    parameters = [vars(base).get(name) for name in base.arg_constraints]
    ranks = [x.ndim for x in parameters if isinstance(x, Variable)]
    if not base.event_shape and max(ranks, default=0) <= len(base.batch_shape):
        shapes += [shape_of(x) for x in parameters if isinstance(x, Variable)]
    return list(dict.fromkeys(shapes))


def _crossings(own: Shape, other: Shape) -> list[tuple[Size, Size, Shape]]:
    """Find two axes where each shape may be 1 and the other not: those sizes, and the two long."""
    axes = list(itertools.zip_longest(own[::-1], other[::-1], fillvalue=1))

    def may_stretch(short: Size, long: Size) -> bool:
        may_be_one = isinstance(short, Variable) or short == 1
        return may_be_one and short is not long and not is_one(long)

    return [
        (first[0], second[1], (first[1], second[0]))
        for first, second in itertools.permutations(axes, 2)
        if may_stretch(*first) and may_stretch(*second[::-1])
    ]
