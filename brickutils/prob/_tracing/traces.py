"""The record of one run of a model."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import networkx
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from brickutils._util.files import PathLike
from brickutils.engine._dtypes import as_dtype, float_dtype, floatx
from brickutils.engine._ops.printing import put_hook
from brickutils.engine._record import KEPT, Field
from brickutils.engine._types import TensorLike
from brickutils.prob._sites import records
from brickutils.prob._sites.records import Site
from brickutils.prob._sites.tables import blaming, named_log_prob, shape_table, up_to, weighted
from brickutils.prob._structure.dependence import edges_of
from brickutils.prob._structure.terms import Symbols, summed_out
from brickutils.prob._tracing.diagram import draw_diagram
from brickutils.prob._tracing.evaluation import (
    Draw,
    evaluate,
    report_bad_values,
    returned_variables,
)

_DIMS = Field("dims", "", surgery=KEPT, cloning=KEPT)

SiteFilter = Callable[[str, Site], object]


class ScoreParts(NamedTuple):
    """What gradient estimators need of a site. The part that does not apply is zero.

    Attributes:
        log_prob: The log-probability, scaled and masked.
        score_function: That of a draw without ``rsample``. It is masked but not scaled, as the
            costs that it is multiplied by have the scale.
        entropy_term: That of a draw with ``rsample``, scaled and masked.
    """

    log_prob: Variable
    score_function: Variable
    entropy_term: Variable

    def scale_and_mask(
        self, scale: TensorLike = 1.0, mask: TensorLike | None = None
    ) -> "ScoreParts":
        """Return the parts scaled and masked, but for the score function, which stays as it is."""

        def weigh(part: TensorLike) -> Variable:
            part = records.as_value(part)
            part = as_dtype(part, float_dtype(part))
            return records.scaled(records.masked(part, {"mask": mask}), scale)

        return ScoreParts(weigh(self.log_prob), self.score_function, weigh(self.entropy_term))


def _every_site(name: str, site: Site) -> bool:
    return True


class Trace(networkx.DiGraph):
    """The sites of a model in order of execution, as `trace` returns them.

    ``nodes[name]`` holds ``type``, ``name``, ``fn``, ``args``, ``kwargs``, ``value``,
    ``is_observed``, ``scale``, ``mask``, ``infer`` and ``cond_indep_stack``. ``_INPUT`` and
    ``_RETURN`` hold the model's arguments and its result. ``copy()`` is shallow. Where sites are
    enumerated, ``graph["drawn_sites"]`` holds those of a run in which they are drawn instead.

    Args:
        graph_type: ``"flat"`` has no edges; ``"dense"`` has one from each site to each that is
            computed directly from it.
        **kwargs: Go to ``networkx.DiGraph``, which keeps them as attributes of the graph.
    """

    plate_to_symbol: dict[str, str]
    symbol_to_dim: dict[str, int]

    def __init__(self, graph_type: str = "flat", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.graph_type = graph_type

    @property
    def graph_type(self) -> str:
        """``"flat"`` or ``"dense"``. Changing it adds the edges, or removes them."""
        return self.graph["graph_type"]

    @graph_type.setter
    def graph_type(self, kind: str) -> None:
        if kind not in ("flat", "dense"):
            raise ValueError(f"graph_type must be 'flat' or 'dense'; got {kind!r}.")
        if kind == "dense":
            self.add_edges_from(edges_of(self.nodes))
        elif self.graph.get("graph_type") == "dense":
            self.clear_edges()
        self.graph["graph_type"] = kind

    def subgraph(self, nodes: Iterable[str]) -> "Trace":
        """Return a view of some sites, still in order of execution."""
        # Given a set, networkx goes through a small one in the order of its hashes.
        kept = set(self.nbunch_iter(nodes))
        return networkx.subgraph_view(self, filter_node=kept.__contains__)

    def add_node(self, site_name: str, **site: object) -> None:
        """Add a site. Only a param may come again under its name."""
        # An edge may have brought the name in, without a site.
        old, new = self.nodes.get(site_name, {}).get("type"), site.get("type")
        if old is not None and new is not None:
            if old != new:
                raise RuntimeError(
                    f"{site_name!r} is a {old} site, and cannot be a {new} site too."
                )
            if new != "param":
                raise RuntimeError(
                    f"There are two {new} sites named {site_name!r}. Give each its own name, as "
                    f'in f"{site_name}_{{i}}", or make them one site in a plate.'
                )
        super().add_node(site_name, **site)

    @property
    def param_nodes(self) -> list[str]:
        """The names of the param sites."""
        return [name for name, site in self.nodes.items() if site.get("type") == "param"]

    @property
    def observation_nodes(self) -> list[str]:
        """The names of the observed sites and the factors."""
        return [name for name, site in self._samples() if not records.is_latent(site)]

    @property
    def stochastic_nodes(self) -> list[str]:
        """The names of the latent sites."""
        return [name for name, _ in self.iter_stochastic_nodes()]

    @property
    def reparameterized_nodes(self) -> list[str]:
        """The names of the latent sites whose draws can be differentiated through."""
        return [name for name, site in self.iter_stochastic_nodes() if _has_rsample(site)]

    @property
    def nonreparam_stochastic_nodes(self) -> list[str]:
        """The names of the other latent sites."""
        return [name for name, site in self.iter_stochastic_nodes() if not _has_rsample(site)]

    def iter_stochastic_nodes(self) -> Iterator[tuple[str, Site]]:
        """Yield each latent site with its name."""
        return ((name, site) for name, site in self.nodes.items() if records.is_latent(site))

    @property
    def outputs(self) -> list[Variable]:
        """All that the model computes. `debug.summary` and the like read this from a trace."""
        values = [records.as_value(self.nodes[name]["value"]) for name in self.param_nodes]
        values += [named_log_prob(self.nodes, name) for name, _ in self._samples()]
        return [*values, *returned_variables(self.nodes).values()]

    def compute_log_prob(self, site_filter: SiteFilter = _every_site) -> None:
        """Store ``unscaled_log_prob``, ``log_prob`` and ``log_prob_sum`` in each sample site.

        ``log_prob`` is scaled and masked. Where it is computed to be NaN or +inf, a warning names
        the site. ``site_filter(name, site)`` picks the sites.
        """
        for name, site in self._samples(site_filter):
            if "log_prob" not in site:
                site["unscaled_log_prob"] = named_log_prob(self.nodes, name)
                log_prob = weighted(self.nodes, name, site["unscaled_log_prob"])
                site["log_prob"] = put_hook(log_prob, functools.partial(report_bad_values, name))
            if "log_prob_sum" not in site:
                site["log_prob_sum"] = site["log_prob"].sum()

    def log_prob_sum(self, site_filter: SiteFilter = _every_site) -> Variable:
        """Return the total log-probability of the picked sites, with enumerated ones summed out."""
        chosen = dict(self._samples(site_filter))
        self.compute_log_prob(lambda name, site: name in chosen)
        symbols = Symbols(self.nodes)
        if not symbols.enumerated:
            totals = [site["log_prob_sum"] for site in chosen.values()]
            return pt.add(as_dtype(0, floatx()), *totals) if totals else as_dtype(0, floatx())
        terms = []
        for name, site in chosen.items():
            # A masked site that is summed out keeps its probabilities, which add up to 1.
            log_prob = site["unscaled_log_prob"]
            with blaming(name, self.nodes):
                if not records.is_enumerated(site):
                    log_prob = records.masked(log_prob, site)
                log_prob = put_hook(log_prob, functools.partial(report_bad_values, name))
                terms.append(symbols.pack(site, log_prob, sums_rest=True))
        totals = [term.total() for term in summed_out(terms, list(symbols.enumerated), symbols)]
        return sum(totals, as_dtype(0, floatx()))

    def compute_score_parts(self) -> None:
        """Do `compute_log_prob`, and store the `ScoreParts` of each site as ``score_parts``."""
        self.compute_log_prob()
        for name, site in self._samples():
            if "score_parts" in site:
                continue
            own, log_prob = site["unscaled_log_prob"], site["log_prob"]
            drawn = named_log_prob(self.nodes, name, "guide") if site.get("is_guided") else own
            zero = as_dtype(0, log_prob.dtype)
            if _has_rsample(site):
                site["score_parts"] = ScoreParts(log_prob, zero, weighted(self.nodes, name, drawn))
            else:
                site["score_parts"] = ScoreParts(log_prob, records.masked(drawn, site), zero)

    def format_shapes(self, last_site: str | None = None) -> str:
        """Return a table of the sites' batch and event shapes, as far as ``last_site``."""
        return shape_table(self.nodes if last_site is None else up_to(self.nodes, last_site))

    def symbolize_dims(self, plate_to_symbol: Mapping[str, str] | None = None) -> None:
        """Give each plate and each enumerated site an einsum symbol.

        They are kept in `plate_to_symbol` and `symbol_to_dim`, and in each sample site as
        ``dim_to_symbol``. Pass another trace's ``plate_to_symbol`` to share its symbols.
        """
        self._symbolized(plate_to_symbol)

    def pack_tensors(self, plate_to_symbol: Mapping[str, str] | None = None) -> None:
        """Store the mask and log-probabilities of each sample site in its ``packed``.

        There they have no broadcast axes, and ``tag.dims`` has the symbol of each remaining one.
        """
        symbols = self._symbolized(plate_to_symbol)
        self.compute_log_prob()

        def packed(site: Site, value: TensorLike) -> Variable:
            term = symbols.pack(site, records.as_value(value))
            result = term.value.copy()
            _DIMS.set(result, term.axes)
            return result

        for name, site in self._samples():
            with blaming(name, self.nodes):
                own = {key: packed(site, site[key]) for key in ("log_prob", "unscaled_log_prob")}
                own["mask"] = None if site.get("mask") is None else packed(site, site["mask"])
                if "score_parts" in site:
                    own["score_parts"] = ScoreParts(*(packed(site, x) for x in site["score_parts"]))
            site["packed"] = own

    def evaluate(self, batch: Mapping[Any, Any] | None = None) -> Draw:
        """Return the numbers of one draw: sites by name, and the variables of bricks by path.

        ``batch`` feeds the model's symbolic arguments. Each call makes a new draw, in which
        enumerated sites are drawn too.
        """
        drawn = self.graph.get("drawn_sites", {})
        sites = {name: drawn.get(name, site) for name, site in self.nodes.items()}
        return evaluate(sites, batch or {})

    def draw(self, path: PathLike) -> Path:
        """Write the plate diagram, in the format of the suffix of ``path``. Return the file.

        It needs the extra ``draw`` and, for any format but ``.dot``, Graphviz.
        """
        return draw_diagram(self.nodes, path)

    def _samples(self, site_filter: SiteFilter = _every_site) -> list[tuple[str, Site]]:
        return [pair for pair in records.samples_of(self.nodes).items() if site_filter(*pair)]

    def _symbolized(self, plate_to_symbol: Mapping[str, str] | None) -> Symbols:
        symbols = Symbols(self.nodes, plate_to_symbol)
        self.plate_to_symbol, self.symbol_to_dim = symbols.plate_to_symbol, symbols.symbol_to_dim
        for _, site in self._samples():
            site["dim_to_symbol"] = symbols.by_dim(site)
        return symbols


def _has_rsample(site: Site) -> bool:
    return bool(getattr(records.drawn_from(site), "has_rsample", False))
