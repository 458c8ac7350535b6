"""What a model calls, and `trace`, which records those calls."""

from collections.abc import Callable, Mapping
from typing import Any

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable

from brickutils._util.stack import warn
from brickutils.engine._random import RandomStream
from brickutils.engine._traversal import nodes_of
from brickutils.engine._types import TensorLike
from brickutils.graph import ComputationGraph
from brickutils.prob import constraints
from brickutils.prob._parameters import check_names, set_values
from brickutils.prob._sites import records
from brickutils.prob._sites.records import Site
from brickutils.prob._sites.tables import named_log_prob
from brickutils.prob._structure.mixing import mixed_from
from brickutils.prob._tracing.recording import Call, Recorder, recorder
from brickutils.prob._tracing.traces import Trace
from brickutils.prob.constraints import Constraint
from brickutils.prob.distributions import Distribution

# Sets a model's draws apart from those of a stream with the same seed, such as its dropout.
_SITES = 2**31 + 1


def sample(
    name: str,
    fn: Distribution,
    obs: TensorLike | None = None,
    *,
    guide: Distribution | None = None,
    mask: TensorLike | None = None,
    infer: Mapping[str, Any] | None = None,
) -> Variable:
    """Make a random choice from ``fn``, or observe that it was ``obs``. Return its value.

    Inside a brick's application, the site's name is that brick's path and then ``name``.

    Args:
        name: The name of this choice, which is called a site. It must be unique within the model.
        fn: The distribution that the model draws the value from, such as ``Normal(0, 1)``.
        obs: The value that was observed. With ``None``, the site is latent, and is inferred.
        guide: For a latent site, the distribution that estimators draw the value from, and fit to
            the posterior. With ``None``, it gets an automatic one.
        mask: Where this is false, the site counts for nothing, even if ``obs`` is NaN there.
        infer: ``{"enumerate": "parallel"}`` sums over all values of a discrete site exactly.
    """
    _check_name(name)
    for role, given in [("fn", fn), *([] if guide is None else [("guide", guide)])]:
        if not isinstance(given, Distribution):
            raise TypeError(
                f"The site {name!r} takes a distribution as {role}, such as prob.Normal(0, 1); "
                f"got {given!r:.80}."
            )
    if obs is not None and guide is not None:
        raise ValueError(f"The site {name!r} is observed, so it needs no guide. Leave one out.")
    if (strategy := (infer or {}).get("enumerate")) not in (None, "parallel"):
        raise ValueError(f'The site {name!r} can be enumerated as "parallel", not {strategy!r}.')
    return _recorder().sample(name, fn, obs, guide, mask, infer)


def factor(name: str, value: TensorLike, *, mask: TensorLike | None = None) -> None:
    """Add a term of your own to the model's log-probability.

    Args:
        name: The name of the site, which must be unique within the model.
        value: The term, a logarithm. Inside a plate, it has an entry for each element.
        mask: Where this is false, the term counts for nothing. With ``None``, all of it counts.
    """
    _check_name(name)
    if value is None:
        raise TypeError(f"The factor {name!r} needs a log-weight; got None.")
    _recorder().sample(name, None, value, None, mask, None)


def param(
    name: str, init: TensorLike | None = None, constraint: Constraint = constraints.real
) -> Variable:
    """Return a parameter of a model or a guide, which `optimize` trains.

    The result's ``unconstrained()`` is the shared variable that is trained. Each run of a model
    makes its own parameters, so make one that is to outlive a run outside the model, like a brick.

    Args:
        name: Its key in the result's ``parameters``. Within one run, a name that comes again gives
            the same parameter.
        init: Its first value, which also gives its shape. It may be ``None`` where the name has
            come before.
        constraint: The set within which training keeps it, such as ``constraints.positive``.
    """
    _check_name(name)
    return _recorder().param(name, init, constraint)


def trace(
    model: Callable[..., object],
    *args: Any,
    graph_type: str = "flat",
    guided: bool = False,
    parameters: Mapping[str, TensorLike] | None = None,
    seed: int | None = None,
    **kwargs: Any,
) -> Trace:
    """Call ``model(*args, **kwargs)``, and return its sites.

    A model with enumerated sites is called twice: the first run finds the axes that are free.

    Args:
        model: A function that calls `sample`, `param` and the like.
        *args: The arguments to call it with.
        graph_type: ``"flat"`` for the sites alone, or ``"dense"`` for edges between them too; see
            `Trace`.
        guided: Whether latents are drawn from their guides, and not from the model.
        parameters: Values to start from, such as ``result.parameters``.
        seed: Seeds the draws of the latent sites. With ``None``, each trace gets a seed of its own
            from ``config.default_seed``.
        **kwargs: Keyword arguments for the model.

    >>> from brickutils import prob
    >>> def model():
    ...     rate = prob.sample("rate", prob.Gamma(2, 1))
    ...     with prob.plate("data", 3):
    ...         prob.sample("wait", prob.Exponential(rate), obs=[0.5, 1.0, 0.2])
    >>> print(prob.trace(model).format_shapes())
    site  kind      batch  event  value  plates
    rate  latent    ()     ()     ()
    wait  observed  (3,)   ()     (3,)   data (-1)
    """
    run = recorded(Recorder(stream_of(seed), guided), Call(model, args, kwargs, parameters))
    run.trace.graph_type = graph_type
    return run.trace


def stream_of(seed: int | None) -> RandomStream:
    return RandomStream(None if seed is None else [seed, _SITES])


def recorded(run: Recorder, call: Call) -> Recorder:
    """Run the model, again with enumeration if a site asks for that; return the last recorder."""
    runs = [run]
    first = run.run(call)
    latents = [site for _, site in first.iter_stochastic_nodes()]
    if run.enumerates and any(site["infer"].get("enumerate") for site in latents):
        runs.append(run := Recorder(run.rng, run.guided, _batch_rank(first)))
        run.parameters = runs[0].parameters
        run.run(call).graph["drawn_sites"] = dict(first.nodes)
        _check_enumeration(run.trace.nodes)
    if run.unguided:
        warn(
            f"There is no guide for {', '.join(map(repr, run.unguided))}, so an independent one is "
            "fitted. Pass guide= to prob.sample to choose your own."
        )
    if parameters := call.parameters:
        found = [parameters_of(each) for each in runs]
        check_names(found[-1], parameters)
        for own in found:
            set_values(own, parameters)
    return run


def parameters_of(run: Recorder) -> list[SharedVariable]:
    """Return the parameters of a run: its params, and those of its bricks and guides."""
    sites = run.trace.nodes
    guided = [name for name, site in records.samples_of(sites).items() if site["is_guided"]]
    guides = [named_log_prob(sites, name, "guide") for name in guided]
    return ComputationGraph([*run.trace.outputs, *guides]).parameters


def _check_enumeration(sites: Mapping[str, Site]) -> None:
    """Refuse a model that takes the values of an enumerated site for the entries of one draw."""
    users = {
        named_log_prob(sites, name, key): name
        for name, site in records.samples_of(sites).items()
        for key in (("fn", "guide") if site["is_guided"] else ("fn",))
    }
    nodes = nodes_of(users)
    for name, site in records.samples_of(sites).items():
        dims = [site["enumeration_dim"], *(x.dim for x in records.frames_of(site))]
        for dim in dims if records.is_enumerated(site) else ():
            mixed = mixed_from(site["value"], dim - len(site["fn"].event_shape), nodes)
            if user := next((users[x] for x in users if x in mixed), None):
                raise ValueError(
                    f"At the site {user!r}: it sums over or indexes into the value of {name!r}, "
                    "which is enumerated and so holds all that each element could be. Compute "
                    f"entry by entry, indexing from the right as in [..., 0], or draw {name!r} "
                    "by leaving out infer=."
                )


def _batch_rank(trace: Trace) -> int:
    ranks = [0]
    for site in records.samples_of(trace.nodes).values():
        ranks += [len(site["fn"].batch_shape), len(records.drawn_from(site).batch_shape)]
        ranks += [len(records.plate_shape(site["cond_indep_stack"]))]
        ranks += [site["value"].ndim - len(site["fn"].event_shape)]
        ranks += [] if site["mask"] is None else [records.as_value(site["mask"]).ndim]
    return max(ranks)


def _recorder() -> Recorder:
    return recorder.get() or Recorder(RandomStream())


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"A site's name comes first, and is a string; got {name!r:.80}.")
