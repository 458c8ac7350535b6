"""What a variable's record says of how to monitor it."""

import copy
from typing import Any

from pytensor.graph.basic import Variable

from brickutils.engine._record import Pointer
from brickutils.engine._traversal import Image


class _SchemeField(Pointer[Any]):
    """A scheme may be a user's, so its parts are whatever variables it holds."""

    def parts(self, value: object) -> list[Variable]:
        return [x for x in vars(value).values() if isinstance(x, Variable)]

    def moved(self, value: object, image: Image) -> object:
        scheme = copy.copy(value)
        vars(scheme).update(
            {k: image(x) for k, x in vars(value).items() if isinstance(x, Variable)}
        )
        return scheme


AGGREGATION = _SchemeField("aggregation_scheme", None)
