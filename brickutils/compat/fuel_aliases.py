"""Which names each module of ``fuel`` offers."""

from brickutils.compat.entries import native

FUEL = {
    "fuel": native("data:config"),
    "fuel.datasets": native("data"),
    "fuel.datasets.base": native("data.datasets"),
    "fuel.datasets.toy": native("data.toy"),
    "fuel.exceptions": native(
        "data.transformers:AxisLabelsMismatchError", "util.config:ConfigurationError"
    ),
    "fuel.iterator": native("data.iterator"),
    "fuel.schemes": native("data.schemes"),
    "fuel.streams": native("data.streams"),
    "fuel.transformers": native("data.transformers"),
}
