"""The meanings that graphs and models had in Blocks, where the native ones differ."""

import logging
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from pytensor.graph.basic import Variable

from brickutils import graph
from brickutils._util.stack import warn
from brickutils.bricks import select
from brickutils.compat._patching import StandsForNative
from brickutils.graph._annotations import BrickAnnotation
from brickutils.graph._paths import locate, origin_of
from brickutils.training import _model as model
from brickutils.training._values import keyed

__all__ = ["ComputationGraph", "Model", "Selector"]

logger = logging.getLogger(__name__)


class ComputationGraph(graph.ComputationGraph, metaclass=StandsForNative):
    """Its `replace` warns of a variable that it lacks, and substitutes into gradients."""

    def with_outputs(self, outputs: Iterable[Variable]) -> graph.ComputationGraph:
        return ComputationGraph(outputs)

    def _on_absent(self, message: str) -> None:
        warn(message)

    def _on_differentiated(self, variables: list[Variable]) -> None:
        pass


class Model(model.Model, ComputationGraph):
    """Its `set_parameter_values` logs unknown and missing names, and sets the rest."""

    def get_parameter_dict(self) -> OrderedDict[str, Variable]:
        """Those that one brick has named alike are numbered, as in a checkpoint."""
        homes = {(origin_of(x) or x, locate(x)): x for x in self.parameters}
        # Any other two with one key are refused.
        select.parameter_dict((location, x) for (_, location), x in homes.items())
        return OrderedDict(keyed(self.parameters))

    def _in_need_of_own_names(self) -> list[BrickAnnotation]:
        return self.top_bricks

    def _on_unmatched(self, remarks: list[str]) -> None:
        logger.error("%s", "\n  ".join(["Only some parameters were set:", *remarks]))


class Selector(select.Selector, metaclass=StandsForNative):
    """It gives a parameter once for each path that leads to it."""

    def _each_once(self, entries: list[Any]) -> list[Any]:
        return entries
