"""Which sites a variable depends on, as read from its graph."""

import functools
import operator
from collections.abc import Iterable, Mapping

from pytensor.graph.basic import Apply, Variable
from pytensor.scalar.basic import Second
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, AllocEmpty, ARange, Eye, Nonzero, Split
from pytensor.tensor.extra_ops import Repeat, Unique
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from brickutils.engine._traversal import nodes_of
from brickutils.engine._versions import IfElse
from brickutils.prob._sites.records import OverSteps, Site, as_value, log_prob_of, masked
from brickutils.prob._sites.tables import blaming


class Dependence:
    """The ``sites`` whose values reach each variable on the way to ``outputs``.

    Taking a shape is no dependence, unless a value decides that shape, as in ``x[:k].shape``. With
    ``direct``, nor is a way through another site.
    """

    def __init__(
        self, sites: Mapping[str, Site], outputs: Iterable[Variable], direct: bool = False
    ) -> None:
        self._names = list(sites)
        self._sets: dict[Variable, int] = {}
        for number, site in enumerate(sites.values()):
            for carrier in _carriers(site):
                self._sets[carrier] = self._sets.get(carrier, 0) | 1 << number
        own = set(self._sets)
        shapes: dict[Variable, int] = {}
        for node in nodes_of(outputs):
            shaping = self._union(shaping_inputs(node))
            for x in node.inputs:
                shaping |= shapes.get(x, 0)
            found = self._union(read_by(node)) | shaping
            for output in node.outputs:
                if not (direct and output in own):
                    self._sets[output] = self._sets.get(output, 0) | found
                    shapes[output] = shaping if None in getattr(output.type, "shape", ()) else 0

    def sites_of(self, *variables: Variable) -> list[str]:
        """Return the names of the sites that any of ``variables`` depends on, in order."""
        found, names = self._union(variables), []
        while found:
            lowest = found & -found
            names.append(self._names[lowest.bit_length() - 1])
            found ^= lowest
        return names

    def _union(self, variables: Iterable[Variable]) -> int:
        return functools.reduce(operator.or_, (self._sets.get(x, 0) for x in variables), 0)


def read_by(node: Apply) -> list[Variable]:
    """Return the inputs of which ``node`` uses more than the shape."""
    if isinstance(getattr(node.op, "scalar_op", None), Second):
        return node.inputs[1:]
    return [] if isinstance(node.op, Shape | Shape_i) else node.inputs


def shaping_inputs(node: Apply) -> list[Variable]:
    """Return the inputs whose values decide the shape of the result."""
    op, inputs = node.op, node.inputs
    if isinstance(op, ARange | AllocEmpty | Eye | Nonzero | Unique):
        return inputs
    if isinstance(op, Alloc | Reshape | Repeat | Split):
        return inputs[1:]
    if isinstance(op, Subtensor | AdvancedSubtensor):
        slices = [x for x in op.idx_list if isinstance(x, slice)]
        bounds = {bound for x in slices for bound in (x.start, x.stop, x.step)}
        return [x for i, x in enumerate(inputs[1:]) if i in bounds or x.type.dtype == "bool"]
    if isinstance(op, RandomVariable):
        return [op.size_param(node)]
    return inputs[:1] if isinstance(op, Scan | IfElse) else []


def _carriers(site: Site) -> list[Variable]:
    fn = site.get("fn")
    return [as_value(site["value"]), *(fn.loop_outputs if isinstance(fn, OverSteps) else ())]


def edges_of(sites: Mapping[str, Site]) -> list[tuple[str, str]]:
    """Return a pair for each site and each later one that is computed directly from it."""
    sites = {name: x for name, x in sites.items() if x.get("type") in ("param", "sample")}
    # One that was added by hand may have nothing to compute.
    sites = {name: site for name, site in sites.items() if site.get("value") is not None}
    sources = {}
    for name, site in sites.items():
        if site.get("fn") is not None and site["type"] == "sample":
            with blaming(name, sites):
                log_prob = masked(log_prob_of(site, site["fn"]), site)
            inputs = [x for c in _carriers(site) if c.owner for x in c.owner.inputs]
            sources[name] = [log_prob, *inputs]
    dependence = Dependence(sites, [x for found in sources.values() for x in found], direct=True)
    order = {name: i for i, name in enumerate(sites)}
    return [
        (parent, name)
        for name, found in sources.items()
        for parent in dependence.sites_of(*found)
        if order[parent] < order[name]
    ]
