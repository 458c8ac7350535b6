"""Running a model once, and deciding the value of each of its sites."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils.bricks._core.applications import ApplicationCall, current_call
from brickutils.engine._interpreter import Interpreter
from brickutils.engine._loops.loop import is_in_foreign_loop, operation_of
from brickutils.engine._loops.scanning import loop_depth, stack_over_steps
from brickutils.engine._random import RandomStream
from brickutils.engine._types import TensorLike
from brickutils.graph._annotations import SHORT_NAME, add_annotation
from brickutils.graph._paths import path_of
from brickutils.prob import constraints
from brickutils.prob._guides import automatic_guide
from brickutils.prob._parameters import constrained, new_parameter
from brickutils.prob._sites import records
from brickutils.prob._sites.plates import PlateStack, plate_stack
from brickutils.prob._sites.records import OverSteps, Site
from brickutils.prob._sites.tables import blaming
from brickutils.prob._tracing.traces import Trace
from brickutils.prob.constraints import Constraint
from brickutils.prob.distributions import Delta, Distribution
from brickutils.prob.distributions._base import without_events
from brickutils.prob.distributions.shapes import broadcast_shapes, is_one, shown

# PyTensor's tensors have up to 32 axes, and estimators add one for their samples.
_MAX_RANK = 30
# What to do about the errors of a model that takes a variable for a number, by their words.
_ADVICE = {
    "only integers, slices": "A plate's index is symbolic: write as_tensor_variable(data)[index].",
    "Python boolean": "A site's value is symbolic: branch with tensor.switch, or with mask=.",
}


@dataclass
class Call:
    """A model, and what it is to be run with."""

    model: Callable[..., object]
    args: Sequence[object]
    kwargs: Mapping[str, Any]
    parameters: Mapping[str, TensorLike] | None


class Recorder:
    """Records one run of a model, drawing each latent from its own distribution or its guide.

    A subclass overrides `choose` to give sites other values.

    Args:
        plain_rank: The most batch axes that a site has without enumeration, whose axes lie to the
            left of those. ``None`` draws the sites that ask to be enumerated.

    Attributes:
        unguided: The latents that were given an automatic guide.
        enumerates: Whether a site that asks to be enumerated is. If not, it is like any other.
    """

    enumerates = True

    def __init__(
        self, rng: RandomStream, guided: bool = False, plain_rank: int | None = None
    ) -> None:
        self.rng, self.guided, self.plain_rank = rng, guided, plain_rank
        self.trace = Trace()
        self.plates = PlateStack(rng)
        self.parameters: dict[str, SharedVariable] = {}
        self.unguided: list[str] = []
        self._enumerated = 0
        self._starting_values = Interpreter({})
        self._depth = loop_depth()
        self._names: dict[tuple[ApplicationCall | None, str], str] = {}
        self._uses: Counter[str] = Counter()

    def run(self, call: Call) -> Trace:
        model, args, kwargs = call.model, call.args, call.kwargs
        if not callable(model) or isinstance(model, Variable):
            raise TypeError(f"A model is a function that calls prob.sample; got {model!r:.80}.")
        self.trace.add_node("_INPUT", type="args", name="_INPUT", args=tuple(args), kwargs=kwargs)
        tokens = recorder.set(self), plate_stack.set(self.plates)
        try:
            result = model(*args, **kwargs)
        except (ValueError, TypeError, IndexError) as error:
            if advice := [text for sign, text in _ADVICE.items() if sign in str(error)]:
                error.add_note(advice[0])
            elif len(self.trace) > 1 and not str(error).startswith("At the site"):
                error.add_note(f"The sites so far:\n{self.trace.format_shapes()}")
            raise
        finally:
            recorder.reset(tokens[0])
            plate_stack.reset(tokens[1])
        self.trace.add_node("_RETURN", type="return", name="_RETURN", value=result)
        return self.trace

    @property
    def in_loop(self) -> bool:
        """Whether the step of a loop is being built."""
        return loop_depth() > self._depth

    def follows_guide(self, site: Site) -> bool:
        """Whether the latent ``site`` is to be scored under a guide."""
        # Without one, a site that is enumerated is summed out of the model.
        is_summed = self.enumerates and site["guide"] is None and site["infer"].get("enumerate")
        return self.guided and not is_summed

    def choose(self, site: Site) -> Variable:
        """Return the value of ``site``, in which that is so far the observation or ``None``."""
        if site["is_observed"]:
            return site["value"]
        if site["infer"].get("enumerate") and self.plain_rank is not None:
            return self._enumerate(site, self.plain_rank)
        return self.draw(records.drawn_from(site))

    def draw(self, fn: Distribution) -> Variable:
        return fn.rsample(rng=self.rng) if fn.has_rsample else fn.sample(rng=self.rng)

    def param(self, name: str, init: TensorLike | None, constraint: Constraint) -> Variable:
        path = _path(name)
        if self.trace.nodes.get(path, {}).get("type") == "param":
            return self.trace.nodes[path]["value"]
        if init is None:
            raise ValueError(f"The first use of the parameter {path!r} needs its initial value.")
        if path not in self.parameters:
            self.parameters[path] = _placed(new_parameter(path, init, constraint), name, False)
        value = constrained(self.parameters[path])
        value = value if value is self.parameters[path] else _placed(value.copy(), name, False)
        value.unconstrained = functools.partial(_itself, self.parameters[path])
        site = _site("param", path, value=value, args=(init,), kwargs={"constraint": constraint})
        self.trace.add_node(path, **site)
        return value

    def sample(
        self,
        name: str,
        fn: Distribution | None,
        obs: TensorLike | None,
        guide: Distribution | None,
        mask: TensorLike | None,
        infer: Mapping[str, object] | None,
    ) -> Variable:
        """Record a sample site, and return its value. For a factor, ``fn`` is ``None``."""
        frames = tuple((plate_stack.get() or self.plates).open)
        site = _site("sample", self._site_name(name), fn=fn, is_observed=obs is not None)
        site.update(scale=records.scale_of(frames), cond_indep_stack=frames)
        site.update(guide=guide, is_guided=False, enumeration_dim=None, plain_rank=self.plain_rank)
        site["infer"] = dict(infer or {})
        with blaming(site["name"], self.trace.nodes, site):
            # The site would count just once.
            if is_in_foreign_loop(within=Recorder.run.__code__):
                raise ValueError("it cannot be traced inside pytensor.scan. Use brickutils.scan.")
            site["value"] = None if obs is None else records.as_value(obs)
            site["mask"] = None if mask is None else records.as_value(mask)
            if obs is not None and fn is not None:
                # What can be told without data is refused at the user's own line.
                records.observation_of(site, fn)
            records.fit_to_plates(site)
            if obs is None and self.follows_guide(site):
                site.update(guide=self._guide_of(site, name), is_guided=True)
            site["value"] = _placed(self.choose(site).copy(), name, True)
        self._add(site)
        return site["value"]

    def _site_name(self, name: str) -> str:
        """Number the sites of a brick that is applied again."""
        path, call = _path(name), current_call()
        if (call, path) not in self._names:
            self._names[call, path] = f"{path}[{self._uses[path]}]" if self._uses[path] else path
            self._uses[path] += 1
        return self._names[call, path]

    def _guide_of(self, site: Site, name: str) -> Distribution:
        fn, guide = site["fn"], site["guide"]
        if guide is None and isinstance(without_events(fn), Delta):
            return fn
        if guide is None and self.in_loop:
            raise ValueError(
                "an automatic guide would be the same at each step of the loop. Pass guide=."
            )
        if guide is None:
            stem = name + site["name"].removeprefix(_path(name))

            def param(
                role: str, init: TensorLike, constraint: Constraint = constraints.real
            ) -> Variable:
                return self.param(f"{stem}_guide_{role}", init, constraint)

            guide = automatic_guide(site, param, self._starting_values)
            self.unguided.append(site["name"])
        if len(guide.event_shape) != len(fn.event_shape):
            raise ValueError(
                f"its events have {len(fn.event_shape)} axes, and those of its guide "
                f"{len(guide.event_shape)}. Give both the same .to_event()."
            )
        events = broadcast_shapes(guide.event_shape, fn.event_shape)
        if any(is_one(a) and not is_one(b) for a, b in zip(guide.event_shape, events, strict=True)):
            raise ValueError(
                f"its events have the shape {shown(fn.event_shape)}, and its guide draws only "
                f"{shown(guide.event_shape)}. Expand the guide before .to_event()."
            )
        batch, own = records.plain(fn.batch_shape, site), records.plain(guide.batch_shape, site)
        records.refuse_stretching(own, batch, ("its guide", "its batch"))
        plates = records.plate_shape(records.frames_of(site))
        return guide.expand(broadcast_shapes(guide.batch_shape, batch, plates))

    def _enumerate(self, site: Site, plain_rank: int) -> Variable:
        fn = records.drawn_from(site)
        if self.in_loop or not fn.has_enumerate_support:
            raise ValueError(
                "only a Bernoulli or a Categorical, without events and outside any loop, can be "
                "enumerated. Put its entries in a plate, or leave out infer=."
            )
        self._enumerated += 1
        if (rank := plain_rank + self._enumerated) > _MAX_RANK:
            raise ValueError(
                f"each enumerated site takes an axis, and there are at most {_MAX_RANK}. "
                "Make sites that are independent one site in a plate."
            )
        site["enumeration_dim"] = -rank
        values = fn.enumerate_support(expand=False)
        events = range(values.ndim - len(fn.event_shape), values.ndim)
        return values.dimshuffle(0, *["x"] * (rank - 1), *events)

    def _add(self, site: Site) -> None:
        if not self.in_loop:
            self.trace.add_node(site["name"], **site)
            return
        keys = ["fn", "guide"] if site["is_guided"] else ["fn"]
        with blaming(site["name"], self.trace.nodes, site):
            log_probs = [records.masked(records.log_prob_of(site, site[key]), site) for key in keys]
            if site["is_guided"] and not site["guide"].has_rsample:
                log_probs += _unmasked_log_q(site)
        stack_over_steps([site["value"], *log_probs], functools.partial(self._add_loop, site, keys))

    def _add_loop(self, inner: Site, keys: list[str], stacks: list[Variable]) -> None:
        """Add the site that a site inside a loop is, seen from outside."""
        value, *log_probs = stacks
        site = {**inner, "value": value.copy(inner["name"]), "mask": None}
        outside = {frame.name for frame in self.plates.open}
        subsampled = [x.name for x in records.frames_of(site) if x.is_subsampled]
        if cut := [name for name in subsampled if name not in outside]:
            raise ValueError(
                f"At the site {site['name']!r}: the plate {cut[0]!r} would pick new elements at "
                "each step of the loop. Open it around the loop."
            )
        for key, log_prob in zip(keys, log_probs, strict=False):
            site[key] = OverSteps(inner[key], log_prob, operation_of(value).outputs)
        if len(log_probs) > len(keys):
            site["guide"].unmasked = log_probs[-1].sum(axis=0)
        self._add(site)


recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def _site(kind: str, name: str, **entries: object) -> Site:
    usual: Site = {"fn": None, "args": (), "kwargs": {}, "value": None, "is_observed": False}
    usual |= {"scale": 1.0, "mask": None, "infer": {}, "cond_indep_stack": ()}
    return {"type": kind, "name": name, **usual, **entries}


def _itself(parameter: SharedVariable) -> SharedVariable:
    return parameter


def _unmasked_log_q(site: Site) -> list[Variable]:
    """Return the log-probability of all draws in a step, if a mask hides some from the cost."""
    if site["mask"] is not None:
        return [records.log_prob_of(site, site["guide"])]
    guide = site["guide"]
    return [guide.unmasked] if isinstance(guide, OverSteps) and guide.unmasked is not None else []


def _path(name: str) -> str:
    call = current_call()
    return name if call is None else f"{path_of(call.brick)}/{name}"


def _placed(variable: Variable, name: str, in_call: bool) -> Variable:
    """Give ``variable`` the path of a site."""
    variable.name = name
    if call := current_call():
        SHORT_NAME.set(variable, name)
        for annotation in (call.brick, call) if in_call else (call.brick,):
            add_annotation(variable, annotation)
    return variable
